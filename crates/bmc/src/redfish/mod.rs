//! The Redfish driver: finds the system by following links, and maps each capability onto it.

mod client;
mod http;
mod schema;

use std::time::Duration;

use reqwest::StatusCode;
use serde_json::{Value, json};
use undercroft_model::{BmcAccess, BootMode, Identity};

use self::client::Client;
use self::schema::{ActionInfo, Allowed, Collection, Reset, System};
use crate::capability::{Boot, BootReading, Describe, Power, PowerAction, PowerReading};
use crate::error::{Fault, one_line};
use crate::trace::Tracer;
use crate::{BootRequest, Report};

const MAX_SYSTEMS: usize = 1024;
const MAX_PAGES: usize = 64;
const MODE_PROPERTY: &str = "BootSourceOverrideMode";

pub(crate) struct Redfish {
    client: Client,
    /// The system to act on, from the URL or once found.
    system: Option<String>,
}

impl Redfish {
    pub(crate) fn new(mut access: BmcAccess, timeout: Duration) -> Self {
        // People paste the service root or the collection, and neither names a system.
        access.url.system.take_if(|path| matches!(path.as_str(), "/redfish/v1" | "/redfish/v1/Systems"));
        Self { system: access.url.system.clone(), client: Client::new(access, timeout) }
    }

    pub(crate) fn set_tracer(&mut self, tracer: Tracer) {
        self.client.tracer = tracer;
    }

    pub(crate) async fn close(&mut self) {
        self.client.close().await;
    }

    async fn system_paths(&mut self) -> Result<Vec<String>, Fault> {
        if let Some(named) = &self.client.access.url.system {
            return Ok(vec![named.clone()]);
        }
        let mut next = schema::path(&self.client.root().await?.systems).map(str::to_owned);
        let mut paths = Vec::new();
        for _ in 0..MAX_PAGES {
            let Some(link) = next.take() else { break };
            let page: Collection = self.client.get(&link).await?;
            paths.extend(page.members.into_iter().flatten().filter_map(|member| member.path));
            next = page.next;
        }
        if next.is_some() || paths.len() > MAX_SYSTEMS {
            return Err(Fault::Unsupported(
                "a search among so many systems; add one's path to its URL".into(),
            ));
        }
        if paths.is_empty() {
            return Err(Fault::Unsupported("power control: it lists no computer system".into()));
        }
        Ok(paths)
    }

    async fn systems(&mut self) -> Result<Vec<(String, System)>, Fault> {
        let mut systems = Vec::new();
        for path in self.system_paths().await? {
            let system = self.client.get(&path).await?;
            systems.push((path, system));
        }
        Ok(systems)
    }

    /// The system to act on, freshly read, with its path.
    async fn system(&mut self) -> Result<(String, System), Fault> {
        if let Some(path) = &self.system {
            return Ok((path.clone(), self.client.get(path).await?));
        }
        let (path, system) = choose(self.systems().await?)?;
        self.system = Some(path.clone());
        Ok((path, system))
    }

    async fn reset_types(&mut self, reset: &Reset) -> Result<Allowed, Fault> {
        let Some(link) = reset.info.as_ref().filter(|_| !reset.types.is_stated()) else {
            return Ok(reset.types.clone());
        };
        Ok(self.client.get_optional(link).await?.map(ActionInfo::reset_types).unwrap_or_default())
    }

    /// The resource that takes the boot override. That is the Settings resource if it has the override's
    /// properties, which not all of them do.
    async fn boot_resource(&mut self) -> Result<(String, schema::Boot), Fault> {
        let (path, system) = self.system().await?;
        if let Some(link) = system.settings()
            && let Some(settings) = self.client.get_optional::<System>(link).await?
            && let Some(boot) = settings.boot.filter(|boot| boot.target.is_some())
        {
            return Ok((link.to_owned(), boot));
        }
        let boot = system.boot.ok_or_else(|| Fault::Unsupported("choosing a boot device".into()))?;
        Ok((path, boot))
    }
}

/// Guessing between two hosts could cut the wrong one's power.
fn choose(mut systems: Vec<(String, System)>) -> Result<(String, System), Fault> {
    if systems.iter().any(|(_, system)| system.may_be_host()) {
        systems.retain(|(_, system)| system.may_be_host());
    }
    match <[_; 1]>::try_from(systems) {
        Ok([only]) => Ok(only),
        Err(several) => Err(Fault::SeveralSystems(several.iter().map(|(path, _)| one_line(path)).collect())),
    }
}

impl Power for Redfish {
    async fn read_power(&mut self) -> Result<PowerReading, Fault> {
        let (path, system) = self.system().await?;
        system.power().ok_or_else(|| Fault::Busy {
            request: format!("the power state of {}", one_line(&path)),
            why: format!("it reports {}", system.power_state.as_deref().map_or("none".into(), one_line)),
        })
    }

    async fn request_power(&mut self, action: PowerAction) -> Result<(), Fault> {
        // Never PushPowerButton: it toggles, so its effect would rest on a state that may have changed.
        let wanted: &[&str] = match action {
            PowerAction::On => &["On", "ForceOn"],
            PowerAction::Off => &["ForceOff"],
            PowerAction::SoftOff => &["GracefulShutdown"],
        };
        let unsupported = || Fault::Unsupported(format!("the reset type {}", wanted.join(" or ")));
        let (_, system) = self.system().await?;
        let reset = system.reset().ok_or_else(unsupported)?;
        let target = reset.target.as_ref().ok_or_else(unsupported)?;
        let allowed = self.reset_types(reset).await?;
        let kind = wanted.iter().find(|kind| allowed.permits(kind)).ok_or_else(unsupported)?;
        let reply = self.client.post(target, &json!({ "ResetType": kind })).await?;
        // Unless it faults the request itself, a 400 means "already there" or "still settling".
        if reply.status == StatusCode::BAD_REQUEST && !reply.mentions("ActionParameter") {
            return Err(reply.into_busy());
        }
        reply.success().map(drop)
    }
}

impl Boot for Redfish {
    async fn read_boot(&mut self) -> Result<BootReading, Fault> {
        Ok(self.boot_resource().await?.1.reading())
    }

    async fn request_boot(&mut self, request: BootRequest) -> Result<Option<String>, Fault> {
        let (path, boot) = self.boot_resource().await?;
        let duration = schema::duration_name(request.persistent);
        if !boot.durations.permits(duration) {
            let why = format!("{duration} is not among its allowed values");
            return Err(Fault::Refused { request: "the boot override".into(), why });
        }
        // Some BMCs reset a property that is left out, or insist on all three; others refuse the mode.
        let mode = request.mode.or(boot.reading().mode);
        let mut reply = self.client.patch(&path, &boot_patch(request, mode)).await?;
        if mode.is_some() && reply.status.is_client_error() && reply.mentions(MODE_PROPERTY) {
            reply = self.client.patch(&path, &boot_patch(request, None)).await?;
        }
        reply.success().map(|_| None)
    }
}

fn boot_patch(request: BootRequest, mode: Option<BootMode>) -> Value {
    let mut boot = json!({
        "BootSourceOverrideTarget": schema::device_name(request.device),
        "BootSourceOverrideEnabled": schema::duration_name(request.persistent),
    });
    if let Some(mode) = mode {
        boot[MODE_PROPERTY] = schema::mode_name(mode).into();
    }
    json!({ "Boot": boot })
}

impl Describe for Redfish {
    async fn report(&mut self) -> Result<Report, Fault> {
        let version = self.client.root().await?.redfish_version.unwrap_or_default();
        let systems = self.systems().await?.iter().map(|(path, system)| system.report(path)).collect();
        Ok(Report { protocol: one_line(&format!("Redfish {version}")), firmware: None, systems })
    }

    async fn identity(&mut self) -> Result<Identity, Fault> {
        Ok(self.system().await?.1.identity())
    }
}
