//! A loopback TCP relay whose connections can be cut.

use std::net::SocketAddr;

use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinHandle;

/// Stands between a client and a server on loopback.
pub struct Proxy {
    address: SocketAddr,
    open: watch::Sender<bool>,
    task: JoinHandle<()>,
}

impl Proxy {
    /// Relays to a port on loopback.
    pub fn start(port: u16) -> Self {
        let (listener, address) = crate::listen();
        let (open, state) = watch::channel(true);
        let task = crate::RUNTIME.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let mut state = state.clone();
                if *state.borrow_and_update() {
                    tokio::spawn(async move {
                        tokio::select! {
                            _ = relay(client, port) => {}
                            _ = state.changed() => {}
                        }
                    });
                }
            }
        });
        Self { address, open, task }
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Drops the present connections; new ones work.
    pub fn cut(&self) {
        self.open.send_modify(|_| {});
    }

    /// Drops the present connections and every new one, until [`Proxy::restore`].
    pub fn block(&self) {
        self.open.send_replace(false);
    }

    pub fn restore(&self) {
        self.open.send_if_modified(|open| !std::mem::replace(open, true));
    }
}

async fn relay(mut client: TcpStream, port: u16) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}
