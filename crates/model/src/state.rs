//! The provision states, under Ironic's names, and the one table of moves between them.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[strum(serialize_all = "lowercase")]
pub enum ProvisionState {
    Enroll,
    Verifying,
    Manageable,
    Inspecting,
    #[strum(serialize = "inspect wait")]
    InspectWait,
    #[strum(serialize = "inspect failed")]
    InspectFailed,
    Cleaning,
    #[strum(serialize = "clean wait")]
    CleanWait,
    #[strum(serialize = "clean failed")]
    CleanFailed,
    Available,
    Deploying,
    #[strum(serialize = "wait call-back")]
    DeployWait,
    #[strum(serialize = "deploy failed")]
    DeployFailed,
    Adopting,
    #[strum(serialize = "adopt failed")]
    AdoptFailed,
    Active,
    Rescuing,
    #[strum(serialize = "rescue wait")]
    RescueWait,
    Rescue,
    #[strum(serialize = "rescue failed")]
    RescueFailed,
    Unrescuing,
    #[strum(serialize = "unrescue failed")]
    UnrescueFailed,
    Deleting,
    Error,
}

text_form!(ProvisionState);

/// What moves a node: those up to `Abort` are asked for, the rest are how the work goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Trigger {
    Manage,
    Inspect,
    Clean,
    Provide,
    Deploy,
    Rebuild,
    Adopt,
    Rescue,
    Unrescue,
    Undeploy,
    Abort,
    Wait,
    Resume,
    Done,
    /// A cleaning that was asked for by itself is done.
    Cleaned,
    /// The inspection of a machine that came by itself is over.
    Discovered,
    Fail,
}

impl ProvisionState {
    /// The state that `trigger` leads to, if this state accepts it.
    pub fn after(self, trigger: Trigger) -> Option<Self> {
        use {ProvisionState::*, Trigger::*};
        Some(match (self, trigger) {
            (Enroll, Manage) => Verifying,
            (Verifying | Inspecting, Done) | (Cleaning, Cleaned) => Manageable,
            (Available | CleanFailed | InspectFailed | AdoptFailed, Manage) => Manageable,
            (Verifying, Fail) | (Inspecting, Discovered) => Enroll,

            (Manageable | InspectFailed, Inspect) | (InspectWait, Resume | Abort) => Inspecting,
            (Inspecting, Wait) => InspectWait,
            (Inspecting, Fail) => InspectFailed,

            (Manageable, Provide | Clean) | (Deleting, Done) | (CleanWait, Resume | Abort) => Cleaning,
            (Cleaning, Wait) => CleanWait,
            (Cleaning, Done) => Available,
            (Cleaning, Fail) => CleanFailed,

            (Available | DeployFailed, Deploy) | (DeployWait, Resume | Abort) => Deploying,
            (Active | DeployFailed | Error, Rebuild) => Deploying,
            (Deploying, Wait) => DeployWait,
            (Deploying | Adopting | Unrescuing, Done) => Active,
            (Deploying, Fail) => DeployFailed,

            (Manageable | AdoptFailed, Adopt) => Adopting,
            (Adopting, Fail) => AdoptFailed,

            (Active | Self::Rescue | RescueFailed | UnrescueFailed, Trigger::Rescue) => Rescuing,
            (RescueWait, Resume | Abort) => Rescuing,
            (Rescuing, Wait) => RescueWait,
            (Rescuing, Done) => Self::Rescue,
            (Rescuing, Fail) => RescueFailed,
            (Self::Rescue | RescueFailed | UnrescueFailed, Unrescue) => Unrescuing,
            (Unrescuing, Fail) => UnrescueFailed,

            (Active | DeployWait | DeployFailed | Error, Undeploy) => Deleting,
            (Self::Rescue | RescueWait | RescueFailed | UnrescueFailed, Undeploy) => Deleting,
            (Deleting, Fail) => Error,
            _ => return None,
        })
    }

    /// Says that a node cannot take `trigger`, and what it can take. It follows the node's name.
    pub fn refusal(self, trigger: Trigger) -> String {
        use Trigger::*;
        let verbs =
            [Manage, Inspect, Clean, Provide, Deploy, Rebuild, Adopt, Rescue, Unrescue, Undeploy, Abort];
        let allowed = verbs.into_iter().filter(|verb| self.after(*verb).is_some());
        let instead = match Vec::from_iter(allowed.map(|verb| verb.to_string())) {
            allowed if allowed.is_empty() => "wait for that to end".to_owned(),
            allowed => format!("it allows {}", allowed.join(", ")),
        };
        format!("is in state {self}, which does not allow {trigger}; {instead}")
    }

    /// Whether the node stays here until somebody asks for a change.
    pub fn is_resting(self) -> bool {
        use ProvisionState::*;
        matches!(self, Enroll | Manageable | Available | Active | Rescue) || self.is_failed()
    }

    pub fn is_failed(self) -> bool {
        use ProvisionState::*;
        matches!(
            self,
            InspectFailed | CleanFailed | DeployFailed | AdoptFailed | RescueFailed | UnrescueFailed | Error
        )
    }

    /// Whether the node is in rescue, or on its way in or out. Its disks are those of an active node.
    pub fn is_rescue(self) -> bool {
        use ProvisionState::*;
        matches!(self, Rescuing | RescueWait | Rescue | RescueFailed | Unrescuing | UnrescueFailed)
    }

    /// Whether a deployed system is on the node's disk, running or not.
    pub fn holds_system(self) -> bool {
        self == Self::Active || self.is_rescue()
    }
}

#[cfg(test)]
mod tests {
    use super::{ProvisionState::*, Trigger::*, *};

    #[test]
    fn a_node_goes_from_enroll_to_active_and_back() {
        let path = [Manage, Done, Provide, Wait, Resume, Done, Deploy, Wait, Resume, Done];
        let active = path.into_iter().try_fold(Enroll, ProvisionState::after);
        assert_eq!(active, Some(Active));
        assert_eq!(
            [Undeploy, Done, Done].into_iter().try_fold(Active, ProvisionState::after),
            Some(Available)
        );
    }

    #[test]
    fn a_running_node_is_only_erased_by_undeploy_or_rebuild() {
        for trigger in [Manage, Inspect, Clean, Provide, Deploy, Abort] {
            assert_eq!([Active, ProvisionState::Rescue].map(|state| state.after(trigger)), [None; 2]);
        }
    }

    #[test]
    fn a_refusal_names_the_ways_on() {
        assert!(
            DeployFailed.refusal(Provide).ends_with("allow provide; it allows deploy, rebuild, undeploy")
        );
        assert!(Deploying.refusal(Abort).ends_with("wait for that to end"));
    }

    #[test]
    fn states_have_ironics_names() {
        assert_eq!(serde_json::to_value(DeployWait).unwrap(), "wait call-back");
        assert_eq!("clean failed".parse(), Ok(CleanFailed));
    }
}
