//! The log of a long-running command, on stderr.

use std::io::{self, Write};
use std::sync::LazyLock;

use muster_formats::redact::{Redactor, is_secret_variable};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::client::variable;
use crate::exit::bad_input;

#[derive(clap::Args)]
pub struct Logging {
    /// How the log is written; MUSTER_LOG (such as `debug`) sets how much
    #[arg(long, env = "MUSTER_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub fn start(&self) -> anyhow::Result<()> {
        let filter = variable("MUSTER_LOG").unwrap_or_else(|| "warn,muster=info".to_owned());
        let filter: Targets = filter.parse().map_err(|error| bad_input(format!("MUSTER_LOG: {error}")))?;
        let lines = tracing_subscriber::fmt::layer().with_writer(|| Redacted).log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.with_target(false).with_ansi(console::colors_enabled_stderr()).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        Ok(tracing_subscriber::registry().with(lines).with(filter).try_init()?)
    }

    /// Whether stderr holds only JSON lines, so that plain messages must stay off it.
    pub fn is_json(&self) -> bool {
        self.log_format == Format::Json
    }
}

/// The formatter hands over each event whole, so no secret is split between two writes.
struct Redacted;

impl Write for Redacted {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        static SECRETS: LazyLock<Redactor> = LazyLock::new(|| {
            let all = muster_host::env::matching(|_| true).into_iter();
            let secrets = all.filter(|(name, value)| is_secret_variable(name, value)).map(|(_, value)| value);
            Redactor::new(secrets.chain(variable("MUSTER_TOKEN")))
        });
        io::stderr().write_all(SECRETS.redact(&String::from_utf8_lossy(event)).as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
