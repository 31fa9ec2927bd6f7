//! `stats` and `advise`: what work has cost, and where new work would go.

use std::collections::BTreeMap;
use std::process::ExitCode;

use muster_protocol::api::{Stats, StatsRow};
use muster_protocol::{Complexity, Route};

use crate::client::Client;
use crate::ui;
use crate::ui::text::{self, table};

#[derive(clap::Args)]
pub struct ShowStats {
    /// How far back to look
    #[arg(long, default_value_t = 30, value_name = "N")]
    days: u32,
}

pub async fn stats(args: ShowStats, json: bool) -> anyhow::Result<ExitCode> {
    let stats: Stats = Client::connect()?.get(&["stats"]).query("days", args.days).send().await?;
    let row = |row: &StatsRow| {
        let rate = (100 * row.first_passes).checked_div(row.first_attempts);
        let rate = rate.map_or("-".to_owned(), |rate| format!("{rate}% of {}", row.first_attempts));
        [
            row.name.clone(),
            row.tasks.to_string(),
            rate,
            text::duration(row.duration_ms.cast_signed()),
            text::usage(&row.usage),
        ]
    };
    ui::result(json, &stats, |stats| {
        let groups = [("ROLE", &stats.by_role), ("RUNTIME", &stats.by_runtime), ("MODEL", &stats.by_model)];
        let tables = groups.iter().filter(|group| !group.1.is_empty());
        let tables =
            tables.map(|(by, rows)| table(&[by, "TASKS", "PASSED FIRST TIME", "TIME", "USE"], rows.iter().map(row)));
        tables
            .reduce(|above, below| above + "\n" + &below)
            .unwrap_or_else(|| "No agent has worked in that time.".to_owned())
    })
}

#[derive(clap::Args)]
pub struct Advise {
    /// low, medium or high [default: all three]
    complexity: Option<Complexity>,
}

pub async fn advise(args: Advise, client: Client, json: bool) -> anyhow::Result<ExitCode> {
    let mut routes = BTreeMap::new();
    for complexity in
        args.complexity.map_or(vec![Complexity::Low, Complexity::Medium, Complexity::High], |one| vec![one])
    {
        routes.insert(complexity, client.get(&["advice"]).query("complexity", complexity).send::<Route>().await?);
    }
    let row = |(complexity, route): (&Complexity, &Route)| {
        let [model, effort] =
            [&route.model, &route.effort].map(|set| set.clone().unwrap_or_else(|| "default".to_owned()));
        [complexity.to_string(), route.runtime.clone(), model, effort, route.reason.clone()]
    };
    ui::result(json, &routes, |routes| table(&["WORK", "RUNTIME", "MODEL", "EFFORT", "WHY"], routes.iter().map(row)))
}
