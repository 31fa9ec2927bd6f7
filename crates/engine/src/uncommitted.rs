//! A goal that began on a snapshot of uncommitted work. None of that reaches its branch unless a person says so.

use muster_protocol::{Commit, NeedKind, Unsnapping};

use crate::Run;
use crate::needs::Ask;

impl Run {
    /// The commit of the person's that the goal's branch grows from.
    pub(crate) fn branch_start(&self) -> &Commit {
        let context = &self.frozen.context;
        self.row.ending.uncommitted.start.as_ref().or(context.snapshot_of.as_ref()).unwrap_or(&context.base)
    }

    pub(crate) fn unsnapping(&self) -> Option<Unsnapping> {
        self.frozen.context.snapshot_of.as_ref()?;
        let uncommitted = &self.row.ending.uncommitted;
        let allowed =
            if uncommitted.allowed_for == self.delivery().heads { uncommitted.allowed.clone() } else { vec![] };
        Some(Unsnapping { start: self.branch_start().clone(), target: self.frozen.target.clone(), allowed })
    }

    /// Holds the delivery `task`, whose result cannot be parted from the uncommitted lines in `files`.
    pub(crate) fn ask_about_uncommitted(&mut self, task: u32, files: Vec<String>) {
        const SHOWN: usize = 20;
        let more = if files.len() > SHOWN { format!(" and {} more", files.len() - SHOWN) } else { String::new() };
        let place = self.frozen.target.as_ref().map(|target| format!(" to {target}")).unwrap_or_default();
        let message = format!(
            "The work builds on your uncommitted changes, so its branch would hold them, in {}{more}. Commit them{place} \
             as they were when the goal began and answer `retry`, or answer `allow` to deliver those passages with the \
             work. A file that git does not track goes whole.",
            files[..files.len().min(SHOWN)].join(", ")
        );
        self.row.ending.uncommitted.asked = files;
        self.hold_task(task, "a person's consent".to_owned(), None);
        self.ask(Ask { task: Some(task), ..Ask::new(NeedKind::Consent, None, message, &["retry", "allow"]) });
    }

    pub(crate) fn allow_uncommitted(&mut self) {
        let heads = self.delivery().heads;
        let uncommitted = &mut self.row.ending.uncommitted;
        (uncommitted.allowed, uncommitted.allowed_for) = (std::mem::take(&mut uncommitted.asked), heads);
    }
}
