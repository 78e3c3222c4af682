//! `--scale Name=N`: copies whatever starts with `Name0`. It works on text, not on references.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use undercroft_yaml::{Entry, Kind, Node, Span};

use super::MAX_SCALED_MIB;
use crate::diagnostic::{Problem, Problems};

const MAX_COPIES: usize = 50_000;

/// How many copies to make of a name, written `Name=N`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Scale {
    name: String,
    count: usize,
}

/// Why a text is not a [`Scale`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScaleError {
    #[error("`{0}` is not a scale; write a name and a count, such as NovaCompute=3")]
    Malformed(String),
    #[error("`{0}`: skipped indices (Name=N,I,J) are not supported; give only a count")]
    SkippedIndices(String),
    #[error("`{0}`: at most {MAX_COPIES} copies can be made")]
    TooMany(String),
}

impl Scale {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// What follows `Name0` in `text`, if it starts so.
    fn suffix<'t>(&self, text: &'t str) -> Option<&'t str> {
        text.strip_prefix(&self.name)?.strip_prefix('0')
    }

    /// `text`, which starts with `Name0`, as it reads in copy `index`.
    fn rename(&self, text: &str, index: usize) -> String {
        format!("{}{index}{}", self.name, self.suffix(text).unwrap_or_default())
    }

    fn occurs_in(&self, node: &Node) -> bool {
        match node.kind() {
            Kind::String(text) => self.suffix(text).is_some(),
            Kind::List(items) => items.iter().any(|item| self.occurs_in(item)),
            Kind::Map(entries) => {
                entries.iter().any(|e| self.suffix(&e.key).is_some() || self.occurs_in(&e.value))
            }
            _ => false,
        }
    }
}

impl FromStr for Scale {
    type Err = ScaleError;

    fn from_str(text: &str) -> Result<Self, ScaleError> {
        let (name, count) = text.split_once('=').unwrap_or_default();
        if count.contains(',') {
            return Err(ScaleError::SkippedIndices(text.to_owned()));
        }
        if name.is_empty() || count.is_empty() || !count.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(ScaleError::Malformed(text.to_owned()));
        }
        match count.parse() {
            Ok(count @ 0..=MAX_COPIES) => Ok(Self { name: name.to_owned(), count }),
            _ => Err(ScaleError::TooMany(text.to_owned())),
        }
    }
}

impl fmt::Display for Scale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.count)
    }
}

impl TryFrom<String> for Scale {
    type Error = ScaleError;

    fn try_from(text: String) -> Result<Self, ScaleError> {
        text.parse()
    }
}

impl From<Scale> for String {
    fn from(scale: Scale) -> Self {
        scale.to_string()
    }
}

/// Scales `root`. The result is of no use if `errors` has grown.
pub(super) fn apply(root: &Node, scales: &[Scale], errors: &mut Problems) -> Node {
    // The last count given for a name wins.
    let scales: IndexMap<&str, &Scale> = scales.iter().map(|scale| (scale.name(), scale)).collect();
    let scales: Vec<&Scale> = scales.into_values().collect();
    for scale in &scales {
        errors.note(check(scale, &scales, root));
    }
    if scaled_weight(root, &scales) > MAX_SCALED_MIB << 20 {
        let message = format!("scaling makes the template larger than {MAX_SCALED_MIB} MiB");
        errors.add(Problem::new(Span::NOWHERE, message).help("use a smaller count, or several stacks"));
        return root.clone();
    }
    Scaler { scales, inside: Vec::new(), errors }.node(root)
}

/// About what `node` will weigh, found without making a copy. `scales` are those not yet being copied.
fn scaled_weight(node: &Node, scales: &[&Scale]) -> usize {
    let copies = |name: &str, value: &Node| {
        let Some(scale) = scales.iter().find(|scale| scale.suffix(name).is_some()) else {
            return scaled_weight(value, scales).saturating_add(name.len());
        };
        let others: Vec<&Scale> = scales.iter().copied().filter(|other| other != scale).collect();
        scaled_weight(value, &others).saturating_add(name.len()).saturating_mul(scale.count.max(1))
    };
    let children = match node.kind() {
        Kind::List(items) => items
            .iter()
            .map(|item| copies(item.as_str().unwrap_or_default(), item))
            .reduce(usize::saturating_add),
        Kind::Map(entries) => entries.iter().map(|e| copies(&e.key, &e.value)).reduce(usize::saturating_add),
        _ => None,
    };
    children.unwrap_or_default().max(node.weight())
}

fn check(scale: &Scale, all: &[&Scale], root: &Node) -> Result<(), Problem> {
    if !scale.occurs_in(root) {
        let resources = root.get("Resources").and_then(Node::as_map).unwrap_or_default();
        let scalable: IndexSet<&str> =
            resources.iter().filter_map(|e| Some(e.key.split_once('0')?.0)).collect();
        let message = format!("--scale {scale} matches nothing: no name starts with `{}0`", scale.name);
        let problem =
            Problem::new(Span::NOWHERE, message).help("name the first copy's resources `<Name>0...`");
        return Err(problem.suggest(&scale.name, scalable));
    }
    match all.iter().find(|other| other.suffix(&scale.name).is_some()) {
        Some(other) => Err(Problem::new(
            Span::NOWHERE,
            format!("--scale {other} and --scale {scale} match the same names"),
        )
        .help("rename the resources so that neither name starts with the other")),
        None => Ok(()),
    }
}

/// What becomes of a string.
enum Fate<'a> {
    Unchanged,
    /// It lies inside a copy, and takes that copy's index.
    Renamed(String),
    /// It lies outside any copy, and is made once for each.
    Copied(&'a Scale),
}

struct Scaler<'a> {
    scales: Vec<&'a Scale>,
    /// The copies that are being made, outermost first.
    inside: Vec<(&'a Scale, usize)>,
    errors: &'a mut Problems,
}

impl<'a> Scaler<'a> {
    fn fate(&self, text: &str) -> Fate<'a> {
        let Some(&scale) = self.scales.iter().find(|scale| scale.suffix(text).is_some()) else {
            return Fate::Unchanged;
        };
        match self.inside.iter().find(|(copying, _)| *copying == scale) {
            Some(&(_, index)) => Fate::Renamed(scale.rename(text, index)),
            None => Fate::Copied(scale),
        }
    }

    fn node(&mut self, node: &Node) -> Node {
        // The copies share whatever does not change.
        if !self.scales.iter().any(|scale| scale.occurs_in(node)) {
            return node.clone();
        }
        match node.kind() {
            Kind::List(items) => Node::list(self.list(items), node.span()),
            Kind::Map(entries) => Node::map(self.map(entries), node.span()),
            _ => self.single(node),
        }
    }

    /// A scalar in a place that has room for only one.
    fn single(&mut self, node: &Node) -> Node {
        match self.fate(node.as_str().unwrap_or_default()) {
            Fate::Renamed(text) => return Node::string(text, node.span()),
            Fate::Copied(scale) if scale.count != 1 => self.errors.add(outside_reference(scale, node.span())),
            _ => {}
        }
        node.clone()
    }

    fn list(&mut self, items: &[Node]) -> Vec<Node> {
        let mut scaled = Vec::with_capacity(items.len());
        for item in items {
            let text = item.as_str().unwrap_or_default();
            if let Fate::Copied(scale) = self.fate(text) {
                scaled.extend(
                    (0..scale.count).map(|index| Node::string(scale.rename(text, index), item.span())),
                );
            } else {
                scaled.push(self.node(item));
            }
        }
        scaled
    }

    fn map(&mut self, entries: &[Entry]) -> Vec<Entry> {
        let mut scaled = Vec::with_capacity(entries.len());
        let mut keys_changed = false;
        for entry in entries {
            let fate = self.fate(&entry.key);
            keys_changed |= !matches!(fate, Fate::Unchanged);
            match fate {
                Fate::Unchanged => scaled.push(self.entry(entry)),
                Fate::Renamed(key) => scaled.push(Entry { key: key.into(), ..self.entry(entry) }),
                Fate::Copied(scale) => {
                    for index in 0..scale.count {
                        self.inside.push((scale, index));
                        scaled
                            .push(Entry { key: scale.rename(&entry.key, index).into(), ..self.entry(entry) });
                        self.inside.pop();
                    }
                }
            }
        }
        if keys_changed {
            self.check_unique(&scaled);
        }
        scaled
    }

    fn entry(&mut self, entry: &Entry) -> Entry {
        // Expanding this list item would give Fn::GetAtt the wrong number of arguments.
        if let ("Fn::GetAtt", Some([resource, _])) = (&*entry.key, entry.value.as_list()) {
            self.single(resource);
        }
        entry.with_value(self.node(&entry.value))
    }

    fn check_unique(&mut self, entries: &[Entry]) {
        let mut keys = HashSet::new();
        for entry in entries.iter().filter(|entry| !keys.insert(&entry.key)) {
            let message = format!("after scaling, two entries are named `{}`", entry.key);
            self.errors.add(
                Problem::new(entry.key_span, message).help("rename the one that is not meant as a copy"),
            );
        }
    }
}

fn outside_reference(scale: &Scale, at: Span) -> Problem {
    let name = &scale.name;
    if scale.count == 0 {
        return Problem::new(at, format!("--scale {scale} removes what this refers to"))
            .help(format!("keep at least one {name}, or remove this reference"));
    }
    Problem::new(
        at,
        format!("--scale {scale} is not supported here: this names `{name}0` from outside its copies"),
    )
    .help(format!("it could mean any copy; use {name}=1, or move it under a key that starts with `{name}0`"))
}
