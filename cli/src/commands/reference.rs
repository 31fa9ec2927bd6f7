//! `schema` and `completions`: descriptions of Muster for editors and shells.

use std::process::ExitCode;

use clap::CommandFactory;
use muster_protocol::{MachineConfig, Plan, ProjectConfig};
use schemars::schema_for;

use crate::{exit, ui};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster schema plan > plan.schema.json")]
pub struct Schema {
    file: SchemaOf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SchemaOf {
    /// A plan file
    Plan,
    /// config.toml, in Muster's home
    Config,
    /// A project's .muster.toml
    Project,
}

pub fn schema(args: Schema) -> anyhow::Result<ExitCode> {
    ui::json(&match args.file {
        SchemaOf::Plan => schema_for!(Plan),
        SchemaOf::Config => schema_for!(MachineConfig),
        SchemaOf::Project => schema_for!(ProjectConfig),
    });
    Ok(exit::DONE)
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  muster completions bash > ~/.local/share/bash-completion/completions/muster
  muster completions zsh > ~/.zfunc/_muster
  muster completions fish > ~/.config/fish/completions/muster.fish")]
pub struct Completions {
    shell: clap_complete::Shell,
}

pub fn completions(args: Completions, json: bool) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "muster", &mut script);
    let script = String::from_utf8(script)?;
    ui::result(json, &serde_json::json!({ "script": script }), |_| script.clone())
}
