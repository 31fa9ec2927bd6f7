//! The messages between a process and its supervisors.
//!
//! A request is a four-byte length and that many bytes of NUL-separated fields; a launch carries its descriptors
//! with it. A reply is a tag and a number.

use std::ffi::{OsStr, OsString};
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};

use super::child::{Exit, Order, Stage};
use super::launch::Launch;

const FD_SPACE: usize = rustix::cmsg_space!(ScmRights(4));

pub(super) enum Request {
    Launch(Launch),
    Order(Order),
}

fn frame(fields: &[&[u8]]) -> Vec<u8> {
    let body = fields.join(&0);
    [&(body.len() as u32).to_le_bytes()[..], &body].concat()
}

pub(super) fn encode_order(order: Order) -> Vec<u8> {
    frame(&[if order == Order::Stop { b"stop" } else { b"interrupt" }])
}

pub(super) fn encode_launch(launch: &Launch) -> io::Result<Vec<u8>> {
    let count = launch.argv.len().to_string();
    let verb: &[u8] = if launch.linger { b"linger" } else { b"run" };
    let mut fields = vec![verb, launch.cwd.as_os_str().as_bytes(), count.as_bytes()];
    fields.extend(launch.argv.iter().map(|arg| arg.as_bytes()));
    fields.extend(launch.env.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]));
    if fields.iter().any(|field| field.contains(&0)) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "an argument or a variable holds a NUL character"));
    }
    Ok(frame(&fields))
}

/// Sends the start of `bytes` with the launch's descriptors, and says how many bytes went.
pub(super) fn send_launch(socket: impl AsFd, bytes: &[u8], launch: &Launch) -> io::Result<usize> {
    let fds: Vec<BorrowedFd> = launch.stdio.iter().chain(launch.ruleset.as_deref()).map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); FD_SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(&fds)) {
        return Err(io::Error::other("too many descriptors for one message"));
    }
    Ok(net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, net::SendFlags::empty())?)
}

/// Reads one request; fails when the other side has gone.
pub(super) fn receive(mut socket: &UnixStream) -> io::Result<Request> {
    let mut length = [0; 4];
    let mut space = [MaybeUninit::uninit(); FD_SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = net::RecvFlags::empty();
    let received = retry_on_intr(|| net::recvmsg(socket, &mut [IoSliceMut::new(&mut length)], &mut control, flags))?;
    // A lost descriptor could be the sandbox.
    if received.flags.contains(net::ReturnFlags::CTRUNC) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    fds.iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::CLOEXEC))?;
    socket.read_exact(&mut length[received.bytes..])?;
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    decode(&body, fds).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

fn decode(body: &[u8], fds: Vec<OwnedFd>) -> Option<Request> {
    let mut fields = body.split(|&byte| byte == 0).map(OsStr::from_bytes);
    let linger = match fields.next()?.as_bytes() {
        b"stop" => return Some(Request::Order(Order::Stop)),
        b"interrupt" => return Some(Request::Order(Order::Interrupt)),
        verb => verb == b"linger",
    };
    let cwd = fields.next()?.into();
    let count = fields.next()?.to_str()?.parse().ok()?;
    let argv = fields.by_ref().take(count).map(OsString::from).collect();
    let env = std::iter::from_fn(|| Some((fields.next()?.to_str()?.into(), fields.next()?.to_str()?.into()))).collect();
    let mut fds = fds.into_iter();
    let stdio = [fds.next()?, fds.next()?, fds.next()?];
    Some(Request::Launch(Launch { argv, env, cwd, linger, stdio, ruleset: fds.next().map(Arc::new) }))
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Reply {
    Started { pid: i32 },
    Failed { errno: i32 },
    Reached(Stage),
}

impl Reply {
    pub const SIZE: usize = 5;

    pub fn encode(self) -> [u8; Self::SIZE] {
        let number = |exit| match exit {
            Exit::Code(code) => code,
            Exit::Signal(signal) => -signal,
        };
        let (tag, value) = match self {
            Self::Started { pid } => (0, pid),
            Self::Failed { errno } => (1, errno),
            Self::Reached(Stage::Running) => (2, 0),
            Self::Reached(Stage::Lingering(exit)) => (3, number(exit)),
            Self::Reached(Stage::Gone(exit)) => (4, number(exit)),
        };
        let [a, b, c, d] = value.to_le_bytes();
        [tag, a, b, c, d]
    }

    pub fn decode([tag, value @ ..]: [u8; Self::SIZE]) -> Self {
        let value = i32::from_le_bytes(value);
        let exit = if value < 0 { Exit::Signal(-value) } else { Exit::Code(value) };
        match tag {
            0 => Self::Started { pid: value },
            1 => Self::Failed { errno: value },
            2 => Self::Reached(Stage::Running),
            3 => Self::Reached(Stage::Lingering(exit)),
            _ => Self::Reached(Stage::Gone(exit)),
        }
    }
}
