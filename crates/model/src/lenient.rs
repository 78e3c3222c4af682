//! Ironic's clients send numbers and booleans as text, and text as numbers.

use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

fn scalar<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(input)? {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        value @ (Value::Bool(_) | Value::Number(_)) => Ok(Some(value.to_string())),
        _ => Err(D::Error::custom("expected a single value, not a list or a mapping")),
    }
}

pub(crate) fn text<'de, D: Deserializer<'de>, T: From<String>>(input: D) -> Result<Option<T>, D::Error> {
    Ok(scalar(input)?.map(T::from))
}

pub(crate) fn number<'de, D: Deserializer<'de>, T: FromStr>(input: D) -> Result<Option<T>, D::Error> {
    let bad = |text: &str| D::Error::custom(format!("{text:?} is not a whole number in range"));
    scalar(input)?.map(|text| text.trim().parse().map_err(|_| bad(&text))).transpose()
}

pub(crate) fn flag<'de, D: Deserializer<'de>>(input: D) -> Result<Option<bool>, D::Error> {
    let bad = |text: &str| D::Error::custom(format!("{text:?} is neither true nor false"));
    scalar(input)?.map(|text| parse_flag(&text).ok_or_else(|| bad(&text))).transpose()
}

/// Reads a boolean in the spellings that OpenStack accepts.
pub fn parse_flag(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}
