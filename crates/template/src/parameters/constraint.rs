//! The conditions that a template can put on a parameter's value.

use fancy_regex::Regex;
use serde_json::Value;

use super::Type;

#[derive(Clone, Debug)]
pub(super) enum Constraint {
    OneOf(Vec<Value>),
    Pattern { written: String, anchored: Regex },
    MinLength(u64),
    MaxLength(u64),
    MinValue(f64),
    MaxValue(f64),
}

impl Constraint {
    pub(super) fn pattern(written: &str) -> Result<Self, String> {
        // Compiled alone first, so that an error's position is the author's and `a)(b` is refused.
        let anchored = Regex::new(written).and_then(|_| Regex::new(&format!(r"\A(?:{written})")));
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
            Self::MinValue(_) | Self::MaxValue(_) => kind == Type::Number,
        }
    }

    /// Judges a value that already has the parameter's type.
    pub(super) fn allows(&self, value: &Value) -> bool {
        match self {
            Self::OneOf(allowed) => {
                let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                items.iter().all(|item| allowed.iter().any(|choice| same(choice, item)))
            }
            // As in Heat, the first match must reach the end: `a|ab` does not allow "ab".
            Self::Pattern { anchored, .. } => value.as_str().is_some_and(
                |text| matches!(anchored.find(text), Ok(Some(found)) if found.end() == text.len()),
            ),
            Self::MinLength(min) => length(value).is_some_and(|length| length >= *min),
            Self::MaxLength(max) => length(value).is_some_and(|length| length <= *max),
            Self::MinValue(min) => value.as_f64().is_some_and(|value| value >= *min),
            Self::MaxValue(max) => value.as_f64().is_some_and(|value| value <= *max),
        }
    }

    /// The rule, to follow a subject. A hidden parameter's choices would give its value away.
    pub(super) fn rule(&self, hidden: bool) -> String {
        match self {
            Self::OneOf(_) if hidden => "must be one of its AllowedValues".to_owned(),
            Self::OneOf(allowed) => {
                format!(
                    "must be one of {}",
                    allowed.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Pattern { written, .. } => format!("must match the pattern `{written}`"),
            Self::MinLength(min) => format!("must have a length of at least {min}"),
            Self::MaxLength(max) => format!("must have a length of at most {max}"),
            Self::MinValue(min) => format!("must be at least {min}"),
            Self::MaxValue(max) => format!("must be at most {max}"),
        }
    }
}

/// Equality under which 2 is 2.0.
fn same(a: &Value, b: &Value) -> bool {
    if a.is_f64() || b.is_f64() { a.as_f64() == b.as_f64() } else { a == b }
}

fn length(value: &Value) -> Option<u64> {
    match value {
        Value::String(text) => Some(text.chars().count() as u64),
        Value::Array(items) => Some(items.len() as u64),
        Value::Object(entries) => Some(entries.len() as u64),
        _ => None,
    }
}
