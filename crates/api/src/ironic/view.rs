//! The fields of Ironic's nodes, and what all its objects have in common.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use undercroft_model::{Node, PowerState, ProvisionState, Record, Servers};

use super::body::joined;
use super::shape::Shape;
use super::version::Version;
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
    time.map(|time| format!("{:.3}000+00:00", jiff::tz::Offset::UTC.to_datetime(time)))
}

pub(super) fn power(state: Option<PowerState>) -> Option<String> {
    state.map(|state| format!("power {state}"))
}

pub(super) fn states(node: &Node, version: Version) -> Value {
    json!({
        "power_state": power(node.power),
        "target_power_state": power(node.target_power),
        "provision_state": dated_state(node, version),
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

/// By the name that `version` has for it.
pub(super) fn dated_state(node: &Node, version: Version) -> Option<ProvisionState> {
    match node.state {
        ProvisionState::Available if !version.has(2) => None,
        ProvisionState::InspectWait if !version.has(39) => Some(ProvisionState::Inspecting),
        state => Some(state),
    }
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
    fn times_have_ironics_form() {
        let shown = time(Timestamp::from_millisecond(1_800_000_000_050).ok());
        assert_eq!(shown.unwrap(), "2027-01-15T08:00:00.050000+00:00");
    }
}
