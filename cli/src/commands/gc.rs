//! `gc`: clear away what finished goals left behind.

use std::process::ExitCode;

use muster_protocol::Span;
use muster_protocol::api::{GcItem, GcReport, GcRequest};

use crate::client::Client;
use crate::ui;
use crate::ui::text::{self, table};

#[derive(clap::Args)]
#[command(
    after_help = "Work that is not merged or pushed is never removed.\n\nExample:\n  muster gc --older-than 30d --apply"
)]
pub struct Gc {
    /// Remove what is listed
    #[arg(long)]
    apply: bool,
    /// Only goals that finished this long ago [default: 14d]
    #[arg(long, value_name = "TIME")]
    older_than: Option<Span>,
}

pub async fn gc(Gc { apply, older_than }: Gc, json: bool) -> anyhow::Result<ExitCode> {
    let report: GcReport = Client::connect()?.post(&["gc"], &GcRequest { apply, older_than }).send().await?;
    let row = |item: &GcItem| {
        let fate = item
            .kept
            .as_ref()
            .map_or_else(|| if apply { "removed" } else { "to remove" }.to_owned(), |why| format!("kept: {why}"));
        [item.kind.clone(), item.name.clone(), item.bytes.map(text::bytes).unwrap_or_default(), fate]
    };
    ui::result(json, &report, |report| {
        let gone: Vec<&GcItem> = report.items.iter().filter(|item| item.kept.is_none()).collect();
        let total = format!(
            "{} ({})",
            text::count(gone.len(), "item"),
            text::bytes(gone.iter().filter_map(|item| item.bytes).sum())
        );
        let closing = match (gone.len(), apply) {
            (0, _) => "Nothing to remove.".to_owned(),
            (_, true) => format!("Removed {total}."),
            (_, false) => format!("Add {} to remove {total}.", ui::command("--apply")),
        };
        table(&[], report.items.iter().map(row)) + &closing
    })
}
