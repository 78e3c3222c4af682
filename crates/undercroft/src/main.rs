//! The `undercroft` command: configuration, wiring and the command line.

mod cli;
mod config;
mod data_dir;
mod server;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

fn main() -> ExitCode {
    let arguments = cli::Arguments::parse();
    let filter = EnvFilter::try_from_env("UNDERCROFT_LOG")
        .unwrap_or_else(|_| "warn,undercroft=info,sqlx=error".into());
    let on_terminal = std::io::stderr().is_terminal();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(on_terminal)
        .with_target(false)
        .init();
    cli::run(arguments).unwrap_or_else(cli::report)
}
