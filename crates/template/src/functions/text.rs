//! Joining, splitting and hashing strings.

use std::borrow::Cow;

use serde_json::Value;
use sha2::Digest;

use super::budget::VALUE_BYTES;
use super::{Budget, Operand};
use crate::diagnostic::Problem;
use crate::python;

type Hash = fn(&[u8]) -> String;

const HASHES: [(&str, Hash); 8] = [
    ("md5", hash::<md5::Md5>),
    ("sha1", hash::<sha1::Sha1>),
    ("sha224", hash::<sha2::Sha224>),
    ("sha256", hash::<sha2::Sha256>),
    ("sha384", hash::<sha2::Sha384>),
    ("sha512", hash::<sha2::Sha512>),
    ("sha512_224", hash::<sha2::Sha512_224>),
    ("sha512_256", hash::<sha2::Sha512_256>),
];

/// With `as_json`, an item may be a list or a mapping, and anything empty stands for an empty list.
pub(super) fn join(
    delimiter: Operand<'_>,
    lists: &[Operand<'_>],
    as_json: bool,
    budget: &mut Budget,
) -> Result<Value, Problem> {
    let delimiter = delimiter.text("the delimiter")?;
    let mut texts: Vec<Cow<'_, str>> = Vec::new();
    for list in lists.iter().filter(|list| !as_json || python::is_truthy(list.value)) {
        for (position, item) in (1_usize..).zip(list.list("the items")?) {
            let text: Cow<'_, str> = match item {
                Value::Null => "".into(),
                Value::String(text) => text.into(),
                Value::Array(_) | Value::Object(_) if as_json => python::dumps(item).into(),
                _ => {
                    return Err((list.part(item).wrong_type(&format!("item {position}"), "a string"))
                        .help("put a literal in quotes, or make the parameter a string"));
                }
            };
            budget.spend(1, text.len() + delimiter.len(), list.span)?;
            texts.push(text);
        }
    }
    Ok(texts.join(delimiter).into())
}

pub(super) fn split<'a>(
    delimiter: Operand<'_>,
    whole: Operand<'a>,
    budget: &mut Budget,
) -> Result<Vec<&'a str>, Problem> {
    let (separator, text) = (delimiter.text("the delimiter")?, whole.text("the text")?);
    if delimiter.is_pending() {
        return Ok(Vec::new());
    }
    if separator.is_empty() {
        return Err(delimiter.problem("cannot split at a delimiter that is empty"));
    }
    budget.spend(text.matches(separator).count(), size_of::<Value>() + VALUE_BYTES, whole.span)?;
    Ok(text.split(separator).collect())
}

pub(super) fn split_and_pick(
    delimiter: Operand<'_>,
    whole: Operand<'_>,
    index: Option<Operand<'_>>,
    budget: &mut Budget,
) -> Result<Value, Problem> {
    if whole.value.is_null() {
        return Ok(Value::Null);
    }
    let pieces = split(delimiter, whole, budget)?;
    let Some(index) = index.filter(|index| !index.is_pending() && delimiter.known) else {
        return Ok(pieces.into());
    };
    let position =
        python::integer(index.value).ok_or_else(|| index.problem("needs a whole number as its index"))?;
    let piece = python::item(&pieces, position);
    piece
        .map(|piece| (*piece).into())
        .ok_or_else(|| index.problem("has an index beyond the pieces of its text"))
}

pub(super) fn digest(arguments: Operand<'_>) -> Result<Value, Problem> {
    let Some([algorithm, text]) = arguments.pair("algorithm, string")? else { return Ok(Value::Null) };
    let name = algorithm.text("the algorithm")?;
    // Heat hashes the text's Latin-1 bytes.
    let bytes: Result<Vec<u8>, _> = text.text("the text")?.chars().map(u8::try_from).collect();
    let bytes = bytes.map_err(|_| text.problem("can hash only Latin-1 text"))?;
    match HASHES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        Some((_, hash)) => Ok(hash(&bytes).into()),
        None if algorithm.is_pending() => Ok(Value::Null),
        None => {
            Err(algorithm.problem("does not know this algorithm").suggest("", HASHES.map(|(name, _)| name)))
        }
    }
}

fn hash<D: Digest>(bytes: &[u8]) -> String {
    hex::encode(D::digest(bytes))
}
