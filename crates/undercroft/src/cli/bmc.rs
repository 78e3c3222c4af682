//! `undercroft bmc`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;
use undercroft_bmc::{Bmc, BmcError, Options, Report, SystemReport};
use undercroft_model::{
    BmcAccess, BmcProtocol, BmcUrl, Fingerprint, IpmiPrivilege, IpmiSettings, PowerState, Trust,
};

use super::hardware;
use super::output::{Output, cell, table};
use super::prompt::bmc_password;

#[derive(clap::Subcommand)]
#[command(after_help = "The password comes from UNDERCROFT_BMC_PASSWORD, or from a prompt.")]
pub(super) enum Command {
    /// Show what the BMC manages, what it supports and what is wrong with it; changes nothing
    Check(Target),
    /// Read or change the power state
    Power {
        #[command(flatten)]
        target: Target,
        /// What to do
        action: Action,
    },
    /// Read temperatures, fans, voltages and power
    Sensors(Target),
    /// Read the hardware's event log, oldest first
    Events {
        #[command(flatten)]
        target: Target,
        /// How many of the newest entries to show
        #[arg(long, value_name = "COUNT", default_value_t = 50)]
        last: u16,
    },
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// ipmi://HOST[:PORT] or redfish[+http]://HOST[:PORT][/SYSTEM-PATH]
    url: BmcUrl,
    /// The login; its password comes from UNDERCROFT_BMC_PASSWORD, or from a prompt
    #[arg(long, value_name = "NAME")]
    user: String,
    /// Redfish: accept only the certificate with this SHA-256 fingerprint
    #[arg(long, value_name = "HEX", group = "trust")]
    fingerprint: Option<Fingerprint>,
    /// Redfish: accept only a certificate from an authority in this PEM file
    #[arg(long, value_name = "FILE", group = "trust")]
    ca_file: Option<PathBuf>,
    /// Redfish: accept any certificate
    #[arg(long, group = "trust")]
    insecure: bool,
    /// IPMI: use only this cipher suite [default: 17, or else 3]
    #[arg(long, value_name = "SUITE", value_parser = PossibleValuesParser::new(["3", "17"]).try_map(|suite| suite.parse::<u8>()))]
    cipher_suite: Option<u8>,
    /// IPMI: log in as user, operator or administrator
    #[arg(long, value_name = "LEVEL", default_value_t)]
    privilege: IpmiPrivilege,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Action {
    On,
    Off,
    /// Ask the operating system to shut down, and wait for it
    SoftOff,
    Status,
}

impl Target {
    fn trust(&self) -> Result<Trust> {
        let named = self.fingerprint.map(Trust::Pinned).or(self.ca_file.clone().map(Trust::CaFile));
        ensure!(
            named.is_none() || self.url.protocol == BmcProtocol::Redfish,
            "--fingerprint and --ca-file need a redfish:// URL; {} has no certificate to check",
            self.url
        );
        Ok(named.unwrap_or(if self.insecure { Trust::Anything } else { Trust::SystemRoots }))
    }

    /// Logs out whatever the result, since a BMC has few sessions.
    async fn visit<T>(self, work: impl AsyncFnOnce(&mut Bmc) -> Result<T, BmcError>) -> Result<T> {
        let trust = self.trust()?;
        let ipmi =
            IpmiSettings { cipher_suite: self.cipher_suite, privilege: self.privilege, disk_selector: None };
        let password = bmc_password(&self.user)?;
        let access = BmcAccess { trust, ipmi, ..BmcAccess::new(self.url, self.user, password) };
        let mut bmc = Bmc::new(access, Options::default());
        let result = work(&mut bmc).await;
        bmc.close().await;
        Ok(result?)
    }
}

pub(super) async fn run(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Check(target) => {
            let report = target.visit(async |bmc| bmc.check().await).await?;
            out.show(&report, || describe(&report))
        }
        Command::Power { target, action } => {
            let state = target.visit(async |bmc| power(bmc, action).await).await?;
            out.show(&json!({ "power_state": state }), || state.to_string())
        }
        Command::Sensors(target) => {
            hardware::sensors(&target.visit(async |bmc| bmc.sensors().await).await?, out)
        }
        Command::Events { target, last } => {
            hardware::events(&target.visit(async |bmc| bmc.events(last.into()).await).await?, out)
        }
    }
}

fn describe(report: &Report) -> String {
    let header = ["SYSTEM", "POWER", "MAKER", "MODEL", "SERIAL", "UUID"].map(str::to_owned);
    let systems = report.systems.iter().map(|system| {
        let SystemReport { id, power_state, manufacturer, model, identity, .. } = system;
        [
            cell(id),
            cell(power_state),
            cell(manufacturer),
            cell(model),
            cell(&identity.serial),
            cell(identity.uuid),
        ]
    });
    let mut lines = vec![format!("{}, firmware {}", report.protocol, cell(&report.firmware))];
    lines.extend(report.certificate.map(|fingerprint| format!("certificate {fingerprint}")));
    lines.push(table([header].into_iter().chain(systems)));
    lines.extend(
        report.systems.iter().map(|system| format!("{} supports: {}", system.id, cell(&system.supports))),
    );
    lines.extend(report.problems.iter().map(|problem| format!("problem: {problem}")));
    lines.join("\n")
}

async fn power(bmc: &mut Bmc, action: Action) -> Result<PowerState, BmcError> {
    match action {
        Action::On => bmc.ensure_power(PowerState::On).await.map(|()| PowerState::On),
        Action::Off => bmc.ensure_power(PowerState::Off).await.map(|()| PowerState::Off),
        Action::SoftOff => bmc.soft_off().await.map(|()| PowerState::Off),
        Action::Status => bmc.power_state().await,
    }
}
