//! Runs a command with no supervisor. A descendant that leaves the group and loses its parent escapes, and nothing
//! is swept if this process is killed.

use std::io;

use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use tokio::sync::{mpsc, oneshot, watch};

use super::child::{Exit, Handle, Order, Stage};
use super::launch::Launch;
use super::{GRACE, tree};

/// A process group whose leader is not reaped until this is dropped, so that its id cannot be reused.
struct Group {
    leader: Pid,
    /// Descendants seen before their parents were ended.
    known: Vec<tree::Process>,
}

impl Group {
    fn signal(&mut self, signal: Signal) {
        self.known.extend(tree::members(self.leader, self.leader));
        self.known.iter().for_each(|member| member.signal(signal));
        let _ = process::kill_process_group(self.leader, signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = retry_on_intr(|| process::waitpid(Some(self.leader), WaitOptions::empty()));
    }
}

pub(super) fn start(launch: Launch) -> io::Result<Handle> {
    let linger = launch.linger;
    let pid = launch.spawn()?;
    let group = Group { leader: pid, known: Vec::new() };
    let (ended_sender, ended) = oneshot::channel();
    std::thread::Builder::new().spawn(move || ended_sender.send(wait_without_reaping(pid)))?;
    let (orders, order_receiver) = mpsc::unbounded_channel();
    let (stage_sender, stage) = watch::channel(Stage::Running);
    tokio::spawn(follow(group, linger, ended, order_receiver, stage_sender));
    Ok(Handle { pid, root: pid, orders, stage })
}

fn wait_without_reaping(pid: Pid) -> Exit {
    let status = retry_on_intr(|| process::waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
    let Ok(Some(status)) = status else { return Exit::LOST };
    status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal)).unwrap_or(Exit::LOST)
}

async fn follow(
    mut group: Group,
    linger: bool,
    mut ended: oneshot::Receiver<Exit>,
    mut orders: mpsc::UnboundedReceiver<Order>,
    stage: watch::Sender<Stage>,
) {
    let exit = loop {
        tokio::select! {
            exit = &mut ended => {
                let exit = exit.unwrap_or(Exit::LOST);
                if linger {
                    stage.send_replace(Stage::Lingering(exit));
                    while orders.recv().await == Some(Order::Interrupt) {}
                }
                break exit;
            }
            order = orders.recv() => {
                if order == Some(Order::Interrupt) {
                    let _ = process::kill_process(group.leader, Signal::INT);
                    continue;
                }
                group.signal(Signal::TERM);
                break tokio::time::timeout(GRACE, ended).await.ok().and_then(Result::ok).unwrap_or(Exit::LOST);
            }
        }
    };
    drop(group);
    stage.send_replace(Stage::Gone(exit));
}
