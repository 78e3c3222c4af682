//! Validation and boot devices.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};
use undercroft_model::{BootDevice, Driver, NextBoot, Node};

use super::body::{Fields, Object};
use super::interfaces::{INTERFACES, usual};
use super::{deployment, find_node, require_idle};
use crate::Site;
use crate::error::{ApiError, Result};

const DEVICES: [(&str, BootDevice); 4] = [
    ("pxe", BootDevice::Pxe),
    ("disk", BootDevice::Disk),
    ("cdrom", BootDevice::Cdrom),
    ("uefihttp", BootDevice::Http),
];

/// Looks at the settings only; no BMC is asked.
pub(super) async fn validate(State(site): State<Site>, Path(name): Path<String>) -> Result<Json<Value>> {
    let mut reader = site.store.read().await?;
    let node = find_node(&mut reader, &name).await?;
    let image =
        deployment::image_for(&site.conductor, &mut reader, &node).await.err().map(|error| error.message);
    let absence = site.conductor.absence(&mut reader, &node).await?.map(|why| format!("the node {why}"));
    let (driver, has_bmc) = (node.settings.driver, matches!(node.settings.bmc(), Ok(Some(_))));
    let boot = |boot| site.conductor.check_boot(&node, boot).err().map(|error| error.to_string());
    let obstacle = |interface: &str| match interface {
        _ if usual(driver, interface).starts_with("no-") => Some(format!("{interface} is not supported")),
        _ if driver == Driver::Fake => None,
        "power" | "management" | "inspect" => {
            (!has_bmc).then(|| format!("driver_info has no {driver}_address")).or_else(|| absence.clone())
        }
        "boot" => boot(NextBoot::Agent),
        "deploy" => image.clone().or_else(|| boot(NextBoot::Agent)),
        "rescue" => boot(NextBoot::Rescue),
        _ => None,
    };
    let verdict = |interface: &'static str| match obstacle(interface) {
        Some(reason) => (interface, json!({"result": false, "reason": reason})),
        None => (interface, json!({"result": true})),
    };
    Ok(Json(INTERFACES.into_iter().filter(|interface| *interface != "vendor").map(verdict).collect()))
}

/// Fake hardware boots from `pxe` and nothing else, as Ironic's does.
fn supported(node: &Node) -> Vec<(&'static str, BootDevice)> {
    let offered = |(_, device): &(&str, BootDevice)| match node.settings.driver {
        Driver::Fake => *device == BootDevice::Pxe,
        Driver::Ipmi => *device != BootDevice::Http,
        Driver::Redfish => true,
    };
    DEVICES.into_iter().filter(offered).collect()
}

fn names(node: &Node) -> Vec<&'static str> {
    supported(node).into_iter().map(|(name, _)| name).collect()
}

pub(super) async fn boot_devices(State(site): State<Site>, Path(name): Path<String>) -> Result<Json<Value>> {
    let node = find_node(&mut site.store.read().await?, &name).await?;
    Ok(Json(json!({"supported_boot_devices": names(&node)})))
}

pub(super) async fn boot_device(State(site): State<Site>, Path(name): Path<String>) -> Result<Json<Value>> {
    let node = find_node(&mut site.store.read().await?, &name).await?;
    let (device, persistent) = match node.settings.is_fake() {
        true => (Some(BootDevice::Pxe), Some(false)),
        false => site.conductor.boot_device(&node).await?,
    };
    let name = DEVICES.into_iter().find(|(_, known)| Some(*known) == device).map(|(name, _)| name);
    Ok(Json(json!({"boot_device": name, "persistent": persistent})))
}

pub(super) async fn set_boot_device(
    State(site): State<Site>,
    Path(name): Path<String>,
    Json(body): Json<Object>,
) -> Result<StatusCode> {
    let mut fields = Fields::new(body);
    let (wanted, persistent) = (fields.require::<String>("boot_device")?, fields.flag("persistent")?);
    fields.finish()?;
    let node = find_node(&mut site.store.read().await?, &name).await?;
    require_idle(&node)?;
    let Some((_, device)) = supported(&node).into_iter().find(|(name, _)| *name == wanted) else {
        let names = names(&node).join(", ");
        return Err(ApiError::bad(format!(
            "the boot device {wanted:?} is not supported; write one of {names}"
        )));
    };
    if !node.settings.is_fake() {
        site.conductor.set_boot_device(&node, device, persistent.unwrap_or_default()).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
