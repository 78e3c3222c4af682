//! What a new node's body and a patch make of a node. No IO.

use jiff::Timestamp;
use json_patch::Patch;
use serde_json::{Value, json};
use undercroft_model::{Driver, MASK, Node, NodeSettings, ProvisionState};
use uuid::Uuid;

use super::body::{Fields, Object, joined};
use super::version::Version;
use super::view::{NODE, unchanging};
use super::{interfaces, require_stackless};
use crate::error::{ApiError, Result};

const LACKING: [(&str, &str); 3] = [
    ("network_data", "the agent gets its address from the server; give a system's in its config drive"),
    ("parent_node", "nodes have no parents or children"),
    ("disable_power_off", "every deploy and cleaning switches the machine off"),
];

pub(super) fn new_node(body: Object, version: Version) -> Result<Node> {
    let mut fields = Fields::new(body);
    fields.check_version(&NODE, version)?;
    let (id, instance) = (fields.new_id()?, fields.take("instance_uuid")?);
    let settings = settings_from(fields)?;
    // A stack overwrites an available node unasked, and nobody has agreed to that for this machine.
    let ready = !version.has(11) && settings.is_fake();
    let state = if ready { ProvisionState::Available } else { ProvisionState::Enroll };
    Ok(Node { state, instance, ..Node::new(id, settings, Timestamp::now()) })
}

fn settings_from(mut fields: Fields) -> Result<NodeSettings> {
    fields.refuse(&LACKING)?;
    let driver = fields.get("driver").ok_or_else(|| ApiError::bad("the field driver is required"))?;
    let driver: Driver = serde_json::from_value(driver.clone()).map_err(|_| {
        ApiError::bad(format!("there is no driver {driver}; write ipmi, redfish or fake-hardware"))
    })?;
    interfaces::take_fixed(&mut fields, driver)?;
    let mut settings: NodeSettings = fields.rest()?;
    let group = settings.group().to_lowercase();
    settings.conductor_group = Some(group).filter(|group| !group.is_empty());
    settings.validate()?;
    if settings.instance_name.is_none() {
        let shown = settings.instance_info.other.get("display_name");
        settings.instance_name = shown.and_then(Value::as_str).map(str::to_owned);
    }
    Ok(settings)
}

/// The fields that a patch may change. The fixed interfaces are null, so that they follow a new driver.
fn changeable(node: &Node) -> Value {
    let fixed =
        interfaces::INTERFACES.iter().map(|name| (format!("{name}_interface"), Value::Null)).collect();
    let own = json!({
        "instance_uuid": node.instance,
        "maintenance": node.maintenance,
        "maintenance_reason": node.maintenance_reason,
        "protected": node.protected,
        "protected_reason": node.protected_reason,
    });
    joined([fixed, unchanging(), json!(node.settings), own])
}

pub(super) fn apply(node: &mut Node, patch: &Patch, version: Version) -> Result<()> {
    let mut fields = Fields::patched(changeable(node), patch, &NODE, version)?;
    set_instance(node, fields.take("instance_uuid")?)?;
    node.maintenance = fields.flag("maintenance")?.unwrap_or_default();
    node.maintenance_reason = fields.take("maintenance_reason")?.filter(|_| node.maintenance);
    set_protection(node, fields.flag("protected")?.unwrap_or_default(), fields.take("protected_reason")?)?;
    let settings = unmasked(settings_from(fields)?, &node.settings)?;
    let old = std::mem::replace(&mut node.settings, settings);
    check_retirement(node, &old)?;
    node.follow_driver(&old)?;
    follow_bmc(node, old, patch);
    Ok(())
}

/// A client that reads a section, edits it and sends it back whole has only the masks of its secrets.
fn unmasked(settings: NodeSettings, old: &NodeSettings) -> Result<NodeSettings> {
    let (mut settings, old) = (json!(settings), json!(old));
    for section in ["driver_info", "instance_info"] {
        let entries = settings.get_mut(section).and_then(Value::as_object_mut).into_iter().flatten();
        for (key, value) in entries.filter(|(_, value)| **value == MASK) {
            *value = old[section].get(key).cloned().ok_or_else(|| {
                ApiError::bad(format!("{section}.{key} is the mask of a secret; give the secret itself"))
            })?;
        }
    }
    serde_json::from_value(settings).map_err(ApiError::internal)
}

fn set_instance(node: &mut Node, instance: Option<Uuid>) -> Result<()> {
    if instance == node.instance {
        return Ok(());
    }
    require_stackless(node)?;
    if let Some((held, _)) = node.instance.zip(instance) {
        let name = node.label();
        return Err(ApiError::conflict(format!(
            "node {name} has the instance {held} already; remove that first"
        )));
    }
    if node.allocation.is_some() {
        require_releasable(node)?;
    }
    node.instance = instance;
    Ok(())
}

/// An allocation ends with its node's undeploy, and not while the system runs.
pub(super) fn require_releasable(node: &Node) -> Result<()> {
    if node.state.holds_system() && !node.maintenance {
        let (name, state) = (node.label(), node.state);
        return Err(ApiError::conflict(format!(
            "node {name} is in state {state}; undeploy it, which also deletes its allocation"
        )));
    }
    Ok(())
}

fn set_protection(node: &mut Node, protected: bool, reason: Option<String>) -> Result<()> {
    if protected && !node.state.holds_system() {
        let (name, state) = (node.label(), node.state);
        return Err(ApiError::conflict(format!(
            "node {name} is in state {state}; only an active node can be protected"
        )));
    }
    if !protected && reason.is_some() && reason != node.protected_reason {
        return Err(ApiError::bad("protected_reason goes only with a protected node"));
    }
    (node.protected, node.protected_reason) = (protected, reason.filter(|_| protected));
    Ok(())
}

fn check_retirement(node: &mut Node, old: &NodeSettings) -> Result<()> {
    if !node.settings.is_retired() {
        let reason = node.settings.retired_reason.take();
        if reason.is_some() && reason != old.retired_reason {
            return Err(ApiError::bad("retired_reason goes only with a retired node"));
        }
        return Ok(());
    }
    if node.state == ProvisionState::Available {
        let name = node.label();
        return Err(ApiError::conflict(format!("node {name} is available; make it manageable to retire it")));
    }
    require_stackless(node)
}

/// Another BMC may be another machine's. The same one keeps its pinned certificate, which replacing all of
/// `driver_info` would otherwise drop, and the password would then go to whoever answers.
fn follow_bmc(node: &mut Node, old: NodeSettings, patch: &Patch) {
    let [before, now] =
        [&old, &node.settings].map(|settings| settings.bmc().ok().flatten().map(|access| access.url));
    if before != now {
        node.findings.bmc_identity = Default::default();
    }
    let same_peer = before.zip(now).is_some_and(|(a, b)| (a.host, a.port) == (b.host, b.port));
    let named = patch.iter().any(|operation| {
        matches!(
            operation.path().as_str(),
            "/driver_info/redfish_fingerprint" | "/driver_info/redfish_verify_ca"
        )
    });
    let (old, info) = (old.driver_info, &mut node.settings.driver_info);
    if same_peer && !named && old.verifies_certificate() && info.awaits_pin(node.settings.driver) {
        (info.redfish_fingerprint, info.redfish_verify_ca) = (old.redfish_fingerprint, old.redfish_verify_ca);
    }
}
