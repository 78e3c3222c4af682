//! What a job is for, and the steps that each goal takes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use undercroft_model::{Erase, InspectInterface, Node};

use super::Job;
use super::Step::{self, *};
use crate::{Deployment, ImageSource, Settings};

/// A restart is off, then on, each confirmed: a reset proves nothing, as the state reads On throughout.
const RUN_AGENT: [Step; 5] = [PowerOff, Netboot, AwaitAgent, AwaitOutcome, PowerOff];

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "goal", rename_all = "snake_case")]
pub(crate) enum Goal {
    Manage,
    Inspect,
    /// Inspect a machine that booted by itself, and whose power we cannot control.
    Discover,
    Clean {
        erase: Erase,
    },
    /// Become available, with or without a wipe.
    Provide {
        erase: Option<Erase>,
    },
    Deploy {
        deployment: Box<Deployment>,
        rebuild: bool,
    },
    WriteEarly {
        deployment: Box<Deployment>,
    },
    Adopt,
    Rescue,
    Unrescue,
    Power,
}

impl Goal {
    /// The one word for it on a timeline.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Manage => "manage",
            Self::Inspect => "inspect",
            Self::Discover => "discover",
            Self::Clean { .. } => "clean",
            Self::Provide { .. } => "provide",
            Self::Deploy { rebuild: false, .. } => "deploy",
            Self::Deploy { rebuild: true, .. } => "rebuild",
            Self::WriteEarly { .. } => "prewrite",
            Self::Adopt => "adopt",
            Self::Rescue => "rescue",
            Self::Unrescue => "unrescue",
            Self::Power => "power",
        }
    }

    pub(crate) fn erase(&self) -> Option<Erase> {
        match self {
            Self::Clean { erase } => Some(*erase),
            Self::Provide { erase } => *erase,
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerAction {
    On,
    Off,
    SoftOff,
    Reboot,
    SoftReboot,
}

impl Job {
    pub(crate) fn manage() -> Self {
        Self::new(Goal::Manage, &[Verify])
    }

    pub(crate) fn inspect(interface: InspectInterface) -> Self {
        let steps: &[Step] = if interface == InspectInterface::Redfish { &[Survey] } else { &RUN_AGENT };
        Self { inspects: true, ..Self::new(Goal::Inspect, steps) }
    }

    /// The machine is booting already.
    pub(crate) fn discover(node: &mut Node, now: Timestamp, settings: &Settings) -> Self {
        let mut job = Self { inspects: true, ..Self::new(Goal::Discover, &[AwaitAgent, AwaitOutcome]) };
        job.order_boot(node);
        job.enter(node, now, settings);
        job
    }

    pub(crate) fn clean(erase: Erase) -> Self {
        Self::new(Goal::Clean { erase }, &RUN_AGENT)
    }

    /// `inspects` boots the agent even if there is nothing to erase.
    pub(crate) fn provide(erase: Option<Erase>, inspects: bool) -> Self {
        let steps: &[Step] = if erase.is_some() || inspects { &RUN_AGENT } else { &[PowerOff] };
        Self { inspects, ..Self::new(Goal::Provide { erase }, steps) }
    }

    /// `gently` lets the running system flush its data first.
    pub(crate) fn deploy(deployment: Box<Deployment>, rebuild: bool, gently: bool) -> Self {
        let fetch = matches!(deployment.image, ImageSource::Remote(_)).then_some(FetchImage);
        let steps =
            [fetch.as_slice(), gently.then_some(WindDown).as_slice(), &RUN_AGENT, &[BootDisk]].concat();
        Self::new(Goal::Deploy { deployment, rebuild }, &steps)
    }

    pub(crate) fn write_early(deployment: Box<Deployment>) -> Self {
        Self::new(Goal::WriteEarly { deployment }, &RUN_AGENT)
    }

    pub(crate) fn adopt() -> Self {
        Self::new(Goal::Adopt, &[Verify])
    }

    pub(crate) fn rescue() -> Self {
        Self::new(Goal::Rescue, &[WindDown, PowerOff, Netboot, AwaitRescue])
    }

    pub(crate) fn unrescue() -> Self {
        Self::new(Goal::Unrescue, &[WindDown, PowerOff, BootDisk])
    }

    pub(crate) fn power(action: PowerAction) -> Self {
        let steps: &[Step] = match action {
            PowerAction::On => &[PowerOn],
            PowerAction::Off => &[PowerOff],
            PowerAction::SoftOff => &[SoftOff],
            PowerAction::Reboot => &[PowerOff, PowerOn],
            PowerAction::SoftReboot => &[SoftOff, PowerOn],
        };
        Self::new(Goal::Power, steps)
    }
}
