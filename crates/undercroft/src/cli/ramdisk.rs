//! `undercroft ramdisk`.

use anyhow::Result;
use indicatif::HumanBytes;
use serde_json::json;

use super::output::Output;
use crate::config::Location;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Fill the server's boot directory from the distribution's kernel and iPXE, and our agent
    Build(Location),
}

pub(super) fn run(Command::Build(location): Command, out: Output) -> Result<()> {
    let (_, data_dir) = location.load()?;
    data_dir.create()?;
    let (agent, dir) = (std::env::current_exe()?.with_file_name("undercroft-agent"), data_dir.boot());
    let built = undercroft_agent::ramdisk::build(&agent, &undercroft_lab::cache_dir()?, &dir)?;
    let (kernel, bytes) = (built.kernel_version, built.initramfs_bytes);
    out.show(&json!({"directory": dir.to_string_lossy(), "kernel": kernel, "initramfs_bytes": bytes}), || {
        format!("built a ramdisk of {} for Linux {kernel} in {}", HumanBytes(bytes), dir.display())
    })
}
