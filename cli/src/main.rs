//! The `muster` command.

#[macro_use]
mod ui;

mod client;
mod commands;
mod exit;
mod follow;
mod input;
mod logging;

use std::process::ExitCode;

fn main() -> ExitCode {
    muster_host::init();
    let cli = match commands::parse() {
        Ok(cli) => cli,
        Err(error) => return exit::from_parser(&error),
    };
    let json = cli.json;
    run(cli).unwrap_or_else(|error| exit::report(&error, json))
}

fn run(cli: commands::Cli) -> anyhow::Result<ExitCode> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // Muster waits on processes, sockets and disks; more threads would only cost memory.
    builder.worker_threads(std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4)));
    let runtime = builder.enable_all().build()?;
    let result = runtime.block_on(cli.run());
    // A thread that is still reading the terminal must not hold up the exit.
    runtime.shutdown_background();
    result
}
