//! The steps that jobs are made of.

use serde::{Deserialize, Serialize};
use undercroft_model::Mark;

/// Each step can be repeated after a crash without harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    FetchImage,
    Verify,
    Survey,
    PowerOn,
    PowerOff,
    SoftOff,
    /// A soft off that may fail, since a hard one follows.
    WindDown,
    Netboot,
    AwaitAgent,
    AwaitOutcome,
    AwaitRescue,
    BootDisk,
    /// In place of the last power-off, leaves the agent up.
    StandBy,
    /// In place of a boot, checks that the machine whose agent stands by is on, and is the node's.
    Recall,
    AwaitRecall,
    /// Has a machine that was started by kexec boot from its disk the next time.
    PreferDisk,
    AwaitSystem,
}

impl Step {
    pub(crate) fn doing(self) -> &'static str {
        match self {
            Self::FetchImage => "downloading the image",
            Self::Verify => "checking the BMC",
            Self::Survey => "asking the BMC about the hardware",
            Self::PowerOn => "powering on",
            Self::PowerOff => "powering off",
            Self::SoftOff | Self::WindDown => "shutting down",
            Self::Netboot => "powering on to boot from the network",
            Self::AwaitAgent => "waiting for the agent",
            Self::AwaitOutcome => "waiting for the agent's work",
            Self::AwaitRescue => "waiting for the rescue system to load",
            Self::BootDisk => "powering on to boot from disk",
            Self::StandBy => "leaving the agent up",
            Self::Recall => "checking the machine, whose agent stands by",
            Self::AwaitRecall => "calling the agent",
            Self::PreferDisk => "making the disk the boot device",
            Self::AwaitSystem => "waiting for the new system to show life",
        }
    }

    pub(crate) fn mark(self) -> Option<Mark> {
        Some(match self {
            Self::FetchImage => Mark::FetchingImage,
            Self::Verify | Self::Survey | Self::Recall => Mark::AskingBmc,
            Self::PowerOff | Self::SoftOff | Self::WindDown => Mark::PoweringOff,
            Self::Netboot => Mark::Netbooting,
            Self::AwaitAgent | Self::AwaitRescue => Mark::PoweredOn,
            Self::BootDisk => Mark::BootingDisk,
            Self::PowerOn | Self::AwaitOutcome | Self::StandBy | Self::AwaitRecall => return None,
            Self::PreferDisk | Self::AwaitSystem => return None,
        })
    }

    pub(crate) fn is_wait(self) -> bool {
        matches!(
            self,
            Self::AwaitAgent | Self::AwaitOutcome | Self::AwaitRescue | Self::AwaitRecall | Self::AwaitSystem
        )
    }

    pub(crate) fn powers_on(self) -> bool {
        matches!(self, Self::PowerOn | Self::Netboot | Self::BootDisk)
    }
}
