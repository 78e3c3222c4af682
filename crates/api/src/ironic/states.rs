//! Provision state, power and maintenance.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use undercroft_client::wire::{ConfigDrive, PowerRequest, PowerTarget, ProvisionRequest, Verb};
use undercroft_conductor::{Deployment, Instance, PowerAction, Request, Requester};
use undercroft_model::{EventKind, Image, Node, Severity};
use undercroft_store::Reader;
use uuid::Uuid;

use super::{find_node, view};
use crate::Site;
use crate::error::{ApiError, Result};

pub(super) async fn show(State(site): State<Site>, Path(name): Path<String>) -> Result<Json<Value>> {
    Ok(Json(view::states(&find_node(&mut site.store.read().await?, &name).await?)))
}

pub(super) async fn provision(
    State(site): State<Site>,
    Path(name): Path<String>,
    Json(ProvisionRequest { target, configdrive }): Json<ProvisionRequest>,
) -> Result<StatusCode> {
    let mut writer = site.store.write().await?;
    let mut node = find_node(&mut writer, &name).await?;
    let request = match (target, configdrive) {
        (Verb::Deploy, drive) => {
            Request::Deploy(deployment(&mut writer, &node, drive.unwrap_or_default()).await?)
        }
        (_, Some(_)) => return Err(ApiError::bad("a config drive goes only with the target `active`")),
        (Verb::Manage, None) => Request::Manage,
        (Verb::Provide, None) => Request::Provide,
        (Verb::Undeploy, None) => Request::Undeploy,
        (Verb::Abort, None) => Request::Abort,
    };
    site.conductor.request(&mut writer, &mut node, request, Requester::Operator).await?;
    writer.commit().await?;
    Ok(StatusCode::ACCEPTED)
}

async fn deployment(reader: &mut Reader, node: &Node, drive: ConfigDrive) -> Result<Box<Deployment>> {
    let name = node.settings.instance_info.image_source.as_deref();
    let name =
        name.ok_or_else(|| ApiError::bad("set instance_info.image_source to the name of an imported image"))?;
    let image = reader.entry::<Image>(name).await?;
    let image =
        image.ok_or_else(|| ApiError::bad(format!("there is no image named {name:?}; import it first")))?;
    let ConfigDrive { meta_data, network_data, user_data } = drive;
    let instance = Instance { id: Uuid::new_v4(), name: node.label(), meta_data, network_data, user_data };
    Ok(Box::new(Deployment { image: image.digest, image_name: image.name, instance }))
}

pub(super) async fn power(
    State(site): State<Site>,
    Path(name): Path<String>,
    Json(PowerRequest { target }): Json<PowerRequest>,
) -> Result<StatusCode> {
    let action = match target {
        PowerTarget::On => PowerAction::On,
        PowerTarget::Off => PowerAction::Off,
        PowerTarget::Reboot => PowerAction::Reboot,
        PowerTarget::SoftOff => PowerAction::SoftOff,
        PowerTarget::SoftReboot => PowerAction::SoftReboot,
    };
    let mut writer = site.store.write().await?;
    let mut node = find_node(&mut writer, &name).await?;
    site.conductor.request(&mut writer, &mut node, Request::Power(action), Requester::Operator).await?;
    writer.commit().await?;
    Ok(StatusCode::ACCEPTED)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Maintenance {
    reason: Option<String>,
}

pub(super) async fn start_maintenance(
    State(site): State<Site>,
    Path(name): Path<String>,
    body: Option<Json<Maintenance>>,
) -> Result<StatusCode> {
    set_maintenance(&site, &name, true, body.and_then(|Json(body)| body.reason)).await
}

pub(super) async fn end_maintenance(
    State(site): State<Site>,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    set_maintenance(&site, &name, false, None).await
}

async fn set_maintenance(
    site: &Site,
    name: &str,
    maintenance: bool,
    reason: Option<String>,
) -> Result<StatusCode> {
    let mut writer = site.store.write().await?;
    let mut node = Node { maintenance, maintenance_reason: reason, ..find_node(&mut writer, name).await? };
    writer.save_node(&mut node).await?;
    writer.commit().await?;
    let message = if maintenance { "maintenance began" } else { "maintenance ended" };
    site.conductor.note(node.id, EventKind::State, Severity::Info, message);
    Ok(StatusCode::ACCEPTED)
}
