//! Messages between a daemon and the server: JSON text frames on `GET /api/v1/link`, or the same values over a pair
//! of unbounded channels inside `muster up`.

use serde::{Deserialize, Serialize};

use crate::api::{BranchState, Checkout, Diff, GcReport};
use crate::{
    Assignment, Commit, Conversation, Entry, GoalContext, McpFile, Merge, ProjectConfig, Published, Report, RolePool,
    RuntimeInfo, Saved,
};

/// Raised whenever an older peer would misread a message.
pub const PROTOCOL_VERSION: u32 = 2;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToServer {
    /// First on every connection. It claims work: the server keeps `slots` leases filled, and a report frees one.
    Hello(Hello),
    /// What the daemon offers has changed.
    Offer(Offer),
    /// Renews all of the daemon's leases.
    Heartbeat,
    /// Sent again until acknowledged; entries that the server has are ignored.
    Output {
        task: String,
        entries: Vec<Entry>,
    },
    /// Sent after the task's output and blobs, and again until acknowledged.
    Report(Box<Report>),
    Response {
        id: u64,
        result: Result<Response, String>,
    },
    /// Part of an artifact or a bundle.
    Blob(BlobChunk),
    /// Asks for a blob, which comes as chunks.
    Fetch {
        sha256: String,
    },
    /// The blob that was just sent is a git bundle of `commit`. A daemon on another machine than the server's sends
    /// this before the report that names the commit.
    Bundle {
        commit: Commit,
        sha256: String,
    },
    /// Asks for a commit that this daemon's clone lacks. The server answers [`ToDaemon::Bundle`] with a bundle that it
    /// has, or else with one that it gets by [`Request::Bundle`] from another daemon that offers the project.
    Want(Box<Want>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToDaemon {
    Welcome {
        heartbeat_ms: u64,
    },
    /// The server will not talk to this daemon, and trying again will not help.
    Refused {
        reason: String,
    },
    Assign(Box<Assignment>),
    /// End the task, save its work and report `Interrupted`.
    Stop {
        task: String,
    },
    /// Entries up to `n` are stored. Also bounds how much a daemon sends ahead.
    OutputStored {
        task: String,
        n: u64,
    },
    /// The report is durable, or decides nothing: forget the task.
    Reported {
        task: String,
    },
    Request {
        id: u64,
        request: Box<Request>,
    },
    Blob(BlobChunk),
    NoBlob {
        sha256: String,
    },
    /// The blob to fetch for a wanted commit. None when nobody has it.
    Bundle {
        commit: Commit,
        sha256: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Want {
    pub context: GoalContext,
    pub commit: Commit,
    /// Commits that the asker has, whose history a new bundle can leave out.
    pub have: Vec<Commit>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub version: String,
    /// Kept in the daemon's home, so that a restart is the same daemon.
    pub id: String,
    pub name: String,
    pub offer: Offer,
    /// Tasks that are running or have a report in the outbox. The server requeues the daemon's other leases.
    pub leases: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// Zero while shutting down.
    pub slots: u32,
    pub labels: Vec<String>,
    pub runtimes: Vec<RuntimeInfo>,
    pub projects: Vec<ProjectOffer>,
    /// Offers any repository that its owner names, as the daemon of `muster up` does.
    pub any_repo: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProjectOffer {
    pub repo: String,
    /// See [`GoalContext::project`].
    pub project: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BlobChunk {
    pub sha256: String,
    pub offset: u64,
    /// Base64 of at most 1 MiB.
    pub data: String,
    pub last: bool,
}

/// A read, or a person's own errand, that takes no slot. An error's text is shown to the person as bad input.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Read all that a goal freezes. `repo` may be a folder inside the checkout. With `goal`, keep the base under a ref.
    Inspect {
        repo: String,
        base: Option<String>,
        include_dirty: bool,
        goal: Option<String>,
    },
    Diff {
        context: GoalContext,
        from: Commit,
        to: Commit,
    },
    Branch {
        context: GoalContext,
        published: Published,
        target: Option<String>,
    },
    /// A set-up worktree for a person, outside the pool: the merged `input` with `carry` on top. For a takeover it is
    /// the conversation's own worktree if that can be had.
    Checkout {
        context: GoalContext,
        input: Merge,
        carry: Option<Saved>,
        conversation: Option<Conversation>,
    },
    /// Save a checkout's files as one commit, and take the worktree back.
    Checkin {
        context: GoalContext,
        path: String,
    },
    /// List, or remove, what finished goals left behind, but never work that is not merged or pushed.
    Gc {
        goals: Vec<GcGoal>,
        apply: bool,
    },
    /// Send a bundle as a blob, and then answer with its hash. An error means that this daemon lacks the commit.
    Bundle(Want),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GcGoal {
    pub context: GoalContext,
    pub published: Option<Published>,
    /// The branch that it was accepted into, or else its target.
    pub target: Option<String>,
    /// `published` has the work of every subtask, so what else the goal saved are earlier attempts at that.
    pub whole: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Inspect(Box<Inspection>),
    Diff(Diff),
    Branch(BranchState),
    Checkout(Checkout),
    /// None when no file changed.
    Checkin(Option<Saved>),
    Gc(GcReport),
    Bundle(String),
}

/// A repository as it is now.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    /// The checkout's canonical top folder.
    pub repo: String,
    pub project: String,
    pub base: Commit,
    pub snapshot_of: Option<Commit>,
    /// The branch that is checked out.
    pub target: Option<String>,
    pub config: ProjectConfig,
    pub roles: RolePool,
    pub mcp: Option<McpFile>,
    /// What to know before approving: uncommitted changes that are left out, gates that share a database.
    pub notices: Vec<String>,
}
