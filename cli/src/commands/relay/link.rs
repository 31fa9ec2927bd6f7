//! The relay's only way to goals: the HTTP API of the server in its home.

use anyhow::{Context, Result};
use muster_host::home::Home;
use muster_protocol::api::{Answers, Inbox, NewGoal, NewNotice};
use muster_protocol::{Action, Answer, Errand, Goal, Need, Task};
use serde::de::IgnoredAny;
use tokio::sync::OnceCell;

use crate::client::{ApiError, Client};

/// Connects when it is first used, so mail that needs no server starts none.
#[derive(Clone)]
pub struct Link {
    home: Home,
    may_start: bool,
    client: OnceCell<Client>,
}

impl Link {
    /// With `may_start`, `muster up` is started in the background if nothing runs in the home.
    pub fn new(home: &Home, may_start: bool) -> Self {
        Self { home: home.clone(), may_start, client: OnceCell::new() }
    }

    pub async fn client(&self) -> Result<&Client> {
        let connect = || async {
            if self.may_start { Client::start_in(&self.home, &[]).await } else { Client::in_home(&self.home) }
        };
        self.client.get_or_try_init(connect).await
    }

    pub async fn create(&self, goal: &NewGoal, key: &str) -> Result<Goal> {
        Ok(self.client().await?.post(&["goals"], goal).with(|post| post.header("Idempotency-Key", key)).send().await?)
    }

    pub async fn goal(&self, id: &str) -> Result<Option<Goal>> {
        unless_missing(self.client().await?.goal(id).await)
    }

    pub async fn tasks(&self, goal: &str) -> Result<Vec<Task>> {
        Ok(self.client().await?.get(&["goals", goal, "tasks"]).send().await?)
    }

    /// Starts an errand and waits for its end. One that a crashed process started is left to finish first.
    pub async fn errand(&self, goal: &str, action: &Action) -> Result<Errand> {
        let client = self.client().await?;
        client.settled(goal).await?;
        client.act(goal, action).await?;
        client.settled(goal).await?.errand.with_context(|| format!("the goal {goal} did not take the request"))
    }

    pub async fn needs(&self) -> Result<Vec<Need>> {
        Ok(self.client().await?.get(&["inbox"]).send::<Inbox>().await?.needs)
    }

    pub async fn answer(&self, answer: Answer) -> Result<()> {
        Ok(self.client().await?.post(&["answers"], &Answers { answers: vec![answer] }).send().await?)
    }

    pub async fn notify(&self, notice: &NewNotice) -> Result<()> {
        self.client().await?.post(&["notices"], notice).send::<IgnoredAny>().await?;
        Ok(())
    }

    pub async fn dismiss(&self, notice: &str) -> Result<()> {
        unless_missing(self.client().await?.delete(&["notices", notice]).send::<()>().await).map(drop)
    }
}

pub fn is_refusal(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(ApiError::is_bad_request)
}

fn unless_missing<T>(reply: Result<T, ApiError>) -> Result<Option<T>> {
    match reply {
        Err(ApiError::Refused { status: 404, .. }) => Ok(None),
        reply => Ok(Some(reply?)),
    }
}
