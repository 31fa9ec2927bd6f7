//! Clearing away old mail, records and branches.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::error::require;
use crate::policy::{MAX_AGE, MAX_LEAD};
use crate::{Mailbox, Result, State, Store, branch_of, files, repo};

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Garbage {
    Mail {
        path: PathBuf,
    },
    Claim {
        path: PathBuf,
    },
    Record {
        path: PathBuf,
    },
    /// The branch of accepted work, here and on the origin, with its record.
    Branch {
        repo: PathBuf,
        branch: String,
        commit: String,
        record: PathBuf,
    },
}

impl Mailbox {
    /// What has been finished for more than `days`. Open mail and work that was not accepted are never listed.
    pub fn garbage(&self, store: &Store, days: u16) -> Result<Vec<Garbage>> {
        let age = SignedDuration::from_hours(24 * i64::from(days));
        require!(
            age >= MAX_AGE + MAX_LEAD,
            "keep at least 8 days: until then only the records stop a replayed dispatch"
        );
        let now = Timestamp::now();
        let is_old = |time: Timestamp| now.duration_since(time) > age;
        let mut garbage = Vec::new();
        for (_, mail) in store.list(self.name(), &[State::Done]).mail.iter().filter(|(_, mail)| is_old(mail.created_at))
        {
            garbage.extend(store.locate(self.name(), &mail.id).map(|(_, path)| Garbage::Mail { path }));
        }
        let expired = store.all_claims().into_iter().filter(|claim| is_old(claim.expiry()));
        garbage.extend(expired.map(|claim| Garbage::Claim { path: store.claim_file(&claim) }));
        for (task, finished) in self.finished().all()?.into_iter().filter(|(_, finished)| is_old(finished.at)) {
            let record = self.finished().path(&task)?;
            match finished.branch {
                None => garbage.push(Garbage::Record { path: record }),
                Some((repo, commit)) if finished.accepted => {
                    garbage.push(Garbage::Branch { repo, branch: branch_of(&task), commit, record });
                }
                Some(_) => {}
            }
        }
        for (task, _) in self.sent().all()?.iter().filter(|(_, sent)| is_old(sent.at)) {
            garbage.push(Garbage::Record { path: self.sent().path(task)? });
        }
        for day in self.days().ids()?.iter().filter(|day| format!("{day}T00:00Z").parse().is_ok_and(is_old)) {
            garbage.push(Garbage::Record { path: self.days().path(day)? });
        }
        Ok(garbage)
    }
}

impl Garbage {
    pub async fn remove(&self, store: &Store) -> Result<()> {
        match self {
            Self::Mail { path } | Self::Claim { path } => store.remove(path),
            Self::Record { path } => files::remove(path),
            Self::Branch { repo, branch, commit, record } => {
                if repo.exists() {
                    repo::drop_branch(repo, branch, commit).await?;
                }
                files::remove(record)
            }
        }
    }
}

impl std::fmt::Display for Garbage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Mail { path } | Self::Claim { path } | Self::Record { path } => path.display().fmt(f),
            Self::Branch { repo, branch, .. } => write!(f, "branch {branch} of {} and its origin", repo.display()),
        }
    }
}
