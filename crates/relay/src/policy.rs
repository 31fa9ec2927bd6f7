//! Whether a piece of mail may start work here, or have its work merged here.

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};

use crate::dispatch::{AUTO, is_commit_id};
use crate::error::require;
use crate::{Checkout, Dispatch, Error, Kind, Mail, Mailbox, Outcome, Result, Status, branch_of, repo};

pub(crate) const MAX_AGE: SignedDuration = SignedDuration::from_hours(168);
/// How far a sender's clock may be ahead. With no bound, a signed order could outlive our record of having run it.
pub(crate) const MAX_LEAD: SignedDuration = SignedDuration::from_hours(24);

/// What a result offers to merge.
#[derive(Debug, Clone)]
pub struct Offer {
    pub branch: String,
    pub base: String,
    pub commit: String,
}

impl Mailbox {
    /// Whether this mail asks for work to start by itself.
    pub fn is_order(&self, mail: &Mail) -> bool {
        let has_default = self.config.dispatch.as_ref().is_some_and(|policy| policy.default.is_some());
        mail.kind == Kind::Task && (mail.dispatch.is_some() || has_default)
    }

    /// The order in `task`, its `repo` resolved to an allowed repository. [`Error::Invalid`] is the reason to refuse it.
    pub fn admit(&self, task: &Mail, now: Timestamp) -> Result<Dispatch> {
        let refuse = |reason: &str| Error::Invalid(reason.into());
        let policy = self.config.dispatch.as_ref();
        let policy = policy.ok_or_else(|| refuse("the receiver has no [dispatch] policy, so it runs nothing"))?;
        require!(policy.senders.contains(&task.from), "the sender {} is not in dispatch.senders", task.from);
        self.signers().verify(task)?;
        let age = now.duration_since(task.created_at);
        require!(age < MAX_AGE, "it is stale: it was written {} hours ago, and the limit is 168", age.as_hours());
        require!(-age < MAX_LEAD, "it is dated {}, in the future; check both clocks", task.created_at);

        let order = match (&task.dispatch, &policy.default) {
            (Some(json), _) => Dispatch::parse(json)?,
            (None, Some(default)) => {
                let repo = task.project.clone().unwrap_or_else(|| default.repo.clone());
                require!(!repo.is_empty(), "the task names no repository; send it with --project DIR");
                Dispatch { repo, ..default.clone() }.checked()?
            }
            (None, None) => return Err(refuse("it carries no dispatch")),
        };
        let allowed =
            policy.runtimes.contains(&order.runtime) || (order.runtime == AUTO && !policy.runtimes.is_empty());
        require!(allowed, "the runtime {} is not in dispatch.runtimes [{}]", order.runtime, policy.runtimes.join(", "));

        let outside = || refuse(&format!("the repository {} is not a folder under dispatch.repo_roots", order.repo));
        let folder = inside(Path::new(&order.repo), &policy.repo_roots).ok_or_else(outside)?;
        // The work happens at the repository's top, which may lie above the root.
        let top = inside(&repo::top(&folder)?, &policy.repo_roots).ok_or_else(outside)?;
        let repo = top.into_os_string().into_string().map_err(|_| refuse("the repository's path is not UTF-8"))?;
        Ok(Dispatch { repo, ..order })
    }

    /// What `result` offers, if it is signed and agrees with itself and with the task that we sent.
    pub fn offer(&self, result: &Mail) -> Result<Offer> {
        self.signers().verify(result)?;
        let Outcome { status, branch, base, commit, pushed, .. } = Outcome::parse(result)?;
        require!(status == Status::Ok, "its status is {status}, not ok");
        let (Some(task), Some(base), Some(commit)) = (&result.reply_to, base, commit) else {
            return Err(Error::Invalid("it names no task, base or commit, so there is nothing to merge".into()));
        };
        require!(is_commit_id(&base) && is_commit_id(&commit), "its base and commit must be 40 hex digits");
        let pushed =
            pushed.ok_or_else(|| Error::Invalid("its branch was not pushed (see dispatch.push_branch)".into()))?;
        let expected = branch_of(task);
        require!(
            pushed.reference == format!("refs/heads/{expected}") && branch.is_none_or(|branch| branch == expected),
            "the pushed ref {} does not belong to the task {task}",
            pushed.reference
        );
        require!(pushed.commit == commit, "the pushed commit is not the commit that it reports");
        if let Some(sent) = self.sent().get(task)? {
            require!(sent.to == result.from, "the task went to {}, not to {}", sent.to, result.from);
            require!(sent.base.is_none_or(|asked| asked == base), "its base is not the one that the task asked for");
        }
        Ok(Offer { branch: expected, base, commit })
    }

    /// Where `result` is accepted automatically. Only an answer to a task sent from here has such a place.
    pub fn checkout_for(&self, result: &Mail) -> Result<Option<Checkout>> {
        let Some(task) = &result.reply_to else { return Ok(None) };
        let Some(sent) = self.sent().get(task)? else { return Ok(None) };
        let name = sent.repo.as_deref().and_then(|repo| repo.rsplit(['/', '\\']).find(|part| !part.is_empty()));
        let roots = &self.config.accept.repo_roots;
        let named =
            roots.iter().filter_map(|root| inside(&root.join(name?), roots)).find(|path| path.join(".git").exists());
        // The folder that the task was sent from may be any repository, so it must know the work's base.
        let base = Outcome::parse(result)?.base;
        let knows_base = |from: &Checkout| base.as_ref().is_some_and(|base| repo::resolve(&from.path, base).is_ok());
        Ok(sent.from.filter(knows_base).or_else(|| Checkout::at(&named?).ok()))
    }
}

/// The real path of the folder `path`, if it lies under one of `roots` once links and `..` are resolved.
pub(crate) fn inside(path: &Path, roots: &[PathBuf]) -> Option<PathBuf> {
    let real = |path: &Path| match path.strip_prefix("~") {
        Ok(rest) => std::env::home_dir()?.join(rest).canonicalize().ok(),
        Err(_) => path.is_absolute().then(|| path.canonicalize().ok())?,
    };
    real(path)
        .filter(|path| path.is_dir() && roots.iter().filter_map(|root| real(root)).any(|root| path.starts_with(root)))
}
