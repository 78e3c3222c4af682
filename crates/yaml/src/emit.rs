//! Writes YAML that any YAML 1.1 reader takes back as the same data.

use serde_json::{Number, Value};

use crate::{Kind, scalar};

/// YAML limits a key without `?` to 1024 characters.
const MAX_SIMPLE_KEY: usize = 1000;

/// `value` as a block-style document.
pub fn to_yaml(value: &Value) -> String {
    let mut out = String::new();
    write(&mut out, value, 0);
    out
}

/// Writes `value` from the current position, indenting its further lines by `indent`.
fn write(out: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                indent_line(out, indent);
                out.push_str("- ");
                write(out, item, indent + 2);
            }
        }
        Value::Object(entries) if !entries.is_empty() => {
            for (key, value) in entries {
                write_key(out, key, indent);
                out.push(if is_block(value) { '\n' } else { ' ' });
                write(out, value, indent + 2);
            }
        }
        Value::String(text) => out.extend([&string(text), "\n"]),
        Value::Number(value) => out.extend([&number(value), "\n"]),
        other => out.extend([&other.to_string(), "\n"]),
    }
}

fn write_key(out: &mut String, key: &str, indent: usize) {
    let key = string(key);
    indent_line(out, indent);
    if key.len() > MAX_SIMPLE_KEY {
        out.extend(["? ", &key, "\n"]);
        indent_line(out, indent);
    } else {
        out.push_str(&key);
    }
    out.push(':');
}

fn indent_line(out: &mut String, indent: usize) {
    if out.ends_with('\n') {
        out.push_str(&" ".repeat(indent));
    }
}

fn is_block(value: &Value) -> bool {
    value.as_array().is_some_and(|items| !items.is_empty())
        || value.as_object().is_some_and(|map| !map.is_empty())
}

/// YAML 1.1 reads `1e100` as a string; it wants `1.0e+100`.
fn number(value: &Number) -> String {
    let text = value.to_string();
    let Some((mantissa, exponent)) = text.split_once('e') else { return text };
    let point = if mantissa.contains('.') { "" } else { ".0" };
    let sign = if exponent.starts_with(['+', '-']) { "" } else { "+" };
    format!("{mantissa}{point}e{sign}{exponent}")
}

fn string(text: &str) -> String {
    if is_plain(text) {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            '\t' => quoted.push_str("\\t"),
            _ if c.is_control()
                || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') =>
            {
                quoted.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

/// Starting with a letter rules out indicators, numbers and dates. Some readers take `y` and `n` for booleans.
fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !matches!(text, "y" | "Y" | "n" | "N")
        && matches!(scalar::yaml(text), Kind::String(_))
}
