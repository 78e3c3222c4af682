//! Bounds the work of one evaluation. Nested functions can multiply a text without end.

use serde_json::Value;
use undercroft_memory::Mark;
use undercroft_yaml::{MAX_DEPTH, Span};

use crate::diagnostic::Problem;
use crate::room;

/// What a value is reckoned to take beside its text.
pub(super) const VALUE_BYTES: usize = 32;

pub(crate) struct Budget {
    /// The bytes that have been made or searched.
    spent: usize,
    began: Mark,
}

impl Budget {
    pub(crate) fn new() -> Self {
        Self { spent: 0, began: Mark::now() }
    }

    pub(crate) fn spend(&mut self, count: usize, bytes_each: usize, at: Span) -> Result<(), Problem> {
        let bytes = count.saturating_mul(bytes_each);
        self.spent = self.spent.saturating_add(bytes);
        room::check_value(self.spent.max(self.began.growth()), at)?;
        room::work(bytes, at)
    }

    /// Before a step that takes much memory at once.
    pub(crate) fn reserve(&self, bytes: usize, at: Span) -> Result<(), Problem> {
        room::check_value(self.began.growth().saturating_add(bytes), at)
    }

    /// Passes on a value that was copied from elsewhere. A chain of resources could otherwise wrap a
    /// value in lists until walking it overflows the stack.
    pub(crate) fn admit(&mut self, value: Value, at: Span) -> Result<Value, Problem> {
        let too_deep =
            || Problem::new(at, format!("this value's lists and mappings nest more than {MAX_DEPTH} deep"));
        self.spend(1, size(&value, MAX_DEPTH).ok_or_else(too_deep)?, at).map(|()| value)
    }
}

fn size(value: &Value, levels: usize) -> Option<usize> {
    let inner = |value| size(value, levels.checked_sub(1)?);
    let content = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(inner).sum::<Option<_>>()?,
        Value::Object(entries) => {
            entries.iter().map(|(key, value)| Some(key.len() + inner(value)?)).sum::<Option<_>>()?
        }
        _ => 0,
    };
    Some(content + VALUE_BYTES)
}
