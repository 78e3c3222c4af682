//! Each resource type's properties, checked and put into the form that the planner and the engine use.

mod catalog;
mod config;
mod named;
mod network;
mod random;
mod server;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use undercroft_model::{CTLPLANE, Flavor, Key};
use undercroft_template::has_room;

pub(crate) use self::named::DISKS;
pub(crate) use self::network::{NetSpec, SubnetSpec, Tag};
pub(crate) use self::random::Recipe;
pub(crate) use self::server::{Format, Nic, Policy, Server};
use crate::error::suggest;
use crate::fabric::Request;
use crate::given::{Given, Read, Remark};
use crate::kinds::Kind;
use crate::plan::Inventory;
use crate::record::{Record, Records, Version};
use crate::signal::MOST_SIGNALS;

/// Heat's limit: twelve hours.
const LONGEST_WAIT: u32 = 43_200;

/// Policies and the resources that they allow are held by their paths, and other resources by their ids.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Spec {
    Server(Box<Server>),
    KeyPair {
        key: Key,
        private_key: Option<String>,
    },
    Flavor(Flavor),
    Stack {
        arn: String,
        outputs: BTreeMap<String, Outcome>,
    },
    /// `removed` holds the names that are not to be used again.
    Group {
        members: Vec<String>,
        removed: BTreeSet<String>,
    },
    AccessPolicy {
        allowed: BTreeSet<String>,
    },
    User {
        policies: Vec<String>,
    },
    /// `stack_name` is that of the nested stack which holds the key, or the root's.
    AccessKey {
        user: String,
        stack_name: String,
    },
    WaitCondition {
        handle: String,
        count: u32,
        timeout: u32,
    },
    Random(Recipe),
    Value {
        value: Value,
    },
    Config {
        text: String,
    },
    Net(NetSpec),
    Subnet(Box<SubnetSpec>),
    Port {
        requests: Vec<Request>,
    },
    FloatingIp {
        request: Request,
        port: Option<String>,
    },
    Association {
        floating_ip: String,
        port: String,
    },
    Router {
        gateway: Option<String>,
    },
    RouterInterface {
        subnet: Option<String>,
    },
    /// Nothing but a reference and Metadata.
    Plain,
}

/// How an output has come out.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Unknown,
    Known(Value),
    Failed(String),
}

/// All that a resource's properties may refer to.
pub(crate) struct Context<'a> {
    /// The resources that come before this one.
    pub(crate) made: &'a Records,
    pub(crate) prefix: &'a str,
    /// The names in this resource's template.
    pub(crate) siblings: &'a HashSet<String>,
    pub(crate) stack_name: &'a str,
    /// This resource's generated name.
    pub(crate) label: &'a str,
    /// This resource before this pass.
    pub(crate) before: &'a Record,
    /// `None` when there is no site to ask.
    pub(crate) inventory: Option<&'a Inventory>,
    pub(crate) warnings: RefCell<Vec<Remark>>,
}

impl Context<'_> {
    fn warn(&self, given: &Given, key: &str, words: &str) {
        self.warnings.borrow_mut().push(given.remark(key, words));
    }

    /// The resource of this stack that the property `key` refers to.
    fn target(&self, given: &Given, key: &str, what: &str, fits: fn(Kind) -> bool) -> Read<&Version> {
        let target = self.made.referenced(&given.required(key)?).filter(|target| fits(target.kind));
        target.map_or_else(|| given.wrong(key, &format!("takes a reference to {what} of this stack")), Ok)
    }
}

impl Spec {
    /// For every kind but the containers, whose members the planner has to make.
    pub(crate) fn read(kind: Kind, given: &Given, context: &Context) -> Read<Self> {
        if kind.is_server() {
            return Ok(Self::Server(Box::new(Server::read(kind, given, context)?)));
        }
        given.arguments.keys().try_for_each(|key| given.value(key).map(drop))?;
        Ok(match kind {
            Kind::KeyPair => catalog::key_pair(given, context)?,
            Kind::Flavor => Self::Flavor(catalog::flavor(given, context)?),
            Kind::AccessPolicy => Self::AccessPolicy { allowed: allowed_resources(given, context)? },
            Kind::User => Self::User { policies: policies(given, context)? },
            Kind::AccessKey => Self::AccessKey {
                user: context.target(given, "UserName", "an AWS::IAM::User", |k| k == Kind::User)?.id.clone(),
                stack_name: context.stack_name.to_owned(),
            },
            Kind::WaitCondition => wait_condition(given, context, ["Handle", "Count", "Timeout"])?,
            Kind::HotWaitCondition => wait_condition(given, context, ["handle", "count", "timeout"])?,
            Kind::HotHandle => {
                given.choice("signal_transport", &["TOKEN_SIGNAL", "HEAT_SIGNAL", "CFN_SIGNAL"])?;
                Self::Plain
            }
            Kind::RandomString => Self::Random(Recipe::read(given)?),
            Kind::Value => Self::Value { value: typed_value(given)? },
            Kind::CloudConfig => Self::Config { text: config::cloud_config(given)? },
            Kind::SoftwareConfig => Self::Config { text: given.text("config")?.unwrap_or_default() },
            Kind::MultipartMime => Self::Config { text: config::multipart(given, context)? },
            Kind::Net => Self::Net(NetSpec::read(given)?),
            Kind::ProviderNet => Self::Net(NetSpec::read_provider(given)?),
            Kind::Subnet => Self::Subnet(Box::new(SubnetSpec::read(given, context)?)),
            Kind::Port => network::port(given)?,
            Kind::FloatingIp => network::floating_ip(given)?,
            Kind::FloatingIpAssociation => network::association(given, context)?,
            Kind::Router => network::router(given)?,
            Kind::RouterInterface => network::router_interface(given, context)?,
            Kind::VirtualAddress => Self::Port {
                requests: vec![Request { network: Some(CTLPLANE.into()), ..Request::default() }],
            },
            // TripleO gives a launch configuration dummies, so only a group that uses it looks them up.
            _ => Self::Plain,
        })
    }

    pub(crate) fn is_catalog_entry(&self) -> bool {
        matches!(self, Self::KeyPair { .. } | Self::Flavor(_))
    }

    /// The addresses that the resource holds for itself.
    pub(crate) fn requests(&self) -> Option<Vec<&Request>> {
        match self {
            Self::Port { requests } => Some(requests.iter().collect()),
            Self::FloatingIp { request, .. } => Some(vec![request]),
            Self::Server(server) => Some(
                (server.nics.iter())
                    .filter_map(|nic| if let Nic::Own(request) = nic { Some(request) } else { None })
                    .collect(),
            ),
            _ => None,
        }
    }
}

fn allowed_resources(given: &Given, context: &Context) -> Read<BTreeSet<String>> {
    let names = given.texts("AllowedResources")?;
    if let Some(stray) = names.iter().find(|name| !context.siblings.contains(*name)) {
        let mistake =
            given.remark("AllowedResources", &format!("names {stray}, which is not in the template"));
        return Err(mistake.help(suggest(stray, context.siblings.iter().map(String::as_str))).into());
    }
    Ok(names.iter().map(|name| format!("{}{name}", context.prefix)).collect())
}

fn policies(given: &Given, context: &Context) -> Read<Vec<String>> {
    let path = |name: String| {
        let path = format!("{}{name}", context.prefix);
        match context.made.named(&path).and_then(Record::target) {
            Some(policy) if policy.kind == Kind::AccessPolicy => Ok(path),
            _ => given.wrong("Policies", "takes a reference to an OS::Heat::AccessPolicy of this template"),
        }
    };
    given.texts("Policies")?.into_iter().map(path).collect()
}

fn wait_condition(given: &Given, context: &Context, [handle, count, timeout]: [&str; 3]) -> Read<Spec> {
    let Some(timeout) = given.number(timeout, 1..=LONGEST_WAIT)? else {
        return given.wrong(timeout, "must not be empty");
    };
    Ok(Spec::WaitCondition {
        count: given.number(count, 1..=MOST_SIGNALS)?.unwrap_or(1),
        handle: context.target(given, handle, "a wait condition handle", Kind::is_handle)?.id.clone(),
        timeout,
    })
}

/// The memory that `text` takes once it is read as a value of this type.
fn parsed_bytes(kind: &str, text: &str) -> usize {
    match kind {
        "json" => undercroft_memory::json_bytes(text.as_bytes()),
        "comma_delimited_list" => text.matches(',').count() * 2 * size_of::<Value>(),
        _ => 0,
    }
}

fn typed_value(given: &Given) -> Read<Value> {
    let value = given.value("value")?.cloned().unwrap_or_default();
    let types = ["", "string", "number", "comma_delimited_list", "json", "boolean"];
    Ok(match (given.choice("type", &types)?, value) {
        (kind, Value::String(text)) if !has_room(2 * parsed_bytes(kind, &text), given.span) => {
            return given.wrong("value", "is too large");
        }
        ("string", _) => given.text("value")?.unwrap_or_default().into(),
        ("number", _) => given.parsed::<serde_json::Number>("value", "a number")?.unwrap_or(0.into()).into(),
        ("boolean", _) => given.flag("value")?.unwrap_or_default().into(),
        ("comma_delimited_list", Value::String(text)) => text.split_terminator(',').collect(),
        ("comma_delimited_list", _) => given.list("value")?.into(),
        ("json", Value::String(text)) => {
            let value = serde_json::from_str(&text).ok().filter(crate::plan::is_shallow);
            value.map_or_else(|| given.wrong("value", "must be JSON"), Ok)?
        }
        ("json", Value::Number(_) | Value::Bool(_)) => {
            return given.wrong("value", "must be a mapping or a list");
        }
        (_, value) => value,
    })
}
