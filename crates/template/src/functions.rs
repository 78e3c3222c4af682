//! The functions, with Heat's semantics.
//!
//! They also run on arguments that are partly unknown, to find mistakes early; the result is then
//! thrown away. Messages name types and never computed values, which may be secret.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::{Map, Value};
use undercroft_yaml::{Node, Span};

use crate::diagnostic::Problem;
use crate::expr::Function;
use crate::{Expr, python};

const MAX_EVALUATED_MIB: usize = 64;
/// What a value is reckoned to take beside its text.
const VALUE_BYTES: usize = 32;
const AVAILABILITY_ZONE: &str = "nova";

/// The bytes that one evaluation has made or searched. Nested functions can multiply a text without end.
#[derive(Default)]
pub(crate) struct Budget(usize);

impl Budget {
    fn spend(&mut self, count: usize, bytes_each: usize, at: Span) -> Result<(), Problem> {
        self.0 = self.0.saturating_add(count.saturating_mul(bytes_each));
        if self.0 > MAX_EVALUATED_MIB << 20 {
            return Err(Problem::new(
                at,
                format!("computing this value takes more than {MAX_EVALUATED_MIB} MiB"),
            ));
        }
        Ok(())
    }

    /// Passes on a value that was copied from elsewhere.
    pub(crate) fn admit(&mut self, value: Value, at: Span) -> Result<Value, Problem> {
        self.spend(1, size(&value), at).map(|()| value)
    }
}

fn size(value: &Value) -> usize {
    let content = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(entries) => entries.iter().map(|(key, value)| key.len() + size(value)).sum(),
        _ => 0,
    };
    content + VALUE_BYTES
}

/// An evaluated argument. Unless it is `known`, a null in `value` may stand for anything.
pub(crate) struct Argument<'a> {
    pub(crate) expr: &'a Expr,
    pub(crate) value: Value,
    pub(crate) known: bool,
}

impl Argument<'_> {
    fn is_pending(&self, part: &Value) -> bool {
        !self.known && part.is_null()
    }

    /// The argument as a string; empty while it is unknown.
    pub(crate) fn text(&self, what: &str) -> Result<&str, Problem> {
        match &self.value {
            Value::String(text) => Ok(text),
            value if self.is_pending(value) => Ok(""),
            value => Err(self.wrong_type(what, "a string", value)),
        }
    }

    /// The argument as a list; empty if it is null or unknown.
    fn list(&self, what: &str) -> Result<&[Value], Problem> {
        match &self.value {
            Value::Array(items) => Ok(items),
            Value::Null => Ok(&[]),
            value => Err(self.wrong_type(what, "a list", value)),
        }
    }

    fn wrong_type(&self, what: &str, wanted: &str, found: &Value) -> Problem {
        let found = match found {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "a string",
            Value::Array(_) => "a list",
            Value::Object(_) => "a mapping",
        };
        self.problem(format!("{what} must be {wanted}, not {found}"))
    }

    fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.expr.span, message)
    }
}

pub(crate) fn call(
    function: Function,
    arguments: &[Argument<'_>],
    mappings: &Map<String, Value>,
    budget: &mut Budget,
    at: Span,
) -> Result<Value, Problem> {
    match (function, arguments) {
        (Function::Select, [index, collection]) => budget.admit(select(index, collection)?, at),
        (Function::Join, [delimiter, items]) => join(delimiter, items, budget),
        (Function::Split, [delimiter, text]) => split(delimiter, text, budget),
        (Function::Replace, [replacements, text]) => replace(replacements, text, budget),
        (Function::FindInMap, keys) => budget.admit(find_in_map(mappings, keys)?, at),
        (Function::MemberListToMap, [key, value, members]) => member_list_to_map(key, value, members),
        // Heat takes user data as plain text, so this function encodes nothing.
        (Function::Base64, [text]) => text.text("the argument of Fn::Base64").map(Value::from),
        (Function::GetAzs, _) => Ok(Value::from([AVAILABILITY_ZONE])),
        _ => Err(Problem::new(at, "this function has the wrong number of arguments")),
    }
}

/// Whatever is not there is the empty string.
fn select(index: &Argument<'_>, collection: &Argument<'_>) -> Result<Value, Problem> {
    let decoded: Value;
    let from = match &collection.value {
        Value::String(text) if text.is_empty() => &Value::Null,
        Value::String(text) => {
            let not_json = |_| collection.problem("Fn::Select was given a string that is not JSON");
            decoded = serde_json::from_str(text).map_err(not_json)?;
            &decoded
        }
        value => value,
    };
    let found = match from {
        Value::Null => None,
        Value::Object(entries) => entries.get(index.text("the key for Fn::Select on a mapping")?),
        Value::Array(_) if !index.known => None,
        Value::Array(items) => {
            let position = python::number(&index.value).and_then(|number| number.as_i64());
            let position =
                position.ok_or_else(|| index.problem("Fn::Select on a list needs a whole number"))?;
            let position = if position < 0 { position + items.len() as i64 } else { position };
            usize::try_from(position).ok().and_then(|position| items.get(position))
        }
        other => {
            return Err(collection.wrong_type("what Fn::Select chooses from", "a list or a mapping", other));
        }
    };
    Ok(found.cloned().unwrap_or_else(|| "".into()))
}

fn join(delimiter: &Argument<'_>, list: &Argument<'_>, budget: &mut Budget) -> Result<Value, Problem> {
    let delimiter = delimiter.text("the delimiter of Fn::Join")?;
    let mut texts = Vec::new();
    for (position, item) in (1_usize..).zip(list.list("what Fn::Join joins")?) {
        let text = if item.is_null() { Some("") } else { item.as_str() };
        let text = text.ok_or_else(|| {
            list.wrong_type(&format!("item {position} of Fn::Join"), "a string", item)
                .help("put a literal in quotes, or give a parameter the type String")
        })?;
        budget.spend(1, text.len() + delimiter.len(), list.expr.span)?;
        texts.push(text);
    }
    Ok(texts.join(delimiter).into())
}

fn split(delimiter: &Argument<'_>, whole: &Argument<'_>, budget: &mut Budget) -> Result<Value, Problem> {
    let (separator, text) =
        (delimiter.text("the delimiter of Fn::Split")?, whole.text("what Fn::Split splits")?);
    if !delimiter.known {
        return Ok(Value::Null);
    }
    if separator.is_empty() {
        return Err(delimiter.problem("the delimiter of Fn::Split is empty"));
    }
    budget.spend(text.matches(separator).count(), VALUE_BYTES, whole.expr.span)?;
    Ok(text.split(separator).collect())
}

/// Longer keys go first, each over the whole text, and what was put in is not searched again.
fn replace(replacements: &Argument<'_>, whole: &Argument<'_>, budget: &mut Budget) -> Result<Value, Problem> {
    let text = whole.text("the text for Fn::Replace")?;
    // Each piece is text still to be searched, then the replacement that follows it.
    let mut pieces = vec![(text, "")];
    let pairs = replacement_pairs(replacements)?;
    for (key, value) in &pairs {
        // A key costs a pass over the text and a search in each piece, even if it matches nothing.
        budget.spend(1, text.len(), whole.expr.span)?;
        budget.spend(pieces.len(), key.len() + VALUE_BYTES, whole.expr.span)?;
        let mut finer = Vec::with_capacity(pieces.len());
        for (mut rest, after) in pieces {
            while let Some((before, remainder)) = rest.split_once(key) {
                budget.spend(1, value.len() + VALUE_BYTES, whole.expr.span)?;
                finer.push((before, value.as_str()));
                rest = remainder;
            }
            finer.push((rest, after));
        }
        pieces = finer;
    }
    Ok(pieces.into_iter().flat_map(|(text, after)| [text, after]).collect::<String>().into())
}

fn replacement_pairs<'a>(replacements: &'a Argument<'_>) -> Result<Vec<(&'a str, String)>, Problem> {
    let entries = match &replacements.value {
        Value::Object(entries) => entries,
        value if replacements.is_pending(value) => return Ok(Vec::new()),
        value => {
            return Err(replacements.wrong_type("the first argument of Fn::Replace", "a mapping", value));
        }
    };
    let pair = |(key, value): (&'a String, &Value)| match value {
        _ if key.is_empty() => Err(replacements.problem("Fn::Replace cannot replace the empty string")),
        Value::Null => Ok((key.as_str(), String::new())),
        Value::Array(_) | Value::Object(_) => {
            Err(replacements.wrong_type("a replacement", "a string or a number", value))
        }
        _ => Ok((key.as_str(), python::str(value))),
    };
    let mut pairs: Vec<_> = entries.iter().map(pair).collect::<Result<_, _>>()?;
    pairs.sort_by_key(|(key, _)| (std::cmp::Reverse(key.chars().count()), *key));
    Ok(pairs)
}

fn find_in_map(mappings: &Map<String, Value>, keys: &[Argument<'_>]) -> Result<Value, Problem> {
    let mut level = Some(mappings);
    let mut found = &Value::Null;
    for key in keys.iter().take_while(|key| key.known) {
        let name = key.value.as_str().map_or_else(|| key.value.to_string(), str::to_owned);
        found = level.and_then(|level| level.get(&name)).ok_or_else(|| {
            let choices = level.into_iter().flat_map(Map::keys).map(String::as_str);
            match key.expr.as_literal().and_then(Node::text) {
                Some(name) => {
                    key.problem(format!("Fn::FindInMap finds no `{name}` in Mappings")).suggest(name, choices)
                }
                None => key
                    .problem("Fn::FindInMap finds no entry for this value in Mappings")
                    .suggest("", choices),
            }
        })?;
        level = found.as_object();
    }
    Ok(found.clone())
}

/// Pairs up items such as `.member.0.Name=colour` and `.member.0.Value=red`.
fn member_list_to_map(
    key: &Argument<'_>,
    value: &Argument<'_>,
    list: &Argument<'_>,
) -> Result<Value, Problem> {
    let (key, value) = (key.text("the key field's name")?, value.text("the value field's name")?);
    let mut members: IndexMap<&str, HashMap<&str, &str>> = IndexMap::new();
    for item in list.list("the members for Fn::MemberListToMap")?.iter().filter(|item| !list.is_pending(item))
    {
        let (path, text) = item.as_str().and_then(|item| item.split_once('=')).ok_or_else(|| {
            list.problem("each member for Fn::MemberListToMap must be a string such as `.member.0.Name=text`")
        })?;
        if let Some((index, field)) = path.strip_prefix(".member.").and_then(|rest| rest.split_once('.'))
            && index.parse::<u64>().is_ok()
        {
            members.entry(index).or_default().insert(field, text);
        }
    }
    Ok(members.values().filter_map(|fields| Some((*fields.get(key)?, *fields.get(value)?))).collect())
}
