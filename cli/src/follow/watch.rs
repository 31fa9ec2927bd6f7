//! Keeps a copy of a goal up to date from its events.

use std::collections::HashMap;
use std::time::Duration;

use muster_protocol::{Event, EventBody, Goal};
use tokio::time::{Instant, sleep_until};

use crate::client::{ApiError, Client, Frames, patiently};
use crate::ui::tree::Live;

/// Events that come faster than this share a frame.
const FRAME: Duration = Duration::from_millis(80);
/// The running times on the screen move on at this pace.
const TICK: Duration = Duration::from_secs(1);

pub struct Watch<'a> {
    client: &'a Client,
    goal: Goal,
    places: HashMap<String, usize>,
    frames: Option<Frames>,
    /// An event said less than the copy holds, so it must be read again.
    is_stale: bool,
}

impl<'a> Watch<'a> {
    pub fn new(client: &'a Client, goal: Goal) -> Self {
        Self { client, places: places(&goal), goal, frames: None, is_stale: false }
    }

    /// Reads the whole goal again: events carry no results, checks or summary.
    pub async fn refresh(&mut self) -> Result<&Goal, ApiError> {
        let goal = patiently(|| self.client.goal(&self.goal.head.id)).await?;
        (self.places, self.goal, self.is_stale) = (places(&goal), goal, false);
        Ok(&self.goal)
    }

    /// Draws the goal until `is_done`.
    pub async fn show_until(&mut self, is_done: impl Fn(&Goal) -> bool) -> Result<(), ApiError> {
        let mut live = Live::default();
        let (mut drawn_at, mut pause) = (Instant::now(), Duration::ZERO);
        loop {
            self.prepare().await?;
            if is_done(&self.goal) {
                return Ok(());
            }
            tokio::select! {
                biased;
                () = sleep_until(drawn_at + pause) => {
                    live.draw(&self.goal);
                    (drawn_at, pause) = (Instant::now(), TICK);
                }
                applied = self.apply_next() => {
                    applied?;
                    pause = FRAME;
                }
            }
        }
    }

    /// Safe to cancel.
    pub async fn until(&mut self, is_done: impl Fn(&Goal) -> bool) -> Result<(), ApiError> {
        loop {
            self.prepare().await?;
            if is_done(&self.goal) {
                return Ok(());
            }
            self.apply_next().await?;
        }
    }

    async fn prepare(&mut self) -> Result<(), ApiError> {
        if self.is_stale {
            self.refresh().await?;
        }
        if self.frames.is_none() {
            let after = self.goal.seq.to_string();
            let query = [("after", after.as_str()), ("goal", &self.goal.head.id)];
            self.frames = Some(patiently(|| self.client.frames(&["events"], &query)).await?);
        }
        Ok(())
    }

    async fn apply_next(&mut self) -> Result<(), ApiError> {
        let Some(frames) = &mut self.frames else { return Ok(()) };
        match frames.next::<Event>().await? {
            None => self.frames = None,
            Some(event) if event.seq > self.goal.seq && event.goal.as_ref() == Some(&self.goal.head.id) => {
                self.goal.seq = event.seq;
                match event.body {
                    EventBody::Subtask { key, state } => {
                        if let Some(&at) = self.places.get(&key) {
                            self.goal.subtasks[at].state = *state;
                        }
                    }
                    EventBody::Goal { head } => {
                        self.is_stale |= head.status.is_finished();
                        self.goal.head = *head;
                    }
                    EventBody::Plan { .. } | EventBody::Task { .. } | EventBody::Need { .. } => self.is_stale = true,
                    _ => {}
                }
            }
            Some(_) => {}
        }
        Ok(())
    }
}

fn places(goal: &Goal) -> HashMap<String, usize> {
    goal.subtasks.iter().enumerate().map(|(at, subtask)| (subtask.key.clone(), at)).collect()
}
