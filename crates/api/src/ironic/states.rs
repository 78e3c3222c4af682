//! Provision state, power and maintenance.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use undercroft_client::wire::{PowerRequest, PowerTarget, ProvisionRequest, StepName, Verb};
use undercroft_conductor::{Conductor, PowerAction, Request, Requester};
use undercroft_model::{Erase, EventKind, Node, Severity};
use undercroft_store::Reader;

use super::body::{Fields, Object};
use super::shape::Call;
use super::version::Version;
use super::{deployment, find_node, require_unprotected, view};
use crate::Site;
use crate::error::{ApiError, Result};

const LACKING: [(&str, &str); 4] = [
    ("deploy_steps", "a deploy's steps are fixed"),
    ("service_steps", "nodes are not serviced"),
    ("runbook", "cleaning only erases disks, and nodes are not serviced"),
    ("disable_ramdisk", "every clean step needs the agent"),
];

pub(super) async fn show(
    State(site): State<Site>,
    call: Call,
    Path(name): Path<String>,
) -> Result<Json<Value>> {
    let node = find_node(&mut site.store.read().await?, &name).await?;
    Ok(Json(view::NODE.selection(call.version, true).of(view::states(&node, call.version))))
}

fn check_request(request: &ProvisionRequest, drive: Option<&Value>, version: Version) -> Result<()> {
    let target = request.target;
    let since = match target {
        Verb::Deploy | Verb::Rebuild | Verb::Undeploy => 1,
        Verb::Manage | Verb::Provide => 4,
        Verb::Inspect => 6,
        Verb::Abort => 13,
        Verb::Clean => 15,
        Verb::Adopt => 17,
        Verb::Rescue | Verb::Unrescue => 38,
    };
    version.require(since, format_args!("the target {}", json!(target)))?;
    if drive.is_some_and(Value::is_object) {
        version.require(56, "a config drive that is an object")?;
    }
    if drive.is_some() && !matches!(target, Verb::Deploy | Verb::Rebuild) {
        return Err(ApiError::bad("a config drive goes only with the targets `active` and `rebuild`"));
    }
    if request.clean_steps.is_empty() == (target == Verb::Clean) {
        return Err(ApiError::bad("the target `clean` needs clean_steps, and no other takes them"));
    }
    if request.address.is_some() && target != Verb::Adopt {
        return Err(ApiError::bad("an address goes only with the target `adopt`"));
    }
    Ok(())
}

async fn request_for(
    conductor: &Conductor,
    reader: &mut Reader,
    node: &mut Node,
    ProvisionRequest { target, clean_steps, address, .. }: ProvisionRequest,
    drive: Option<Value>,
) -> Result<Request> {
    Ok(match target {
        Verb::Deploy => {
            let drive = drive.or_else(|| deployment::last_config_drive(node).ok()).unwrap_or(json!({}));
            Request::Deploy(deployment::prepare(conductor, reader, node, drive).await?)
        }
        Verb::Rebuild => {
            deployment::check_preservable(node)?;
            let drive = drive.map_or_else(|| deployment::last_config_drive(node), Ok)?;
            Request::Rebuild(deployment::prepare(conductor, reader, node, drive).await?)
        }
        Verb::Manage => Request::Manage,
        Verb::Inspect => Request::Inspect,
        Verb::Clean => {
            let full = clean_steps.iter().any(|step| matches!(step.step, StepName::EraseDevices));
            Request::Clean(if full { Erase::Full } else { Erase::Metadata })
        }
        Verb::Provide => Request::Provide,
        Verb::Adopt => Request::Adopt { address },
        Verb::Rescue => Request::Rescue,
        Verb::Unrescue => Request::Unrescue,
        Verb::Undeploy => Request::Undeploy,
        Verb::Abort => Request::Abort,
    })
}

pub(super) async fn provision(
    State(site): State<Site>,
    call: Call,
    Path(name): Path<String>,
    Json(body): Json<Object>,
) -> Result<StatusCode> {
    let mut fields = Fields::new(body);
    if let Some(target) = fields.get("target").filter(|target| *target == "service" || *target == "unhold") {
        return Err(ApiError::bad(format!(
            "the target {target} is not supported: nodes are not serviced or held"
        )));
    }
    fields.refuse(&LACKING)?;
    let (drive, password) = (fields.take::<Value>("configdrive")?, fields.take::<String>("rescue_password")?);
    let request = fields.rest()?;
    check_request(&request, drive.as_ref(), call.version)?;
    let mut writer = site.store.write().await?;
    let mut node = find_node(&mut writer, &name).await?;
    if password.is_some_and(|password| !password.is_empty()) && !node.settings.is_fake() {
        return Err(ApiError::bad(
            "rescue_password is not supported: the rescue system has its own logins, and would not get this \
             one; give an empty one, as in --rescue-password ''",
        ));
    }
    if matches!(request.target, Verb::Rebuild | Verb::Undeploy) {
        require_unprotected(&node)?;
    }
    let request = request_for(&site.conductor, &mut writer, &mut node, request, drive).await?;
    site.conductor.request(&mut writer, &mut node, request, Requester::Operator).await?;
    writer.commit().await?;
    Ok(StatusCode::ACCEPTED)
}

pub(super) async fn power(
    State(site): State<Site>,
    call: Call,
    Path(name): Path<String>,
    Json(body): Json<Object>,
) -> Result<StatusCode> {
    let mut fields = Fields::new(body);
    fields.refuse(&[("timeout", "the server's setting conductor.power_timeout is the limit")])?;
    let PowerRequest { target } = fields.rest()?;
    if matches!(target, PowerTarget::SoftOff | PowerTarget::SoftReboot) {
        call.version.require(27, "a soft change of power")?;
    }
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
    let node = find_node(&mut writer, name).await?;
    if !node.maintenance && !maintenance {
        return Ok(StatusCode::ACCEPTED);
    }
    let mut node = Node { maintenance, maintenance_reason: reason, ..node };
    writer.save_node(&mut node).await?;
    writer.commit().await?;
    let message = if maintenance { "maintenance began" } else { "maintenance ended" };
    site.conductor.note(node.id, EventKind::State, Severity::Info, message);
    Ok(StatusCode::ACCEPTED)
}
