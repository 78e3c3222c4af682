//! The command line.

mod access;
mod backup;
mod bmc;
mod bulk;
mod catalog;
mod connect;
mod console;
mod deploy;
mod diagnose;
mod diagnostics;
mod doctor;
mod edit;
mod enrol;
mod hardware;
mod help;
mod image;
mod init;
mod lab;
mod lifecycle;
mod node;
mod node_list;
mod output;
mod power;
mod progress;
mod prompt;
mod ramdisk;
mod selection;
mod sources;
mod stack;
mod template;

use std::process::ExitCode;

use anyhow::Result;
use clap::{FromArgMatches, Parser, Subcommand};

use output::Output;

use crate::config::Location;
use crate::logging::{self, LogFormat};
use crate::server;

#[derive(Parser)]
#[command(name = "undercroft", version, about)]
pub(crate) struct Arguments {
    /// Print the result, or the error, as JSON
    #[arg(long, global = true, display_order = 900)]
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
    /// Enrol, inspect, power and deploy machines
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
    /// Named tokens for the API, each with a role
    #[command(subcommand)]
    Token(access::TokenCommand),
    /// Show who changed what, and who was refused
    Audit(access::Audit),
    /// Save the database, the keys and the images in one file; the server can keep running
    Backup(backup::Backup),
    /// Fill an empty data directory and database from a backup, with every node in maintenance
    Restore(backup::Restore),
    /// Encrypt the database's secrets with a new site key; stop the server first
    RotateKey(Location),
    /// Remove the image data that nothing uses, once imports and backups have ended
    Collect(Location),
    /// The kernel and ramdisk that nodes boot to be deployed
    #[command(subcommand)]
    Ramdisk(ramdisk::Command),
    /// A rack of virtual machines, with a server of its own
    #[command(subcommand)]
    Lab(lab::Command),
    /// Print a script that makes a shell complete these commands
    Completions {
        /// The shell that is to read it
        shell: clap_complete::Shell,
    },
}

/// Exits on wrong usage, and after `--help`.
pub(crate) fn parse() -> Arguments {
    let parsed = help::command().try_get_matches().and_then(|found| Arguments::from_arg_matches(&found));
    parsed.unwrap_or_else(|error| {
        let json = std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json");
        if error.use_stderr() {
            Output { json }.error(serde_json::json!({ "message": diagnostics::gist(&error) }));
        }
        error.exit()
    })
}

pub(crate) fn run(Arguments { json, command }: Arguments) -> ExitCode {
    let out = Output { json };
    dispatch(command, out).unwrap_or_else(|error| diagnostics::report(&error, out))
}

fn dispatch(command: Command, out: Output) -> Result<ExitCode> {
    // The server's configuration may choose another format.
    if !matches!(command, Command::Serve(_)) {
        logging::start(LogFormat::Text);
    }
    match command {
        Command::Lab(command) => return lab::run(command, out.json),
        Command::Serve(serve) => return server::run(serve),
        Command::Doctor(location) => return doctor::run(location, out),
        Command::Init(command) => init::run(command, out),
        Command::Completions { shell } => help::completions(shell, out),
        Command::Backup(command) => command.run(out),
        Command::Restore(command) => command.run(out),
        Command::RotateKey(location) => backup::rotate_key(location, out),
        Command::Collect(location) => backup::collect(location, out),
        Command::Template(command) => template::run(command, out),
        Command::Ramdisk(command) => ramdisk::run(command, out),
        Command::Node(command) => block_on(node::run(command, out)),
        Command::Stack(command) => block_on(stack::run(command, out)),
        Command::Bmc(command) => block_on(bmc::run(command, out)),
        Command::Image(command) => block_on(image::run(command, out)),
        Command::Flavor(command) => block_on(catalog::flavor(command, out)),
        Command::Token(command) => block_on(access::token(command, out)),
        Command::Audit(audit) => block_on(access::audit(audit, out)),
        Command::Key(command) => block_on(catalog::key(command, out)),
        Command::Network(command) => block_on(catalog::network(command, out)),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

/// Reads a template, a node list or the like, which may also be a device or a pipe with no end.
fn read_bounded(source: impl std::io::Read) -> std::io::Result<Vec<u8>> {
    use std::io::Read;

    use undercroft_yaml::MAX_TEXT_MIB;
    let (most, mut bytes) = (MAX_TEXT_MIB << 20, Vec::new());
    if source.take(most as u64 + 1).read_to_end(&mut bytes)? > most {
        return Err(std::io::Error::other(format!("the file is larger than {MAX_TEXT_MIB} MiB; split it")));
    }
    Ok(bytes)
}

fn read_text(path: &std::path::Path) -> Result<String> {
    use anyhow::Context;
    let read = || anyhow::Ok(undercroft_yaml::decode(&read_bounded(std::fs::File::open(path)?)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Parses an argument of the form `KEY=VALUE`.
fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write KEY=VALUE")
}
