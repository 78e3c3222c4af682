//! The `undercroft` command: configuration, wiring and the command line.

mod cli;
mod config;
mod data_dir;
mod host;
mod logging;
mod server;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    cli::run(cli::Arguments::parse()).unwrap_or_else(cli::report)
}
