//! `backup`, `restore` and `db copy`.

use std::path::PathBuf;
use std::process::ExitCode;

use muster_host::home::Home;
use serde_json::json;

use crate::exit::bad_input;
use crate::ui;
use crate::ui::text::{now, quoted};

#[derive(clap::Args)]
#[command(
    after_help = "Code is not in a backup: it is in your repositories, under refs/muster/.\n\nExample:\n  muster backup ~/backups/muster-monday"
)]
pub struct Backup {
    /// A new folder to write [default: one under backups/ in Muster's home]
    folder: Option<PathBuf>,
    /// The PostgreSQL database that the server uses [default: config.toml's, or else SQLite in the home]
    #[arg(long, env = "MUSTER_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
}

pub async fn backup(args: Backup, json: bool) -> anyhow::Result<ExitCode> {
    let home = Home::locate()?;
    let database_url = args.database_url.or(muster_daemon::config::machine(&home)?.server.database_url);
    let store = if database_url.is_some() { "the PostgreSQL database" } else { "this home's SQLite data" };
    let folder = match args.folder {
        Some(folder) => std::path::absolute(folder)?,
        None => home.folder("backups")?.join(format!("backup-{}", now())),
    };
    muster_server::backup(&home, database_url.as_deref(), &folder).await?;
    let restore = ui::command(format!("muster restore {}", quoted(&folder.display().to_string())));
    ui::result(json, &json!({ "path": folder }), |_| {
        format!("Backed up {store}. To go back to it, stop Muster and run {restore}")
    })
}

#[derive(clap::Args)]
#[command(after_help = "Stop Muster first.\n\nExample:\n  muster restore ~/backups/muster-monday")]
pub struct Restore {
    /// A folder that `muster backup` wrote
    folder: PathBuf,
}

pub async fn restore(Restore { folder }: Restore, json: bool) -> anyhow::Result<ExitCode> {
    if !folder.is_dir() {
        return Err(bad_input(format!("{} is not a folder; name one that `muster backup` wrote", folder.display())));
    }
    muster_server::restore(&Home::locate()?, &folder).await?;
    ui::result(json, &json!({ "restored": folder }), |_| {
        format!("Restored. Start Muster with {}.", ui::command("muster up"))
    })
}

#[derive(clap::Subcommand)]
pub enum Database {
    /// Copy this home's SQLite data, whole, into an empty PostgreSQL database
    #[command(after_help = "Stop Muster first.\n\nExample:\n  muster db copy postgres://muster@db.example/muster")]
    Copy {
        /// The database to fill
        #[arg(env = "MUSTER_DATABASE_URL", hide_env_values = true)]
        url: String,
    },
}

pub async fn database(Database::Copy { url }: Database, json: bool) -> anyhow::Result<ExitCode> {
    muster_server::copy_database(&Home::locate()?, &url).await?;
    ui::result(json, &json!({ "copied": true }), |_| {
        format!("Copied. Use it with {}.", ui::command("muster server --database-url URL"))
    })
}
