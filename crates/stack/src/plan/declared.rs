//! A resource as a template or a group declares it, before anything is decided.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Map, Value};
use undercroft_template::{Bound, Expr, Identity, Resource, Span};
use uuid::Uuid;

use super::remarks::Remarks;
use crate::given::{Given, Remark};
use crate::kinds::Kind;
use crate::packed::Packed;
use crate::record::{Grant, Version};

/// Heat's limit, which leaves room for a domain.
const SERVER_NAME_CHARS: usize = 53;

/// A template or a group in the stack.
pub(super) struct Scope {
    /// The path of its resource with a slash, or nothing for the root.
    pub(super) prefix: String,
    pub(super) identity: Identity,
    pub(super) names: HashSet<String>,
    /// What its own resource depends on.
    pub(super) depends_on: Vec<String>,
}

/// A resource with its properties evaluated.
pub(super) struct Declared<'a> {
    pub(super) path: String,
    pub(super) type_name: String,
    pub(super) type_span: Span,
    pub(super) given: Given,
    pub(super) metadata: Metadata<'a>,
    pub(super) depends_on: Vec<String>,
    /// Where it was written, unless it is the member of a group.
    pub(super) source: Option<(&'a Bound<'a>, &'a Resource)>,
}

pub(super) enum Metadata<'a> {
    /// Evaluated last, since it may read the resource's own attributes.
    Written(&'a Bound<'a>, &'a Expr),
    Given(Option<Value>),
}

/// Whether the names are in order. Those that have an older spelling get today's.
pub(super) fn check_properties(kind: Kind, given: &mut Given, remarks: &mut Remarks) -> bool {
    if matches!(kind, Kind::Nested | Kind::Nothing) {
        return true;
    }
    let written = std::mem::take(&mut given.arguments).into_iter();
    given.arguments = written.map(|(key, value)| (kind.property_name(&key).to_owned(), value)).collect();
    let schema = kind.schema();
    let known =
        [schema.required, schema.optional, schema.ignored].into_iter().flat_map(str::split_whitespace);
    let mut mistakes = given.strays(known, &kind.to_string());
    let missing = schema.required.split_whitespace().filter(|key| !given.arguments.contains_key(*key));
    let missing = Vec::from_iter(missing).join(" and ");
    if !missing.is_empty() {
        mistakes
            .push(Remark::new(given.span, format!("{} needs {missing} in its properties", given.subject)));
    }
    for key in schema.ignored.split_whitespace() {
        let asks =
            |value: &Value| *value != false && *value != "" && value.as_array().is_none_or(|a| !a.is_empty());
        if matches!(given.value(key), Ok(Some(value)) if asks(value)) {
            remarks.warn(given.remark(key, &format!("has no effect on {kind} here, and is ignored")));
        }
        given.arguments.shift_remove(key);
    }
    let sound = mistakes.is_empty();
    mistakes.into_iter().for_each(|mistake| remarks.mistake(mistake));
    sound
}

/// A version with a new identity, and nothing worked out yet.
pub(super) fn blank(scope: &Scope, declared: &Declared, kind: Kind) -> Version {
    let (uuid, name) = (Uuid::new_v4(), &declared.path[scope.prefix.len()..]);
    let most = if kind.is_server() { SERVER_NAME_CHARS } else { 255 };
    let label = physical_name(&scope.identity.stack_name, name, uuid, most);
    let (id, label) = match kind {
        Kind::AccessKey => (uuid.simple().to_string(), label),
        Kind::AccessPolicy => (label, name.to_owned()),
        Kind::User | Kind::LaunchConfiguration | Kind::WaitCondition => (label.clone(), label),
        _ => (uuid.to_string(), label),
    };
    let (mut properties, mut unknown) = (Map::with_capacity(declared.given.arguments.len()), BTreeSet::new());
    for (key, argument) in &declared.given.arguments {
        match &argument.value {
            None => drop(unknown.insert(key.clone())),
            Some(Value::Null) => {}
            Some(Value::Number(name)) if key == "name" => {
                drop(properties.insert(key.clone(), name.to_string().into()))
            }
            Some(value) => drop(properties.insert(key.clone(), value.clone())),
        }
    }
    Version {
        id,
        label,
        kind,
        type_name: declared.type_name.clone(),
        properties,
        metadata: Packed::of(&Map::new()),
        unknown,
        retain: false,
        spec: None,
        grant: Grant::default(),
    }
}

/// Heat's `STACK-RESOURCE-RANDOM`. When it is too long, the stack's name gives way.
fn physical_name(stack: &str, resource: &str, id: Uuid, most: usize) -> String {
    let random = &id.simple().to_string()[20..];
    let room = most.saturating_sub(random.len() + 2);
    let stack: String = stack.chars().take(room.saturating_sub(resource.chars().count()).max(2)).collect();
    let resource: String = resource.chars().take(room.saturating_sub(stack.chars().count())).collect();
    format!("{stack}-{resource}-{random}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_stack_name_gives_way_to_the_servers_own() {
        let name = super::physical_name(&"s".repeat(200), "NovaCompute17", uuid::Uuid::max(), 53);
        assert!(name.len() == 53 && name.ends_with("s-NovaCompute17-ffffffffffff"), "{name}");
    }
}
