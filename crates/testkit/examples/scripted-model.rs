//! The scripted model as a program, for browser tests and trials by hand.

use std::path::Path;

use anyhow::{Context, bail};
use muster_testkit::model::Rule;
use muster_testkit::{Agent, Model};
use serde_json::{Map, json};

const USAGE: &str = r#"usage: scripted-model SCRIPT.json [HOME MUSTER_HOME RUNTIME...]

Prints its address and serves on loopback until it is killed. Given two scratch folders and runtimes (claude, codex,
gemini, opencode, builtin), it first writes a config.toml that points those runtimes at itself.

A script is a list of rules:
  [{"when": ["Write it"], "steps": [{"shell": "echo hi > a"}, {"hold": "h"}, {"json": {"result": "Done."}}]},
   {"wants": "verdict", "times": 1, "steps": [{"error": {"status": 500}}]}]

POST /release/NAME ends a hold, GET /held/NAME says whether one was reached, and GET /requests lists the requests."#;

fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let Some((script, rest)) = args.split_first().filter(|(script, _)| !script.starts_with('-')) else { bail!(USAGE) };
    let text = std::fs::read_to_string(script).with_context(|| format!("read {script}"))?;
    let rules: Vec<Rule> = serde_json::from_str(&text).with_context(|| format!("read {script}"))?;
    let model = Model::start();
    rules.into_iter().for_each(|rule| model.add(rule));
    match rest {
        [] => {}
        [home, muster_home, names @ ..] => configure(&model, home.as_ref(), muster_home.as_ref(), names)?,
        _ => bail!(USAGE),
    }
    println!("{}", model.url());
    loop {
        std::thread::park();
    }
}

fn configure(model: &Model, home: &Path, muster_home: &Path, names: &[String]) -> anyhow::Result<()> {
    let mut runtimes = Map::new();
    for name in names {
        let agent = Agent::ALL.into_iter().find(|agent| agent.name() == name);
        runtimes
            .insert(name.clone(), agent.with_context(|| format!("no runtime {name}"))?.configure(model.url(), home));
    }
    std::fs::create_dir_all(muster_home)?;
    Ok(std::fs::write(muster_home.join("config.toml"), toml::to_string(&json!({"runtimes": runtimes}))?)?)
}
