//! `undercroft ramdisk`.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use serde_json::json;
use undercroft_agent::ramdisk::{self, Built, Extras};

use super::output::{Output, warn};
use super::progress::Meter;
use crate::config::Location;
use crate::data_dir::DataDir;
use crate::host;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Fill the server's boot directory from the distribution's kernel and loaders, and our agent
    Build(Build),
}

#[derive(clap::Args)]
pub(super) struct Build {
    #[command(flatten)]
    location: Location,
    /// Add a firmware file or directory, named as the kernel names it, such as bnx2x (repeatable)
    #[arg(long, value_name = "NAME")]
    firmware: Vec<String>,
    /// Where that firmware lies
    #[arg(long, value_name = "DIR", default_value = "/lib/firmware")]
    firmware_dir: PathBuf,
    /// Add and load one of the distribution's modules, or a .ko file built for its kernel (repeatable)
    #[arg(long = "module", value_name = "NAME|FILE")]
    modules: Vec<String>,
}

pub(super) fn run(Command::Build(build): Command, out: Output) -> Result<()> {
    let Build { location, firmware, firmware_dir, modules } = build;
    let (_, data_dir) = location.load()?;
    let dir = data_dir.boot();
    let extras = Extras { modules, firmware, firmware_dir };
    let Built { kernel_version: kernel, initramfs_bytes: bytes, .. } = fill(&data_dir, &extras)?;
    out.show(&json!({"directory": dir.to_string_lossy(), "kernel": kernel, "initramfs_bytes": bytes}), || {
        format!("built a ramdisk of {} for Linux {kernel} in {}", HumanBytes(bytes), dir.display())
    })
}

pub(super) fn fill(data_dir: &DataDir, extras: &Extras) -> Result<Built> {
    let (agent, cache) = (host::agent_program()?, undercroft_lab::cache_dir()?);
    let meter = Meter::spinner("building the ramdisk".into());
    let built = data_dir.fill_boot(|dir| Ok(ramdisk::build(&agent, &cache, dir, extras)?))?;
    meter.finish();
    warn(&built.warnings);
    Ok(built)
}
