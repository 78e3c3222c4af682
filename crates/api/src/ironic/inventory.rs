//! The agent's last report, in the form in which Ironic's agent gives its own.

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Map, Value, json};
use undercroft_model::{Disk, Hardware, Nic};

use super::find_node;
use crate::Site;
use crate::error::{ApiError, Result};

pub(super) async fn show(State(site): State<Site>, Path(name): Path<String>) -> Result<Json<Value>> {
    let hardware = find_node(&mut site.store.read().await?, &name).await?.hardware;
    let missing =
        || ApiError::not_found(format!("node {name} has no inventory, since no agent has run on it yet"));
    let hardware = hardware.ok_or_else(missing)?;
    let lldp = Map::from_iter(hardware.nics.iter().filter_map(neighbour));
    Ok(Json(json!({"inventory": inventory(&hardware), "plugin_data": {"parsed_lldp": lldp}})))
}

fn inventory(hardware: &Hardware) -> Value {
    json!({
        "cpu": {"architecture": hardware.architecture, "count": hardware.cpus, "model_name": hardware.cpu_model},
        "memory": {"physical_mb": hardware.memory_mb, "total": hardware.memory_mb.saturating_mul(1 << 20)},
        "boot": {"current_boot_mode": hardware.boot_mode},
        "system_vendor": {
            "manufacturer": hardware.vendor,
            "product_name": hardware.product,
            "serial_number": hardware.identity.serial,
            "system_uuid": hardware.identity.uuid,
        },
        "disks": Vec::from_iter(hardware.disks.iter().map(disk)),
        "interfaces": Vec::from_iter(hardware.nics.iter().map(interface)),
    })
}

fn disk(disk: &Disk) -> Value {
    json!({
        "name": disk.name,
        "size": disk.bytes,
        "logical_sectors": disk.sector_size,
        "rotational": disk.rotational,
        "model": disk.model,
        "vendor": disk.vendor,
        "serial": disk.serial,
        "wwn": disk.wwn,
        "hctl": disk.hctl,
        "by_path": disk.by_path,
        "tran": disk.transport,
    })
}

fn interface(nic: &Nic) -> Value {
    json!({"name": nic.name, "mac_address": nic.mac, "driver": nic.driver, "has_carrier": nic.link})
}

fn neighbour(nic: &Nic) -> Option<(String, Value)> {
    let switch = nic.neighbour.as_ref()?;
    let fields = json!({
        "switch_chassis_id": switch.chassis,
        "switch_port_id": switch.port,
        "switch_system_name": switch.system_name,
        "switch_port_description": switch.port_description,
        "switch_port_untagged_vlan_id": switch.vlan,
    });
    Some((nic.name.clone(), fields))
}
