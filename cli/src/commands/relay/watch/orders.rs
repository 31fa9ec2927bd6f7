//! From a dispatch to a goal, and from the goal's end to one result.

use std::path::Path;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use muster_protocol::api::NewGoal;
use muster_protocol::{Action, Goal, GoalOptions, OutputKind, Plan, RouteChoice, Span, SubtaskKind, SubtaskSpec};
use muster_relay::{
    AUTO, Claim, Dispatch, Error, Mail, Mode, Outcome, Policy, Priority, Pushed, RepoKey, Run, State, Status, Verdict,
    branch_of, holder_of, repo,
};

use super::round::Round;
use crate::commands::relay::link::is_refusal;
use crate::commands::relay::report;
use crate::input::environment;

/// Added to a dispatch's own time before it counts as overdue, or its claim lapses.
const GRACE: SignedDuration = SignedDuration::from_mins(10);

impl Round<'_> {
    /// Starts or refuses each order in `open`, the most urgent first. Returns those that have to wait.
    pub async fn start_orders(&mut self, open: &[(State, Mail)]) -> Result<Vec<String>> {
        let mut orders: Vec<_> = open.iter().map(|(_, mail)| mail).filter(|mail| self.mailbox.is_order(mail)).collect();
        orders.sort_by_key(|task| task.priority.unwrap_or(Priority::Normal) as u8);
        let mut queued = Vec::new();
        for task in orders {
            let waits = self.consider(task).await;
            if self.note(&task.id, waits) != Some(false) {
                queued.push(task.id.clone());
            }
        }
        Ok(queued)
    }

    /// Returns whether the task has to wait.
    async fn consider(&mut self, task: &Mail) -> Result<bool> {
        let mailbox = self.mailbox;
        if mailbox.runs().get(&task.id)?.is_some() {
            return Ok(false);
        }
        if let Some(finished) = mailbox.finished().get(&task.id)? {
            let store = mailbox.store().await?;
            if store.get(mailbox.name(), &task.id)?.0 != State::Done {
                // A second result would break the promise of exactly one, so a note gives the reason.
                let reason = format!("it is a replay: this dispatch already has the result {}", finished.result);
                mailbox.settle(&store, task, Verdict::Refused, &reason)?;
                store.commit().await?;
                self.did(&task.id, format!("refused: {reason}"));
            }
            return Ok(false);
        }
        let admitted = async {
            let mut order = mailbox.admit(task, Timestamp::now())?;
            order.base = Some(repo::starting_point(Path::new(&order.repo), order.base.as_deref()).await?);
            Ok(order)
        };
        let order = match admitted.await {
            Err(Error::Invalid(reason)) => return self.decline(task, Status::Refused, &reason).await.map(|()| false),
            admitted => admitted?,
        };

        let policy = mailbox.config.dispatch.clone().unwrap_or_default();
        let started = mailbox.started_today()?;
        if let Some(limit) = policy.daily_limit.filter(|&limit| started >= limit) {
            let reason = format!("the receiver has reached its daily_limit of {limit}; send it again tomorrow");
            return self.decline(task, Status::Deferred, &reason).await.map(|()| false);
        }
        let running = mailbox.runs().ids()?;
        if policy.max_concurrent.is_some_and(|most| running.len() >= most.get()) {
            return Ok(true);
        }
        let blocking = self.claim(task, &order).await?;
        if let Some(other) = blocking.iter().find(|claim| !running.iter().any(|id| claim.holder == holder_of(id))) {
            return self
                .decline(task, Status::Refused, &format!("its paths are claimed: {other}"))
                .await
                .map(|()| false);
        } else if !blocking.is_empty() {
            return Ok(true);
        }

        let run = Run { task: task.clone(), due: Timestamp::now() + term(&order), order, goal: None };
        mailbox.begin(&run)?;
        self.follow(run).await.map(|()| false)
    }

    /// Takes or renews the claim on an order's paths, and returns the claims that prevent it.
    async fn claim(&self, task: &Mail, order: &Dispatch) -> Result<Vec<Claim>> {
        if order.paths.is_empty() || order.mode == Some(Mode::Plan) {
            return Ok(Vec::new());
        }
        let (repo, holder) = (RepoKey::of(Path::new(&order.repo))?, holder_of(&task.id));
        let store = self.mailbox.store().await?;
        let lasts = |claim: &Claim| claim.holder == holder && claim.expiry() > Timestamp::now() + GRACE / 2;
        if store.claims(&repo).iter().any(lasts) {
            return Ok(Vec::new());
        }
        let blocking = store.claims_against(&repo, &holder, &order.paths);
        if blocking.is_empty() && store.claim(&repo, &holder, &order.paths, term(order))?.is_ok() {
            store.commit().await?;
        }
        Ok(blocking)
    }

    pub async fn follow_runs(&mut self) -> Result<()> {
        for (id, run) in self.mailbox.runs().all()? {
            let followed = self.follow(run).await;
            self.note(&id, followed);
        }
        Ok(())
    }

    async fn follow(&mut self, mut run: Run) -> Result<()> {
        let Some(id) = &run.goal else { return self.create_goal(run).await };
        let Some(goal) = self.link.goal(id).await? else {
            return self.decline(&run.task, Status::Interrupted, &format!("the receiver has lost the goal {id}")).await;
        };
        if let Some(status) = report::status(&goal, &run) {
            return self.finish(&run, &goal, status).await;
        }
        self.claim(&run.task, &run.order).await?;
        // Progress, or a wait for a person, puts off the time at which it is overdue.
        let moved =
            if goal.needs.is_empty() { Timestamp::from_millisecond(goal.head.updated_at)? } else { Timestamp::now() };
        if moved + term(&run.order) > run.due + GRACE / 2 {
            run.due = moved + term(&run.order);
            self.mailbox.runs().put(&run.task.id, &run)?;
        }
        Ok(())
    }

    /// The task's id is the idempotency key, so a crash on either side of this request makes no second goal.
    async fn create_goal(&mut self, mut run: Run) -> Result<()> {
        let policy = self.mailbox.config.dispatch.clone().unwrap_or_default();
        let task = &run.task;
        let created = async {
            let new = NewGoal { env: environment(Path::new(&run.order.repo))?, ..new_goal(&run, &policy) };
            self.link.create(&new, &format!("relay-{}", task.id)).await
        };
        let goal = match created.await {
            Ok(goal) => goal.head.id,
            Err(error) if is_refusal(&error) => {
                return self.decline(task, Status::Refused, &format!("{error:#}")).await;
            }
            Err(error) if Timestamp::now() > run.due => {
                return self.decline(task, Status::Error, &format!("{error:#}")).await;
            }
            Err(error) => return Err(error),
        };
        self.did(&task.id, format!("started the goal {goal}"));
        run.goal = Some(goal);
        self.mailbox.runs().put(&task.id, &run)?;
        let store = self.mailbox.store().await?;
        if store.holds(self.mailbox.name(), &task.id) {
            store.advance(self.mailbox.name(), &task.id, State::Read)?;
        }
        Ok(store.commit().await?)
    }

    async fn finish(&mut self, run: &Run, goal: &Goal, status: Status) -> Result<()> {
        let id = &goal.head.id;
        let tasks = self.link.tasks(id).await?;
        let status = if status == Status::Failed { report::cause(goal, &tasks) } else { status };
        let mut outcome = report::outcome(status, goal, &tasks);
        let mut body = report::body(goal);
        let may_push = self.mailbox.config.dispatch.as_ref().is_some_and(|policy| policy.push_branch);
        if let Some(commit) = outcome.commit.clone().filter(|_| may_push && status == Status::Ok) {
            match self.push(run, goal, commit).await? {
                Ok(pushed) => outcome.pushed = Some(pushed),
                // The result could not leave now either, and without its branch it could never be accepted.
                Err(reason) if self.mailbox.store().await?.pull().await.is_err() => bail!("{reason}"),
                Err(reason) => body += &format!("\n\nThe branch was not pushed: {reason}"),
            }
        }
        self.mailbox.conclude(&self.mailbox.store().await?, &run.task, &outcome, &body).await?;
        self.did(&run.task.id, format!("sent the result: {status}"));
        if !goal.head.status.is_finished() {
            self.link.client().await?.act(id, &Action::Cancel).await?;
        }
        Ok(())
    }

    async fn push(&self, run: &Run, goal: &Goal, commit: String) -> Result<Result<Pushed, String>> {
        let branch = branch_of(&run.task.id);
        if goal.head.branch.as_ref() != Some(&branch) {
            return Ok(Err(format!("the receiver could not use the name {branch}")));
        }
        Ok(match self.link.errand(&goal.head.id, &Action::Push).await {
            Ok(errand) if errand.ok == Some(true) => {
                Ok(Pushed { remote: "origin".into(), reference: format!("refs/heads/{branch}"), commit })
            }
            Ok(errand) => Err(errand.message),
            Err(error) if is_refusal(&error) => Err(format!("{error:#}")),
            Err(error) => return Err(error),
        })
    }

    async fn decline(&mut self, task: &Mail, status: Status, reason: &str) -> Result<()> {
        self.mailbox.conclude(&self.mailbox.store().await?, task, &Outcome::new(status), reason).await?;
        self.did(&task.id, format!("{status}: {reason}"));
        Ok(())
    }
}

fn term(order: &Dispatch) -> SignedDuration {
    SignedDuration::from_mins(order.minutes().into()) + GRACE
}

/// One author and, for work that changes files, one verifier. Mail fills in words and choices, never a command.
fn new_goal(Run { task, order, .. }: &Run, policy: &Policy) -> NewGoal {
    let read_only = order.mode == Some(Mode::Plan);
    let timeout = Some(Span::minutes(order.minutes().into()));
    let refs: String = task.refs.iter().map(|reference| format!("\nSee also: {reference}")).collect();
    let author = SubtaskSpec {
        key: "work".into(),
        title: Some(muster_relay::one_line(&task.subject)),
        spec: format!("{}\n\n{}\n{refs}", task.subject, task.body).trim().into(),
        runtime: Some(order.runtime.clone()).filter(|runtime| runtime != AUTO),
        model: order.model.clone(),
        effort: order.effort.map(|effort| effort.to_string()),
        paths: if read_only { Vec::new() } else { order.paths.clone() },
        tdd: order.tdd && !read_only,
        output: if read_only { OutputKind::Text } else { OutputKind::Files },
        timeout,
        ..SubtaskSpec::default()
    };
    let verifier = SubtaskSpec {
        key: "verify".into(),
        title: Some(format!("Verify: {}", author.title())),
        kind: SubtaskKind::Verify,
        depends_on: vec![author.key.clone()],
        timeout,
        ..SubtaskSpec::default()
    };
    let subtasks = if read_only { vec![author] } else { vec![author, verifier] };
    NewGoal {
        repo: order.repo.clone(),
        plan: Some(Plan {
            goal: Some(format!("{}\n\nAsked by {} in the mail {}.", task.subject, task.from, task.id)),
            subtasks,
        }),
        auto_approve: true,
        base: order.base.clone(),
        options: GoalOptions {
            quick: true,
            no_auto_accept: true,
            branch: Some(branch_of(&task.id)),
            runtimes: if policy.runtimes.iter().any(|name| name == AUTO) {
                Vec::new()
            } else {
                policy.runtimes.clone()
            },
            escalate: order.escalate,
            escalation: policy.escalation.clone().map(|to| RouteChoice {
                runtime: to.runtime,
                model: to.model,
                effort: to.effort.map(|effort| effort.to_string()),
            }),
            ..GoalOptions::default()
        },
        ..NewGoal::default()
    }
}
