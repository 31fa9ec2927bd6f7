//! A daemon that runs nothing. It answers requests and beats by itself, and the test does the rest.

use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use muster_protocol::api::{BranchState, Diff, GcReport};
use muster_protocol::link::*;
use muster_protocol::*;
use muster_testkit::DEADLINE;
use tokio::runtime::Runtime;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use crate::rig::{Client, REPO};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn hello(id: &str, slots: u32) -> Hello {
    let runtime = |kind: RuntimeKind| RuntimeInfo {
        name: kind.to_string(),
        kind,
        version: None,
        auth: "a key".into(),
        logged_in: Some(true),
        subscription: false,
        lacks_model: false,
        problems: vec![],
        max_concurrent: None,
        limited_until: None,
    };
    let offer = Offer {
        slots,
        runtimes: vec![runtime(RuntimeKind::Claude), runtime(RuntimeKind::Codex)],
        projects: vec![ProjectOffer { repo: REPO.into(), project: "p".into() }],
        ..Offer::default()
    };
    Hello { protocol: PROTOCOL_VERSION, version: "test".into(), id: id.into(), name: id.into(), offer, leases: vec![] }
}

/// Dropping it cuts the connection.
pub struct Daemon {
    outgoing: tokio::sync::mpsc::UnboundedSender<ToServer>,
    incoming: mpsc::Receiver<ToDaemon>,
}

impl Daemon {
    #[track_caller]
    pub fn join(client: &Client, id: &str, slots: u32) -> Self {
        Self::welcomed(client, hello(id, slots))
    }

    #[track_caller]
    pub fn welcomed(client: &Client, hello: Hello) -> Self {
        let daemon = Self::connect(client, hello, true);
        assert!(matches!(daemon.next(), Some(ToDaemon::Welcome { .. })));
        daemon
    }

    pub fn connect(client: &Client, hello: Hello, beats: bool) -> Self {
        let mut request =
            format!("{}/api/v1/link", client.0.url.replacen("http", "ws", 1)).into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {}", client.0.token).parse().unwrap());
        let ((outgoing, mut to_send), (received, incoming)) = (tokio::sync::mpsc::unbounded_channel(), mpsc::channel());
        let name = hello.id.clone();
        outgoing.send(ToServer::Hello(hello)).unwrap();
        RUNTIME.spawn(async move {
            let (mut socket, _) = tokio_tungstenite::connect_async_with_config(request, None, true).await.ok()?;
            let mut beat = tokio::time::interval(Duration::from_millis(50));
            loop {
                let message = tokio::select! {
                    biased;
                    message = to_send.recv() => message?,
                    _ = beat.tick(), if beats => ToServer::Heartbeat,
                    frame = socket.next() => match serde_json::from_str(frame?.ok()?.to_text().ok()?).ok()? {
                        ToDaemon::Request { id, request } => ToServer::Response { id, result: answer(&name, *request) },
                        message => {
                            received.send(message).ok()?;
                            continue;
                        }
                    },
                };
                if socket.send(Message::text(serde_json::to_string(&message).unwrap())).await.is_err() {
                    return Some(());
                }
            }
        });
        Self { outgoing, incoming }
    }

    pub fn send(&self, message: ToServer) {
        self.outgoing.send(message).ok();
    }

    /// None once the connection has closed.
    #[track_caller]
    pub fn next(&self) -> Option<ToDaemon> {
        match self.incoming.recv_timeout(DEADLINE) {
            Err(mpsc::RecvTimeoutError::Timeout) => panic!("the server sent nothing"),
            message => message.ok(),
        }
    }

    /// The next message that is not an acknowledgement.
    #[track_caller]
    pub fn next_order(&self) -> Option<ToDaemon> {
        std::iter::from_fn(|| self.next())
            .find(|message| !matches!(message, ToDaemon::Reported { .. } | ToDaemon::OutputStored { .. }))
    }

    #[track_caller]
    pub fn assigned(&self) -> Assignment {
        match self.next_order() {
            Some(ToDaemon::Assign(assignment)) => *assignment,
            other => panic!("not an assignment: {other:?}"),
        }
    }

    /// Sends entries with these numbers.
    pub fn print(&self, task: &str, numbers: std::ops::RangeInclusive<u64>) {
        let entry = |n| {
            let text = format!("line {n} \0");
            Entry { n, at: 0, body: if n == 1 { EntryBody::Contract { text } } else { EntryBody::Text { text } } }
        };
        self.send(ToServer::Output { task: task.into(), entries: numbers.map(entry).collect() });
    }

    pub fn report(&self, report: Report) {
        self.send(ToServer::Report(Box::new(report)));
    }

    pub fn finish(&self, assignment: &Assignment) {
        self.report(done(assignment));
    }

    /// Does all that it is given, until the connection closes.
    pub fn work(self) {
        std::thread::spawn(move || {
            for message in &self.incoming {
                if let ToDaemon::Assign(assignment) = message {
                    self.print(&assignment.task, 1..=2);
                    self.finish(&assignment);
                }
            }
        });
    }

    /// Returns once the server has read all that was sent before.
    #[track_caller]
    pub fn flush(&self) {
        self.report(Report { task: "none-0".into(), ..Report::default() });
        let is_mark = |message: &ToDaemon| matches!(message, ToDaemon::Reported { task } if task == "none-0");
        assert!(std::iter::from_fn(|| self.next()).any(|message| is_mark(&message)));
    }
}

pub fn done(assignment: &Assignment) -> Report {
    let result = "done".to_owned();
    let reply = match &assignment.work {
        Work::Read { performer: Performer::Agent(turn) } if turn.reply == ReplyKind::Execute => {
            Reply::Execute(ExecuteReply { result: Some(result), question: None })
        }
        _ => Reply::Text(result),
    };
    Report { task: assignment.task.clone(), fence: assignment.fence, reply: Some(reply), ..Report::default() }
}

#[track_caller]
pub fn route(assignment: &Assignment) -> &Route {
    match &assignment.work {
        Work::Read { performer: Performer::Agent(turn) } => &turn.route,
        other => panic!("not an agent's task: {other:?}"),
    }
}

fn answer(name: &str, request: Request) -> Result<Response, String> {
    Ok(match request {
        Request::Inspect { repo, .. } if repo != REPO => return Err(format!("{repo} is not a git repository")),
        Request::Inspect { repo, .. } => {
            let role = |name: &str| Role { name: name.into(), ..Role::default() };
            let roles = RolePool { roles: ["coordinator", "coder", "evaluator"].map(role).into(), skipped: vec![] };
            let (project, base, target) = ("p".into(), "b".repeat(40), Some("main".into()));
            Response::Inspect(Box::new(Inspection { repo, project, base, target, roles, ..Inspection::default() }))
        }
        Request::Diff { from, to, .. } => Response::Diff(Diff { from, to, files: vec![] }),
        Request::Branch { .. } => Response::Branch(BranchState::default()),
        Request::Gc { .. } => Response::Gc(GcReport::default()),
        Request::Bundle(want) if want.commit == "known" => Response::Bundle(format!("made by {name}")),
        _ => return Err("this daemon cannot do that".into()),
    })
}
