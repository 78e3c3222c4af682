//! Each resource type's properties, evaluated and checked.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use undercroft_model::CTLPLANE;

use crate::error::suggest;
use crate::kinds::Kind;
use crate::properties::{Properties, Unready};
use crate::record::{Record, Records};
use crate::wait::MOST_SIGNALS;

/// Heat's limit, which leaves room for a domain.
const SERVER_NAME_CHARS: usize = 53;
/// Heat's limit: twelve hours.
const LONGEST_WAIT: u32 = 43_200;

/// Other resources are held by their names in the template.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Spec {
    Server(ServerSpec),
    AccessPolicy {
        allowed: Vec<String>,
    },
    User {
        policies: Vec<String>,
    },
    /// `user` is the user's physical name.
    AccessKey {
        user: String,
    },
    WaitCondition {
        handle: String,
        count: u32,
        timeout: u32,
    },
    /// Nothing but a reference and Metadata.
    Plain,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ServerSpec {
    pub(crate) name: String,
    pub(crate) meta: Map<String, Value>,
    pub(crate) user_data: Option<String>,
    pub(crate) raw_user_data: bool,
}

impl Spec {
    pub(crate) fn read(record: &Record, given: &Properties, records: &Records) -> Result<Self, Unready> {
        let referenced = |key: &str, reference: &str, what: &str, fits: fn(Kind) -> bool| {
            let target = records.referenced(reference).filter(|target| fits(target.kind));
            target.ok_or_else(|| given.wrong(key, &format!("takes a Ref to {what} of this stack")))
        };
        Ok(match record.kind {
            Kind::Server => Self::Server(ServerSpec::read(record, given)?),
            Kind::AccessPolicy => Self::AccessPolicy { allowed: allowed_resources(given, records)? },
            Kind::User => {
                let policies = given.names("Policies")?;
                for policy in &policies {
                    referenced("Policies", policy, "an OS::Heat::AccessPolicy", |kind| {
                        kind == Kind::AccessPolicy
                    })?;
                }
                Self::User { policies }
            }
            Kind::AccessKey => {
                let user = given.required("UserName")?;
                referenced("UserName", &user, "an AWS::IAM::User", |kind| kind == Kind::User)?;
                Self::AccessKey { user }
            }
            Kind::WaitCondition => {
                let handle = referenced(
                    "Handle",
                    &given.required("Handle")?,
                    "a wait condition handle",
                    Kind::is_handle,
                )?;
                let timeout = given.number("Timeout", 1..=LONGEST_WAIT)?;
                Self::WaitCondition {
                    handle: handle.name.clone(),
                    count: given.number("Count", 1..=MOST_SIGNALS)?.unwrap_or(1),
                    timeout: timeout.ok_or_else(|| given.wrong("Timeout", "must not be empty"))?,
                }
            }
            Kind::LaunchConfiguration => {
                // TripleO gives dummies here, so they are evaluated but never looked up.
                given.resource.properties.keys().try_for_each(|key| given.text(key).map(drop))?;
                Self::Plain
            }
            Kind::Handle | Kind::UpdateHandle => Self::Plain,
        })
    }
}

fn allowed_resources(given: &Properties, records: &Records) -> Result<Vec<String>, Unready> {
    let allowed = given.names("AllowedResources")?;
    let Some(stray) = allowed.iter().find(|name| records.named(name).is_none()) else { return Ok(allowed) };
    let mistake = given.mistake("AllowedResources", &format!("names {stray}, which is not in the template"));
    let help = Some(suggest(stray, records.all().iter().map(|record| record.name.as_str())));
    Err(Unready::Wrong(undercroft_template::Diagnostic { help, ..mistake }))
}

impl ServerSpec {
    fn read(record: &Record, given: &Properties) -> Result<Self, Unready> {
        given.choice("image_update_policy", &["REPLACE", "REBUILD", "REBUILD_PRESERVE_EPHEMERAL"])?;
        if given.list("networks")?.iter().any(|item| *item != serde_json::json!({"network": CTLPLANE})) {
            return Err(
                given.wrong("networks", "may list only {network: ctlplane}, which every server is on")
            );
        }
        // Nova keeps these values as text.
        let as_text = |(key, value): (String, Value)| {
            (key, if value.is_string() { value } else { value.to_string().into() })
        };
        let generated = || {
            physical_name(&given.blueprint.stack_name, &record.name, &record.physical_id, SERVER_NAME_CHARS)
        };
        Ok(Self {
            name: given.text("name")?.unwrap_or_else(generated),
            meta: given.mapping("metadata")?.into_iter().map(as_text).collect(),
            user_data: given.text("user_data")?,
            raw_user_data: given.choice("user_data_format", &["HEAT_CFNTOOLS", "RAW"])?.as_deref()
                == Some("RAW"),
        })
    }
}

/// Heat's `STACK-RESOURCE-RANDOM`, from the end of `id`. When it is too long, the stack's name gives way.
pub(crate) fn physical_name(stack: &str, resource: &str, id: &str, most: usize) -> String {
    let random = id.rsplit('-').next().unwrap_or_default();
    let room = most.saturating_sub(random.len() + 2);
    let stack: String = stack.chars().take(room.saturating_sub(resource.chars().count()).max(2)).collect();
    let resource: String = resource.chars().take(room.saturating_sub(stack.len())).collect();
    format!("{stack}-{resource}-{random}")
}
