//! Things kept by name: images, flavors, keys and networks.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};
use undercroft_client::wire::NetworkView;
use undercroft_model::{CTLPLANE, Flavor, Key, Network, check_name, overlap, wire_of};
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
    flavor.validate()?;
    add(&site, flavor).await
}

pub(super) async fn add_key(State(site): State<Site>, Json(key): Json<Key>) -> Result<Created<Key>> {
    let key = Key { public_key: key.public_key.trim().to_owned(), ..key };
    key.validate()?;
    add(&site, key).await
}

pub(super) async fn networks(State(site): State<Site>) -> Result<Json<Value>> {
    Ok(Json(json!({"networks": all_networks(&site).await?})))
}

/// The site's own, and then one for each subnet that a stack has made.
async fn all_networks(site: &Site) -> Result<Vec<NetworkView>> {
    let of_stacks = site.stacks.networks().await?;
    let mut reader = site.store.read().await?;
    let stacks = reader.stacks().await?;
    let own =
        reader.entries::<Network>().await?.into_iter().map(|network| (None, network.name.clone(), network));
    let of_stacks = of_stacks.into_iter().map(|(id, key, network)| (Some(id), key, network));
    let all = Vec::from_iter(own.chain(of_stacks));
    let mut views = Vec::new();
    for (owner, key, network) in all {
        let stack = stacks.iter().find(|stack| Some(stack.id) == owner).map(|stack| stack.name.clone());
        let reserved = reader.reserved_addresses(&key).await?.into_iter().collect();
        views.push(NetworkView { network, reserved, stack });
    }
    Ok(views)
}

pub(super) async fn add_network(
    State(site): State<Site>,
    Json(network): Json<Network>,
) -> Result<Created<Network>> {
    refuse_ctlplane(&network.name)?;
    network.validate()?;
    if !network.racks.is_empty() {
        return Err(ApiError::bad("only ctlplane has racks"));
    }
    let wire = wire_of(&network.physical_network);
    check_name("physical network", wire)?;
    // While we hold the writer, no stack can take the VLAN.
    let mut writer = site.store.write().await?;
    writer.add_entry(&network).await?;
    for NetworkView { network: other, stack, .. } in all_networks(&site).await? {
        let ranges = || other.segments().map(|segment| segment.cidr);
        let what = match network.vlan {
            _ if (other.vlan, wire_of(&other.physical_network)) != (network.vlan, wire) => continue,
            Some(vlan) => format!("VLAN {vlan}"),
            None if ranges().any(|cidr| overlap(cidr, network.cidr)) => {
                format!("part of {}", network.cidr)
            }
            None => continue,
        };
        let of = stack.map(|stack| format!(" of stack {stack}")).unwrap_or_default();
        return Err(ApiError::conflict(format!(
            "{what} on {wire} belongs to network {}{of}; choose another",
            other.name
        )));
    }
    writer.commit().await?;
    Ok((StatusCode::CREATED, Json(network)))
}

pub(super) async fn delete_network(State(site): State<Site>, Path(name): Path<String>) -> Result<StatusCode> {
    refuse_ctlplane(&name)?;
    let mut writer = site.store.write().await?;
    let view = all_networks(&site).await?.into_iter().find(|view| view.network.name == name);
    let why = match view.ok_or_else(|| ApiError::not_found(format!("there is no network named {name:?}")))? {
        NetworkView { stack: Some(stack), .. } => {
            format!("belongs to stack {stack}; update or delete that instead")
        }
        NetworkView { reserved, .. } if !reserved.is_empty() => {
            format!("has {} address(es) in use; delete the stacks that hold them first", reserved.len())
        }
        _ => {
            writer.delete_entry::<Network>(&name).await?;
            writer.commit().await?;
            return Ok(StatusCode::NO_CONTENT);
        }
    };
    Err(ApiError::conflict(format!("network {name} {why}")))
}

fn refuse_ctlplane(name: &str) -> Result<()> {
    if name == CTLPLANE {
        return Err(ApiError::bad("ctlplane is set by the [ctlplane] section of the server's configuration"));
    }
    Ok(())
}
