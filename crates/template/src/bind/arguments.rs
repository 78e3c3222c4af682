//! Chooses each parameter's value: what is supplied, else the environment's, else the default.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::Value;
use undercroft_yaml::Span;

use super::{Argument, Scope, Slot};
use crate::diagnostic::{Problem, Problems};
use crate::environment::Setting;
use crate::parameters::{Declaration, Fallback, Type};
use crate::{Bundle, Expr, python, room};

pub(super) enum Supplied<'a> {
    /// By the user, for the root.
    Given(&'a BTreeMap<String, Value>),
    /// As the properties of the resource at this span.
    Passed(&'a IndexMap<String, Argument>, Span),
}

/// Fills in the scope's parameters, and returns the defaults that remain to be computed.
pub(super) fn assign<'a>(
    bundle: &Bundle,
    supplied: &Supplied<'_>,
    scope: &mut Scope<'a>,
    errors: &mut Problems,
) -> IndexMap<&'a str, &'a Expr> {
    check_names(bundle, supplied, scope, errors);
    let mut computed = IndexMap::new();
    for (name, declared) in &scope.template.parameters {
        if errors.note(room::check(0, declared.span)).is_none() {
            break;
        }
        let slot = match (chosen(bundle, supplied, scope, name, declared), &declared.default) {
            (Some(slot), _) => slot,
            (None, Some(Fallback::Value(value))) => Ok(Slot::Known(value.clone())),
            (None, Some(Fallback::Computed { expr, .. })) => {
                computed.insert(name.as_str(), expr);
                Ok(Slot::Unknown)
            }
            (None, None) => match supplied {
                Supplied::Given(_) => Err(Problem::new(
                    declared.span,
                    format!("parameter `{name}` has no default and was not given"),
                )
                .help(format!("pass -P {name}=VALUE"))),
                Supplied::Passed(..) => continue,
            },
        };
        scope.parameters.extend(errors.note(slot).map(|slot| (name.as_str(), slot)));
    }
    computed
}

/// Refuses what the template has no parameter for, and a resource that lacks properties.
fn check_names(bundle: &Bundle, supplied: &Supplied<'_>, scope: &Scope<'_>, errors: &mut Problems) {
    let declared = &scope.template.parameters;
    let mut check = |name: &String, at: Span, what: &str| {
        if !declared.contains_key(name) && errors.wants(at) {
            errors.add(
                Problem::new(at, format!("{what} `{name}`")).suggest(name, scope.template.parameter_names()),
            );
        }
    };
    match supplied {
        Supplied::Given(given) => {
            let set = bundle.environment.parameters.iter().map(|(name, setting)| (name, setting.span));
            for (name, at) in given.keys().map(|name| (name, Span::NOWHERE)).chain(set) {
                check(name, at, "the template has no parameter");
            }
        }
        Supplied::Passed(arguments, at) => {
            for (name, argument) in *arguments {
                check(name, argument.span, "this type's template has no parameter for the property");
            }
            let is_set =
                |name| arguments.contains_key(name) || bundle.environment.defaults.contains_key(name);
            let missing =
                declared.iter().filter(|(name, found)| found.default.is_none() && !is_set(name.as_str()));
            let missing: Vec<String> = missing.map(|(name, _)| format!("`{name}`")).collect();
            if !missing.is_empty() {
                let message = format!("this resource lacks a required property: {}", missing.join(", "));
                errors.add(Problem::new(*at, message).help("set it here, or under parameter_defaults"));
            }
        }
    }
}

/// The value that overrides the template's default, if there is one.
fn chosen(
    bundle: &Bundle,
    supplied: &Supplied<'_>,
    scope: &Scope<'_>,
    name: &str,
    declared: &Declaration,
) -> Option<Result<Slot, Problem>> {
    let environment = &bundle.environment;
    let from_environment = |setting: &Setting| {
        // Whoever prints a diagnostic shows its line, which must not be one that holds a secret.
        let at = if bundle.hidden.contains(name) { declared.span } else { setting.span };
        declared.accept_unquoted(&format!("the environment's value for `{name}`"), &setting.value, at)
    };
    let value = match supplied {
        Supplied::Given(given) => (given.get(name).filter(|value| !value.is_null()))
            .map(|value| declared.accept(&format!("parameter `{name}`"), value))
            .or_else(|| environment.parameters.get(name).map(from_environment)),
        Supplied::Passed(arguments, _) => match arguments.get(name) {
            Some(Argument { value: None, .. }) => return Some(Ok(Slot::Unknown)),
            Some(Argument { value: Some(value), span }) => Some(passed(scope, name, declared, value, *span)),
            None => None,
        },
    };
    value.or_else(|| environment.defaults.get(name).map(from_environment)).map(|value| value.map(Slot::Known))
}

fn passed(
    scope: &Scope<'_>,
    name: &str,
    declared: &Declaration,
    value: &Value,
    at: Span,
) -> Result<Value, Problem> {
    let subject = format!("property `{name}`");
    match (declared.kind, value) {
        (Type::String, Value::Array(_) | Value::Object(_)) => {
            Err(Problem::new(at, format!("{subject} must be a string, not a list or a mapping")))
        }
        (Type::List, Value::Array(items)) => scope.accept(declared, &subject, &joined(items).into(), at),
        _ => scope.accept(declared, &subject, value, at),
    }
}

/// Heat passes a list as text with commas, and a list of mappings in the form that
/// `Fn::MemberListToMap` reads.
fn joined(items: &[Value]) -> String {
    let texts = items.iter().enumerate().flat_map(|(index, item)| match item {
        Value::Object(entries) => entries
            .iter()
            .map(|(key, value)| format!(".member.{index}.{key}={}", python::str(value)))
            .collect(),
        Value::Null => vec![String::new()],
        _ => vec![python::str(item)],
    });
    texts.collect::<Vec<_>>().join(",")
}
