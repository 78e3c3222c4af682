//! A node as Ironic shows it. It is written straight to text, since a tree of values takes ten times as long.

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::{Map, Value, json};
use undercroft_model::{MASK, Node, Servers, is_secret};

use super::interfaces;
use super::shape::{Call, Selection};
use super::view::{conductor, dated_state, power, time};
use crate::links::IronicLinks;

pub(super) struct NodeView<'a> {
    pub(super) node: &'a Node,
    pub(super) servers: &'a Servers,
    pub(super) call: &'a Call,
    pub(super) selection: &'a Selection,
}

#[derive(Serialize)]
struct Internals {
    ctlplane_address: Option<std::net::Ipv4Addr>,
    stack_id: Option<uuid::Uuid>,
    discovered: bool,
    standby_until: Option<String>,
    ephemeral_partitions: usize,
}

impl Serialize for NodeView<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { node, servers, call, selection } = *self;
        let (settings, findings, id, nothing) =
            (&node.settings, &node.findings, node.id.to_string(), Map::new());
        let origin = &call.origin;
        let mut map = serializer.serialize_map(None)?;
        // A value is worked out only if it is wanted.
        macro_rules! fields {
            ($($name:literal: $value:expr,)*) => {
                $(if selection.has($name) { map.serialize_entry($name, &$value)?; })*
            };
        }
        fields! {
            "uuid": id,
            "name": settings.name,
            "driver": settings.driver,
            "driver_info": masked(json!(settings.driver_info)),
            "properties": settings.properties,
            "instance_info": self.instance_info(),
            "extra": settings.extra,
            "description": settings.description,
            "resource_class": settings.resource_class,
            "traits": settings.traits,
            "automated_clean": settings.automated_clean,
            "chassis_uuid": settings.chassis_uuid,
            "owner": settings.owner,
            "lessee": settings.lessee,
            "shard": settings.shard,
            "conductor_group": settings.group(),
            "retired": settings.is_retired(),
            "retired_reason": settings.retired_reason,
            "instance_name": settings.instance_name,
            "power_state": power(node.power),
            "target_power_state": power(node.target_power),
            "provision_state": dated_state(node, call.version),
            "target_provision_state": node.target_state,
            "provision_updated_at": time(node.provision_updated_at),
            "last_error": node.last_error,
            "console_enabled": false,
            "raid_config": nothing,
            "target_raid_config": nothing,
            "boot_mode": node.hardware.as_ref().map(|hardware| hardware.boot_mode),
            "secure_boot": (),
            "instance_uuid": node.instance,
            "allocation_uuid": node.allocation,
            "maintenance": node.maintenance,
            "maintenance_reason": node.maintenance_reason,
            "protected": node.protected,
            "protected_reason": node.protected_reason,
            "driver_internal_info": Internals {
                ctlplane_address: node.address,
                stack_id: node.stack,
                discovered: findings.discovered,
                standby_until: time(findings.standby.map(|standby| standby.until)),
                ephemeral_partitions: node.layout.as_ref().map_or(0, |layout| layout.ephemeral.len()),
            },
            "conductor": conductor(node, servers),
            // Clients wait for this to be null.
            "reservation": node.busy.then(|| conductor(node, servers).map_or("(no live server)", String::as_str)),
            "inspection_started_at": time(findings.inspection_started_at),
            "inspection_finished_at": time(findings.inspection_finished_at),
            "created_at": time(Some(node.created_at)),
            "updated_at": time(node.updated_at),
            "bios_interface": interfaces::of(settings, "bios"),
            "boot_interface": interfaces::of(settings, "boot"),
            "console_interface": interfaces::of(settings, "console"),
            "deploy_interface": interfaces::of(settings, "deploy"),
            "firmware_interface": interfaces::of(settings, "firmware"),
            "inspect_interface": interfaces::of(settings, "inspect"),
            "management_interface": interfaces::of(settings, "management"),
            "network_interface": interfaces::of(settings, "network"),
            "power_interface": interfaces::of(settings, "power"),
            "raid_interface": interfaces::of(settings, "raid"),
            "rescue_interface": interfaces::of(settings, "rescue"),
            "storage_interface": interfaces::of(settings, "storage"),
            "vendor_interface": interfaces::of(settings, "vendor"),
            "network_data": nothing,
            "parent_node": (),
            "disable_power_off": false,
            "fault": (),
            "clean_step": nothing,
            "deploy_step": nothing,
            "service_step": nothing,
            "links": IronicLinks { origin, path: format_args!("nodes/{id}") },
            "ports": IronicLinks { origin, path: format_args!("nodes/{id}/ports") },
            "portgroups": IronicLinks { origin, path: format_args!("nodes/{id}/portgroups") },
            "states": IronicLinks { origin, path: format_args!("nodes/{id}/states") },
            "volume": IronicLinks { origin, path: format_args!("nodes/{id}/volume") },
        }
        map.end()
    }
}

impl NodeView<'_> {
    fn instance_info(&self) -> Value {
        let mut info = masked(json!(self.node.settings.instance_info));
        if !self.call.sees_contents {
            mask_signed_urls(&mut info);
        }
        info
    }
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
fn mask_signed_urls(info: &mut Value) {
    for value in info.as_object_mut().into_iter().flat_map(|entries| entries.values_mut()) {
        if value.as_str().is_some_and(|text| text.contains("://") && text.contains(['@', '?'])) {
            *value = MASK.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::extract::FromRequestParts;

    use super::super::version::Version;
    use super::super::view::{NODE, states, unchanging};
    use super::*;

    #[tokio::test]
    async fn every_field_is_shown_and_as_other_routes_show_it() {
        let (mut parts, ()) = axum::http::Request::new(()).into_parts();
        parts.extensions.insert(Version::LATEST);
        let Ok(call) = Call::from_request_parts(&mut parts, &()).await else { panic!("it is a call") };
        let node = &Node::new(uuid::Uuid::nil(), Default::default(), Default::default());
        let selection = &NODE.selection(Version::LATEST, true);
        let shown = json!(NodeView { node, servers: &Servers::default(), call: &call, selection });
        for name in NODE.fields.iter().flat_map(|(_, names)| names.split_whitespace()) {
            assert!(shown.get(name).is_some(), "{name}");
        }
        for part in [states(node, Version::LATEST), unchanging()] {
            part.as_object()
                .unwrap()
                .iter()
                .for_each(|(name, value)| assert_eq!(shown[name], *value, "{name}"));
        }
    }

    #[test]
    fn secrets_are_masked_at_any_depth() {
        let info =
            json!({"ipmi_username": "a", "ipmi_password": "b", "power": [{"API_Token": "c", "port": 1}]});
        let shown =
            json!({"ipmi_username": "a", "ipmi_password": MASK, "power": [{"API_Token": MASK, "port": 1}]});
        assert_eq!(masked(info), shown);
    }
}
