//! The conditions that a template can put on a parameter's value.

use fancy_regex::Regex;
use indexmap::IndexMap;
use serde_json::Value;

use super::Type;
use super::custom::Format;
use crate::python;

#[derive(Debug)]
pub(super) struct Constraint {
    pub(super) rule: Rule,
    /// The author's wording of the rule.
    pub(super) explanation: Option<String>,
}

#[derive(Debug)]
pub(super) enum Rule {
    /// By fingerprint.
    OneOf(IndexMap<String, Value>),
    Pattern {
        written: String,
        anchored: Regex,
    },
    MinLength(u64),
    MaxLength(u64),
    MinValue(f64),
    MaxValue(f64),
    Modulo {
        step: i64,
        offset: i64,
    },
    Custom(&'static Format),
}

impl Rule {
    pub(super) fn pattern(written: &str) -> Result<Self, String> {
        // Compiled alone first, so that an error's position is the author's and `a)(b` is refused.
        // That one goes at once, or it would leave holes in the heap which no allowance counts.
        let anchored = Regex::new(written).map(drop).and_then(|()| Regex::new(&format!(r"\A(?:{written})")));
        Ok(Self::Pattern {
            written: written.to_owned(),
            anchored: anchored.map_err(|error| error.to_string())?,
        })
    }

    pub(super) fn applies_to(&self, kind: Type) -> bool {
        match self {
            Self::OneOf(_) => kind != Type::Json,
            Self::Pattern { .. } => kind == Type::String,
            Self::MinLength(_) | Self::MaxLength(_) => matches!(kind, Type::String | Type::List | Type::Json),
            Self::MinValue(_) | Self::MaxValue(_) | Self::Modulo { .. } => kind == Type::Number,
            Self::Custom(_) => matches!(kind, Type::String | Type::List),
        }
    }

    /// Judges a value that already has the parameter's type.
    pub(super) fn allows(&self, value: &Value) -> bool {
        let mut items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter();
        match self {
            Self::OneOf(allowed) => items.all(|item| allowed.contains_key(&python::fingerprint(item))),
            Self::Custom(format) => items.all(|item| item.as_str().is_some_and(format.allows)),
            // As in Heat, the first match must reach the end: `a|ab` does not allow "ab".
            Self::Pattern { anchored, .. } => value.as_str().is_some_and(
                |text| matches!(anchored.find(text), Ok(Some(found)) if found.end() == text.len()),
            ),
            Self::MinLength(min) => length(value).is_some_and(|length| length >= *min),
            Self::MaxLength(max) => length(value).is_some_and(|length| length <= *max),
            Self::MinValue(min) => value.as_f64().is_some_and(|value| value >= *min),
            Self::MaxValue(max) => value.as_f64().is_some_and(|value| value <= *max),
            Self::Modulo { step, offset } => whole(value)
                .is_some_and(|value| (i128::from(value) - i128::from(*offset)) % i128::from(*step) == 0),
        }
    }

    /// The rule, to follow a subject. A hidden parameter's choices would give its value away.
    pub(super) fn describe(&self, hidden: bool) -> String {
        match self {
            Self::OneOf(_) if hidden => "must be one of its allowed values".to_owned(),
            Self::OneOf(allowed) => {
                format!(
                    "must be one of {}",
                    allowed.values().map(Value::to_string).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Pattern { written, .. } => format!("must match the pattern `{written}`"),
            Self::MinLength(min) => format!("must have a length of at least {min}"),
            Self::MaxLength(max) => format!("must have a length of at most {max}"),
            Self::MinValue(min) => format!("must be at least {min}"),
            Self::MaxValue(max) => format!("must be at most {max}"),
            Self::Modulo { step, offset } => format!("must be {offset} more than a multiple of {step}"),
            Self::Custom(format) => format!("must be {}", format.description),
        }
    }
}

/// A number that has no fraction, however it is written.
pub(super) fn whole(value: &Value) -> Option<i64> {
    python::integer(value).filter(|_| value.as_f64().is_some_and(|number| number.fract() == 0.0))
}

fn length(value: &Value) -> Option<u64> {
    match value {
        Value::String(text) => Some(text.chars().count() as u64),
        Value::Array(items) => Some(items.len() as u64),
        Value::Object(entries) => Some(entries.len() as u64),
        _ => None,
    }
}
