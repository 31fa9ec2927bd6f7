//! What Claude Code's own sandbox needs around it.

use std::sync::atomic::{AtomicBool, Ordering};

use muster_host::process::Command;

use crate::runtime::discover::ask;

/// Why there can be no sandbox, and so no shell, for a process with this `PATH` (by default the daemon's).
pub(super) async fn problem(path: Option<&String>) -> Option<String> {
    static HAS_WORKED: AtomicBool = AtomicBool::new(false);
    if !cfg!(target_os = "linux") {
        return None;
    }
    let path = path.or(muster_host::env::inherited().get("PATH"));
    let cause = match ["bwrap", "socat"].map(|name| which::which_in(name, path, "/")) {
        [Ok(_), Ok(_)] if HAS_WORKED.load(Ordering::Relaxed) => return None,
        [Ok(bwrap), Ok(_)] => {
            let trial = Command::new(bwrap).args("--ro-bind / / --unshare-net --unshare-pid /bin/sh -c :".split(' '));
            let output = ask(trial).await;
            if output.as_ref().is_some_and(|output| output.exit.success()) {
                HAS_WORKED.store(true, Ordering::Relaxed);
                return None;
            }
            let said = output.map(|output| output.stderr.to_string()).unwrap_or_default();
            format!("bubblewrap does not work here ({}); allow it to create user namespaces", said.trim())
        }
        _ => "install bubblewrap and socat (for example `sudo apt install bubblewrap socat`)".into(),
    };
    Some(format!("Claude Code gets no shell, because its sandbox is not available: {cause}."))
}

/// The sandbox keeps Unix sockets in `TMPDIR`, and their paths are limited to about 100 bytes. Returns a folder to
/// use in place of one that leaves too little room.
pub(super) fn short_temp(temp: Option<&String>) -> std::io::Result<Option<tempfile::TempDir>> {
    const LONGEST: usize = 44;
    let is_long = temp.is_some_and(|temp| temp.len() > LONGEST);
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    is_long.then(|| tempfile::Builder::new().prefix("muster-").permissions(private).tempdir_in("/tmp")).transpose()
}
