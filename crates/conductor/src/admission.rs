//! What can be asked of a node, and whether the node as it stands allows it. No IO.

use std::net::Ipv4Addr;

use undercroft_model::{Erase, NextBoot, Node, ProvisionState, Trigger, check_architecture};
use uuid::Uuid;

use crate::{Deployment, Error, PowerAction, Settings};

pub enum Request {
    Manage,
    Inspect,
    Clean(Erase),
    Provide,
    Deploy(Box<Deployment>),
    /// Puts the images of a deploy to come on an available node, which stays available and does not boot them.
    WriteEarly(Box<Deployment>),
    /// Writes a deployed node again, on the same disk and with the same address.
    Rebuild(Box<Deployment>),
    /// Takes a running node for deployed, without touching it. Its `address` on ctlplane is reserved.
    Adopt {
        address: Option<Ipv4Addr>,
    },
    Rescue,
    Unrescue,
    Undeploy,
    Abort,
    Power(PowerAction),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Requester {
    Operator,
    Stack(Uuid),
}

impl Request {
    fn trigger(&self) -> Option<Trigger> {
        Some(match self {
            Self::Manage => Trigger::Manage,
            Self::Inspect => Trigger::Inspect,
            Self::Clean(_) => Trigger::Clean,
            Self::Provide => Trigger::Provide,
            Self::Deploy(_) => Trigger::Deploy,
            Self::Rebuild(_) => Trigger::Rebuild,
            Self::Adopt { .. } => Trigger::Adopt,
            Self::Rescue => Trigger::Rescue,
            Self::Unrescue => Trigger::Unrescue,
            Self::Undeploy => Trigger::Undeploy,
            Self::Abort => Trigger::Abort,
            Self::WriteEarly(_) | Self::Power(_) => return None,
        })
    }

    fn erases(&self) -> bool {
        use Request::*;
        matches!(self, Clean(_) | Provide | Deploy(_) | WriteEarly(_) | Rebuild(_) | Undeploy)
    }

    /// Whether it leaves a stack's server the stack's, with its disks as they are.
    fn is_open_to_all(&self) -> bool {
        matches!(self, Self::Rescue | Self::Unrescue | Self::Abort | Self::Power(_))
    }
}

/// The state that the request leads to at once, or why it is refused.
pub(crate) fn admit(node: &Node, request: &Request, requester: Requester) -> Result<ProvisionState, Error> {
    let (name, state) = (node.label(), node.state);
    let refuse = |why: &str| Err(Error::Refused(format!("node {name} {why}")));
    let trigger = request.trigger();
    let owner = node.stack.map_or(Requester::Operator, Requester::Stack);
    if owner != requester && !request.is_open_to_all() {
        return refuse("belongs to a stack; update or delete the stack instead");
    }
    if request.erases() {
        node.check_unprotected().map_err(|error| Error::Refused(error.to_string()))?;
    }
    // An early write leaves its node available, whose verbs would be no help.
    if node.busy && state.is_resting() && trigger == Some(Trigger::Abort) {
        return refuse("is busy with an operation that cannot be aborted; wait for that to end");
    }
    let next = match trigger.map(|trigger| (trigger, state.after(trigger))) {
        Some((trigger, None)) => return refuse(&state.refusal(trigger)),
        Some((_, Some(next))) => next,
        None if request.erases() && state != ProvisionState::Available => return refuse("is not available"),
        None => state,
    };
    // A request that is allowed in a waiting state takes the place of the operation that waits.
    if node.busy && (state.is_resting() || trigger.is_none()) {
        return Err(Error::Busy(format!(
            "node {name} is busy with another operation; try again when it ends"
        )));
    }
    if node.maintenance && request.erases() {
        return refuse("is in maintenance; end that with `undercroft node set --maintenance false`");
    }
    if node.settings.is_retired() && matches!(request, Request::Provide) {
        return refuse("is retired; set its field `retired` to false first");
    }
    let reachable = node.settings.is_fake() || matches!(node.settings.bmc(), Ok(Some(_)));
    if !reachable && trigger != Some(Trigger::Abort) {
        return refuse("has no BMC address; set one with `undercroft node set --bmc URL`");
    }
    Ok(next)
}

/// Refuses a boot that could not succeed. `finds_macs` says that the boot itself will tell the node's MAC.
pub(crate) fn admit_boot(
    node: &Node,
    finds_macs: bool,
    boot: NextBoot,
    settings: &Settings,
) -> Result<(), Error> {
    let name = node.label();
    let refusal = |why: String| Error::Refused(format!("node {name} {why}"));
    check_architecture(node.settings.properties.cpu_arch.as_deref().unwrap_or_default()).map_err(refusal)?;
    if node.boot_macs().next().is_none() && !finds_macs {
        return Err(refusal(
            "has no MAC to boot from; add one with `undercroft node set --add-mac MAC`".into(),
        ));
    }
    let unable = |why| Error::Refused(format!("this server cannot boot node {name}: {why}"));
    settings.check_boot(node, boot).map_err(unable)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use undercroft_model::ProvisionState::{Active, Deleting, DeployWait};

    use super::*;

    fn node(state: ProvisionState) -> Node {
        let settings =
            json!({"driver": "ipmi", "driver_info": {"ipmi_address": "bmc"}, "automated_clean": false});
        Node {
            state,
            ..Node::new(Uuid::nil(), serde_json::from_value(settings).unwrap(), Default::default())
        }
    }

    #[test]
    fn only_its_stack_undeploys_a_stacks_node() {
        let stack = Uuid::new_v4();
        let owned = Node { stack: Some(stack), ..node(Active) };
        assert!(matches!(admit(&owned, &Request::Undeploy, Requester::Operator), Err(Error::Refused(_))));
        assert!(admit(&owned, &Request::Undeploy, Requester::Stack(Uuid::new_v4())).is_err());
        assert!(admit(&node(Active), &Request::Undeploy, Requester::Stack(stack)).is_err());
        assert_eq!(admit(&owned, &Request::Undeploy, Requester::Stack(stack)).unwrap(), Deleting);
        assert_eq!(admit(&owned, &Request::Power(PowerAction::Reboot), Requester::Operator).unwrap(), Active);
    }

    #[test]
    fn a_node_has_one_operation_at_a_time() {
        let ask = |state, request| admit(&Node { busy: true, ..node(state) }, &request, Requester::Operator);
        assert!(matches!(ask(Active, Request::Undeploy), Err(Error::Busy(_))));
        assert!(matches!(ask(DeployWait, Request::Power(PowerAction::Off)), Err(Error::Busy(_))));
        assert_eq!(ask(DeployWait, Request::Undeploy).unwrap(), Deleting);
        let early = ask(ProvisionState::Available, Request::Abort).unwrap_err().to_string();
        assert!(early.contains("cannot be aborted"), "{early}");
    }

    #[test]
    fn an_operator_rescues_a_node_that_is_a_stacks_and_protected_but_does_not_erase_it() {
        let guarded = |state| Node { stack: Some(Uuid::nil()), protected: true, ..node(state) };
        let ask = |state, request| admit(&guarded(state), &request, Requester::Operator).ok();
        assert_eq!(ask(Active, Request::Rescue), Some(ProvisionState::Rescuing));
        assert_eq!(ask(ProvisionState::Rescue, Request::Unrescue), Some(ProvisionState::Unrescuing));
        assert_eq!(ask(ProvisionState::Rescue, Request::Undeploy), None);
        let protected = Node { protected: true, ..node(ProvisionState::Manageable) };
        assert!(admit(&protected, &Request::Clean(Erase::Full), Requester::Operator).is_err());
    }
}
