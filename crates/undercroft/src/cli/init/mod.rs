//! `undercroft init`: a first configuration, and the boot files.

mod plan;

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::json;
use undercroft_agent::ramdisk::Extras;

use super::output::{Output, remark, warn};
use super::ramdisk;
use crate::config::SYSTEM_FILE;
use crate::data_dir::DataDir;
use crate::host;
use plan::{Plan, Wishes};

#[derive(clap::Args)]
pub(super) struct Init {
    #[command(flatten)]
    wishes: Wishes,
    /// The configuration file to write
    #[arg(long, value_name = "FILE", env = "UNDERCROFT_CONFIG", default_value = SYSTEM_FILE)]
    config: PathBuf,
    /// Where the database, keys, images and boot files are to be kept
    #[arg(long, value_name = "DIR", env = "UNDERCROFT_DATA_DIR")]
    data_dir: Option<PathBuf>,
    /// Replace a configuration file that exists, and keep it as FILE.old
    #[arg(long)]
    force: bool,
    /// Write only the configuration
    #[arg(long)]
    no_boot_files: bool,
}

pub(super) fn run(Init { wishes, config, data_dir, force, no_boot_files }: Init, out: Output) -> Result<()> {
    let (file, data_dir) = (std::path::absolute(config)?, DataDir::at(data_dir)?);
    let plan = Plan::new(&host::interfaces()?, wishes)?;
    let dir = data_dir.path().to_str().context("the data directory's name is not UTF-8; choose another")?;
    if force {
        check_same_site(&file, dir)?;
    }
    save(&file, &plan.configuration(dir), force)?;
    warn(&plan.warnings);

    let is_usual = file == Path::new(SYSTEM_FILE);
    let flag = if is_usual { String::new() } else { format!(" --config {}", quoted(&file)?) };
    let build = format!("undercroft ramdisk build{flag}");
    let mut next = Vec::new();
    if no_boot_files {
        next.push(build);
    } else {
        remark("preparing the boot files; the first time, this downloads the distribution's kernel");
        let failed =
            |error| anyhow!("wrote {}, but no boot files: {error:#}; then run `{build}`", file.display());
        ramdisk::fill(&data_dir, &Extras::default()).map_err(failed)?;
    }
    next.push(format!("undercroft doctor{flag}"));
    let is_service = is_usual && host::unit().is_some();
    next.push(match (is_service, data_dir.running_server()) {
        (true, Some(_)) => "systemctl restart undercroft".into(),
        (true, None) => "systemctl enable --now undercroft".into(),
        (false, _) => format!("undercroft serve{flag}"),
    });

    let Plan { interface, address, pool, gateway, warnings, .. } = &plan;
    let done = json!({
        "config": file.to_string_lossy(), "data_dir": dir, "interface": interface, "address": address,
        "pool": pool, "gateway": gateway, "boot_files": !no_boot_files, "warnings": warnings, "next": next,
    });
    out.show(&done, || {
        let gateway = gateway.map_or("no gateway".into(), |gateway| format!("the gateway {gateway}"));
        format!(
            "Wrote {}, which explains every setting.\n\
             The server is {address} on {interface}, and keeps its data in {dir}.\n\
             Nodes get {} to {}, and {gateway}.\n\n\
             DHCP begins when the server starts, and answers only enrolled machines. Next:\n  {}",
            file.display(),
            pool.start,
            pool.end,
            next.join("\n  ")
        )
    })
}

fn quoted(file: &Path) -> Result<String> {
    Ok(shlex::try_quote(&file.to_string_lossy())?.into_owned())
}

/// A server that has lost the way to its data starts empty, as if the site had no nodes.
fn check_same_site(file: &Path, dir: &str) -> Result<()> {
    let old =
        fs::read_to_string(file).ok().and_then(|text| text.parse::<toml::Table>().ok()).unwrap_or_default();
    let name = file.display();
    ensure!(
        !old.contains_key("database"),
        "{name} names a database, which a new file would not; edit it instead"
    );
    match old.get("data_dir").and_then(toml::Value::as_str).filter(|old| *old != dir) {
        Some(old) => bail!(
            "{name} keeps the site's data in {old}, not {dir}; give that as --data-dir, or edit the file"
        ),
        None => Ok(()),
    }
}

/// A file that has this text already is no obstacle, so that the command can be repeated.
fn save(file: &Path, text: &str, force: bool) -> Result<()> {
    let name = file.display();
    if fs::read(file).is_ok_and(|present| present == text.as_bytes()) {
        return Ok(());
    }
    ensure!(!file.is_dir(), "{name} is a folder; give --config the name of a file");
    ensure!(force || !file.exists(), "{name} exists, and was left as it is; edit it, or add --force");
    write(file, text).map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => anyhow!("cannot write {name}; use sudo, or give --config FILE"),
        _ => anyhow!("cannot write {name}: {error}"),
    })
}

/// The service's user must be able to read the result, whatever our umask is.
fn write(file: &Path, text: &str) -> io::Result<()> {
    let dir = file.parent().unwrap_or(file);
    if !dir.exists() {
        DirBuilder::new().recursive(true).mode(0o755).create(dir)?;
        fs::set_permissions(dir, Permissions::from_mode(0o755))?;
    }
    let mut new = tempfile::NamedTempFile::new_in(dir)?;
    new.write_all(text.as_bytes())?;
    new.as_file().set_permissions(Permissions::from_mode(0o644))?;
    new.as_file().sync_all()?;
    if file.exists() {
        let mut old = file.with_added_extension("old");
        while old.exists() {
            old.add_extension("old");
        }
        fs::rename(file, &old)?;
        remark(format!("the earlier configuration is now {}", old.display()));
    }
    new.persist_noclobber(file)?;
    Ok(())
}
