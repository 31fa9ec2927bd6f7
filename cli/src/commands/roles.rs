//! `roles`: the pool that a project's next goal would have.

use std::process::ExitCode;

use muster_formats::graph::nearest;
use muster_protocol::{Role, RolePool};

use crate::exit::bad_input;
use crate::ui::text::{joined, one_line, table};
use crate::{input, ui};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster roles\n  muster roles coder")]
pub struct Roles {
    /// Show this role's instructions
    name: Option<String>,
    #[command(flatten)]
    repo: input::Repo,
}

pub fn roles(args: Roles, json: bool) -> anyhow::Result<ExitCode> {
    let pool = muster_daemon::roles::load(&args.repo.top_or_folder()?);
    let Some(name) = args.name else { return ui::result(json, &pool, list) };
    let role = pool.roles.iter().find(|role| role.name.eq_ignore_ascii_case(&name)).ok_or_else(|| {
        let meant = nearest(&name, pool.roles.iter().map(|role| role.name.as_str()));
        let mend = meant.map_or("`muster roles` lists them".to_owned(), |meant| format!("did you mean `{meant}`?"));
        bad_input(format!("there is no role `{name}`; {mend}"))
    })?;
    ui::result(json, role, |role| {
        let tools = role.tools.as_ref().map(|tools| format!("tools: [{}]", tools.join(", "))).unwrap_or_default();
        let facts = joined([role.source.clone(), role.model.clone().unwrap_or_default(), tools]);
        format!("{}  {}\n{}\n\n{}", ui::bold(&role.name), ui::dim(facts), role.description, role.instructions)
    })
}

fn list(pool: &RolePool) -> String {
    let row = |role: &Role| [role.name.clone(), ui::dim(&role.source).to_string(), one_line(&role.description, 70)];
    let skipped = pool.skipped.iter().map(|file| format!("\n{} {}: {}", ui::warn("skipped"), file.source, file.reason));
    table(&["ROLE", "SOURCE", "DESCRIPTION"], pool.roles.iter().map(row)) + &skipped.collect::<String>()
}
