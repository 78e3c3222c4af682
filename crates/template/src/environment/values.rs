//! `parameter_merge_strategies`: how a later environment's value joins an earlier one's.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::{Number, Value};
use undercroft_yaml::{Entry, Node, Span};

use super::Setting;
use crate::diagnostic::{Problem, Problems};
use crate::parameters::Type;
use crate::room;

#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    Overwrite,
    Merge,
    DeepMerge,
}

const STRATEGIES: [(&str, Strategy); 3] =
    [("overwrite", Strategy::Overwrite), ("merge", Strategy::Merge), ("deep_merge", Strategy::DeepMerge)];

#[derive(Default)]
pub(super) struct Strategies {
    /// By parameter. A strategy holds for the later files too.
    chosen: HashMap<String, Strategy>,
    /// The present file's `default`.
    default: Option<Strategy>,
}

impl Strategies {
    /// Takes the strategies that the next file states.
    pub(super) fn enter(&mut self, file: &Node, errors: &mut Problems) {
        self.default = None;
        for entry in errors.entries(file, "parameter_merge_strategies") {
            let Some(strategy) = errors.note(strategy(&entry.value)) else { continue };
            if &*entry.key == "default" {
                self.default = Some(strategy);
            } else if self.chosen.insert(entry.key.to_string(), strategy).is_some_and(|old| old != strategy) {
                let message =
                    format!("an earlier environment has another merge strategy for `{}`", entry.key);
                errors.add(Problem::new(entry.key_span, message));
            }
        }
    }

    /// Adds `entry` to `settings`. `kind` is the type that the root template gives it.
    pub(super) fn set(
        &mut self,
        settings: &mut IndexMap<String, Setting>,
        entry: &Entry,
        kind: Option<Type>,
    ) -> Result<(), Problem> {
        room::check_value(entry.value.json_bytes(), entry.key_span)?;
        let (name, span, new) = (entry.key.to_string(), entry.key_span, entry.value.to_json());
        let strategy = match self.default {
            Some(default) => *self.chosen.entry(name.clone()).or_insert(default),
            None => self.chosen.get(&name).copied().unwrap_or(Strategy::Overwrite),
        };
        let value = match settings.get_mut(&name).filter(|_| strategy != Strategy::Overwrite) {
            Some(old) => merge_as(kind, old.value.take(), new, strategy == Strategy::DeepMerge, span)
                .ok_or_else(|| {
                    Problem::new(
                        span,
                        format!("this value of `{name}` cannot be merged with the earlier one"),
                    )
                    .help("two strings, numbers, lists or mappings can be; otherwise use `overwrite`")
                })?,
            None => new,
        };
        settings.insert(name, Setting { span, value });
        Ok(())
    }
}

fn strategy(node: &Node) -> Result<Strategy, Problem> {
    let written = node.text().unwrap_or_default();
    STRATEGIES.into_iter().find_map(|(name, strategy)| (name == written).then_some(strategy)).ok_or_else(
        || {
            Problem::new(node.span(), "unknown merge strategy")
                .suggest(written, STRATEGIES.map(|(name, _)| name))
        },
    )
}

fn merge_as(kind: Option<Type>, old: Value, new: Value, deep: bool, at: Span) -> Option<Value> {
    let convert = |value: Value| match kind {
        Some(kind) => kind.coerce(&value, at).ok(),
        None => Some(value),
    };
    match (convert(old)?, convert(new)?) {
        (Value::Number(old), Value::Number(new)) => sum(&old, &new).map(Value::Number),
        (old, new) if old == "" => Some(new),
        (Value::Bool(_), _) => None,
        (old, new) => {
            (std::mem::discriminant(&old) == std::mem::discriminant(&new)).then(|| join(old, new, deep))
        }
    }
}

fn sum(a: &Number, b: &Number) -> Option<Number> {
    match (a.as_i128(), b.as_i128()) {
        (Some(a), Some(b)) => Number::from_i128(a + b),
        _ => Number::from_f64(a.as_f64()? + b.as_f64()?),
    }
}

/// Strings and lists are appended, and a mapping takes the other's entries unless they are null.
fn join(old: Value, new: Value, deep: bool) -> Value {
    match (old, new) {
        (Value::String(old), Value::String(new)) => (old + &new).into(),
        (Value::Array(mut old), Value::Array(new)) => {
            old.extend(new);
            old.into()
        }
        (Value::Object(mut old), Value::Object(new)) => {
            for (key, value) in new.into_iter().filter(|(_, value)| !value.is_null()) {
                let slot = old.entry(key).or_insert(Value::Null);
                *slot = if deep { join(slot.take(), value, deep) } else { value };
            }
            old.into()
        }
        (_, new) => new,
    }
}
