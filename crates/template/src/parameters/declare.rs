//! Reads a parameter's declaration, all but its default.

use undercroft_yaml::{Entry, Node};

use super::constraint::{Constraint, Rule, whole};
use super::{Declaration, Type, custom};
use crate::diagnostic::{Problem, Problems};
use crate::python;
use crate::read::field;
use crate::version::Version;

const CFN_KEYS: &[&str] = &[
    "Type",
    "Default",
    "Description",
    "Label",
    "NoEcho",
    "AllowedValues",
    "AllowedPattern",
    "MinLength",
    "MaxLength",
    "MinValue",
    "MaxValue",
    "ConstraintDescription",
];
const HOT_KEYS: &[&str] =
    &["type", "default", "description", "label", "hidden", "immutable", "constraints", "tags", "schema"];
const CONSTRAINT_KEYS: &[&str] =
    &["length", "range", "modulo", "allowed_values", "allowed_pattern", "custom_constraint", "description"];

const TYPES: [Type; 5] = [Type::String, Type::Number, Type::List, Type::Json, Type::Boolean];
const CFN_TYPES: [&str; 5] = ["String", "Number", "CommaDelimitedList", "Json", "Boolean"];
const HOT_TYPES: [&str; 5] = ["string", "number", "comma_delimited_list", "json", "boolean"];

pub(crate) fn declare(parameter: &Entry, version: Version, errors: &mut Problems) -> Option<Declaration> {
    let body = &parameter.value;
    errors.check_keys(body, "parameter key", version.pick(CFN_KEYS, HOT_KEYS));
    if let Some(tags) = body.entry("tags") {
        errors.note(version.require(Version::Queens, "`tags`", tags.key_span));
    }
    let kind = errors.note(kind(parameter, version))?;
    let mut constraints = Vec::new();
    let (groups, explanation_key) = match field(body, "constraints") {
        Some(list) if version.is_hot() => {
            let wrong_type = || Problem::wrong_type(list, "constraints", "a list");
            (errors.note(list.as_list().ok_or_else(wrong_type))?, "description")
        }
        _ => (version.pick(std::slice::from_ref(body), &[]), "ConstraintDescription"),
    };
    // A short pattern can compile to megabytes.
    for group in groups.iter().take_while(|group| crate::room::has_room(0, group.span())) {
        if version.is_hot() {
            check_constraint(group, errors);
        }
        let explanation = group.get(explanation_key).and_then(Node::text);
        for entry in group.as_map().unwrap_or_default().iter().filter(|entry| !entry.value.is_null()) {
            let rules = errors.note(rules(entry, kind, version)).into_iter().flatten();
            constraints
                .extend(rules.map(|rule| Constraint { rule, explanation: explanation.map(str::to_owned) }));
        }
    }
    Some(Declaration {
        span: parameter.key_span,
        kind,
        hidden: errors.note(flag(body, version.pick("NoEcho", "hidden")))?,
        immutable: errors.note(flag(body, "immutable"))?,
        default: None,
        constraints,
    })
}

/// The hidden parameters of the template `root`, even if it has mistakes.
pub(crate) fn hidden_names(root: &Node) -> impl Iterator<Item = &str> {
    let declared =
        ["Parameters", "parameters"].into_iter().filter_map(|key| root.get(key)?.as_map()).flatten();
    let is_hidden = |body: &Node| ["NoEcho", "hidden"].iter().any(|key| flag(body, key).unwrap_or(true));
    declared.filter(move |entry| is_hidden(&entry.value)).map(|entry| &*entry.key)
}

fn kind(parameter: &Entry, version: Version) -> Result<Type, Problem> {
    let (key, names) = version.pick(("Type", CFN_TYPES), ("type", HOT_TYPES));
    let Some(node) = parameter.value.get(key) else {
        return Err(Problem::new(parameter.key_span, format!("parameter `{}` has no {key}", parameter.key))
            .help(format!("give it one of: {}", names.join(", "))));
    };
    let written = node.as_str().ok_or_else(|| Problem::wrong_type(node, key, "a string"))?;
    names.into_iter().zip(TYPES).find_map(|(name, kind)| (name == written).then_some(kind)).ok_or_else(|| {
        Problem::new(node.span(), format!("unknown parameter type `{written}`")).suggest(written, names)
    })
}

fn flag(body: &Node, key: &str) -> Result<bool, Problem> {
    let Some(node) = field(body, key) else { return Ok(false) };
    python::boolean(&node.to_json())
        .ok_or_else(|| Problem::new(node.span(), format!("{key} must be true or false")))
}

/// Checks the shape of an item of HOT's `constraints`.
fn check_constraint(item: &Node, errors: &mut Problems) {
    errors.check_keys(item, "constraint", CONSTRAINT_KEYS);
    let entries = item.as_map().unwrap_or_default();
    if entries.iter().all(|entry| &*entry.key == "description" || entry.value.is_null()) {
        errors.add(Problem::new(item.span(), "this item states no constraint"));
    }
    for (key, known) in
        [("length", ["min", "max"]), ("range", ["min", "max"]), ("modulo", ["step", "offset"])]
    {
        if let Some(limits) = item.get(key) {
            errors.check_keys(limits, &format!("{key} key"), &known);
        }
    }
}

/// The rules that `entry` states, if any.
fn rules(entry: &Entry, kind: Type, version: Version) -> Result<Vec<Rule>, Problem> {
    let (key, node) = (&*entry.key, &entry.value);
    let text = || node.as_str().ok_or_else(|| Problem::wrong_type(node, key, "a string"));
    let rules = match key {
        "MinLength" => vec![Rule::MinLength(length(node)?)],
        "MaxLength" => vec![Rule::MaxLength(length(node)?)],
        "MinValue" => vec![Rule::MinValue(number(node)?)],
        "MaxValue" => vec![Rule::MaxValue(number(node)?)],
        "length" => limits(entry, length, [Rule::MinLength, Rule::MaxLength])?,
        "range" => limits(entry, number, [Rule::MinValue, Rule::MaxValue])?,
        "modulo" => {
            vec![version.require(Version::Ocata, "`modulo`", entry.key_span).and_then(|()| modulo(entry))?]
        }
        "AllowedValues" | "allowed_values" => vec![choices(entry, kind)?],
        "AllowedPattern" | "allowed_pattern" => {
            vec![Rule::pattern(text()?).map_err(|why| {
                Problem::new(node.span(), format!("{key} is not a regular expression: {why}"))
            })?]
        }
        "custom_constraint" => custom::find(text()?, node.span())?.map(Rule::Custom).into_iter().collect(),
        _ => Vec::new(),
    };
    if !rules.iter().all(|rule| rule.applies_to(kind)) {
        return Err(Problem::new(
            entry.key_span,
            format!("{key} does not apply to a parameter of this type"),
        ));
    }
    Ok(rules)
}

fn length(node: &Node) -> Result<u64, Problem> {
    let length = python::number(&node.to_json()).and_then(|number| number.as_u64());
    length.ok_or_else(|| Problem::new(node.span(), "a length must be a whole number"))
}

fn number(node: &Node) -> Result<f64, Problem> {
    let number = python::number(&node.to_json()).and_then(|number| number.as_f64());
    number.ok_or_else(|| Problem::new(node.span(), "this limit must be a number"))
}

fn limits<T>(
    entry: &Entry,
    read: fn(&Node) -> Result<T, Problem>,
    rules: [fn(T) -> Rule; 2],
) -> Result<Vec<Rule>, Problem> {
    let stated = ["min", "max"].into_iter().zip(rules);
    let rules: Vec<Rule> = stated
        .filter_map(|(key, rule)| Some(read(field(&entry.value, key)?).map(rule)))
        .collect::<Result<_, _>>()?;
    if rules.is_empty() {
        return Err(Problem::new(entry.key_span, format!("{} needs a `min`, a `max` or both", entry.key)));
    }
    Ok(rules)
}

fn modulo(entry: &Entry) -> Result<Rule, Problem> {
    let read = |key| whole(&python::number(&entry.value.get(key)?.to_json())?.into());
    match (read("step"), read("offset")) {
        (Some(step), Some(offset))
            if offset.unsigned_abs() < step.unsigned_abs() && step.signum() * offset.signum() >= 0 =>
        {
            Ok(Rule::Modulo { step, offset })
        }
        _ => Err(Problem::new(
            entry.key_span,
            "modulo needs a whole `step`, and a smaller `offset` of the same sign",
        )),
    }
}

fn choices(entry: &Entry, kind: Type) -> Result<Rule, Problem> {
    let items =
        entry.value.as_list().ok_or_else(|| Problem::wrong_type(&entry.value, &entry.key, "a list"))?;
    let kind = if kind == Type::List { Type::String } else { kind };
    let choice = |item: &Node| match kind.coerce(&item.to_json(), item.span()) {
        Ok(value) => Ok((python::fingerprint(&value), value)),
        Err(rule) => Err(Problem::new(item.span(), format!("this allowed value {rule}"))),
    };
    items.iter().map(choice).collect::<Result<_, _>>().map(Rule::OneOf)
}
