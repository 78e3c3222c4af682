//! This machine's network and our installation on it. Reading them sends nothing and changes nothing.

mod interfaces;
mod sockets;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

#[cfg(test)]
pub(crate) use interfaces::sample;
pub(crate) use interfaces::{Interface, interfaces};
pub(crate) use sockets::{Listener, Protocol, listeners};

/// An administrator's own copy comes before the package's.
const UNIT_DIRS: [&str; 2] = ["/etc/systemd/system", "/usr/lib/systemd/system"];

/// The text of our systemd unit, if it is installed.
pub(crate) fn unit() -> Option<String> {
    UNIT_DIRS.iter().find_map(|dir| std::fs::read_to_string(Path::new(dir).join("undercroft.service")).ok())
}

/// Cargo and the package both install the agent beside this program.
pub(crate) fn agent_program() -> Result<PathBuf> {
    let agent = std::env::current_exe()?.with_file_name("undercroft-agent");
    ensure!(agent.is_file(), "{} is missing; it is built and installed with undercroft", agent.display());
    Ok(agent)
}

fn iproute2(program: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(program).args(arguments).output();
    let output = output.with_context(|| format!("cannot run {program}; install the package iproute2"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
