//! Ironic's routes whose behaviour we lack. Each says so, since a 404 would read as a missing object.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::Uri;
use serde_json::{Value, json};

use super::find_node;
use crate::Site;
use crate::error::{ApiError, Result};

/// A path, under a node's or a driver's or at the top, and what to tell its caller.
const UNDER_OBJECTS: [(&str, &str); 13] = [
    ("bios", "BIOS settings are not managed"),
    ("children", "nodes have no parents or children"),
    ("management/indicators", "indicator lights are not managed"),
    ("management/inject_nmi", "no NMI can be sent"),
    ("raid", "RAID is not configured"),
    ("states/boot_mode", "set boot_mode in the node's properties.capabilities instead"),
    ("states/console", "use `undercroft node console` instead"),
    ("states/raid", "RAID is not configured"),
    ("states/secure_boot", "switch Secure Boot in the machine's firmware instead"),
    ("vendor_passthru", "no driver has vendor methods"),
    ("vifs", "there is no Neutron; a node is on ctlplane, and a stack can give it more networks"),
    ("vmedia", "virtual media is used only to boot the agent and the rescue system"),
    ("volume", "nodes do not boot from volumes"),
];
const AT_THE_TOP: [(&str, &str); 8] = [
    ("continue_inspection", "Undercroft has its own agent"),
    ("deploy_templates", "a deploy's steps are fixed"),
    ("events", "there is no Neutron"),
    ("heartbeat", "Undercroft has its own agent"),
    ("inspection_rules", "rules are in the server's configuration, under [inspection]"),
    ("lookup", "Undercroft has its own agent"),
    ("runbooks", "cleaning only erases disks, and nodes are not serviced"),
    ("volume", "nodes do not boot from volumes"),
];

/// The routes to give to [`refuse`].
pub(super) fn paths() -> impl Iterator<Item = String> {
    let tops = AT_THE_TOP.iter().flat_map(|(top, _)| ["", "/", "/{*rest}"].map(|end| format!("/{top}{end}")));
    ["/v1/{*rest}", "/nodes/{id}/{*rest}", "/drivers/{id}/{*rest}"].map(String::from).into_iter().chain(tops)
}

pub(super) async fn refuse(State(site): State<Site>, uri: Uri) -> Result<()> {
    let path = uri.path().strip_prefix("/v1").unwrap_or(uri.path()).trim_matches('/');
    let (known, rest) = match Vec::from_iter(path.splitn(3, '/'))[..] {
        ["nodes", name, rest] => {
            find_node(&mut site.store.read().await?, name).await?;
            (&UNDER_OBJECTS[..], rest)
        }
        ["drivers", _, rest] => (&UNDER_OBJECTS[..], rest),
        _ => (&AT_THE_TOP[..], path),
    };
    let is_under =
        |start: &str| rest.strip_prefix(start).is_some_and(|end| end.is_empty() || end.starts_with('/'));
    Err(match known.iter().find(|(start, _)| is_under(start)) {
        Some((start, why)) => ApiError::bad(format!("{start} is not supported: {why}")),
        None => ApiError::not_found(format!("there is no route {}", uri.path())),
    })
}

/// None can be attached, so the list is true.
pub(super) async fn vifs(State(site): State<Site>, Path(name): Path<String>) -> Result<Json<Value>> {
    find_node(&mut site.store.read().await?, &name).await?;
    Ok(Json(json!({"vifs": []})))
}

/// As Ironic answers for the interface `no-firmware`.
pub(super) async fn firmware(State(site): State<Site>, Path(name): Path<String>) -> Result<Json<Value>> {
    find_node(&mut site.store.read().await?, &name).await?;
    Ok(Json(json!({"firmware": []})))
}
