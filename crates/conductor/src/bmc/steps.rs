//! The steps that talk to a node's BMC.

use std::time::Duration;

use undercroft_bmc::{Bmc, BmcError, Facts};
use undercroft_model::{
    BootDevice, EventKind, Fault, Identity, MacAddr, NextBoot, Node, PowerState, Severity,
};
use undercroft_store::Term;

use super::Trouble;
use crate::job::{Failure, Goal, Job, Step};
use crate::{Conductor, identity};

const BMC_TRIES: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// What a step learned from the BMC, even if it then failed.
#[derive(Default)]
pub(crate) struct Learned {
    pub(crate) power: Option<PowerState>,
    pub(crate) identity: Option<Identity>,
    /// For a node that has none.
    pub(crate) macs: Vec<MacAddr>,
    pub(crate) survey: Option<Facts>,
    pub(crate) ejected: bool,
}

impl Conductor {
    pub(crate) async fn drive_bmc(
        &self,
        term: &Term,
        node: &Node,
        job: &Job,
        step: Step,
    ) -> (Learned, Result<(), Failure>) {
        let mut learned = Learned::default();
        let mut tries = 1;
        loop {
            let Err(error) = self.try_step(term, node, job, step, &mut learned).await else {
                return (learned, Ok(()));
            };
            // The database's outage is no fault of the node's.
            if matches!(&error, Trouble::Store(error) if error.outage().is_some()) {
                tokio::time::sleep(RETRY_PAUSE).await;
                continue;
            }
            // A second press of the power button could start a machine that has just shut down.
            if !error.is_transient() || step == Step::SoftOff || tries == BMC_TRIES {
                let reason = format!("{} failed: {error}", step.doing());
                return (learned, Err(Failure { reason, fault: Some(Fault::Bmc), cause: error.cause() }));
            }
            self.warn(node, format!("try {tries} of {BMC_TRIES}: {error}"));
            tries += 1;
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn try_step(
        &self,
        term: &Term,
        node: &Node,
        job: &Job,
        step: Step,
        learned: &mut Learned,
    ) -> Result<(), Trouble> {
        let mut turn = self.turn_in(term, node, Some(self.trace(node))).await?;
        let result = self.bmc_step(turn.bmc(), node, job, step, learned).await;
        turn.end(result).await
    }

    async fn bmc_step(
        &self,
        bmc: &mut Bmc,
        node: &Node,
        job: &Job,
        step: Step,
        learned: &mut Learned,
    ) -> Result<(), Trouble> {
        let left_alone = |why| Trouble::WrongMachine(format!("power was left as it is, since {why}"));
        let known = identity::known(node).filter(|_| step != Step::Verify);
        if job.is_about_to_netboot() || known.is_some() {
            let found = bmc.identity().await?;

            // A mistyped or reassigned BMC address must not switch off somebody else's machine.
            known
                .map_or(Ok(()), |known| identity::check(known, &found, "the node's BMC"))
                .map_err(left_alone)?;
            if job.is_about_to_netboot() {
                self.check_alone(node, &found).map_err(left_alone)?;
            }
            learned.identity = Some(found);
        } else if matches!(step, Step::PowerOff | Step::SoftOff)
            && let Ok(found) = bmc.identity().await
        {
            // A node that was never verified may name another node's BMC.
            self.check_no_twin(node, &found).map_err(left_alone)?;
        }
        match step {
            Step::Verify => self.verify(bmc, node, learned).await?,
            Step::Survey => learned.survey = Some(bmc.facts().await?),
            // Its disk would boot otherwise, while its state still says rescue.
            Step::PowerOn if node.next_boot == NextBoot::Rescue => self.netboot(bmc, node).await?,
            Step::PowerOn => bmc.ensure_power(PowerState::On).await?,
            Step::PowerOff => {
                let off = bmc.ensure_power(PowerState::Off).await;
                let needed = matches!(job.goal, Goal::Power) && node.next_boot == NextBoot::Rescue;
                if node.media.is_some() && !needed {
                    // If the power failed, the whole step is tried again.
                    learned.ejected = self.eject(bmc, node, if off.is_ok() { BMC_TRIES } else { 1 }).await;
                }
                off?;
            }
            Step::SoftOff => bmc.soft_off().await?,
            Step::WindDown => self.wind_down(bmc, node).await,
            Step::Netboot => self.netboot(bmc, node).await?,
            Step::BootDisk => self.boot(bmc, node, BootDevice::Disk).await?,
            Step::Recall => learned.power = Some(bmc.power_state().await?),
            Step::StandBy | Step::PreferDisk => {
                learned.ejected = node.media.is_some() && self.eject(bmc, node, BMC_TRIES).await;
                if step == Step::PreferDisk {
                    self.choose_device(bmc, node, BootDevice::Disk).await?;
                }
            }
            Step::FetchImage | Step::AwaitAgent | Step::AwaitOutcome | Step::AwaitRescue => {}
            Step::AwaitRecall | Step::AwaitSystem => {}
        }
        Ok(())
    }

    /// A BMC that can say how the power stands will do, even if it can say nothing else.
    async fn verify(&self, bmc: &mut Bmc, node: &Node, learned: &mut Learned) -> Result<(), BmcError> {
        learned.power = Some(bmc.power_state().await?);
        learned.identity = self.tolerate(node, "the machine's identity is unknown", bmc.identity().await);
        if node.ports.is_empty() {
            let facts = self.tolerate(node, "no MACs were found", bmc.facts().await);
            learned.macs = facts.map(|facts| facts.macs).unwrap_or_default();
        }
        Ok(())
    }

    /// Whether the ISO came out. One that stays in fails nothing, since its URL has stopped working.
    async fn eject(&self, bmc: &mut Bmc, node: &Node, most_tries: u32) -> bool {
        let mut tries = 1;
        loop {
            match bmc.eject_media().await {
                Err(error) if error.is_transient() && tries < most_tries => {
                    self.warn(node, format!("try {tries} of {most_tries}: {error}"));
                }
                result => return self.tolerate(node, "the ISO stays in", result).is_some(),
            }
            tries += 1;
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn wind_down(&self, bmc: &mut Bmc, node: &Node) {
        let limit = self.settings.soft_off_timeout;
        match tokio::time::timeout(limit, bmc.soft_off()).await {
            Ok(result) => self.tolerate(node, "the power will be cut", result).unwrap_or_default(),
            Err(_) => self.warn(node, format!("the power will be cut: no shutdown within {limit:?}")),
        }
    }

    /// Whether the machine is no other node's, and without known MACs can be told from others when it boots.
    fn check_alone(&self, node: &Node, found: &Identity) -> Result<(), String> {
        if found.uuid.is_none() && node.ports.is_empty() {
            return Err("the BMC gives no UUID by which the machine's MACs could be found; add one with \
                        `undercroft node set --add-mac MAC`"
                .into());
        }
        self.check_no_twin(node, found)
    }

    pub(crate) fn check_no_twin(&self, node: &Node, found: &Identity) -> Result<(), String> {
        let twins = self.roster.twins(node.id, found);
        twins.first().filter(|_| node.ports.is_empty() || identity::is_checked(node)).map_or(Ok(()), |(_, twin)| {
            Err(format!(
                "this machine is enrolled already as node {twin}; keep one of the two nodes. If two machines \
                 share a UUID, set driver_info verify_identity to false"
            ))
        })
    }

    pub(super) fn tolerate<T>(&self, node: &Node, outcome: &str, result: Result<T, BmcError>) -> Option<T> {
        result.map_err(|error| self.warn(node, format!("{outcome}: {error}"))).ok()
    }

    pub(super) fn warn(&self, node: &Node, message: impl Into<String>) {
        self.note(node.id, EventKind::Bmc, Severity::Warning, message);
    }
}
