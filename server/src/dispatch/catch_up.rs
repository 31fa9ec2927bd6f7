//! Reading the store into memory: all of it at the start, and afterwards what other servers have written.

use std::sync::Arc;

use muster_engine::admission::DAY;

use super::State;
use crate::error::Result;
use crate::store::{claims, daemons, events, goals, stats};

/// Past this many, clients read the events from the store themselves.
const EVENTS_TO_PASS_ON: usize = 1000;

impl State {
    pub(super) async fn read_all(&mut self) -> Result<()> {
        self.conn.snapshot().await?;
        self.head = events::head(&mut self.conn).await?;
        for row in daemons::changed_since(&mut self.conn, -1).await? {
            self.adopt_daemon(row);
        }
        for (goal,) in goals::active(&mut self.conn).await? {
            self.activate(&goal).await?;
        }
        self.read_limits().await?;
        self.conn.end().await?;
        self.app.events.send(Arc::new([])).ok();
        self.app.signals.raise_all();
        Ok(())
    }

    /// Takes the database's write lock for this turn, and reads what has changed since the last.
    pub(super) async fn catch_up(&mut self) -> Result<()> {
        let head = events::lock(&mut self.conn).await?;
        let known = std::mem::replace(&mut self.head, head);
        if known == head {
            return Ok(());
        }
        for row in daemons::changed_since(&mut self.conn, known.revision).await? {
            self.adopt_daemon(row);
        }
        for (goal,) in goals::changed_since(&mut self.conn, known.revision).await? {
            self.activate(&goal).await?;
            // Also for a goal that was not in memory: someone may be waiting on one of its tasks that has ended.
            self.refresh(&goal, known.revision).await?;
            self.turn.signals.push(goal);
        }
        self.read_limits().await?;
        if head.seq - known.seq <= EVENTS_TO_PASS_ON as i64 {
            let frames = events::after(&mut self.conn, known.seq, None, EVENTS_TO_PASS_ON).await?;
            self.publish(frames);
        } else {
            self.app.events.send(Arc::new([])).ok();
            self.app.signals.raise_all();
        }
        Ok(())
    }

    async fn read_limits(&mut self) -> Result<()> {
        let holds = claims::personal(&mut self.conn, self.now).await?;
        self.admission.claims().replace_personal(holds);
        if self.app.config.budget.day != Default::default() {
            self.admission.set_spent(stats::spent(&mut self.conn, self.now / DAY).await?);
        }
        Ok(())
    }
}
