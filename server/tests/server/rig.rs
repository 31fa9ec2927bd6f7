//! A server in a scratch home.

use std::net::TcpStream;
use std::sync::Arc;

use muster_host::home::Home;
use muster_protocol::MachineConfig;
use muster_server::{Options, Server};
use muster_testkit::{Api, DEADLINE, Postgres, Response};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::runtime::Runtime;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

pub const REPO: &str = "/repo";

pub struct Rig {
    /// Dropping the runtime first ends the server where it stands, as a crash would.
    running: Option<(Runtime, Server)>,
    pub config: MachineConfig,
    pub home: Home,
    pub postgres: Option<Arc<std::sync::Mutex<Postgres>>>,
    _folder: tempfile::TempDir,
}

impl Rig {
    /// Starts nothing yet.
    pub fn sqlite() -> Self {
        let folder = tempfile::Builder::new().prefix("home with ?#% 家").tempdir().unwrap();
        let home = Home::at(folder.path()).unwrap();
        Self { running: None, config: MachineConfig::default(), home, postgres: None, _folder: folder }
    }

    pub fn postgres() -> Self {
        let (mut rig, postgres) = (Self::sqlite(), Postgres::start());
        rig.config.server.database_url = Some(postgres.url());
        rig.postgres = Some(Arc::new(postgres.into()));
        rig
    }

    /// Another home with the same settings, and so the same PostgreSQL.
    pub fn peer(&self) -> Self {
        Self { config: self.config.clone(), postgres: self.postgres.clone(), ..Self::sqlite() }
    }

    pub fn with(mut self, toml: &str) -> Self {
        let url = self.config.server.database_url.take();
        self.config = muster_formats::read::toml("config.toml", toml.as_bytes()).unwrap();
        self.config.server.database_url = url;
        self
    }

    pub fn try_start(&self) -> Result<(Runtime, Server), muster_server::Error> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let options =
            Options { home: self.home.clone(), config: self.config.clone(), port: Some(0), with_daemon: false };
        let server = runtime.block_on(Server::start(options))?;
        Ok((runtime, server))
    }

    /// Crashes the server first, if it is running.
    pub fn start(&mut self) -> Client {
        self.crash();
        self.running = Some(self.try_start().unwrap());
        Client(serde_json::from_slice(&std::fs::read(self.home.server_file()).unwrap()).unwrap())
    }

    pub fn crash(&mut self) {
        self.running = None;
    }

    pub fn stop(&mut self) {
        let (runtime, server) = self.running.take().unwrap();
        runtime.block_on(server.shutdown());
    }
}

/// Stands for a server that has frozen in the middle of a turn. Dropping it cuts its connection.
pub struct Rival {
    _connection: PgConnection,
    _runtime: Runtime,
}

impl Rival {
    pub fn locking(rig: &Rig, query: &str) -> Self {
        let runtime = Runtime::new().unwrap();
        let connection = runtime.block_on(async {
            let mut connection = PgConnection::connect(rig.config.server.database_url.as_ref().unwrap()).await.unwrap();
            let locked = sqlx::raw_sql(AssertSqlSafe(format!("BEGIN; {query}"))).fetch_all(&mut connection).await;
            assert_eq!(locked.unwrap().len(), 1);
            connection
        });
        Self { _connection: connection, _runtime: runtime }
    }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    Runtime::new().unwrap().block_on(work)
}

/// Paths are under `/api/v1`.
#[derive(Clone)]
pub struct Client(pub Api);

impl Client {
    pub fn with_token(&self, token: &Value) -> Self {
        Self(Api { url: self.0.url.clone(), token: token.as_str().unwrap().into() })
    }

    pub fn get(&self, path: &str) -> Response {
        self.0.get(&format!("/api/v1{path}"))
    }

    pub fn post(&self, path: &str, body: Value) -> Response {
        self.0.post(&format!("/api/v1{path}"), &body)
    }

    pub fn delete(&self, path: &str) -> Response {
        Api::send(self.request("DELETE", path))
    }

    pub fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        self.0.request(method, &format!("/api/v1{path}")).bearer_auth(&self.0.token)
    }

    /// Creates an approved goal with no coordinator, and returns its id.
    #[track_caller]
    pub fn create(&self, goal: &str, subtasks: Value) -> String {
        let plan = json!({"goal": goal, "subtasks": subtasks});
        id(&self.post("/goals", json!({"repo": REPO, "plan": plan, "options": {"quick": true}})).ok())
    }

    #[track_caller]
    pub fn goal(&self, id: &str) -> Value {
        self.get(&format!("/goals/{id}")).ok()
    }

    #[track_caller]
    pub fn settled(&self, id: &str) -> Value {
        self.get(&format!("/goals/{id}?wait=true")).ok()
    }

    pub fn try_socket(&self, path: &str, headers: &[(&'static str, &str)]) -> Result<Socket, u16> {
        let mut request =
            format!("{}/api/v1{path}", self.0.url.replacen("http", "ws", 1)).into_client_request().unwrap();
        for (name, value) in headers {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        let stream = TcpStream::connect(("127.0.0.1", self.0.port())).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.set_nodelay(true).unwrap();
        match tungstenite::client(request, stream) {
            Ok((socket, _)) => Ok(Socket(socket)),
            Err(tungstenite::HandshakeError::Failure(tungstenite::Error::Http(response))) => {
                Err(response.status().into())
            }
            Err(error) => panic!("{error}"),
        }
    }

    #[track_caller]
    pub fn socket(&self, path: &str) -> Socket {
        self.try_socket(path, &[("authorization", &format!("Bearer {}", self.0.token))]).unwrap()
    }
}

#[derive(Debug)]
pub struct Socket(pub WebSocket<TcpStream>);

impl Socket {
    /// The next JSON frame, or else the code with which the stream closed.
    pub fn next(&mut self) -> Result<Value, u16> {
        loop {
            match self.0.read().unwrap() {
                Message::Text(text) => return Ok(serde_json::from_str(&text).unwrap()),
                Message::Close(frame) => return Err(frame.map_or(0, |frame| frame.code.into())),
                _ => {}
            }
        }
    }

    /// Reads events up to and with the one that says that a goal has completed.
    pub fn until_completed(&mut self, goal: &str) -> Vec<Value> {
        let mut events: Vec<Value> = vec![];
        while !events.last().is_some_and(|last| last["goal"] == goal && last["head"]["status"] == "completed") {
            events.push(self.next().unwrap());
        }
        events
    }
}

pub fn id(value: &Value) -> String {
    value["id"].as_str().unwrap().into()
}

/// The values of one field in a list.
pub fn each(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Independent commands that need no worktree.
pub fn commands(count: usize) -> Value {
    (0..count).map(|n| json!({"key": format!("c{n}"), "run": "true", "workspace": "none"})).collect()
}

/// One agent's subtask that changes no file.
pub fn research() -> Value {
    json!([{"key": "look", "spec": "Look into it.", "output": "text"}])
}

/// Asserts a problem document whose detail holds `words`.
#[track_caller]
pub fn refused(response: Response, status: u16, words: &str) {
    assert_eq!(response.status, status, "{}", response.body);
    assert_eq!(response.headers["content-type"], "application/problem+json");
    let problem = response.json();
    assert_eq!(problem["status"], status);
    assert!(problem["detail"].as_str().unwrap().contains(words), "{problem}");
}
