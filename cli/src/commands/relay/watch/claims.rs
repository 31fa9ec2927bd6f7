//! The store's claims become claims on this machine's server, so that its goals wait for them.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use muster_protocol::Span;
use muster_protocol::api::{Claim, NewClaim, Project};
use muster_relay::{RepoKey, holder_of};

use super::round::Round;

/// The store claims that have a copy on the server.
const COPIED: &str = "claims";

impl Round<'_> {
    pub async fn share_claims(&mut self) -> Result<()> {
        let mailbox = self.mailbox;
        let own: Vec<_> = mailbox.runs().ids()?.iter().map(|id| holder_of(id)).collect();
        let mut shared = mailbox.store().await?.all_claims();
        // A dispatch that runs here holds its paths on the server already, and must not wait for itself.
        shared.retain(|claim| claim.expiry() > Timestamp::now() && !own.contains(&claim.holder));
        let before = mailbox.marks().get(COPIED)?.unwrap_or_default();
        if shared.is_empty() && before.is_empty() {
            return Ok(());
        }
        // The expiry is part of the mark, so a renewed claim gets a new copy.
        let mark = |claim: &muster_relay::Claim| format!("relay claim {} until {}", claim.id, claim.expiry());
        let marks: std::collections::BTreeSet<_> = shared.iter().map(mark).collect();
        if !marks.is_subset(&before) {
            mailbox.marks().put(COPIED, &(&marks | &before))?;
        }

        let client = self.link.client().await?;
        let copies: Vec<Claim> = client.get(&["claims"]).send().await?;
        for copy in &copies {
            if copy.note.as_ref().is_some_and(|note| before.contains(note) && !marks.contains(note)) {
                client.delete(&["claims", &copy.id]).send::<()>().await?;
            }
        }
        for project in client.get(&["projects"]).send::<Vec<Project>>().await? {
            let Ok(key) = RepoKey::of(Path::new(&project.repo)) else { continue };
            for claim in shared.iter().filter(|claim| claim.is_on(&key)) {
                let note = Some(mark(claim));
                if !copies.iter().any(|copy| copy.repo == project.repo && copy.note == note) {
                    let left = claim.expiry().duration_since(Timestamp::now()).as_mins().clamp(0, 365 * 24 * 60);
                    let (holder, ttl) = (Some(claim.holder.clone()), Some(Span::minutes(left.unsigned_abs() + 1)));
                    let new = NewClaim { repo: project.repo.clone(), paths: claim.paths.clone(), holder, ttl, note };
                    // Work here may have taken the files first; the next round asks again.
                    if let Err(error) = client.post(&["claims"], &new).send::<Claim>().await {
                        tracing::debug!("the claim {} is not applied here yet: {error}", claim.id);
                    }
                }
            }
        }
        if marks != before {
            mailbox.marks().put(COPIED, &marks)?;
        }
        Ok(())
    }
}
