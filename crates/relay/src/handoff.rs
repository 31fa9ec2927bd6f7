//! Cards in a project's `.claude/handoffs`, which the next interactive session there picks up.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::policy::inside;
use crate::{Error, Kind, Mail, Mailbox, Priority, Result, files};

impl Mailbox {
    /// Leaves a card for a task that names a project, if cards are turned on. A card is never written twice.
    pub fn leave_card(&self, mail: &Mail) -> Result<Option<PathBuf>> {
        let roots = &self.config.handoff.project_roots;
        let Some(project) = mail.project.as_ref().filter(|_| mail.kind == Kind::Task && !roots.is_empty()) else {
            return Ok(None);
        };
        let project = inside(Path::new(project), roots)
            .ok_or_else(|| Error::Invalid(format!("{project} is not a folder under handoff.project_roots")))?;
        files::real_folder(&project, &[".claude", "handoffs"])?;
        let path = project.join(format!(".claude/handoffs/relay-{}.md", mail.id));
        if path.symlink_metadata().is_err() {
            files::write(&path, &card(mail, &project, self.signers().verify(mail).is_ok()))?;
        }
        Ok(Some(path))
    }
}

/// Only the id and the sender, which are plain names, appear in the commands; mail text never does.
fn card(mail: &Mail, project: &Path, signed: bool) -> String {
    let (id, from) = (&mail.id, &mail.from);
    let refs: String = mail.refs.iter().map(|reference| format!("- {reference}\n")).collect();
    let proof =
        if signed { "Its signature is trusted." } else { "It has no trusted signature; anyone may have sent it." };
    format!(
        "---\nstatus: pending\nfrom: {from}\nfrom-session: agent-relay:{id}\nto: {project}\ncreated: {created}\n\
         priority: {priority}\n---\n\n# {subject}\n\nThis card is the mail {id} from {from}. {proof}\n\n{body}\n\n{refs}\n\
         ## When it is done\n\n\
         ```sh\nmuster relay send --to {from} --kind result --reply-to {id} --subject done --body-file REPORT.md\n\
         muster relay ack {id}\n```\n",
        project = json!(project.to_string_lossy()),
        created = mail.created_at,
        priority = mail.priority.unwrap_or(Priority::Normal),
        subject = mail.subject,
        body = mail.body,
    )
}
