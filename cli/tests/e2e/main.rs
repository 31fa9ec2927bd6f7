//! Tests through the built binary, one module a topic.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

mod agent;
mod bad_input;
mod bounds;
mod browser;
mod builtin;
mod commands;
mod contract;
mod delivery;
mod journey;
mod manual;
mod mcp;
mod offline;
mod pipes;
mod projects;
mod relay;
mod runtimes;
mod servers;
mod steering;
mod terminal;
mod worker;
use muster_testkit::Muster;

/// A scratch machine with the built binary, on which nothing runs yet.
fn muster() -> Muster {
    Muster::new(env!("CARGO_BIN_EXE_muster"))
}

#[test]
fn a_scratch_machine_passes_on_nothing_from_the_real_one() {
    let muster = muster();
    let listed = muster.spawn(&mut muster.program("/usr/bin/env")).wait().success().stdout;
    let names: Vec<_> = listed.lines().filter_map(|line| Some(line.split_once('=')?.0)).collect();
    assert_eq!(names, ["GIT_CONFIG_NOSYSTEM", "HOME", "LANG", "MUSTER_HOME", "PATH", "SHELL", "TMPDIR", "USER"]);
}
