//! The tree. Nodes are immutable and share their children, so a clone is cheap.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use serde_json::{Number, Value};

use crate::{MAX_DEPTH, Span};

/// What a node adds to [`Node::weight`] beside its text.
pub(crate) const NODE_WEIGHT: usize = 32;

/// A value and the place where it was written.
#[derive(Clone, Debug)]
pub struct Node {
    kind: Kind,
    span: Span,
    weight: usize,
    depth: u32,
}

/// A node's value. Booleans and numbers also carry the text that was written.
#[derive(Clone, Debug)]
pub enum Kind {
    Null,
    Bool(bool, Arc<str>),
    Number(Number, Arc<str>),
    String(Arc<str>),
    List(Arc<[Node]>),
    /// In the order written, each key once.
    Map(Arc<[Entry]>),
}

/// One pair of a mapping. A key that is not a string is spelled as JSON would: `on` becomes `true`.
#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Arc<str>,
    pub key_span: Span,
    pub value: Node,
}

impl Entry {
    /// What [`Node::map`] takes for each entry while it works.
    pub const BYTES_TO_COLLECT: usize = 4 * size_of::<Self>();

    /// The same key with another value.
    pub fn with_value(&self, value: Node) -> Self {
        Self { key: self.key.clone(), key_span: self.key_span, value }
    }
}

impl Node {
    pub(crate) fn new(kind: Kind, span: Span) -> Self {
        let deepest = |depth: Option<u32>| depth.unwrap_or(0).saturating_add(1);
        let (content, depth) = match &kind {
            Kind::Null => (0, 0),
            Kind::Bool(_, text) | Kind::Number(_, text) | Kind::String(text) => (text.len(), 0),
            Kind::List(items) => (
                items.iter().map(Node::weight).fold(0, usize::saturating_add),
                deepest(items.iter().map(|item| item.depth).max()),
            ),
            Kind::Map(entries) => (
                entries
                    .iter()
                    .map(|e| e.value.weight.saturating_add(e.key.len()))
                    .fold(0, usize::saturating_add),
                deepest(entries.iter().map(|entry| entry.value.depth).max()),
            ),
        };
        Self { kind, span, weight: content.saturating_add(NODE_WEIGHT), depth }
    }

    pub fn null(span: Span) -> Self {
        Self::new(Kind::Null, span)
    }

    pub fn string(text: impl Into<Arc<str>>, span: Span) -> Self {
        Self::new(Kind::String(text.into()), span)
    }

    pub fn list(items: impl IntoIterator<Item = Node>, span: Span) -> Self {
        Self::new(Kind::List(items.into_iter().collect()), span)
    }

    /// A mapping in which the last of several equal keys wins.
    pub fn map(entries: impl IntoIterator<Item = Entry>, span: Span) -> Self {
        let mut entries: Vec<Entry> = entries.into_iter().collect();
        if entries.len() > 1 {
            let unique: IndexMap<_, _> =
                entries.into_iter().map(|entry| (entry.key.clone(), entry)).collect();
            entries = unique.into_values().collect();
        }
        Self::new(Kind::Map(entries.into()), span)
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub fn span(&self) -> Span {
        self.span
    }

    /// Roughly the bytes that the tree takes once everything that it shares is written out.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// The levels of lists and mappings in the tree; 0 for a scalar.
    pub fn depth(&self) -> usize {
        self.depth as usize
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null)
    }

    /// The value of a string. See [`Node::text`] for other scalars.
    pub fn as_str(&self) -> Option<&str> {
        match &self.kind {
            Kind::String(text) => Some(text),
            _ => None,
        }
    }

    /// A string, number or boolean as it was written, such as `0123` or `no`.
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Bool(_, text) | Kind::Number(_, text) | Kind::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Node]> {
        match &self.kind {
            Kind::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&[Entry]> {
        match &self.kind {
            Kind::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// A mapping's entry for `key`, found by a linear search.
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.as_map()?.iter().find(|entry| &*entry.key == key)
    }

    /// A mapping's value for `key`, found by a linear search.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// What sort of value this is, for messages: "a list", "a number".
    pub fn describe(&self) -> &'static str {
        match self.kind {
            Kind::Null => "null",
            Kind::Bool(..) => "a boolean",
            Kind::Number(..) => "a number",
            Kind::String(_) => "a string",
            Kind::List(_) => "a list",
            Kind::Map(_) => "a mapping",
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.kind {
            Kind::Null => Value::Null,
            Kind::Bool(value, _) => Value::Bool(*value),
            Kind::Number(value, _) => Value::Number(value.clone()),
            Kind::String(text) => Value::String(text.to_string()),
            Kind::List(items) => items.iter().map(Node::to_json).collect(),
            Kind::Map(entries) => entries.iter().map(|e| (e.key.to_string(), e.value.to_json())).collect(),
        }
    }

    /// About the memory that [`Node::to_json`] takes, with the allocator's overhead.
    pub fn json_bytes(&self) -> usize {
        size_of::<Value>()
            + match &self.kind {
                Kind::Null | Kind::Bool(..) | Kind::Number(..) => 0,
                Kind::String(text) => 32 + text.len(),
                Kind::List(items) => 16 + items.iter().map(Node::json_bytes).sum::<usize>(),
                Kind::Map(entries) => {
                    80 + entries.iter().map(|e| 80 + e.key.len() + e.value.json_bytes()).sum::<usize>()
                }
            }
    }

    /// Whether the two are equal as JSON, which is found without writing either out.
    pub fn same_data(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (Kind::List(a), Kind::List(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.same_data(b))
            }
            (Kind::Map(a), Kind::Map(b)) => {
                let b: HashMap<_, _> = b.iter().map(|entry| (&entry.key, &entry.value)).collect();
                a.len() == b.len() && a.iter().all(|a| b.get(&a.key).is_some_and(|b| a.value.same_data(b)))
            }
            _ => self.depth == 0 && other.depth == 0 && self.to_json() == other.to_json(),
        }
    }

    /// A tree without positions, or `None` if `value` nests deeper than [`MAX_DEPTH`].
    pub fn from_json(value: &Value) -> Option<Self> {
        Self::from_json_within(value, MAX_DEPTH)
    }

    fn from_json_within(value: &Value, levels: usize) -> Option<Self> {
        let kind = match value {
            Value::Null => Kind::Null,
            Value::Bool(value) => Kind::Bool(*value, value.to_string().into()),
            Value::Number(value) => Kind::Number(value.clone(), value.to_string().into()),
            Value::String(text) => Kind::String(text.as_str().into()),
            Value::Array(items) => {
                let levels = levels.checked_sub(1)?;
                Kind::List(
                    items.iter().map(|item| Self::from_json_within(item, levels)).collect::<Option<_>>()?,
                )
            }
            Value::Object(entries) => {
                let levels = levels.checked_sub(1)?;
                let entry = |(key, value): (&String, &Value)| {
                    let value = Self::from_json_within(value, levels)?;
                    Some(Entry { key: key.as_str().into(), key_span: Span::NOWHERE, value })
                };
                Kind::Map(entries.iter().map(entry).collect::<Option<_>>()?)
            }
        };
        Some(Self::new(kind, Span::NOWHERE))
    }
}

/// As [`Node::to_json`] would give it.
impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.kind {
            Kind::Null => serializer.serialize_unit(),
            Kind::Bool(value, _) => serializer.serialize_bool(*value),
            Kind::Number(value, _) => value.serialize(serializer),
            Kind::String(text) => serializer.serialize_str(text),
            Kind::List(items) => serializer.collect_seq(items.iter()),
            Kind::Map(entries) => serializer.collect_map(entries.iter().map(|e| (&*e.key, &e.value))),
        }
    }
}
