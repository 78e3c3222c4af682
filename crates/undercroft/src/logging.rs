//! The log, on stderr.

use std::fmt;
use std::io::{self, IsTerminal};

use serde::Deserialize;
use tracing::field::Field;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogFormat {
    /// Lines for people
    #[default]
    Text,
    /// One JSON object on each line
    Json,
}

/// Call it once.
pub(crate) fn start(format: LogFormat) {
    let filter = EnvFilter::try_from_env("UNDERCROFT_LOG")
        .unwrap_or_else(|_| "warn,undercroft=info,sqlx=error,rustls_platform_verifier=off".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    match format {
        LogFormat::Text => {
            let log = log.with_ansi(io::stderr().is_terminal()).with_target(false);
            log.fmt_fields(debug_fn(write_field).delimited(" ")).init()
        }
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}

/// Any value may quote a node or a client, who must neither start a line nor drive the terminal.
fn write_field(line: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    let text = format!("{value:?}").replace(char::is_control, " ");
    match field.name() {
        "message" => line.write_str(&text),
        name => write!(line, "{name}={text}"),
    }
}
