//! Reading the store into memory: all of it at the start, and afterwards what other servers have written.

use std::sync::Arc;

use muster_engine::admission::DAY;

use super::State;
use crate::error::Result;
use crate::store::{Conn, claims, daemons, events, goals, stats};
use crate::values::now;

/// Past this many, each client reads the events from the store by itself, which costs far more but bounds memory.
const EVENTS_TO_PASS_ON: usize = 100_000;

impl State {
    pub(super) fn reader(&mut self) -> &mut Conn {
        self.reader.as_mut().unwrap_or(&mut self.conn)
    }

    pub(super) async fn read_all(&mut self) -> Result<()> {
        self.reader().snapshot().await?;
        self.head = events::head(self.reader()).await?;
        for row in daemons::changed_since(self.reader(), -1).await? {
            self.adopt_daemon(row);
        }
        for (goal,) in goals::active(self.reader()).await? {
            self.activate(&goal).await?;
        }
        self.read_claims().await?;
        self.read_spent().await?;
        self.reader().end().await?;
        self.wake_everyone();
        Ok(())
    }

    /// Reads what has been committed since the last time, all as of one moment. Nothing that this turn has changed is
    /// among it, for that is locked. `with_claims` is false once the turn may have changed people's claims.
    pub(super) async fn catch_up(&mut self, with_claims: bool) -> Result<()> {
        let known = self.head;
        if self.reader.is_none() || events::head(self.reader()).await? == known {
            return Ok(());
        }
        self.reader().snapshot().await?;
        self.head = events::head(self.reader()).await?;
        for row in daemons::changed_since(self.reader(), known.revision).await? {
            self.adopt_daemon(row);
        }
        let versions = goals::changed_since(self.reader(), known.revision).await?;
        self.refresh(versions).await?;
        if with_claims {
            self.read_claims().await?;
        }
        self.read_spent().await?;
        if self.head.seq - known.seq <= EVENTS_TO_PASS_ON as i64 {
            let frames = events::after(self.reader(), known.seq, None, EVENTS_TO_PASS_ON).await?;
            self.publish(frames);
        } else {
            self.wake_everyone();
        }
        self.reader().end().await
    }

    fn wake_everyone(&self) {
        self.app.events.send(Arc::new([])).ok();
        self.app.signals.raise_all();
    }

    async fn read_claims(&mut self) -> Result<()> {
        let holds = claims::personal(self.reader(), now()).await?;
        self.admission.claims().replace_personal(holds);
        Ok(())
    }

    async fn read_spent(&mut self) -> Result<()> {
        if self.app.config.budget.day != Default::default() {
            let day = now() / DAY;
            let spent = stats::spent(self.reader(), day).await?;
            self.admission.set_spent(spent);
            self.turn.ended_agents.iter().for_each(|task| self.admission.count_spent(task));
        }
        Ok(())
    }
}
