//! The listening socket, plain or with TLS.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use muster_protocol::ServerConfig;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::server::TlsStream;
use tokio_rustls::{TlsAcceptor, rustls};
use tokio_util::either::Either;

use crate::error::{Error, Result};

const DEFAULT_PORT: u16 = 7420;
/// Enough for a whole fleet to connect again at once.
const BACKLOG: u32 = 4096;

pub struct Socket {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    /// Handshakes run aside, so that a slow one delays nobody else.
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
    /// The address to give to clients.
    pub url: String,
}

impl Socket {
    /// With no `port`, or port 0, it takes `last_port` again if that is free.
    pub fn bind(config: &ServerConfig, port: Option<u16>, last_port: Option<u16>) -> Result<Self> {
        let tls = acceptor(config)?;
        let ip = match config.bind.as_deref().map(str::trim) {
            None | Some("localhost") => IpAddr::from(Ipv4Addr::LOCALHOST),
            Some(text) => text.trim_matches(['[', ']']).parse().map_err(|_| {
                Error::Invalid(format!("`{text}` is not an address to bind; write one such as 127.0.0.1 or 0.0.0.0"))
            })?,
        };
        let listener = match port {
            Some(port @ 1..) => listen(ip, port),
            Some(_) => listen(ip, last_port.unwrap_or(0)).or_else(|_| listen(ip, 0)),
            None => listen(ip, last_port.unwrap_or(DEFAULT_PORT)).or_else(|_| listen(ip, 0)),
        };
        let failed = |error| {
            let address = SocketAddr::new(ip, port.unwrap_or(0));
            Error::Conflict(format!("cannot listen on {address}: {error}; choose another with --port or --bind"))
        };
        let listener = listener.map_err(failed)?;
        let port = listener.local_addr().map_err(failed)?.port();
        let local = SocketAddr::new(if ip.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { ip }, port);
        let url = match (&tls, config.hosts.first()) {
            // A certificate is made out to a name.
            (Some(_), Some(host)) => format!("https://{host}:{port}"),
            (Some(_), None) => format!("https://{local}"),
            (None, _) => format!("http://{local}"),
        };
        if tls.is_none() && !ip.is_loopback() {
            tracing::warn!(
                "listening on {ip} without TLS: set tls_cert and tls_key, or put a proxy that has it in front"
            );
        }
        Ok(Self { listener, tls, handshakes: JoinSet::new(), url })
    }
}

fn listen(ip: IpAddr, port: u16) -> io::Result<TcpListener> {
    let socket = if ip.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(SocketAddr::new(ip, port))?;
    socket.listen(BACKLOG)
}

fn acceptor(config: &ServerConfig) -> Result<Option<TlsAcceptor>> {
    let (cert, key) = match (&config.tls_cert, &config.tls_key) {
        (Some(cert), Some(key)) => (cert, key),
        (None, None) => return Ok(None),
        _ => return Err(Error::Invalid("TLS needs both tls_cert and tls_key".into())),
    };
    let unreadable = |file: &str, error| Error::Invalid(format!("cannot read {file} as a PEM file: {error}"));
    let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect).map_err(|e| unreadable(cert, e))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| Error::Invalid(format!("cannot use {cert} with {key}: {error}")))?;
    Ok(Some(TlsAcceptor::from(Arc::new(config))))
}

impl Listener for Socket {
    type Io = Either<TcpStream, TlsStream<TcpStream>>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.listener) => {
                    stream.set_nodelay(true).ok();
                    let Some(tls) = &self.tls else { return (Either::Left(stream), peer) };
                    let handshake = tokio::time::timeout(Duration::from_secs(10), tls.accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(done) = self.handshakes.join_next() => {
                    if let Ok(Some((stream, peer))) = done {
                        return (Either::Right(stream), peer);
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
