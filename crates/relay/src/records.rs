//! What this machine remembers of its mail, so that nothing runs, rings or is answered twice, even across a crash.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Checkout, Dispatch, Ledger, Mail, Mailbox, Outcome, Result, State, Store};

/// A dispatch that was admitted and has no result yet. It is written before its goal is created.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub task: Mail,
    /// As admitted, with `base` filled in.
    pub order: Dispatch,
    pub goal: Option<String>,
    /// When it counts as overdue.
    pub due: Timestamp,
}

/// A result that is fixed and signed, but perhaps not committed to the store yet.
#[derive(Serialize, Deserialize)]
struct Pending {
    result: Mail,
    repo: Option<PathBuf>,
}

/// A dispatch that has had its result.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finished {
    pub at: Timestamp,
    pub result: String,
    pub sender: String,
    /// The repository and commit of its branch, if it has one.
    pub branch: Option<(PathBuf, String)>,
    pub accepted: bool,
}

/// A task that went out from here.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sent {
    pub at: Timestamp,
    pub to: String,
    /// The receiver's path.
    pub repo: Option<String>,
    pub base: Option<String>,
    pub from: Option<Checkout>,
    /// Whether automatic accept has had its one try.
    pub tried: bool,
}

/// A goal's question that went out as mail, kept under the id of its need while that is open.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Asked {
    pub mail: Mail,
}

impl Mailbox {
    pub fn runs(&self) -> Ledger<Run> {
        self.ledger("runs")
    }

    pub fn finished(&self) -> Ledger<Finished> {
        self.ledger("finished")
    }

    pub fn sent(&self) -> Ledger<Sent> {
        self.ledger("sent")
    }

    pub fn asked(&self) -> Ledger<Asked> {
        self.ledger("asked")
    }

    /// Sets of ids under fixed names, such as the mail that has rung.
    pub fn marks(&self) -> Ledger<BTreeSet<String>> {
        self.ledger("marks")
    }

    /// The tasks that started on each day.
    pub(crate) fn days(&self) -> Ledger<BTreeSet<String>> {
        self.ledger("days")
    }

    fn pending(&self) -> Ledger<Pending> {
        self.ledger("pending")
    }

    pub fn started_today(&self) -> Result<usize> {
        Ok(self.days().get(&today())?.map_or(0, |tasks| tasks.len()))
    }

    pub fn begin(&self, run: &Run) -> Result<()> {
        let today = today();
        let mut tasks = self.days().get(&today)?.unwrap_or_default();
        tasks.insert(run.task.id.clone());
        self.days().put(&today, &tasks)?;
        self.runs().put(&run.task.id, run)
    }

    /// Sends the one result of `task`, and acknowledges the task. A receiver with no key gets one, so it is signed.
    pub async fn conclude(&self, store: &Store, task: &Mail, outcome: &Outcome, report: &str) -> Result<()> {
        if self.pending().get(&task.id)?.is_none() && self.finished().get(&task.id)?.is_none() {
            let result = outcome.answer(task, report).seal(Some(&self.keygen()?))?;
            let repo = self.runs().get(&task.id)?.map(|run| run.order.repo.into());
            self.pending().put(&task.id, &Pending { result, repo })?;
        }
        self.send_results(store).await
    }

    /// Completes each [`Self::conclude`] that a crash cut short. Every step can be repeated.
    pub async fn send_results(&self, store: &Store) -> Result<()> {
        for (task, Pending { result, repo }) in self.pending().all()? {
            let Outcome { status, commit, .. } = Outcome::parse(&result)?;
            if !store.holds(&result.to, &result.id) {
                store.deliver(&result)?;
                store
                    .audit("result", json!({"mail": task, "from": result.to, "result": result.id, "status": status}))?;
            }
            if store.holds(self.name(), &task) {
                store.advance(self.name(), &task, State::Done)?;
            }
            let holder = holder_of(&task);
            for claim in store.all_claims().iter().filter(|claim| claim.holder == holder) {
                store.release(&claim.id, &holder, false)?;
            }
            store.commit_all().await?;
            let (result, sender) = (result.id.clone(), result.to.clone());
            let finished = Finished { at: Timestamp::now(), result, sender, branch: repo.zip(commit), accepted: false };
            self.finished().put(&task, &finished)?;
            self.runs().remove(&task)?;
            self.pending().remove(&task)?;
        }
        Ok(())
    }

    /// Acknowledges a note that only informs. If it proves that our work was accepted, `gc` may drop the branch.
    pub fn take_note(&self, store: &Store, note: &Mail) -> Result<()> {
        if let Some(result_id) = note.reply_to.as_ref().filter(|_| note.subject.starts_with("accepted:"))
            && let Ok((_, result)) = store.get(&note.from, result_id)
            && let Some(task) = &result.reply_to
            && let Some(finished) = self.finished().get(task)?
            && (&finished.result, &finished.sender) == (result_id, &note.from)
            && self.signers().verify(note).is_ok()
        {
            self.finished().put(task, &Finished { accepted: true, ..finished })?;
        }
        store.advance(self.name(), &note.id, State::Done)
    }
}

/// Who holds the claim on a dispatch's paths.
pub fn holder_of(task_id: &str) -> String {
    format!("relay:{task_id}")
}

fn today() -> String {
    Timestamp::now().to_zoned_datetime(TimeZone::system()).date().to_string()
}
