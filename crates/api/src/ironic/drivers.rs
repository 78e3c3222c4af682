//! Drivers, and the servers as Ironic's conductors.

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};
use undercroft_model::{Digest, Driver, Server, Servers};
use uuid::Uuid;

use super::interfaces::{INTERFACES, choices, usual};
use super::listing::Listing;
use super::shape::{Call, Shape};
use super::view::time;
use crate::Site;
use crate::error::{ApiError, Result};
use crate::links::Origin;

const DRIVERS: [Driver; 3] = [Driver::Fake, Driver::Ipmi, Driver::Redfish];

const DRIVER: Shape = Shape {
    plural: "drivers",
    brief: Some("name hosts type properties"),
    fields: &[
        (1, "name hosts"),
        (14, "properties"),
        (
            30,
            "type default_boot_interface enabled_boot_interfaces default_console_interface \
             enabled_console_interfaces default_deploy_interface enabled_deploy_interfaces \
             default_inspect_interface enabled_inspect_interfaces default_management_interface \
             enabled_management_interfaces default_network_interface enabled_network_interfaces \
             default_power_interface enabled_power_interfaces default_raid_interface enabled_raid_interfaces \
             default_vendor_interface enabled_vendor_interfaces",
        ),
        (33, "default_storage_interface enabled_storage_interfaces"),
        (38, "default_rescue_interface enabled_rescue_interfaces"),
        (40, "default_bios_interface enabled_bios_interfaces"),
        (86, "default_firmware_interface enabled_firmware_interfaces"),
    ],
};

const CONDUCTOR: Shape = Shape {
    plural: "conductors",
    brief: Some("hostname conductor_group alive"),
    fields: &[(49, "hostname conductor_group alive drivers created_at updated_at")],
};

fn find(name: &str) -> Result<Driver> {
    let missing = || ApiError::not_found(format!("there is no driver {name:?}"));
    DRIVERS.into_iter().find(|driver| driver.to_string() == name).ok_or_else(missing)
}

fn view(driver: Driver, servers: &Servers, origin: &Origin) -> Value {
    let mut view = json!({
        "name": driver,
        "hosts": Vec::from_iter(servers.alive().map(|server| &server.name)),
        "type": "dynamic",
        "links": origin.ironic_links(&format!("drivers/{driver}")),
        "properties": origin.ironic_links(&format!("drivers/{driver}/properties")),
    });
    for interface in INTERFACES {
        view[format!("default_{interface}_interface")] = usual(driver, interface).into();
        view[format!("enabled_{interface}_interfaces")] = choices(driver, interface).into();
    }
    view
}

pub(super) async fn list(State(site): State<Site>, mut call: Call) -> Result<Json<Value>> {
    let dynamic = match call.text("type", 30)?.as_deref() {
        None | Some("dynamic") => true,
        Some("classic") => false,
        Some(_) => return Err(ApiError::bad("type must be dynamic or classic")),
    };
    let detail = call.flag("detail", 30)?.unwrap_or_default();
    let selection = call.fields(&DRIVER)?.unwrap_or_else(|| DRIVER.selection(call.version, detail));
    call.finish()?;
    let servers = site.store.read().await?.site_servers().await?;
    let drivers = DRIVERS
        .into_iter()
        .filter(|_| dynamic)
        .map(|driver| selection.of(view(driver, &servers, &call.origin)));
    Ok(Json(json!({"drivers": Vec::from_iter(drivers)})))
}

pub(super) async fn show(
    State(site): State<Site>,
    call: Call,
    Path(name): Path<String>,
) -> Result<Json<Value>> {
    let view = view(find(&name)?, &site.store.read().await?.site_servers().await?, &call.origin);
    call.one(&DRIVER, view)
}

/// The keys of `driver_info` that the driver reads.
pub(super) async fn properties(Path(name): Path<String>) -> Result<Json<Value>> {
    let identity =
        "False lets a machine be written although its serial number and UUID are not the expected ones.";
    let loader = "bios or uefi: the loader that firmware gets, whatever it claims to be.";
    Ok(Json(match find(&name)? {
        Driver::Fake => json!({}),
        Driver::Ipmi => json!({
            "ipmi_address": "The BMC's name or address. Required.",
            "ipmi_port": "Its UDP port; 623 by default.",
            "ipmi_username": "The user to log in as.",
            "ipmi_password": "That user's password.",
            "ipmi_cipher_suite": "17 or 3; negotiated by default.",
            "ipmi_priv_level": "ADMINISTRATOR (the default), OPERATOR or USER.",
            "ipmi_disk_selector": "The boot flag for the disk, such as 0x24 on some Supermicro boards.",
            "pxe_loader": loader,
            "verify_identity": identity,
        }),
        Driver::Redfish => json!({
            "redfish_address": "The BMC's URL. Required.",
            "redfish_system_id": "The system's path, where the BMC has several.",
            "redfish_username": "The user to log in as.",
            "redfish_password": "That user's password.",
            "redfish_verify_ca": "True, false, or the path of a CA file on the server.",
            "redfish_fingerprint": "The SHA-256 of the BMC's certificate; pinned at first contact by default.",
            "redfish_media_target": "Which virtual drive takes the ISO.",
            "pxe_loader": loader,
            "verify_identity": identity,
        }),
    }))
}

fn conductor_view(server: &Server, origin: &Origin) -> Value {
    json!({
        "hostname": server.name,
        // Ironic's conductors have one each.
        "conductor_group": server.groups.join(","),
        "alive": server.alive,
        "drivers": DRIVERS,
        "created_at": time(Some(server.started_at)),
        "updated_at": time(Some(server.heartbeat_at)),
        "links": origin.ironic_links(&format!("conductors/{}", server.name)),
    })
}

pub(super) async fn conductors(State(site): State<Site>, call: Call) -> Result<Json<Value>> {
    let listing = Listing::new(call, &CONDUCTOR)?;
    let Servers(servers) = site.store.read().await?.site_servers().await?;
    let marker = |server: &Server| {
        let Digest(hash) = Digest::of(server.name.as_bytes());
        Uuid::from_bytes(std::array::from_fn(|at| hash[at]))
    };
    listing.page(servers, marker, |_| true, |server| conductor_view(server, &listing.call.origin))
}

pub(super) async fn conductor(
    State(site): State<Site>,
    call: Call,
    Path(name): Path<String>,
) -> Result<Json<Value>> {
    let Servers(servers) = site.store.read().await?.site_servers().await?;
    let server = servers.iter().find(|server| server.name.eq_ignore_ascii_case(&name));
    let server = server.ok_or_else(|| ApiError::not_found(format!("there is no conductor {name:?}")))?;
    let view = conductor_view(server, &call.origin);
    call.one(&CONDUCTOR, view)
}
