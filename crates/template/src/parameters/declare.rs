//! Reads an entry of a CFN template's Parameters section.

use serde_json::Value;
use undercroft_yaml::{Entry, Kind, Node};

use super::{Constraint, Declaration, Type};
use crate::diagnostic::{Problem, Problems};
use crate::python;

const KEYS: &[&str] = &[
    "Type",
    "Default",
    "Description",
    "NoEcho",
    "AllowedValues",
    "AllowedPattern",
    "MinLength",
    "MaxLength",
    "MinValue",
    "MaxValue",
    "ConstraintDescription",
];

const TYPES: [(&str, Type); 5] = [
    ("String", Type::String),
    ("Number", Type::Number),
    ("CommaDelimitedList", Type::List),
    ("Json", Type::Json),
    ("Boolean", Type::Boolean),
];

pub(crate) fn declare(
    parameter: &Entry,
    errors: &mut Problems,
    warnings: &mut Problems,
) -> Option<Declaration> {
    let (name, body) = (&parameter.key, &parameter.value);
    errors.check_keys(body, "parameter key", KEYS);
    let kind = errors.note(kind(parameter))?;
    let fields = body.as_map()?.iter().filter(|field| !field.value.is_null());
    let mut declaration = Declaration {
        span: parameter.key_span,
        hidden: errors.note(hidden(body))?,
        kind,
        default: None,
        constraints: fields.filter_map(|field| errors.note(constraint(field, kind))?).collect(),
        explanation: body.get("ConstraintDescription").and_then(Node::text).map(str::to_owned),
    };
    if let Some(default) = body.get("Default").filter(|default| !default.is_null()) {
        declaration.default =
            errors.note(declaration.accept(&format!("the default of `{name}`"), &default.to_json()));
        if let Some(surprise) = surprise(default).filter(|_| kind == Type::String) {
            warnings.add(Problem::new(parameter.key_span, format!("the default of `{name}` {surprise}")));
        }
    }
    Some(declaration)
}

fn kind(parameter: &Entry) -> Result<Type, Problem> {
    let names = TYPES.map(|(name, _)| name);
    let Some(node) = parameter.value.get("Type") else {
        return Err(Problem::new(parameter.key_span, format!("parameter `{}` has no Type", parameter.key))
            .help(format!("give it one of: {}", names.join(", "))));
    };
    let written = node.as_str().ok_or_else(|| Problem::wrong_type(node, "Type", "a string"))?;
    let found = TYPES.into_iter().find_map(|(name, kind)| (name == written).then_some(kind));
    found.ok_or_else(|| {
        Problem::new(node.span(), format!("unknown parameter type `{written}`")).suggest(written, names)
    })
}

fn hidden(body: &Node) -> Result<bool, Problem> {
    let Some(node) = body.get("NoEcho") else { return Ok(false) };
    python::boolean(&node.to_json()).ok_or_else(|| Problem::new(node.span(), "NoEcho must be true or false"))
}

/// The constraint that `field` states, if it is one.
fn constraint(field: &Entry, kind: Type) -> Result<Option<Constraint>, Problem> {
    let (key, node) = (&*field.key, &field.value);
    let invalid = |why: &str| Problem::new(node.span(), format!("{key} {why}"));
    let number = || python::number(&node.to_json());
    let length = || number().and_then(|n| n.as_u64()).ok_or_else(|| invalid("must be a whole number"));
    let bound = || number().and_then(|n| n.as_f64()).ok_or_else(|| invalid("must be a number"));
    let constraint = match key {
        "MinLength" => Constraint::MinLength(length()?),
        "MaxLength" => Constraint::MaxLength(length()?),
        "MinValue" => Constraint::MinValue(bound()?),
        "MaxValue" => Constraint::MaxValue(bound()?),
        "AllowedValues" => Constraint::OneOf(choices(node, kind)?),
        "AllowedPattern" => {
            let pattern = node.as_str().ok_or_else(|| Problem::wrong_type(node, key, "a string"))?;
            Constraint::pattern(pattern)
                .map_err(|why| invalid(&format!("is not a regular expression: {why}")))?
        }
        _ => return Ok(None),
    };
    if !constraint.applies_to(kind) {
        return Err(Problem::new(
            field.key_span,
            format!("{key} does not apply to a parameter of this type"),
        ));
    }
    Ok(Some(constraint))
}

fn choices(node: &Node, kind: Type) -> Result<Vec<Value>, Problem> {
    let items = node.as_list().ok_or_else(|| Problem::wrong_type(node, "AllowedValues", "a list"))?;
    let kind = if kind == Type::List { Type::String } else { kind };
    let choice = |item: &Node| {
        kind.coerce(&item.to_json())
            .map_err(|rule| Problem::new(item.span(), format!("this allowed value {rule}")))
    };
    items.iter().map(choice).collect()
}

/// How a string parameter's default turns into something that its author hardly meant.
fn surprise(default: &Node) -> Option<&'static str> {
    match default.kind() {
        Kind::Number(_, written) if **written != python::str(&default.to_json()) => {
            Some("is read as a number, which changes its text; put it in quotes")
        }
        Kind::List(_) | Kind::Map(_) => {
            Some("is not a string and becomes its printed form; defaults are never evaluated")
        }
        _ => None,
    }
}
