//! Things kept by name: images, flavors, keys and networks.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};
use undercroft_client::wire::NetworkView;
use undercroft_model::{CTLPLANE, Flavor, Key, Network, check_name};
use undercroft_store::Entry;

use crate::Site;
use crate::error::{ApiError, Result};

type Created<T> = (StatusCode, Json<T>);

pub(super) async fn list<T: Entry>(State(site): State<Site>) -> Result<Json<Value>> {
    let entries: Vec<T> = site.store.read().await?.entries().await?;
    Ok(Json(json!({ format!("{}s", T::NOUN): entries })))
}

async fn add<T: Entry>(site: &Site, entry: T) -> Result<Created<T>> {
    let mut writer = site.store.write().await?;
    writer.add_entry(&entry).await?;
    writer.commit().await?;
    Ok((StatusCode::CREATED, Json(entry)))
}

/// A stack keeps its own copy of what it used, so it is not affected.
pub(super) async fn delete<T: Entry>(
    State(site): State<Site>,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    let mut writer = site.store.write().await?;
    if !writer.delete_entry::<T>(&name).await? {
        return Err(ApiError::not_found(format!("there is no {} named {name:?}", T::NOUN)));
    }
    writer.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn add_flavor(
    State(site): State<Site>,
    Json(flavor): Json<Flavor>,
) -> Result<Created<Flavor>> {
    check_name("flavor", &flavor.name)?;
    add(&site, flavor).await
}

pub(super) async fn add_key(State(site): State<Site>, Json(key): Json<Key>) -> Result<Created<Key>> {
    let key = Key { public_key: key.public_key.trim().to_owned(), ..key };
    key.validate()?;
    add(&site, key).await
}

pub(super) async fn networks(State(site): State<Site>) -> Result<Json<Value>> {
    let mut reader = site.store.read().await?;
    let mut networks = Vec::new();
    for network in reader.entries::<Network>().await? {
        let reserved = reader.reserved_addresses(&network.name).await?.into_iter().collect();
        networks.push(NetworkView { network, reserved });
    }
    Ok(Json(json!({ "networks": networks })))
}

pub(super) async fn add_network(
    State(site): State<Site>,
    Json(network): Json<Network>,
) -> Result<Created<Network>> {
    refuse_ctlplane(&network.name)?;
    network.validate()?;
    add(&site, network).await
}

pub(super) async fn delete_network(site: State<Site>, name: Path<String>) -> Result<StatusCode> {
    refuse_ctlplane(&name)?;
    delete::<Network>(site, name).await
}

fn refuse_ctlplane(name: &str) -> Result<()> {
    if name == CTLPLANE {
        return Err(ApiError::bad("ctlplane is set by the [ctlplane] section of the server's configuration"));
    }
    Ok(())
}
