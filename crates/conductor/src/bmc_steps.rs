//! The steps that talk to a node's BMC.

use std::sync::Arc;
use std::time::Duration;

use undercroft_bmc::{Bmc, BmcError, BootRequest, Exchange};
use undercroft_model::{BootDevice, Event, EventKind, Identity, Node, PowerState, Severity};

use crate::job::{Job, Step};
use crate::{Conductor, identity};

const BMC_TRIES: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// What a step learned from the BMC.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) power: Option<PowerState>,
    pub(crate) identity: Option<Identity>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Bmc(#[from] BmcError),
    #[error("power was left as it is, since {0}")]
    AnotherMachine(String),
}

impl Conductor {
    pub(crate) async fn drive_bmc(&self, node: &Node, job: &Job, step: Step) -> Result<Findings, String> {
        let access = node.settings.bmc().ok().flatten().ok_or("the node has no BMC address")?;
        let (id, events) = (node.id, self.events());
        let trace = Arc::new(move |Exchange { summary, ok }| {
            let severity = if ok { Severity::Info } else { Severity::Warning };
            events.record(Event::now(Some(id), EventKind::Bmc, summary).with_severity(severity));
        });
        let mut tries = 1;
        loop {
            let mut bmc = Bmc::new(access.clone(), self.bmc_options()).with_trace(trace.clone());
            let result = self.bmc_step(&mut bmc, node, job, step).await;
            bmc.close().await;
            let error = match result {
                Ok(findings) => return Ok(findings),
                Err(error) => error,
            };
            // A second press of the power button could start a machine that has just shut down.
            let repeatable =
                matches!(&error, Failure::Bmc(error) if error.is_transient()) && step != Step::SoftOff;
            if !repeatable || tries == BMC_TRIES {
                self.note(id, EventKind::Bmc, Severity::Error, error.to_string());
                return Err(format!("{} failed: {error}", step.doing()));
            }
            self.note(id, EventKind::Bmc, Severity::Warning, format!("try {tries} of {BMC_TRIES}: {error}"));
            tries += 1;
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn bmc_step(&self, bmc: &mut Bmc, node: &Node, job: &Job, step: Step) -> Result<Findings, Failure> {
        let mut findings = Findings::default();
        let known =
            node.hardware.as_ref().filter(|_| node.settings.driver_info.verify_identity != Some(false));
        if job.is_about_to_netboot() || (known.is_some() && step != Step::Verify) {
            let found = findings.identity.insert(bmc.identity().await?);
            // A mistyped or reassigned BMC address must not switch off somebody else's machine.
            let same = known.map(|known| identity::check(&known.identity, found, "the node's BMC"));
            same.transpose().map_err(Failure::AnotherMachine)?;
        }
        match step {
            Step::Verify => findings.power = Some(bmc.power_state().await?),
            Step::PowerOn => bmc.ensure_power(PowerState::On).await?,
            Step::PowerOff => bmc.ensure_power(PowerState::Off).await?,
            Step::SoftOff => bmc.soft_off().await?,
            Step::Netboot => self.boot(bmc, node, BootDevice::Pxe).await?,
            Step::BootDisk => self.boot(bmc, node, BootDevice::Disk).await?,
            Step::AwaitAgent | Step::AwaitOutcome => {}
        }
        Ok(findings)
    }

    /// Sets the device just before power-on, since an IPMI override lapses after a minute.
    async fn boot(&self, bmc: &mut Bmc, node: &Node, device: BootDevice) -> Result<(), BmcError> {
        let reported = node.hardware.as_ref().map(|hardware| hardware.boot_mode);
        let mode = node.settings.properties.boot_mode().ok().flatten().or(reported);
        for warning in
            bmc.set_boot(BootRequest { device, mode, persistent: device == BootDevice::Disk }).await?
        {
            self.note(node.id, EventKind::Bmc, Severity::Warning, warning);
        }
        bmc.ensure_power(PowerState::On).await
    }
}
