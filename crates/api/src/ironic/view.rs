//! Nodes and ports as Ironic shows them.

use jiff::Timestamp;
use serde_json::{Value, json};
use undercroft_model::{MASK, Node, Port, PowerState, is_secret};

use crate::links::Origin;

fn time(time: Option<Timestamp>) -> Option<String> {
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

pub(super) fn states(node: &Node) -> Value {
    json!({
        "power_state": power(node.power),
        "target_power_state": power(node.target_power),
        "provision_state": node.state,
        "target_provision_state": node.target_state,
        "provision_updated_at": time(node.provision_updated_at),
        "last_error": node.last_error,
        "boot_mode": node.hardware.as_ref().map(|hardware| hardware.boot_mode),
    })
}

pub(super) fn short_node(node: &Node, origin: &Origin) -> Value {
    json!({
        "uuid": node.id,
        "name": node.settings.name,
        "instance_uuid": node.instance,
        "power_state": power(node.power),
        "provision_state": node.state,
        "maintenance": node.maintenance,
        "links": origin.ironic_links(&format!("nodes/{}", node.id)),
    })
}

pub(crate) fn node(node: &Node, origin: &Origin) -> Value {
    let settings = &node.settings;
    let rest = json!({
        "maintenance_reason": node.maintenance_reason,
        "protected": node.protected,
        "protected_reason": node.protected_reason,
        "driver": settings.driver,
        "driver_info": masked(json!(settings.driver_info)),
        "driver_internal_info": {
            "ctlplane_address": node.address,
            "stack_id": node.stack,
            "discovered": node.findings.discovered,
            "ephemeral_partitions": node.layout.as_ref().map_or(0, |layout| layout.ephemeral.len()),
        },
        "boot_interface": settings.boot_interface.unwrap_or_default(),
        "inspect_interface": settings.inspect_interface.unwrap_or_default(),
        "inspection_started_at": time(node.findings.inspection_started_at),
        "inspection_finished_at": time(node.findings.inspection_finished_at),
        "properties": settings.properties,
        "instance_info": masked(json!(settings.instance_info)),
        "extra": settings.extra,
        "description": settings.description,
        "resource_class": settings.resource_class,
        "traits": settings.traits,
        "automated_clean": settings.automated_clean,
        "created_at": time(Some(node.created_at)),
        "updated_at": time(node.updated_at),
        "states": origin.ironic_links(&format!("nodes/{}/states", node.id)),
    });
    let mut parts = [short_node(node, origin), states(node), rest];
    Value::Object(parts.iter_mut().filter_map(Value::as_object_mut).flat_map(std::mem::take).collect())
}

pub(super) fn port(port: &Port, origin: &Origin) -> Value {
    json!({
        "uuid": port.id,
        "address": port.mac,
        "node_uuid": port.node,
        "pxe_enabled": port.pxe_enabled,
        "physical_network": port.physical_network,
        "created_at": time(Some(port.created_at)),
        "links": origin.ironic_links(&format!("ports/{}", port.id)),
    })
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
