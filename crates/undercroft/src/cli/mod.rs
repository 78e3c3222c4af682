//! The command line.

mod bmc;
mod catalog;
mod connect;
mod console;
mod deploy;
mod diagnose;
mod diagnostics;
mod doctor;
mod enrol;
mod hardware;
mod image;
mod init;
mod lab;
mod lifecycle;
mod node;
mod node_list;
mod output;
mod prompt;
mod ramdisk;
mod sources;
mod stack;
mod template;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

pub(crate) use diagnostics::report;
use output::Output;

use crate::config::Location;
use crate::logging::{self, LogFormat};
use crate::server;

#[derive(Parser)]
#[command(name = "undercroft", version, about, after_help = "To see it work: undercroft lab demo")]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a configuration for an interface, and prepare the boot files
    Init(init::Init),
    /// Check the server's set-up: configuration, data, interface, ports, privileges, boot files and disk space
    Doctor(Location),
    /// Run the server
    Serve(server::Serve),
    /// Enrol, power and deploy single machines
    #[command(subcommand)]
    Node(node::Command),
    /// Deploy many machines from a Heat template
    #[command(subcommand)]
    Stack(stack::Command),
    /// Work on templates, without a server
    #[command(subcommand)]
    Template(template::Command),
    /// Talk to a BMC, without a server
    #[command(subcommand)]
    Bmc(bmc::Command),
    /// Disk images
    #[command(subcommand)]
    Image(image::Command),
    /// What a server asks of its node
    #[command(subcommand)]
    Flavor(catalog::FlavorCommand),
    /// SSH public keys
    #[command(subcommand)]
    Key(catalog::KeyCommand),
    /// Networks and their address pools
    #[command(subcommand)]
    Network(catalog::NetworkCommand),
    /// The kernel and ramdisk that nodes boot to be deployed
    #[command(subcommand)]
    Ramdisk(ramdisk::Command),
    /// A rack of virtual machines, with a server of its own
    #[command(subcommand)]
    Lab(lab::Command),
}

pub(crate) fn run(Arguments { json, command }: Arguments) -> Result<ExitCode> {
    let out = Output { json };
    // The server's configuration may choose another format.
    if !matches!(command, Command::Serve(_)) {
        logging::start(LogFormat::Text);
    }
    match command {
        Command::Lab(command) => return lab::run(command, json),
        Command::Serve(serve) => return server::run(serve),
        Command::Doctor(location) => return doctor::run(location, out),
        Command::Init(command) => init::run(command, out),
        Command::Template(command) => template::run(command, out),
        Command::Ramdisk(command) => ramdisk::run(command, out),
        Command::Node(command) => block_on(node::run(command, out)),
        Command::Stack(command) => block_on(stack::run(command, out)),
        Command::Bmc(command) => block_on(bmc::run(command, out)),
        Command::Image(command) => block_on(image::run(command, out)),
        Command::Flavor(command) => block_on(catalog::flavor(command, out)),
        Command::Key(command) => block_on(catalog::key(command, out)),
        Command::Network(command) => block_on(catalog::network(command, out)),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

fn read_text(path: &std::path::Path) -> Result<String> {
    use anyhow::Context;
    let read = || anyhow::Ok(undercroft_yaml::decode(&std::fs::read(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Parses an argument of the form `KEY=VALUE`.
fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write KEY=VALUE")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_arguments_are_consistent() {
        <super::Arguments as clap::CommandFactory>::command().debug_assert();
    }
}
