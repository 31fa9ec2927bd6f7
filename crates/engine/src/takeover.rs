//! A person does a subtask by hand.

use muster_protocol::{NeedKind, Saved, SubtaskStatus as Status};

use crate::needs::Ask;
use crate::rows::Hold;
use crate::{Refusal, Run};

impl Run {
    pub(crate) fn take_over(&mut self, by: &str, key: &str) -> Result<(), Refusal> {
        let at = self.steer(key, |run, at| match &run.subtasks[at] {
            row if !row.spec.changes_files() => Err("changes no files, so there is nothing to take over".into()),
            row if row.progress.hold == Some(Hold::Conflict) || run.flow.unmet[at] > 0 => {
                Err("does not have its input yet".into())
            }
            _ => Ok(()),
        })?;
        if self.stop_running(at) {
            self.close_needs(|need| need.subtask.as_deref() == Some(key));
        } else {
            let row = self.edit(at);
            row.terms.skip = None;
            row.progress.counted &= !matches!(row.state.status, Status::Completed | Status::Failed);
            row.progress.feedback.append(&mut row.progress.objections);
            row.grant_attempt();
            self.flow.accused.remove(&at);
            self.reopen(at);
        }
        self.hold(at, Hold::Takeover, format!("{by}, who has taken it over"));
        let message =
            format!("{by} has taken over \"{}\". `muster takeover` opens it again.", self.subtasks[at].spec.title());
        self.ask(Ask::new(NeedKind::Takeover, Some(at), message, &["give back"]));
        Ok(())
    }

    pub(crate) fn hand_back(
        &mut self,
        by: &str,
        key: &str,
        saved: Option<Saved>,
        result: Option<String>,
    ) -> Result<(), Refusal> {
        let at = self.steer(key, |run, at| match run.subtasks[at].progress.hold {
            Some(Hold::Takeover) => Ok(()),
            _ => Err("is not taken over".into()),
        })?;
        if saved.is_some() {
            let progress = &mut self.edit(at).progress;
            progress.thread.carry = saved;
            progress.given_result = Some(result.unwrap_or_else(|| format!("{by} made this change by hand.")));
        }
        self.reopen(at);
        Ok(())
    }
}
