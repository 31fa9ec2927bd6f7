//! One contract on several runtimes. Each result gets its own verdict, and the winner alone goes on.

use muster_protocol::{Check, CheckOutcome, CheckSource, Reply, Report};

use crate::Run;
use crate::authoring::describe;
use crate::rows::{Entrant, Job};

/// How the picking agent knows an entrant: by a letter, so that the runtime's name cannot sway it.
pub(crate) fn letter(entrant: usize) -> String {
    char::from(b'A' + (entrant % 26) as u8).to_string()
}

impl Run {
    pub(crate) fn start_race(&mut self, at: usize) {
        let row = self.edit(at);
        let entrant = |runtime: &String| Entrant { runtime: runtime.clone(), ..Entrant::default() };
        row.progress.race = row.spec.candidates.iter().map(entrant).collect();
        for entrant in 0..row.progress.race.len() {
            self.queue(Job::Entrant(entrant), Some(at));
        }
    }

    /// The verifier whose role or command judges each entrant: one that depends on the race alone.
    pub(crate) fn race_judge(&self, at: usize) -> Option<usize> {
        let judges_only_this = |&other: &usize| {
            let row = &self.subtasks[other];
            row.spec.is_verifier() && row.terms.skip.is_none() && self.graph.dependencies[other].len() == 1
        };
        self.graph.dependents[at].iter().copied().find(judges_only_this)
    }

    /// The name on the verdict of a task that judges.
    pub(crate) fn judge_title(&self, job: &Job, at: usize) -> &str {
        let judge = if *job == Job::Work { Some(at) } else { self.race_judge(at) };
        judge.map_or("Evaluation", |judge| self.subtasks[judge].spec.title())
    }

    pub(crate) fn take_entry(&mut self, at: usize, entrant: usize, report: Report) {
        if matches!(&report.reply, Some(Reply::Execute(reply)) if reply.result.is_none()) {
            return self.drop_entrant(at, entrant, "it asked a question in place of a result".into());
        }
        let product = self.product(at, report);
        let is_out = product.checks.iter().any(Check::is_red);
        self.edit(at).progress.race[entrant].product = product;
        if is_out {
            self.place(at, entrant, false);
        } else {
            self.queue(Job::JudgeEntrant(entrant), Some(at));
            self.mirror_tasks(at);
        }
    }

    pub(crate) fn take_entry_verdict(&mut self, at: usize, entrant: usize, report: &Report) {
        let Some(check) = self.verdict_check(self.judge_title(&Job::JudgeEntrant(entrant), at), report) else {
            return self.drop_entrant(at, entrant, "its verifier gave no verdict".into());
        };
        let passed = check.outcome == CheckOutcome::Pass;
        let product = &mut self.edit(at).progress.race[entrant].product;
        product.checks.push(check);
        let first = (product.attempt == 1).then(|| (product.task.clone(), passed));
        self.pending.first_verdicts.extend(first);
        self.place(at, entrant, passed);
    }

    pub(crate) fn drop_entrant(&mut self, at: usize, entrant: usize, error: String) {
        let entry = &mut self.edit(at).progress.race[entrant];
        entry.product.checks.push(Check::new(CheckSource::Verifier, &entry.runtime, CheckOutcome::Error, error));
        self.place(at, entrant, false);
    }

    fn place(&mut self, at: usize, entrant: usize, passed: bool) {
        let race = &mut self.edit(at).progress.race;
        race[entrant].passed = Some(passed);
        if race.iter().any(|entry| entry.passed.is_none()) {
            return self.mirror_tasks(at);
        }
        match self.finalists(at)[..] {
            [] => self.lose_race(at),
            [winner] => self.win(at, winner),
            _ => {
                self.queue(Job::Pick, Some(at));
                self.mirror_tasks(at);
            }
        }
    }

    pub(crate) fn finalists(&self, at: usize) -> Vec<usize> {
        let race = &self.subtasks[at].progress.race;
        (0..race.len()).filter(|&entrant| race[entrant].passed == Some(true)).collect()
    }

    /// Every finalist has passed, so with no valid pick the first one wins.
    pub(crate) fn take_pick(&mut self, at: usize, reply: Option<Reply>) {
        let finalists = self.finalists(at);
        let named = match &reply {
            Some(Reply::Pick(pick)) => pick.winner.split_whitespace().next_back().unwrap_or(""),
            _ => "",
        };
        let picked = finalists.iter().find(|&&entrant| letter(entrant).eq_ignore_ascii_case(named));
        if let Some(&winner) = picked.or(finalists.first()) {
            self.win(at, winner);
        }
    }

    fn win(&mut self, at: usize, winner: usize) {
        let row = self.edit(at);
        let Entrant { runtime, thread, product, .. } = std::mem::take(&mut row.progress.race).swap_remove(winner);
        let text = format!("`{runtime}` won the race for `{}`", row.spec.key);
        *row.progress.thread = thread;
        row.progress.winner = Some(runtime.clone());
        (row.state.runtime, row.state.task) = (Some(runtime), Some(product.task.clone()));
        self.record("muster", text);
        self.take_product(at, product);
    }

    fn lose_race(&mut self, at: usize) {
        let race = std::mem::take(&mut self.edit(at).progress.race);
        let checks = || race.iter().flat_map(|entry| &entry.product.checks);
        let rejects: Vec<_> = checks().filter(|check| check.outcome == CheckOutcome::Reject).cloned().collect();
        if rejects.is_empty() {
            let errors = describe(checks().filter(|check| check.outcome == CheckOutcome::Error));
            self.fail(at, format!("every candidate failed: {errors}"));
        } else {
            self.send_back(at, rejects);
        }
    }
}
