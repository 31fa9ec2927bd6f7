//! Starts commands through supervisors, and keeps idle supervisors for the next command.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};

use super::child::{Exit, Handle, Order, Stage};
use super::launch::Launch;
use super::wire::{self, Reply};
use super::{supervisor, tree};

/// Sockets wait here outside any reactor, so that any runtime can use them.
type Idle = Vec<(Pid, std::os::unix::net::UnixStream)>;

fn idle() -> MutexGuard<'static, Idle> {
    static IDLE: Mutex<Idle> = Mutex::new(Vec::new());
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Dropping this closes the socket, which makes the supervisor sweep its tree and exit.
struct Supervisor {
    pid: Pid,
    socket: UnixStream,
}

impl Supervisor {
    fn start() -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        // On Linux this path still works after an upgrade has replaced the binary.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut command = tokio::process::Command::new(program);
        command.arg0(supervisor::NAME).env_clear().current_dir("/");
        let child = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).ok_or(io::ErrorKind::NotFound)?;
        ours.set_nonblocking(true)?;
        Ok(Self { pid, socket: UnixStream::from_std(ours)? })
    }

    fn reuse() -> Option<Self> {
        let (pid, socket) = idle().pop()?;
        Some(Self { pid, socket: UnixStream::from_std(socket).ok()? })
    }

    fn release(self) {
        if let Ok(socket) = self.socket.into_std() {
            idle().push((self.pid, socket));
        }
    }

    async fn ask(&mut self, request: &[u8], launch: &Launch) -> io::Result<Reply> {
        // The socket is empty, so there is no need to wait for the reactor to find it writable.
        let sent = wire::send_launch(&self.socket, request, launch)?;
        self.socket.write_all(&request[sent..]).await?;
        self.reply().await
    }

    /// Safe to cancel: a reply is written in one piece, so it is read in one.
    async fn reply(&mut self) -> io::Result<Reply> {
        let mut bytes = [0; Reply::SIZE];
        self.socket.read_exact(&mut bytes).await?;
        Ok(Reply::decode(bytes))
    }

    /// Something killed the supervisor, so end as much of its tree as can still be found.
    fn lost(&self) -> Exit {
        tree::orphans_of(self.pid).iter().for_each(|orphan| orphan.signal(Signal::KILL));
        Exit::LOST
    }

    async fn follow(mut self, mut orders: mpsc::UnboundedReceiver<Order>, stage: watch::Sender<Stage>) {
        let exit = loop {
            tokio::select! {
                reply = self.reply() => match reply {
                    Ok(Reply::Reached(Stage::Gone(exit))) => {
                        self.release();
                        break exit;
                    }
                    Ok(Reply::Reached(reached)) => drop(stage.send_replace(reached)),
                    _ => break self.lost(),
                },
                Some(order) = orders.recv() => {
                    if self.socket.write_all(&wire::encode_order(order)).await.is_err() {
                        break self.lost();
                    }
                }
            }
        };
        stage.send_replace(Stage::Gone(exit));
    }
}

pub(super) async fn start(launch: Launch) -> io::Result<Handle> {
    let request = wire::encode_launch(&launch)?;
    let (supervisor, reply) = loop {
        let Some(mut supervisor) = Supervisor::reuse() else {
            let mut supervisor = Supervisor::start()?;
            let reply = supervisor.ask(&request, &launch).await?;
            break (supervisor, reply);
        };
        // One that was idle for long has left, to give its memory back.
        if let Ok(reply) = supervisor.ask(&request, &launch).await {
            break (supervisor, reply);
        }
    };
    let pid = match reply {
        Reply::Started { pid } => Pid::from_raw(pid).ok_or(io::ErrorKind::InvalidData)?,
        Reply::Failed { errno } => {
            supervisor.release();
            return Err(io::Error::from_raw_os_error(errno));
        }
        Reply::Reached(_) => return Err(io::ErrorKind::InvalidData.into()),
    };
    let (orders, order_receiver) = mpsc::unbounded_channel();
    let (stage_sender, stage) = watch::channel(Stage::Running);
    let handle = Handle { pid, root: supervisor.pid, orders, stage };
    tokio::spawn(supervisor.follow(order_receiver, stage_sender));
    Ok(handle)
}
