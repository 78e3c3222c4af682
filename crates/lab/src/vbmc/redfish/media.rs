//! Virtual media. The CD drive fetches its whole image before it answers, and only from inside the lab.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use reqwest::{Url, redirect};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::RedfishFault::{BusyEject, FussyMedia, MediaByPatch, OddSlots, SlowEject};
use super::documents::{MANAGER, Refusal, SYSTEM, collection, resource};
use super::{Routes, Service, Shared};
use crate::vbmc::CdDrive;

const MAX_IMAGE: usize = 2 << 30;
const FETCH_TIME: Duration = Duration::from_secs(50);
const EJECT_TIME: Duration = Duration::from_millis(500);
const BUSY_TIME: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Drives {
    images: BTreeMap<Slot, String>,
    /// What the last eject took out, and when; forgotten at the next insert.
    ejected: Option<(Slot, String, Instant)>,
    first_refused_eject: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    /// Takes anything, and the machine never sees it.
    Floppy,
    /// Takes media only from the BMC's own console.
    Console,
    Cd,
}

type MediaTypes = &'static [&'static str];

/// The collection's path, and each drive's id.
fn layout(service: &Service) -> (String, &'static [(&'static str, Slot, MediaTypes)]) {
    match service.has(OddSlots) {
        _ if service.chassis.cd_drive().is_none() => (format!("{SYSTEM}/VirtualMedia"), &[]),
        true => (
            format!("{MANAGER}/VirtualMedia"),
            &[("1", Slot::Floppy, &["Floppy"]), ("2", Slot::Console, &["CD"]), ("3", Slot::Cd, &["DVD"])],
        ),
        false => (format!("{SYSTEM}/VirtualMedia"), &[("Cd", Slot::Cd, &["CD", "DVD"])]),
    }
}

fn find(service: &Service, id: &str) -> Result<(Slot, MediaTypes), Refusal> {
    let found = layout(service).1.iter().find(|(name, ..)| *name == id);
    found.map(|(_, slot, types)| (*slot, *types)).ok_or_else(Refusal::not_found)
}

pub(super) fn routes() -> Routes {
    [SYSTEM, MANAGER].into_iter().fold(Routes::new(), |routes, owner| {
        let drive = format!("{owner}/VirtualMedia/{{id}}");
        routes
            .route(&format!("{owner}/VirtualMedia"), get(list))
            .route(&drive, get(show).patch(patch))
            .route(&format!("{drive}/Actions/{{action}}"), post(act))
    })
}

async fn list(State(service): Shared) -> Json<Value> {
    let (path, drives) = layout(&service);
    collection(&path, "VirtualMedia", drives.iter().map(|(id, ..)| id))
}

async fn show(State(service): Shared, Path(id): Path<String>) -> Result<impl IntoResponse, Refusal> {
    let (slot, types) = find(&service, &id)?;
    let path = format!("{}/{id}", layout(&service).0);
    let drives = service.media.lock().await;
    let lingering =
        drives.ejected.as_ref().filter(|(from, _, at)| *from == slot && at.elapsed() < EJECT_TIME);
    let image = drives.images.get(&slot).or(lingering.map(|(_, image, _)| image));
    let mut drive = json!({
        "MediaTypes": types,
        "Image": image,
        "Inserted": image.is_some(),
        "WriteProtected": true,
        "ConnectedVia": if image.is_some() { "URI" } else { "NotConnected" },
    });
    let by_patch = service.has(MediaByPatch);
    for action in ["VirtualMedia.InsertMedia", "VirtualMedia.EjectMedia"].into_iter().filter(|_| !by_patch) {
        drive["Actions"][format!("#{action}")] = json!({ "target": format!("{path}/Actions/{action}") });
    }
    let methods = [(header::ALLOW, if by_patch { "GET, PATCH" } else { "GET" })];
    Ok((methods, resource(&path, "VirtualMedia.v1_3_0", drive)))
}

async fn act(
    State(service): Shared,
    Path((id, action)): Path<(String, String)>,
    body: Result<Json<Value>, JsonRejection>,
) -> Result<StatusCode, Refusal> {
    let (slot, _) = find(&service, &id)?;
    match action.as_str() {
        _ if service.has(MediaByPatch) => Err(Refusal::not_allowed()),
        "VirtualMedia.InsertMedia" => insert(&service, slot, body?.0).await,
        "VirtualMedia.EjectMedia" if body.is_ok() || !service.has(FussyMedia) => eject(&service, slot).await,
        "VirtualMedia.EjectMedia" => Err(Refusal::bad("MalformedJSON", "The request needs a JSON body.")),
        _ => Err(Refusal::not_found()),
    }
}

async fn patch(
    State(service): Shared,
    Path(id): Path<String>,
    body: Result<Json<Value>, JsonRejection>,
) -> Result<StatusCode, Refusal> {
    let ((slot, _), Json(body)) = (find(&service, &id)?, body?);
    match body["Inserted"].as_bool() {
        _ if !service.has(MediaByPatch) => Err(Refusal::not_allowed()),
        Some(true) => insert(&service, slot, body).await,
        Some(false) => eject(&service, slot).await,
        // Lenovo takes an image without Inserted, and does not attach it.
        None => Ok(StatusCode::NO_CONTENT),
    }
}

fn fuss(request: &Value, image: &str) -> Result<(), Refusal> {
    if let Some(name) = ["Inserted", "WriteProtected"].into_iter().find(|name| request.get(name).is_some()) {
        return Err(Refusal::bad("ActionParameterUnknown", format!("{name} is not a parameter.")));
    }
    if image.contains(['?', '=']) || !image.ends_with(".iso") {
        return Err(Refusal::bad(
            "ActionParameterValueFormatError",
            "Image must be a plain URL of an .iso file.",
        ));
    }
    request.get("TransferProtocolType").map(drop).ok_or_else(|| Refusal::missing("TransferProtocolType"))
}

async fn insert(service: &Service, slot: Slot, request: Value) -> Result<StatusCode, Refusal> {
    let image = request["Image"].as_str().ok_or_else(|| Refusal::missing("Image"))?;
    if service.has(FussyMedia) {
        fuss(&request, image)?;
    }
    let mut drives = service.media.lock().await;
    if let Some((_, _, at)) = drives.ejected {
        drives.ejected.take_if(|_| at.elapsed() >= EJECT_TIME);
        return Err(Refusal::internal());
    }
    if slot == Slot::Console || drives.images.contains_key(&slot) {
        return Err(Refusal::bad("ResourceInUse", "The drive is in use."));
    }
    if let Some(drive) = service.chassis.cd_drive().filter(|_| slot == Slot::Cd) {
        let failed = |error| Refusal::bad("CouldNotEstablishConnection", format!("No image: {error:#}."));
        fetch(image, &drive).await.map_err(failed)?;
        service.chassis.set_media(true);
    }
    drives.images.insert(slot, image.into());
    Ok(StatusCode::NO_CONTENT)
}

async fn eject(service: &Service, slot: Slot) -> Result<StatusCode, Refusal> {
    let mut drives = service.media.lock().await;
    if service.has(BusyEject)
        && drives.first_refused_eject.get_or_insert_with(Instant::now).elapsed() < BUSY_TIME
    {
        return Err(Refusal::unavailable());
    }
    drives.first_refused_eject = None;
    let Some(image) = drives.images.remove(&slot) else { return Ok(StatusCode::NO_CONTENT) };
    drives.ejected = service.has(SlowEject).then(|| (slot, image, Instant::now()));
    if let Some(drive) = service.chassis.cd_drive().filter(|_| slot == Slot::Cd) {
        let _ = tokio::fs::remove_file(&drive.file).await;
        service.chassis.set_media(false);
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Takes no names, since looking one up would already be a request to somewhere else.
fn inside_the_lab(image: &str, drive: &CdDrive) -> anyhow::Result<Url> {
    let url = Url::parse(image)?;
    let host = url.host_str().and_then(|host| host.parse::<Ipv4Addr>().ok());
    let of_a_lab = |host: Ipv4Addr| host.is_loopback() || matches!(host.octets(), [198, 18 | 19, ..]);
    ensure!(
        url.scheme() == "http" && host.is_some_and(|host| of_a_lab(host) && drive.network.contains(&host)),
        "a lab's BMC fetches only by http:// from an address in {}",
        drive.network
    );
    Ok(url)
}

async fn fetch(image: &str, drive: &CdDrive) -> anyhow::Result<()> {
    let url = inside_the_lab(image, drive)?;
    #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().redirect(redirect::Policy::none()).tls_certs_only([]);
    let mut response = client.timeout(FETCH_TIME).build()?.get(url).send().await?;
    ensure!(response.status() == StatusCode::OK, "its server answered {}", response.status());
    let directory = drive.file.parent().context("the drive's file has no directory")?;
    let (file, partial) = tempfile::NamedTempFile::new_in(directory)?.into_parts();
    let (mut file, mut size) = (tokio::fs::File::from_std(file), 0);
    while let Some(chunk) = response.chunk().await? {
        size += chunk.len();
        ensure!(size <= MAX_IMAGE, "it is larger than {} GiB", MAX_IMAGE >> 30);
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok(partial.persist(&drive.file)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_inside_the_lab_is_fetched_from() {
        let admitted = |network: &str, image| {
            inside_the_lab(image, &CdDrive { file: "cd.iso".into(), network: network.parse().unwrap() })
                .is_ok()
        };
        assert!(admitted("198.18.0.0/24", "http://198.18.0.1:8080/boot.iso"));
        for image in [
            "http://198.18.1.1/boot.iso",
            "http://198.18.0.1@192.0.2.1/boot.iso",
            "http://198.18.0.1.invalid/boot.iso",
            "http://127.0.0.1/boot.iso",
            "http://[::ffff:198.18.0.1]/boot.iso",
            "file://198.18.0.1/boot.iso",
            "boot.iso",
        ] {
            assert!(!admitted("198.18.0.0/24", image), "{image}");
        }
        assert!(!admitted("0.0.0.0/0", "http://192.0.2.1/boot.iso"));
    }
}
