//! People and machines that share a server: tokens, join codes and daemons.

use std::process::ExitCode;

use muster_protocol::api::{Access, Daemon, NewToken, Secret, Token};
use serde_json::json;

use crate::client::Client;
use crate::exit::bad_input;
use crate::ui;
use crate::ui::text::{quoted, relative, table};

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Make a token, which is shown only this once
    #[command(after_help = "Example:\n  muster token create ci --access viewer")]
    Create {
        /// Who it is for; their actions are recorded under this name
        name: String,
        /// viewer (reads), operator (runs and steers goals) or admin (also manages tokens and daemons)
        #[arg(long, default_value = "operator")]
        access: Access,
    },
    /// List the tokens of people and daemons
    #[command(after_help = "Example:\n  muster token list")]
    List,
    /// Revoke a token at once
    #[command(after_help = "Example:\n  muster token revoke ci")]
    Revoke {
        /// The token's name
        name: String,
    },
}

pub async fn token(command: TokenCommand, json: bool) -> anyhow::Result<ExitCode> {
    let client = Client::connect()?;
    match command {
        TokenCommand::Create { name, access } => {
            let token: Secret = client.post(&["tokens"], &NewToken { name, access }).send().await?;
            note!("Use it as MUSTER_TOKEN, with the server's address as MUSTER_URL. It is not shown again.");
            ui::result(json, &token, |token| token.secret.clone())
        }
        TokenCommand::List => ui::result(json, &client.get(&["tokens"]).send().await?, |tokens: &Vec<Token>| {
            let row = |token: &Token| {
                [
                    token.name.clone(),
                    token.access.to_string(),
                    relative(token.created_at),
                    token.revoked_at.map(relative).unwrap_or_default(),
                ]
            };
            table(&["NAME", "ACCESS", "CREATED", "REVOKED"], tokens.iter().map(row))
        }),
        TokenCommand::Revoke { name } => {
            client.delete(&["tokens", &name]).send::<()>().await?;
            ui::result(json, &json!({ "revoked": name }), |_| format!("Revoked {name}."))
        }
    }
}

pub async fn join_code(json: bool) -> anyhow::Result<ExitCode> {
    let client = Client::connect()?;
    let code: Secret = client.post(&["join-codes"], &()).send().await?;
    let url = if client.is_local() { "SERVER_URL".to_owned() } else { quoted(client.url()) };
    note!(
        "On the other machine, run: {}",
        ui::command(format!("muster daemon --server {url} --join {} --repo DIR", code.secret))
    );
    ui::result(json, &code, |code| code.secret.clone())
}

pub async fn daemons(json: bool) -> anyhow::Result<ExitCode> {
    let daemons: Vec<Daemon> = Client::connect()?.get(&["daemons"]).send().await?;
    let row = |daemon: &Daemon| {
        let state = match (daemon.connected, daemon.draining) {
            (false, _) => ui::dim(format!("last seen {}", relative(daemon.seen_at))).to_string(),
            (true, true) => ui::warn("draining").to_string(),
            (true, false) => ui::good("connected").to_string(),
        };
        let runtimes: Vec<&str> = daemon.runtimes.iter().map(|runtime| runtime.name.as_str()).collect();
        let busy = format!("{}/{}", daemon.running, daemon.slots);
        [
            daemon.id.clone(),
            daemon.name.clone(),
            state,
            busy,
            runtimes.join(", "),
            daemon.labels.join(", "),
            daemon.repos.join(", "),
        ]
    };
    ui::result(json, &daemons, |daemons| match daemons.len() {
        0 => format!("No daemon has connected. Start one with {}.", ui::command("muster daemon --repo DIR")),
        _ => table(&["ID", "NAME", "STATE", "BUSY", "RUNTIMES", "LABELS", "PROJECTS"], daemons.iter().map(row)),
    })
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster drain build-box --wait\n  muster drain build-box --undo")]
pub struct Drain {
    /// The daemon's name or id, from `muster daemons`
    daemon: String,
    /// Return only when its tasks have ended
    #[arg(long, short)]
    wait: bool,
    /// Give it work again
    #[arg(long, conflicts_with = "wait")]
    undo: bool,
}

pub async fn drain(args: Drain, json: bool) -> anyhow::Result<ExitCode> {
    let client = Client::connect()?;
    let find = async || {
        let mut daemons: Vec<Daemon> = client.get(&["daemons"]).send().await?;
        daemons.retain(|daemon| daemon.name == args.daemon || daemon.id.starts_with(&args.daemon));
        match <[Daemon; 1]>::try_from(daemons) {
            Ok([daemon]) => anyhow::Ok(daemon),
            Err(all) => Err(bad_input(format!(
                "`{}` fits {} daemons; give an id from `muster daemons`",
                args.daemon,
                all.len()
            ))),
        }
    };
    if args.undo {
        client.delete(&["daemons", &find().await?.id, "drain"]).send::<()>().await?;
        return ui::result(json, &find().await?, |daemon| format!("{} takes tasks again.", daemon.name));
    }
    let seq = client.get(&["info"]).send::<muster_protocol::api::Info>().await?.seq.to_string();
    client.post(&["daemons", &find().await?.id, "drain"], &()).send::<()>().await?;
    let mut daemon = find().await?;
    if args.wait {
        let mut events = client.frames(&["events"], &[("after", &seq)]).await?;
        while daemon.running > 0 && daemon.connected {
            let event = events.next::<serde::de::IgnoredAny>().await?;
            anyhow::ensure!(event.is_some(), "the server went away before the daemon was drained; run this again");
            daemon = find().await?;
        }
    }
    ui::result(json, &daemon, |daemon| {
        format!("{} takes no new tasks, and is running {}.", daemon.name, daemon.running)
    })
}
