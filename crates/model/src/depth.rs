//! `serde_json` writes any depth but reads only 128 levels, so what is stored must be checked first.

use serde_json::Value;

/// Whether `value` has at most `levels` levels of lists and mappings.
pub fn nests_within(value: &Value, levels: usize) -> bool {
    let within = |inner| nests_within(inner, levels.saturating_sub(1));
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(within),
        Value::Object(entries) => levels > 0 && entries.values().all(within),
        _ => true,
    }
}
