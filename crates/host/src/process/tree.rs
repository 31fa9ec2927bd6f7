//! Finds the processes that descend from one of ours.

use std::time::Duration;

use rustix::process::{self, Pid, Signal};

#[derive(Debug, Clone)]
pub(super) struct Process {
    pub pid: Pid,
    pub parent: Option<Pid>,
    group: Option<Pid>,
    session: Option<Pid>,
    /// With the id, this tells the process from any later one.
    started: String,
    /// Its own, and that of the children that it has reaped.
    cpu: Duration,
}

impl Process {
    /// Signals this very process, and never another that has since been given its id.
    pub fn signal(&self, signal: Signal) {
        #[cfg(target_os = "linux")]
        let pidfd = process::pidfd_open(self.pid, process::PidfdFlags::empty());
        if read(self.pid).is_none_or(|now| now.started != self.started) {
            return;
        }
        #[cfg(target_os = "linux")]
        if let Ok(pidfd) = pidfd {
            let _ = process::pidfd_send_signal(pidfd, signal);
            return;
        }
        let _ = process::kill_process(self.pid, signal);
    }
}

/// The descendants of `root`. Where orphans are not adopted, members of `group` and their descendants count too.
pub(super) fn members(root: Pid, group: Pid) -> Vec<Process> {
    let by_group = |process: &Process| !cfg!(target_os = "linux") && process.group == Some(group);
    with_descendants(|process| process.parent == Some(root) || by_group(process))
}

/// What is left in the session of a supervisor that has just died. Its id cannot be reused while any of it lives.
pub(super) fn orphans_of(supervisor: Pid) -> Vec<Process> {
    with_descendants(|process| process.session == Some(supervisor))
}

fn with_descendants(chosen: impl Fn(&Process) -> bool) -> Vec<Process> {
    let (mut found, mut rest): (Vec<_>, Vec<_>) = table().into_iter().partition(chosen);
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|process| process.pid) {
        found.extend(rest.extract_if(.., |process| process.parent == Some(parent)));
        next += 1;
    }
    found
}

pub(super) fn cpu_time(root: Pid) -> Duration {
    members(root, root).into_iter().chain(read(root)).map(|process| process.cpu).sum()
}

#[cfg(target_os = "linux")]
fn table() -> Vec<Process> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| read(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?)).collect()
}

#[cfg(target_os = "linux")]
fn read(pid: Pid) -> Option<Process> {
    use std::io::Read;

    const TICK: Duration = Duration::from_millis(10);
    let mut stat = [0; 1024];
    let length = std::fs::File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
    // The name comes in parentheses and may hold anything; after it, field 0 is the state.
    let stat = String::from_utf8_lossy(&stat[..length]);
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_ascii_whitespace().take(20).collect();
    let id = |index: usize| Pid::from_raw(fields.get(index)?.parse().ok().filter(|id| *id > 0)?);
    let ticks: u32 = fields.get(11..15)?.iter().filter_map(|field| field.parse::<u32>().ok()).sum();
    Some(Process {
        pid,
        parent: id(1),
        group: id(2),
        session: id(3),
        started: (*fields.get(19)?).into(),
        cpu: TICK * ticks,
    })
}

#[cfg(not(target_os = "linux"))]
fn table() -> Vec<Process> {
    ps(&["-ax"])
}

#[cfg(not(target_os = "linux"))]
fn read(pid: Pid) -> Option<Process> {
    ps(&["-p", &pid.to_string()]).pop()
}

#[cfg(not(target_os = "linux"))]
fn ps(selection: &[&str]) -> Vec<Process> {
    let parse = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let mut id = || Pid::from_raw(fields.next()?.parse().ok()?);
        let (pid, parent, group) = (id()?, id(), id());
        let seconds = fields.next()?.split(':').fold(0.0, |total, part| total * 60.0 + part.parse().unwrap_or(0.0));
        Some(Process {
            pid,
            parent,
            group,
            session: None,
            cpu: Duration::from_secs_f64(seconds),
            started: fields.collect(),
        })
    };
    let columns = ["-o", "pid=,ppid=,pgid=,time=,lstart="];
    let output = std::process::Command::new("/bin/ps").args(selection).args(columns).output();
    output.map(|output| String::from_utf8_lossy(&output.stdout).lines().filter_map(parse).collect()).unwrap_or_default()
}
