//! A node's traits.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};

use super::find_node;
use crate::Site;
use crate::error::{ApiError, Result};

/// `CUSTOM`, and the families of OpenStack's standard traits.
const FAMILIES: [&str; 6] = ["CUSTOM", "COMPUTE", "HW", "MISC", "OWNER", "STORAGE"];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Traits {
    traits: BTreeSet<String>,
}

pub(super) fn check(name: &str) -> Result<()> {
    let plain =
        name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_')) && name.len() <= 255;
    if plain
        && name.split_once('_').is_some_and(|(family, rest)| FAMILIES.contains(&family) && !rest.is_empty())
    {
        return Ok(());
    }
    Err(ApiError::bad(format!(
        "{name:?} is no trait; write a standard one, or CUSTOM_ followed by capitals, digits and underscores"
    )))
}

async fn change(
    site: &Site,
    name: &str,
    edit: impl FnOnce(&mut BTreeSet<String>) -> Result<()>,
) -> Result<StatusCode> {
    let mut writer = site.store.write().await?;
    let mut node = find_node(&mut writer, name).await?;
    edit(&mut node.settings.traits)?;
    writer.save_node(&mut node).await?;
    writer.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn list(State(site): State<Site>, Path(name): Path<String>) -> Result<Json<Traits>> {
    Ok(Json(Traits { traits: find_node(&mut site.store.read().await?, &name).await?.settings.traits }))
}

pub(super) async fn set(
    State(site): State<Site>,
    Path(name): Path<String>,
    Json(new): Json<Traits>,
) -> Result<StatusCode> {
    let edit = |traits: &mut BTreeSet<String>| {
        *traits = new.traits;
        traits.iter().try_for_each(|name| check(name))
    };
    change(&site, &name, edit).await
}

pub(super) async fn clear(site: State<Site>, name: Path<String>) -> Result<StatusCode> {
    set(site, name, Json(Traits { traits: BTreeSet::new() })).await
}

pub(super) async fn add(
    State(site): State<Site>,
    Path((name, new)): Path<(String, String)>,
) -> Result<StatusCode> {
    check(&new)?;
    let edit = |traits: &mut BTreeSet<String>| {
        traits.insert(new);
        Ok(())
    };
    change(&site, &name, edit).await
}

pub(super) async fn remove(
    State(site): State<Site>,
    Path((name, old)): Path<(String, String)>,
) -> Result<StatusCode> {
    let missing = || ApiError::not_found(format!("node {name} has no trait {old:?}"));
    change(&site, &name, |traits| traits.remove(&old).then_some(()).ok_or_else(missing)).await
}
