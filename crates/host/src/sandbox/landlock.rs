//! A [`Policy`] as a Landlock ruleset.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{Mode, OFlags};

use super::{Policy, SandboxError, readable, real};

/// The newest interface that this code knows; an older kernel enforces the part that it has.
const KNOWN: ABI = ABI::V9;
/// Devices, terminals and shared memory, which test runners need, and the sockets that look names up.
const SHARED: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx /dev/pts /dev/shm";
const RESOLVERS: &str = "/run/systemd/resolve /run/nscd";
/// A toolchain that is installed while Muster runs is noticed within this time.
const BASE_LIFE: Duration = Duration::from_secs(10);

type Rule = (OwnedFd, BitFlags<AccessFs>);

/// The rules that commands share. Finding and opening these paths costs more than starting a small process.
struct Base {
    search_path: String,
    hidden: Vec<PathBuf>,
    real_hidden: Vec<PathBuf>,
    rules: Vec<Rule>,
    made: Instant,
}

impl Base {
    fn of(policy: &Policy) -> Arc<Self> {
        static RECENT: Mutex<Vec<Arc<Base>>> = Mutex::new(Vec::new());
        let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|base| base.made.elapsed() < BASE_LIFE);
        let fits = |base: &&Arc<Self>| base.search_path == policy.search_path && base.hidden == policy.hidden;
        recent.iter().find(fits).cloned().unwrap_or_else(|| recent.push_mut(Arc::new(Self::new(policy))).clone())
    }

    fn new(policy: &Policy) -> Self {
        let real_hidden: Vec<PathBuf> = policy.hidden.iter().map(|path| real(path)).collect();
        let mut rules = Vec::new();
        for path in readable::base(&policy.search_path) {
            allow(&path, AccessFs::from_read(KNOWN), &real_hidden, &mut rules);
        }
        for path in SHARED.split_whitespace() {
            allow(&real(Path::new(path)), writing(), &real_hidden, &mut rules);
        }
        for path in RESOLVERS.split_whitespace() {
            allow(Path::new(path), AccessFs::from_read(KNOWN) | AccessFs::ResolveUnix, &real_hidden, &mut rules);
        }
        let (search_path, hidden) = (policy.search_path.clone(), policy.hidden.clone());
        Self { search_path, hidden, real_hidden, rules, made: Instant::now() }
    }
}

/// Everything but making device files, through which root could reach the disk.
fn writing() -> BitFlags<AccessFs> {
    AccessFs::from_all(KNOWN) & !(AccessFs::MakeBlock | AccessFs::MakeChar)
}

/// Landlock cannot take away, so a folder above a hidden path is allowed entry by entry. Links are left out there:
/// their targets are allowed, or not, in their own right.
fn allow(path: &Path, access: BitFlags<AccessFs>, hidden: &[PathBuf], rules: &mut Vec<Rule>) {
    if !hidden.iter().any(|hidden| hidden.starts_with(path)) {
        let fd = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        rules.extend(fd.map(|fd| (fd, access)));
    } else if !hidden.iter().any(|hidden| hidden == path) {
        let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
            allow(&entry.path(), access, hidden, rules);
        }
    }
}

pub(super) fn ruleset(policy: &Policy) -> Result<OwnedFd, SandboxError> {
    let base = Base::of(policy);
    let mut rules = Vec::new();
    for (paths, access) in [(&policy.read, AccessFs::from_read(KNOWN)), (&policy.write, writing())] {
        paths.iter().for_each(|path| allow(&real(path), access, &base.real_hidden, &mut rules));
    }
    create(base.rules.iter().chain(&rules), policy.ports.as_deref())
        .map_err(|error| SandboxError::Unavailable(format!("Landlock cannot enforce the settings ({error})")))?
        .ok_or_else(|| SandboxError::Unavailable("Landlock needs Linux 5.13 or later, with Landlock enabled".into()))
}

fn create<'a>(rules: impl Iterator<Item = &'a Rule>, ports: Option<&[u16]>) -> Result<Option<OwnedFd>, RulesetError> {
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(KNOWN))?.scope(Scope::from_all(KNOWN))?;
    if ports.is_some() {
        ruleset = ruleset.set_compatibility(CompatLevel::HardRequirement).handle_access(AccessNet::ConnectTcp)?;
    }
    let mut ruleset = ruleset.set_compatibility(CompatLevel::BestEffort).create()?;
    for (fd, access) in rules {
        ruleset = ruleset.add_rule(PathBeneath::new(fd, *access))?;
    }
    for port in ports.unwrap_or_default() {
        ruleset = ruleset.add_rule(NetPort::new(*port, AccessNet::ConnectTcp))?;
    }
    Ok(ruleset.into())
}

/// Confines the calling thread, and whatever it starts, for good.
///
/// The `landlock` crate cannot adopt a ruleset that came from another process, hence the raw calls.
#[expect(unsafe_code)]
pub(crate) fn confine_thread(ruleset: &OwnedFd) -> io::Result<()> {
    if rustix::process::geteuid().is_root() {
        drop_capabilities()?;
    }
    // SAFETY: both calls take only integers, and the descriptor is open.
    let failed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize) != 0
            || libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) != 0
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Leaves root only what it needs to own files and to change user. With the rest it could read another process's
/// environment, or load a kernel module, and Landlock would not stop it.
#[expect(unsafe_code)]
fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    /// CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and NET_BIND_SERVICE.
    const KEPT: u32 = 0b100_1111_1011;
    let mut header = [VERSION_3, 0];
    // The effective, permitted and inheritable sets: their low halves, then their high ones.
    let mut sets = [[0_u32; 3]; 2];
    // SAFETY: both arrays have the layout that the kernel reads and writes for this version.
    let failed = unsafe {
        libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) != 0 || {
            let kept = [sets[0].map(|set| set & KEPT), [0; 3]];
            libc::syscall(libc::SYS_capset, header.as_mut_ptr(), kept.as_ptr()) != 0
        }
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}
