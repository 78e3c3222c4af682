//! Which of a record's fields count.

use undercroft_model::Driver;
use undercroft_yaml::Node;

use super::keys::{self, Key, Meaning};
use super::notes::Notes;
use super::{Field, Record, values};

pub(super) type Known<'a> = (Key, &'a Field);

/// The fields that have a meaning and a value. The others are named in warnings.
pub(super) fn known<'a>(record: &'a Record, notes: &mut Notes) -> Vec<Known<'a>> {
    let fields = record.fields.iter().filter(|field| !keys::is_comment(&field.key));
    let all = Vec::from_iter(fields.map(|field| (keys::read(&field.key), field)));
    // An empty cell still counts here, or `IP` would stand in for a forgotten `BMC IP`.
    let is_clearest = |key: &Key| {
        let mut others = all.iter().filter_map(|(other, _)| *other);
        !others.any(|other| other.meaning == key.meaning && other.vagueness < key.vagueness)
    };
    let what = if record.is_row { "column" } else { "key" };
    let mut known = Vec::new();
    for &(key, field) in &all {
        let name = || format!("the {what} {}", keys::shown(&field.key));
        let Some(key) = key.filter(is_clearest) else {
            if is_given(&field.value) || (record.is_row && !field.key.is_empty()) {
                notes.warn(field.key_span, format!("{} is ignored", name()));
            } else if key.is_none() && !record.is_row && field.value.is_null() {
                // It may be the rest of a password, so it is not named.
                notes.warn(
                    field.key_span,
                    "a key without a value is ignored; quote a value that holds a comma".into(),
                );
            }
            continue;
        };
        let is_free_text =
            matches!(key.meaning, Meaning::Name | Meaning::User | Meaning::Password | Meaning::Text(_));
        if !is_given(&field.value)
            || (!is_free_text && field.value.text().is_some_and(values::is_placeholder))
        {
            continue;
        }
        if key.vagueness > 0 && matches!(key.meaning, Meaning::Address | Meaning::Port) {
            notes.warn(field.key_span, format!("{} is taken to be the BMC's", name()));
        }
        known.push((key, field));
    }
    known
}

/// Whether a field counts, where another has the same meaning: of `ipmi_address` and `redfish_address`, it is
/// the driver's.
pub(super) fn counts((key, field): Known, all: &[Known], driver: Option<Driver>) -> Result<bool, String> {
    let differs =
        |(other, rival): &&Known| other.meaning == key.meaning && rival.value.text() != field.value.text();
    let Some((other, rival)) = all.iter().find(differs).filter(|_| key.meaning != Meaning::Macs) else {
        return Ok(true);
    };
    if driver.is_some() && key.driver != other.driver && [key.driver, other.driver].contains(&driver) {
        return Ok(key.driver == driver);
    }
    Err(format!("{} gives another value; keep one of the two", keys::shown(&rival.key)))
}

/// Ironic and people show a password as a row of stars, which must not replace the stored one.
pub(super) fn is_given(value: &Node) -> bool {
    !value.is_null()
        && !value.as_str().is_some_and(|text| text.chars().all(|c| "*•".contains(c)))
        && !value.as_map().is_some_and(<[Field]>::is_empty)
}

/// The value as it was written, so that an all-digit password keeps its leading zeros.
pub(super) fn text(value: &Node) -> Result<&str, String> {
    value
        .text()
        .ok_or_else(|| format!("must not be {}; quote text that begins with a bracket", value.describe()))
}

/// A cell holds a list or a mapping as JSON.
pub(super) fn structured(value: &Node) -> Result<Node, String> {
    match value.as_str().filter(|text| text.starts_with(['{', '['])) {
        Some(text) => undercroft_yaml::parse(text).map_err(|error| format!("bad JSON: {}", error.message)),
        None => Ok(value.clone()),
    }
}
