//! `undercroft bmc`.

use anyhow::Result;
use serde_json::json;
use undercroft_bmc::{Bmc, BmcError, Options};
use undercroft_model::{BmcAccess, BmcUrl, PowerState};

use super::output::{Output, cell, table};
use super::prompt::bmc_password;

#[derive(clap::Subcommand)]
#[command(after_help = "The password comes from UNDERCROFT_BMC_PASSWORD, or from a prompt.")]
pub(super) enum Command {
    /// Log in and show what the BMC manages; changes nothing
    Check(Target),
    /// Read or change the power state
    Power {
        #[command(flatten)]
        target: Target,
        action: Action,
    },
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// ipmi://HOST[:PORT] or redfish[+http]://HOST[:PORT][/SYSTEM-PATH]
    url: BmcUrl,
    #[arg(long, value_name = "NAME")]
    user: String,
    /// Accept any certificate from a Redfish service
    #[arg(long)]
    insecure: bool,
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
    /// Logs out whatever the result, since a BMC has few sessions.
    async fn visit<T>(self, work: impl AsyncFnOnce(&mut Bmc) -> Result<T, BmcError>) -> Result<T> {
        let password = bmc_password(&self.user)?.into();
        let access = BmcAccess { url: self.url, user: self.user, password, verify_tls: !self.insecure };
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
            out.show(&report, || {
                let header = ["SYSTEM", "POWER", "MAKER", "MODEL", "SERIAL", "UUID"].map(str::to_owned);
                let systems = report.systems.iter().map(|system| {
                    let (serial, uuid) = (cell(&system.identity.serial), cell(system.identity.uuid));
                    [
                        system.id.clone(),
                        cell(system.power_state),
                        cell(&system.manufacturer),
                        cell(&system.model),
                        serial,
                        uuid,
                    ]
                });
                format!(
                    "{}, firmware {}\n{}",
                    report.protocol,
                    cell(&report.firmware),
                    table([header].into_iter().chain(systems))
                )
            })
        }
        Command::Power { target, action } => {
            let state = target.visit(async |bmc| power(bmc, action).await).await?;
            out.show(&json!({ "power_state": state }), || state.to_string())
        }
    }
}

async fn power(bmc: &mut Bmc, action: Action) -> Result<PowerState, BmcError> {
    match action {
        Action::On => bmc.ensure_power(PowerState::On).await.map(|()| PowerState::On),
        Action::Off => bmc.ensure_power(PowerState::Off).await.map(|()| PowerState::Off),
        Action::SoftOff => bmc.soft_off().await.map(|()| PowerState::Off),
        Action::Status => bmc.power_state().await,
    }
}
