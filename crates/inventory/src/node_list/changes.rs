//! A node as the report shows it, with what has changed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use undercroft_model::import::{Action, Bmc, Change, ImportedNode};
use undercroft_model::{MASK, Node, Port, is_secret};

pub(super) fn summary(line: usize, node: &Node, stored: Option<&Node>) -> ImportedNode {
    let changes = stored.map(|stored| changes(stored, node)).unwrap_or_default();
    let bmc = node.settings.bmc().ok().flatten().map(|access| Bmc {
        protocol: node.settings.driver,
        address: access.url.host.trim_matches(['[', ']']).into(),
        port: access.url.port,
        url: access.url.to_string(),
        user: Some(access.user).filter(|user| !user.is_empty()),
    });
    ImportedNode {
        line,
        action: match stored {
            None => Action::Add,
            Some(_) if changes.is_empty() => Action::Keep,
            Some(_) => Action::Change,
        },
        uuid: stored.map(|stored| stored.id),
        name: node.settings.name.clone(),
        provision_state: node.state,
        macs: node.ports.iter().map(|port| port.mac).collect(),
        bmc,
        changes,
    }
}

/// Whether the key, or one anywhere in its value, is a secret's.
pub(super) fn holds_secret(key: &str, value: &Value) -> bool {
    is_secret(key)
        || match value {
            Value::Object(entries) => entries.iter().any(|(key, value)| holds_secret(key, value)),
            Value::Array(items) => items.iter().any(|item| holds_secret("", item)),
            _ => false,
        }
}

fn changes(old: &Node, new: &Node) -> Vec<Change> {
    if old.settings == new.settings && old.ports == new.ports {
        return Vec::new();
    }
    let (old, new) = (fields(old), fields(new));
    let change = |field: &String| {
        let shown = |value: &Value| match value {
            _ if holds_secret(field, value) => MASK.to_owned(),
            Value::String(text) => text.clone(),
            value => value.to_string(),
        };
        let (from, to) = (old.get(field), new.get(field));
        (from != to).then(|| Change { field: field.clone(), from: from.map(shown), to: to.map(shown) })
    };
    BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter().filter_map(change).collect()
}

fn fields(node: &Node) -> BTreeMap<String, Value> {
    let mut fields =
        BTreeMap::from_iter(node.ports.iter().map(|port| (format!("ports.{}", port.mac), role(port))));
    let Value::Object(settings) = json!(node.settings) else { return fields };
    for (key, value) in settings {
        match value {
            Value::Null => {}
            Value::Object(section) => {
                fields.extend(section.into_iter().map(|(inner, value)| (format!("{key}.{inner}"), value)));
            }
            value => fields.extend([(key, value)]),
        }
    }
    fields
}

fn role(port: &Port) -> Value {
    let boots = if port.pxe_enabled { "may boot" } else { "may not boot" };
    port.physical_network.as_ref().map_or_else(|| boots.into(), |wire| format!("{boots}, on {wire}").into())
}
