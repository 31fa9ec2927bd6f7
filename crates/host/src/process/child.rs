//! A running command, as its owner sees it.

use std::collections::VecDeque;
use std::fmt;
use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use rustix::process::Pid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadBuf};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, watch};

use super::{nonblocking, tree};

/// The writing end of a child's stdin. Drop it to close it.
pub type Stdin = pipe::Sender;

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// What is reported when the real ending cannot be known.
    pub(super) const LOST: Self = Self::Signal(libc::SIGKILL);

    /// Whether the process exited with code 0.
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }

    /// The exit code, unless a signal ended the process.
    pub fn code(self) -> Option<i32> {
        match self {
            Self::Code(code) => Some(code),
            Self::Signal(_) => None,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(signal) => write!(f, "signal {signal}"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Interrupt,
    Stop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Running,
    /// The command has ended, and what it started is allowed to linger.
    Lingering(Exit),
    Gone(Exit),
}

/// Watches and signals a running command. Cheap to clone; dropping it does nothing.
#[derive(Debug, Clone)]
pub struct Handle {
    pub(super) pid: Pid,
    /// The ancestor of every process of the command.
    pub(super) root: Pid,
    pub(super) orders: mpsc::UnboundedSender<Order>,
    pub(super) stage: watch::Receiver<Stage>,
}

impl Handle {
    /// The id of the command's first process.
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid().cast_unsigned()
    }

    /// Waits until the command has ended and, unless it may linger, all that it started is gone too.
    pub async fn wait(&self) -> Exit {
        self.reach(|stage| *stage != Stage::Running).await
    }

    /// How the command ended, if it has.
    pub fn exited(&self) -> Option<Exit> {
        match *self.stage.borrow() {
            Stage::Running => None,
            Stage::Lingering(exit) | Stage::Gone(exit) => Some(exit),
        }
    }

    /// Sends SIGINT to the command's first process.
    pub fn interrupt(&self) {
        // The receiver is gone only when the command is.
        let _ = self.orders.send(Order::Interrupt);
    }

    /// Starts to end the whole tree: SIGTERM now, and SIGKILL two seconds later.
    fn start_kill(&self) {
        let _ = self.orders.send(Order::Stop);
    }

    /// Ends the whole tree and waits until it is gone.
    pub async fn kill(&self) -> Exit {
        self.start_kill();
        self.reach(|stage| matches!(stage, Stage::Gone(_))).await
    }

    /// A CPU counter for the whole tree. Any change between two readings means that something worked.
    pub fn cpu_time(&self) -> Duration {
        tree::cpu_time(self.root)
    }

    async fn reach(&self, wanted: impl FnMut(&Stage) -> bool) -> Exit {
        let _ = self.stage.clone().wait_for(wanted).await;
        self.exited().unwrap_or(Exit::LOST)
    }
}

/// A running command, with the methods of [`Handle`]. Dropping it ends the whole tree.
#[derive(Debug)]
pub struct Child {
    pub stdin: Option<Stdin>,
    pub stdout: Option<Pipe>,
    pub stderr: Option<Pipe>,
    handle: Handle,
}

impl Child {
    pub(super) fn new(handle: Handle, stdin: OwnedFd, stdout: OwnedFd, stderr: Option<OwnedFd>) -> io::Result<Self> {
        let mut child = Self { stdin: None, stdout: None, stderr: None, handle };
        child.stdin = Some(pipe::Sender::from_file_unchecked(nonblocking(stdin)?)?);
        child.stdout = Some(Pipe::new(stdout, child.handle())?);
        child.stderr = stderr.map(|fd| Pipe::new(fd, child.handle())).transpose()?;
        Ok(child)
    }

    /// A handle for use from another task.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Writes `input` to stdin and closes it, without making the caller wait. The child need not read it.
    pub fn feed(&mut self, input: impl Into<Vec<u8>>) {
        let Some(mut stdin) = self.stdin.take() else { return };
        let input = input.into();
        let written = rustix::io::write(&stdin, &input).unwrap_or(0);
        if written < input.len() {
            tokio::spawn(async move { stdin.write_all(&input[written..]).await });
        }
    }

    /// Feeds `input` and waits for the end, keeping at most `limit` bytes of each stream.
    pub async fn output(&mut self, input: &[u8], limit: usize) -> Output {
        self.feed(input);
        let (stdout, stderr) = tokio::join!(capture(self.stdout.take(), limit), capture(self.stderr.take(), limit));
        Output { exit: self.wait().await, stdout, stderr }
    }
}

impl std::ops::Deref for Child {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.start_kill();
    }
}

/// A child's stdout or stderr. It ends with the command, even if some other process still holds the pipe open.
pub struct Pipe {
    receiver: pipe::Receiver,
    /// `None` once the command is gone.
    gone: Option<Pin<Box<dyn Future<Output = Exit> + Send + Sync>>>,
}

impl Pipe {
    fn new(fd: OwnedFd, handle: Handle) -> io::Result<Self> {
        let gone = Box::pin(async move { handle.reach(|stage| matches!(stage, Stage::Gone(_))).await });
        Ok(Self { receiver: pipe::Receiver::from_file_unchecked(nonblocking(fd)?)?, gone: Some(gone) })
    }
}

impl fmt::Debug for Pipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.receiver.fmt(f)
    }
}

impl AsyncRead for Pipe {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if let ready @ Poll::Ready(_) = Pin::new(&mut self.receiver).poll_read(cx, buffer) {
            return ready;
        }
        if self.gone.as_mut().is_some_and(|gone| gone.as_mut().poll(cx).is_pending()) {
            return Poll::Pending;
        }
        self.gone = None;
        // The reactor may not have seen the last bytes yet, so ask the kernel.
        match rustix::io::read(&self.receiver, buffer.initialize_unfilled()) {
            Ok(count) => buffer.advance(count),
            Err(rustix::io::Errno::AGAIN) => {}
            Err(error) => return Poll::Ready(Err(error.into())),
        }
        Poll::Ready(Ok(()))
    }
}

/// What a finished command left.
#[derive(Debug, Clone)]
pub struct Output {
    pub exit: Exit,
    pub stdout: Captured,
    pub stderr: Captured,
}

/// The start and the end of a stream, in bounded memory. It displays as text, with a mark where bytes are missing.
#[derive(Debug, Clone)]
pub struct Captured {
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Captured {
    /// An empty capture that keeps at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { limit, head: Vec::new(), tail: VecDeque::new(), dropped: 0 }
    }

    /// Appends the next bytes of the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.limit / 2 - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(self.limit.div_ceil(2));
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }
}

impl fmt::Display for Captured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = self.head.clone();
        if self.dropped > 0 {
            bytes.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        bytes.extend(&self.tail);
        f.write_str(&String::from_utf8_lossy(&bytes))
    }
}

/// Reads `pipe` to its end, keeping at most `limit` bytes.
pub async fn capture(pipe: Option<Pipe>, limit: usize) -> Captured {
    let mut captured = Captured::new(limit);
    let Some(mut pipe) = pipe else { return captured };
    let mut chunk = Vec::with_capacity(32 << 10);
    while pipe.read_buf(&mut chunk).await.is_ok_and(|count| count > 0) {
        captured.push(&chunk);
        chunk.clear();
    }
    captured
}
