//! The supervisor: a hidden mode of the program that runs one command at a time and outlives its owner just long
//! enough to end that command's whole tree.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::child::{Exit, Order, Stage};
use super::launch::Launch;
use super::wire::{self, Reply, Request};
use super::{GRACE, tree};

/// The `argv[0]` that selects this mode.
pub(super) const NAME: &str = "muster-supervisor";
const IDLE_LIFE: Duration = Duration::from_secs(5);
/// Once the owner has died, its successor may be about to save the same files.
const ORPHAN_GRACE: Duration = Duration::from_millis(100);
/// A grandchild's exit sends no signal here, so a sweep looks again this often.
const SWEEP_STEP: Duration = Duration::from_millis(10);

static AVAILABLE: AtomicBool = AtomicBool::new(false);

/// Call this first in `main`, before any thread or runtime starts.
///
/// In a process that was started as a supervisor it never returns. In any other, it lets commands use supervisors.
pub fn init() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        std::process::exit(i32::from(Supervisor::new().and_then(Supervisor::serve).is_err()));
    }
    AVAILABLE.store(true, Ordering::Relaxed);
}

pub(super) fn is_available() -> bool {
    AVAILABLE.load(Ordering::Relaxed)
}

struct Supervisor {
    owner: UnixStream,
    /// Readable after any signal.
    signals: UnixStream,
    terminated: Arc<AtomicBool>,
}

struct Job {
    leader: Pid,
    exit: Option<Exit>,
}

impl Job {
    /// Reaps every child that has ended, and says whether any process of the job is left.
    fn reap(&mut self) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.leader => {
                    self.exit = status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal));
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                // Without a subreaper, orphans are known only by their group.
                Err(_) => return !cfg!(target_os = "linux") && process::test_kill_process_group(self.leader).is_ok(),
            }
        }
    }
}

impl Supervisor {
    fn new() -> io::Result<Self> {
        // A session of its own keeps the terminal, and Ctrl-C, away from the commands.
        process::setsid()?;
        #[cfg(target_os = "linux")]
        {
            // Only for `top`, which would show `exe`.
            let _ = std::fs::write("/proc/self/comm", "task-supervisor");
            process::set_child_subreaper(Some(process::getpid()))?;
            // The thread that starts a command is briefly in its sandbox, and must not be traced from there.
            process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable)?;
        }
        let (signals, wake) = UnixStream::pair()?;
        let terminated = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::flag::register(signal, terminated.clone())?;
        }
        for signal in [SIGCHLD, SIGTERM, SIGINT, SIGHUP] {
            signal_hook::low_level::pipe::register(signal, wake.try_clone()?)?;
        }
        Ok(Self { owner: io::stdin().as_fd().try_clone_to_owned()?.into(), signals, terminated })
    }

    fn serve(self) -> io::Result<()> {
        let mut idle_since = Instant::now();
        while let Some(left) = IDLE_LIFE.checked_sub(idle_since.elapsed()) {
            // An order that arrives here was meant for a command that has ended.
            if let Some(Request::Launch(launch)) = self.next_request(Some(left))? {
                self.run(launch)?;
                idle_since = Instant::now();
            }
        }
        Ok(())
    }

    fn run(&self, launch: Launch) -> io::Result<()> {
        let linger = launch.linger;
        let mut job = match launch.spawn() {
            Ok(leader) => Job { leader, exit: None },
            Err(error) => return self.reply(Reply::Failed { errno: error.raw_os_error().unwrap_or(libc::EINVAL) }),
        };
        let watched = self.watch(&mut job, linger);
        self.sweep(&mut job, if watched.is_ok() { GRACE } else { ORPHAN_GRACE });
        self.reply(Reply::Reached(Stage::Gone(job.exit.unwrap_or(Exit::LOST)))).and(watched)
    }

    /// Returns when it is time to sweep; an error means that the supervisor itself must end.
    fn watch(&self, job: &mut Job, linger: bool) -> io::Result<()> {
        self.reply(Reply::Started { pid: job.leader.as_raw_pid() })?;
        let mut announced = false;
        loop {
            match self.next_request(None)? {
                Some(Request::Order(Order::Stop)) => return Ok(()),
                // The leader is not reaped yet, so its id is still its own.
                Some(Request::Order(Order::Interrupt)) if job.exit.is_none() => {
                    let _ = process::kill_process(job.leader, Signal::INT);
                }
                _ => {}
            }
            let any_left = job.reap();
            match job.exit {
                Some(_) if !linger || !any_left => return Ok(()),
                Some(exit) if !announced => {
                    self.reply(Reply::Reached(Stage::Lingering(exit)))?;
                    announced = true;
                }
                _ => {}
            }
        }
    }

    fn sweep(&self, job: &mut Job, grace: Duration) {
        let me = process::getpid();
        let started = Instant::now();
        let mut warned = Vec::new();
        // A process stuck in the kernel dies when it comes out; waiting for that could take for ever.
        while job.reap() && started.elapsed() < GRACE * 5 {
            let first_round = warned.is_empty();
            for member in tree::members(me, job.leader) {
                if started.elapsed() >= grace {
                    member.signal(Signal::KILL);
                // Later arrivals are spared while their parent lives: they may be its clean-up.
                } else if (first_round || member.parent == Some(me)) && !warned.contains(&member.pid) {
                    member.signal(Signal::TERM);
                    member.signal(Signal::CONT);
                    warned.push(member.pid);
                }
            }
            if readable([&self.signals], Some(SWEEP_STEP)) == [true] {
                self.drain_signals();
            }
        }
    }

    /// Waits for a request, a signal or the timeout. Fails once the owner has gone or this process is told to end.
    fn next_request(&self, timeout: Option<Duration>) -> io::Result<Option<Request>> {
        if self.terminated.load(Ordering::Relaxed) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let [request, signal] = readable([&self.owner, &self.signals], timeout);
        if signal {
            self.drain_signals();
        }
        request.then(|| wire::receive(&self.owner)).transpose()
    }

    fn drain_signals(&self) {
        let _ = (&self.signals).read(&mut [0; 64]);
    }

    fn reply(&self, reply: Reply) -> io::Result<()> {
        (&self.owner).write_all(&reply.encode())
    }
}

fn readable<const N: usize>(sockets: [&UnixStream; N], timeout: Option<Duration>) -> [bool; N] {
    let mut fds = sockets.map(|socket| PollFd::new(socket, PollFlags::IN));
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    // A signal that interrupts the wait has made its socket readable, so the next wait returns at once.
    while poll(&mut fds, timeout.as_ref()) == Err(Errno::INTR) {}
    fds.map(|fd| !fd.revents().is_empty())
}
