//! The type of an unquoted scalar. Dates, and numbers that JSON cannot hold, stay strings.

use serde_json::{Number, Value};

use crate::Kind;

/// Resolves `text` by the YAML 1.1 rules that PyYAML applies.
pub(crate) fn yaml(text: &str) -> Kind {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Kind::Null,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Kind::Bool(true, text.into())
        }
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Kind::Bool(false, text.into())
        }
        _ => match integer(text).or_else(|| float(text)) {
            Some(number) => Kind::Number(number, text.into()),
            None => Kind::String(text.into()),
        },
    }
}

/// Resolves `text` as JSON does, where `1e3` is a number.
pub(crate) fn json(text: &str) -> Kind {
    match serde_json::from_str(text) {
        Ok(Value::Number(number)) if text.contains(['.', 'e', 'E']) => Kind::Number(number, text.into()),
        _ => yaml(text),
    }
}

/// Resolves a scalar that carries the standard tag `!!name`, if the text suits the tag.
pub(crate) fn tagged(name: &str, text: &str) -> Option<Kind> {
    match (name, yaml(text)) {
        ("str" | "timestamp", _) => Some(Kind::String(text.into())),
        ("null", _) => Some(Kind::Null),
        ("bool", kind @ Kind::Bool(..)) => Some(kind),
        ("int", _) => Some(Kind::Number(integer(text)?, text.into())),
        ("float", _) => {
            let number = float(text).or_else(|| Number::from_f64(text.parse().ok()?))?;
            Some(Kind::Number(number, text.into()))
        }
        _ => None,
    }
}

fn split_sign(text: &str) -> (i8, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn is_digits(text: &str, radix: u32) -> bool {
    text.chars().all(|c| c == '_' || c.is_digit(radix))
}

fn digits(text: &str, radix: u32) -> Option<i128> {
    is_digits(text, radix).then(|| i128::from_str_radix(&text.replace('_', ""), radix).ok())?
}

/// Decimal digits, then any number of base-60 places: `190:20:30`.
fn base_60(text: &str) -> Option<i128> {
    let mut places = text.split(':');
    let first = digits(places.next()?, 10)?;
    places.try_fold(first, |total, place| {
        let value =
            digits(place, 10).filter(|&value| value < 60 && place.len() <= 2 && !place.contains('_'))?;
        total.checked_mul(60)?.checked_add(value)
    })
}

fn integer(text: &str) -> Option<Number> {
    let (sign, body) = split_sign(text);
    let magnitude = match body.as_bytes() {
        [b'0', b'b', ..] => digits(body.get(2..)?, 2),
        [b'0', b'x', ..] => digits(body.get(2..)?, 16),
        [b'0', ..] => digits(body, 8),
        [b'1'..=b'9', ..] => base_60(body),
        _ => None,
    };
    Number::from_i128(magnitude? * i128::from(sign))
}

/// A float needs a point, and its exponent needs a sign.
fn float(text: &str) -> Option<Number> {
    let (sign, body) = split_sign(text);
    let (whole, rest) = body.split_once('.')?;
    let (fraction, exponent) = rest.split_once(['e', 'E']).map_or((rest, None), |(f, e)| (f, Some(e)));
    // Without a whole part there can be no sign: `.5` is a number and `-.5` is not.
    let lead = if whole.is_empty() { text.strip_prefix('.')? } else { whole };
    let well_formed = lead.starts_with(|c: char| c.is_ascii_digit())
        && is_digits(fraction, 10)
        && exponent.is_none_or(|e| e.starts_with(['+', '-']) && !e.contains('_'));
    let magnitude: f64 = if !well_formed {
        return None;
    } else if is_digits(whole, 10) {
        body.replace('_', "").parse().ok()?
    } else if exponent.is_none() {
        format!("{}.{}", base_60(whole)?, fraction.replace('_', "")).parse().ok()?
    } else {
        return None;
    };
    Number::from_f64(magnitude * f64::from(sign))
}
