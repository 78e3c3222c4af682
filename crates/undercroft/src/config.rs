//! The configuration file. `config/undercroft.toml` explains each key.

mod boot;
mod cluster;
mod conductor;
mod limits;
mod retention;
mod strays;
mod tls;

use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use undercroft_conductor::Settings;
use undercroft_model::{Secret, VLANS};
use undercroft_netboot::Rescue;

use crate::data_dir::DataDir;
use crate::logging::LogFormat;
pub(crate) use boot::Ctlplane;
use boot::VirtualMedia;
pub(crate) use limits::{Limits, Share};
pub(crate) use retention::Retention;
pub(crate) use tls::Tls;

pub(crate) const SYSTEM_FILE: &str = "/etc/undercroft/undercroft.toml";

/// Where the configuration and the data are.
#[derive(Default, clap::Args)]
pub(crate) struct Location {
    /// The configuration file [default: /etc/undercroft/undercroft.toml, if it exists]
    #[arg(long, value_name = "FILE", env = "UNDERCROFT_CONFIG")]
    config: Option<PathBuf>,
    /// Where the database, keys, images and boot files are kept
    #[arg(long, value_name = "DIR", env = "UNDERCROFT_DATA_DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    data_dir: Option<PathBuf>,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) log_format: Option<LogFormat>,
    pub(crate) database: Option<Secret>,
    pub(crate) tls: Tls,
    pub(crate) cluster: cluster::Cluster,
    pub(crate) limits: Limits,
    pub(crate) ctlplane: Option<Ctlplane>,
    virtual_media: Option<VirtualMedia>,
    rescue: Option<Rescue>,
    conductor: conductor::Conductor,
    inspection: conductor::Inspection,
    stacks: Stacks,
    pub(crate) retention: Retention,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stacks {
    vlans: Option<Vlans>,
    life_timeout: Option<NonZeroU32>,
    probe_port: Option<NonZeroU16>,
    write_early: Option<bool>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct Vlans {
    start: u16,
    end: u16,
}

fn seconds(given: Option<NonZeroU32>, usual: Duration) -> Duration {
    given.map_or(usual, |given| Duration::from_secs(given.get().into()))
}

fn line_at(text: &str, offset: usize) -> usize {
    text.get(..offset).unwrap_or_default().matches('\n').count() + 1
}

impl Location {
    /// For commands that have no flags for it.
    pub(crate) fn from_environment() -> Self {
        let path = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        Self { config: path("UNDERCROFT_CONFIG"), data_dir: path("UNDERCROFT_DATA_DIR") }
    }

    pub(crate) fn file(&self) -> Option<PathBuf> {
        self.config.clone().or_else(|| Some(PathBuf::from(SYSTEM_FILE)).filter(|file| file.exists()))
    }

    pub(crate) fn load(self) -> Result<(Config, DataDir)> {
        let file = self.file();
        let mut config = file.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let beside_file =
            |path: &PathBuf| file.as_deref().and_then(Path::parent).unwrap_or(Path::new("")).join(path);
        if let Some(rescue) = &mut config.rescue {
            (rescue.kernel, rescue.initrd) = (beside_file(&rescue.kernel), beside_file(&rescue.initrd));
        }
        for path in [&mut config.tls.certificate, &mut config.tls.key].into_iter().flatten() {
            *path = beside_file(path);
        }
        let data_dir = self.data_dir.or_else(|| config.data_dir.as_ref().map(beside_file));
        Ok((config, DataDir::at(data_dir)?))
    }
}

impl Config {
    fn read(file: &Path) -> Result<Self> {
        let text =
            std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        Self::parse(&text).with_context(|| file.display().to_string())
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        // The error's own display quotes the line, which may hold the database's password.
        let config: Self = toml::from_str(text).map_err(|error| {
            let line = line_at(text, error.span().map_or(0, |span| span.start));
            // A key that is missing here often stands elsewhere, or is misspelled, so strays come first.
            match strays::explain(text).as_slice() {
                [] => anyhow!("line {line}: {}", error.message()),
                strays => anyhow!(strays.join("\n  ")),
            }
        })?;
        let is_postgres = |url: &Secret| {
            ["postgres://", "postgresql://"].iter().any(|start| url.expose().starts_with(start))
        };
        ensure!(
            config.database.as_ref().is_none_or(is_postgres),
            "database must be a postgres:// URL; leave it out for SQLite"
        );
        let at_home = config.data_dir.as_ref().is_some_and(|dir| dir.starts_with("~"));
        ensure!(!at_home, "data_dir begins with ~, which only a shell expands; write the whole path");
        config.tls.check()?;
        config.cluster.check()?;
        config.ctlplane.iter().try_for_each(Ctlplane::check)?;
        if let Some(Vlans { start, end }) = config.stacks.vlans {
            ensure!(
                start <= end && VLANS.contains(&start) && VLANS.contains(&end),
                "[stacks] vlans runs from {start} to {end}; give a rising range within {} to {}",
                VLANS.start(),
                VLANS.end()
            );
        }
        Ok(config)
    }

    /// `mode` counts only for SQLite.
    pub(crate) fn database_url(&self, data_dir: &DataDir, mode: &str) -> String {
        self.database.as_ref().map_or_else(|| data_dir.sqlite_url(mode), |url| url.expose().to_owned())
    }

    pub(crate) fn stack_settings(&self) -> undercroft_stack::Settings {
        let Stacks { vlans, life_timeout, probe_port, write_early } = self.stacks;
        undercroft_stack::Settings {
            node_url: self.ctlplane.as_ref().map(|ctlplane| format!("http://{}", ctlplane.http())),
            vlans: vlans.map(|Vlans { start, end }| start..=end),
            life_timeout: seconds(life_timeout, undercroft_stack::Settings::default().life_timeout),
            probe_port: probe_port.map(NonZeroU16::get),
            write_early: write_early.unwrap_or(true),
        }
    }

    pub(crate) fn conductor_settings(&self, data_dir: &DataDir) -> Settings {
        let address = self.ctlplane.as_ref().map(|ctlplane| ctlplane.address.addr());
        Settings { boot: self.boot_setup(data_dir), address, ..self.conductor.settings(&self.inspection) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = include_str!("../../../config/undercroft.toml");

    fn error(text: &str) -> String {
        Config::parse(text).err().unwrap().to_string()
    }

    #[test]
    fn the_example_shows_the_real_defaults() {
        let uncomment =
            |line: &'static str| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line);
        let spelled_out: Vec<&str> = EXAMPLE.lines().map(uncomment).collect();
        let effective = |text: &str| {
            let config = Config::parse(text).unwrap();
            let (life, retention) = (config.stack_settings().life_timeout, config.retention);
            let shares = (config.limits.operator(), config.limits.node());
            let data_dir = DataDir::at(Some("/d".into())).unwrap();
            let setup = config.boot_setup(&data_dir).unwrap();
            // These sections have no default; they are examples.
            let config = Config { virtual_media: None, rescue: None, ..config };
            let settings = config.conductor_settings(&data_dir);
            let ctlplane = config.ctlplane.unwrap();
            let netboot = ctlplane.netboot(setup, undercroft_model::Digest::of(b""));
            let ours = (netboot.http_port, netboot.tls_port, netboot.network.mtu, netboot.reply_delay);
            format!("{settings:?} {life:?} {retention:?} {ours:?} {shares:?}")
        };
        assert_eq!(effective(&spelled_out.join("\r\n")), effective(&format!("\u{feff}{EXAMPLE}")));
    }

    #[test]
    fn the_example_of_several_servers_is_valid_and_a_groups_name_is_checked() {
        assert!(
            Config::parse(include_str!("../../../deploy/cluster/undercroft.toml")).unwrap().is_floating()
        );
        assert_eq!(error("[cluster]\ngroups = ['East 1']"), "[cluster] groups");
    }

    #[test]
    fn mistakes_are_named_without_quoting_the_file() {
        assert_eq!(error("\nlisen = 1"), "line 2: unknown key `lisen`; did you mean `listen`?");
        assert!(error("[ctlplane]\n[stacks]\ninterface = 'e'").ends_with("it belongs in [ctlplane]"));
        assert!(!error("database = \"postgres://u:hunter2@h").contains("hunter2"));
        assert!(error(&EXAMPLE.replace("198.18.0.1/24", "198.18.0.20/24")).contains("lies in the pool"));
        let rack = "[[ctlplane.racks]]\nname = 'r2'\ncidr = '198.18.0.0/25'\ngateway = '198.18.0.2'\n\
                    pool = { start = '198.18.0.3', end = '198.18.0.4' }";
        assert!(error(&format!("{EXAMPLE}\n{rack}")).contains("rack r2 overlaps"));
        for range in ["start = 0, end = 9", "start = 9, end = 4095", "start = 9, end = 8"] {
            assert!(error(&format!("[stacks]\nvlans = {{ {range} }}")).contains("within 1 to 4094"));
        }
    }
}
