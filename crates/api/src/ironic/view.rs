//! Nodes as Ironic shows them, and what all its objects have in common.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use undercroft_model::{MASK, Node, PowerState, ProvisionState, Record, Servers, is_secret};

use super::body::joined;
use super::interfaces;
use super::shape::{Call, Shape};
use crate::links::Origin;

pub(super) const NODE: Shape = Shape {
    plural: "nodes",
    brief: Some("uuid name instance_uuid power_state provision_state maintenance"),
    fields: &[
        (
            1,
            "uuid instance_uuid power_state target_power_state provision_state target_provision_state \
             provision_updated_at last_error maintenance maintenance_reason reservation console_enabled driver \
             driver_info properties instance_info extra chassis_uuid created_at updated_at ports",
        ),
        (3, "driver_internal_info"),
        (5, "name"),
        (6, "inspection_started_at inspection_finished_at"),
        (7, "clean_step"),
        (12, "raid_config target_raid_config"),
        (14, "states"),
        (20, "network_interface"),
        (21, "resource_class"),
        (24, "portgroups"),
        (
            31,
            "boot_interface console_interface deploy_interface inspect_interface management_interface \
             power_interface raid_interface vendor_interface",
        ),
        (32, "volume"),
        (33, "storage_interface"),
        (37, "traits"),
        (38, "rescue_interface"),
        (40, "bios_interface"),
        (42, "fault"),
        (44, "deploy_step"),
        (46, "conductor_group"),
        (47, "automated_clean"),
        (48, "protected protected_reason"),
        (49, "conductor"),
        (50, "owner"),
        (51, "description"),
        (52, "allocation_uuid"),
        (61, "retired retired_reason"),
        (65, "lessee"),
        (66, "network_data"),
        (75, "boot_mode secure_boot"),
        (82, "shard"),
        (83, "parent_node"),
        (86, "firmware_interface"),
        (87, "service_step"),
        (95, "disable_power_off"),
        (104, "instance_name"),
    ],
};

pub(super) fn time(time: Option<Timestamp>) -> Option<String> {
    time.map(|time| {
        format!("{}.{:03}000+00:00", time.strftime("%Y-%m-%dT%H:%M:%S"), time.subsec_millisecond())
    })
}

fn power(state: Option<PowerState>) -> Option<String> {
    state.map(|state| format!("power {state}"))
}

fn masked(value: Value) -> Value {
    let entry = |(key, value): (String, Value)| {
        let secret = is_secret(&key);
        (key, if secret { MASK.into() } else { masked(value) })
    };
    match value {
        Value::Object(entries) => entries.into_iter().map(entry).collect(),
        Value::Array(items) => items.into_iter().map(masked).collect(),
        scalar => scalar,
    }
}

/// A URL's login or query may be all that it takes to download an image.
pub(super) fn mask_signed_urls(info: &mut Value) {
    for value in info.as_object_mut().into_iter().flat_map(|entries| entries.values_mut()) {
        if value.as_str().is_some_and(|text| text.contains("://") && text.contains(['@', '?'])) {
            *value = MASK.into();
        }
    }
}

pub(super) fn states(node: &Node) -> Value {
    json!({
        "power_state": power(node.power),
        "target_power_state": power(node.target_power),
        "provision_state": node.state,
        "target_provision_state": node.target_state,
        "provision_updated_at": time(node.provision_updated_at),
        "last_error": node.last_error,
        "console_enabled": false,
        "raid_config": {},
        "target_raid_config": {},
        "boot_mode": node.hardware.as_ref().map(|hardware| hardware.boot_mode),
        "secure_boot": null,
    })
}

/// The fields that a client may send, but only with these values.
pub(super) fn unchanging() -> Value {
    json!({"network_data": {}, "parent_node": null, "disable_power_off": false})
}

/// The server that works on the node, or that would.
pub(super) fn conductor<'a>(node: &'a Node, servers: &'a Servers) -> Option<&'a String> {
    node.worker.as_ref().or_else(|| Some(&servers.for_node(node)?.name))
}

/// With every field of the latest version.
pub(crate) fn node(node: &Node, servers: &Servers, origin: &Origin) -> Value {
    let conductor = conductor(node, servers);
    let settings = &node.settings;
    let links = |part: &str| origin.ironic_links(&format!("nodes/{}{part}", node.id));
    let own = json!({
        "instance_uuid": node.instance,
        "allocation_uuid": node.allocation,
        "maintenance": node.maintenance,
        "maintenance_reason": node.maintenance_reason,
        "protected": node.protected,
        "protected_reason": node.protected_reason,
        "retired": settings.is_retired(),
        "driver_info": masked(json!(settings.driver_info)),
        "instance_info": masked(json!(settings.instance_info)),
        "driver_internal_info": {
            "ctlplane_address": node.address,
            "stack_id": node.stack,
            "discovered": node.findings.discovered,
            "standby_until": time(node.findings.standby.map(|standby| standby.until)),
            "ephemeral_partitions": node.layout.as_ref().map_or(0, |layout| layout.ephemeral.len()),
        },
        "conductor_group": settings.group(),
        "conductor": conductor,
        // Clients wait for this to be null.
        "reservation": node.busy.then(|| conductor.map_or("(no live server)", String::as_str)),
        "inspection_started_at": time(node.findings.inspection_started_at),
        "inspection_finished_at": time(node.findings.inspection_finished_at),
        "created_at": time(Some(node.created_at)),
        "updated_at": time(node.updated_at),
    });
    let rest = json!({
        "fault": null,
        "clean_step": {},
        "deploy_step": {},
        "service_step": {},
        "links": links(""),
        "ports": links("/ports"),
        "portgroups": links("/portgroups"),
        "states": links("/states"),
        "volume": links("/volume"),
    });
    joined([
        json!({"uuid": node.id}),
        json!(settings),
        states(node),
        own,
        interfaces::of(settings),
        unchanging(),
        rest,
    ])
}

/// With the name that the call's version has for the node's state.
pub(super) fn dated(mut view: Value, node: &Node, call: &Call) -> Value {
    match node.state {
        ProvisionState::Available if !call.version.has(2) => view["provision_state"] = Value::Null,
        ProvisionState::InspectWait if !call.version.has(39) => {
            view["provision_state"] = json!(ProvisionState::Inspecting);
        }
        _ => {}
    }
    view
}

pub(super) fn record<T: Serialize>(record: &Record<T>, shape: &Shape, origin: &Origin) -> Value {
    let common = json!({
        "uuid": record.id,
        "node_uuid": record.node,
        "created_at": time(Some(record.created_at)),
        "updated_at": time(record.updated_at),
        "links": origin.ironic_links(&format!("{}/{}", shape.plural, record.id)),
    });
    joined([common, json!(record.body)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_at_any_depth() {
        let info =
            json!({"ipmi_username": "a", "ipmi_password": "b", "power": [{"API_Token": "c", "port": 1}]});
        let shown =
            json!({"ipmi_username": "a", "ipmi_password": MASK, "power": [{"API_Token": MASK, "port": 1}]});
        assert_eq!(masked(info), shown);
    }

    #[test]
    fn times_have_ironics_form() {
        let shown = time(Timestamp::from_millisecond(1_800_000_000_050).ok());
        assert_eq!(shown.unwrap(), "2027-01-15T08:00:00.050000+00:00");
    }
}
