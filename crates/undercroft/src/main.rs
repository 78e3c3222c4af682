//! The `undercroft` command: configuration, wiring and the command line.

mod cli;
mod config;
mod data_dir;
mod host;
mod logging;
mod server;
mod upkeep;

use std::process::ExitCode;

fn main() -> ExitCode {
    cli::run(cli::parse())
}
