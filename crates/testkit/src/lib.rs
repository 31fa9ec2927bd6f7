//! A scripted model, scratch repositories and faults for Muster's tests.
//!
//! Everything here blocks, and does its I/O on a runtime of its own, so it serves plain and async tests alike.
//! A helper panics, with the evidence, when it cannot do what it was asked.
//!
//! ```no_run
//! use muster_testkit::{Agent, Model, Muster, Repo, Step};
//!
//! let model = Model::start();
//! model.when("Write the greeting").then([Step::write("hello.txt", "hi\n"), Step::result("Written.")]);
//! let repo = Repo::new();
//! let muster = Muster::new("target/debug/muster").with_agents(&model, &[Agent::Claude]);
//! muster.up();
//! let goal = muster.run_plan(&repo, "goal: Greet\nsubtasks: [{key: a, spec: Write the greeting}]").success().json();
//! assert_eq!(repo.show(goal["branch"].as_str().unwrap(), "hello.txt"), "hi\n");
//! ```

mod agents;
mod api;
pub mod fuzz;
pub mod model;
mod muster;
mod postgres;
mod process;
mod proxy;
mod repo;
mod site;
mod wait;

use std::sync::LazyLock;

pub use agents::{Agent, tool};
pub use api::{Api, Response};
pub use model::{Dialect, Model, Request, Step};
pub use muster::Muster;
pub use postgres::Postgres;
pub use process::{Output, Process, Signal, is_alive};
pub use proxy::Proxy;
pub use repo::Repo;
pub use site::Site;
pub use wait::{DEADLINE, wait_for, wait_until};

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("start a runtime")
});

/// Unlike `Runtime::block_on`, this may be called from inside another runtime.
fn block_on<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = std::sync::mpsc::channel();
    RUNTIME.spawn(async move { sender.send(future.await).is_ok() });
    receiver.recv().expect("the background task finishes")
}

/// A listener on a free loopback port, served by the testkit's runtime.
fn listen() -> (tokio::net::TcpListener, std::net::SocketAddr) {
    let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("bind a loopback port");
    let address = listener.local_addr().expect("a bound listener has an address");
    (listener, address)
}

/// A temporary folder and its path with links resolved, which is how git and the agents report it.
fn scratch() -> (tempfile::TempDir, std::path::PathBuf) {
    let folder = tempfile::Builder::new().prefix("mt").tempdir().expect("create a scratch folder");
    let path = folder.path().canonicalize().expect("resolve the scratch folder");
    (folder, path)
}

fn write_file(path: &std::path::Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().expect("a file has a folder"))
        .and_then(|()| std::fs::write(path, content))
        .unwrap_or_else(|error| panic!("write {}: {error}", path.display()));
}
