//! `--scale Name=N`: copies whatever starts with `Name0`. It works on text, not on references.

use std::collections::HashSet;

use indexmap::IndexMap;
use undercroft_yaml::{Entry, Kind, Node, Span};

use super::dialect::Dialect;
use super::scale::{Scale, scalable_names};
use super::{MAX_SCALED_MIB, MERGE_MAP, has_room_to_copy};
use crate::diagnostic::{Problem, Problems};
use crate::room;

/// Scales `root`. The result is of no use if `errors` has grown.
pub(super) fn apply(root: &Node, scales: &[Scale], dialect: &Dialect, errors: &mut Problems) -> Node {
    // The last count given for a name wins.
    let scales: IndexMap<&str, &Scale> = scales.iter().map(|scale| (scale.name(), scale)).collect();
    let scales: Vec<&Scale> = scales.into_values().collect();
    for scale in &scales {
        errors.note(check(scale, &scales, root, dialect));
    }
    if scaled_weight(root, &scales, &scales) > MAX_SCALED_MIB << 20 {
        let flags = Vec::from_iter(scales.iter().map(|scale| format!("--scale {scale}"))).join(" ");
        let message = format!("{flags} makes the template larger than {MAX_SCALED_MIB} MiB");
        errors.add(Problem::new(Span::NOWHERE, message).help("use a smaller count, or several stacks"));
        return root.clone();
    }
    Scaler { scales, dialect, inside: Vec::new(), errors }.node(root)
}

/// About what `node` will weigh, found without making a copy. Of `all`, the `free` are not being copied.
fn scaled_weight(node: &Node, all: &[&Scale], free: &[&Scale]) -> usize {
    let copies = |name: &str, value: &Node| {
        let free = if name == MERGE_MAP { all } else { free };
        let Some(scale) = free.iter().find(|scale| scale.suffix(name).is_some()) else {
            return scaled_weight(value, all, free).saturating_add(name.len());
        };
        let others: Vec<&Scale> = free.iter().copied().filter(|other| other.name() != scale.name()).collect();
        scaled_weight(value, all, &others).saturating_add(name.len()).saturating_mul(scale.count().max(1))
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

fn check(scale: &Scale, all: &[&Scale], root: &Node, dialect: &Dialect) -> Result<(), Problem> {
    if !scale.occurs_in(root) {
        let message = format!("--scale {scale} matches nothing: no name starts with `{}0`", scale.name());
        let problem =
            Problem::new(Span::NOWHERE, message).help("name the first copy's resources `<Name>0...`");
        return Err(problem.suggest(scale.name(), scalable_names(dialect.resources_in(root))));
    }
    match all.iter().find(|other| other.suffix(scale.name()).is_some()) {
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
    dialect: &'a Dialect,
    /// The copies that are being made, outermost first.
    inside: Vec<(&'a Scale, usize)>,
    errors: &'a mut Problems,
}

impl<'a> Scaler<'a> {
    fn fate(&self, text: &str) -> Fate<'a> {
        let Some(&scale) = self.scales.iter().find(|scale| scale.suffix(text).is_some()) else {
            return Fate::Unchanged;
        };
        match self.inside.iter().find(|(copying, _)| copying.name() == scale.name()) {
            Some(&(_, index)) => Fate::Renamed(scale.rename(text, index)),
            None => Fate::Copied(scale),
        }
    }

    fn node(&mut self, node: &Node) -> Node {
        // The copies share whatever does not change.
        if !self.scales.iter().any(|scale| scale.occurs_in(node)) || !has_room_to_copy(node) {
            return node.clone();
        }
        match node.kind() {
            Kind::List(items) => Node::list(self.list(items), node.span()),
            Kind::Map(entries) => Node::map(self.map(entries), node.span()),
            _ => self.single(node),
        }
    }

    /// A scalar in a place that has room for only one. From outside the copies, it means the first.
    fn single(&mut self, node: &Node) -> Node {
        let text = node.as_str().unwrap_or_default();
        let scale = match self.fate(text) {
            Fate::Unchanged => return node.clone(),
            Fate::Renamed(text) => return Node::string(text, node.span()),
            Fate::Copied(scale) => scale,
        };
        if scale.first().is_none() {
            let problem = Problem::new(node.span(), format!("--scale {scale} removes what this refers to"));
            self.errors
                .add(problem.help(format!("keep at least one {}, or remove this reference", scale.name())));
        }
        Node::string(scale.rename(text, scale.first().unwrap_or_default()), node.span())
    }

    fn list(&mut self, items: &[Node]) -> Vec<Node> {
        let mut scaled = Vec::with_capacity(items.len());
        for item in items {
            let text = item.as_str().unwrap_or_default();
            if let Fate::Copied(scale) = self.fate(text)
                && room::has_room((scaled.len() + scale.count()) * size_of::<Node>(), item.span())
            {
                scaled.extend(
                    scale.indices().map(|index| Node::string(scale.rename(text, index), item.span())),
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
                    let bytes = (scaled.len() + scale.count()) * Entry::BYTES_TO_COLLECT;
                    for index in scale.indices().take_while(|_| room::has_room(bytes, entry.key_span)) {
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
        let (key, value) = (&*entry.key, &entry.value);
        entry.with_value(match value.as_list() {
            // These items are a path, which more items would break.
            Some(path) if key == self.dialect.get_attr || key == self.dialect.get_param => {
                Node::list(path.iter().map(|step| self.node(step)), value.span())
            }
            _ if key == MERGE_MAP => {
                let inside = std::mem::take(&mut self.inside);
                let fanned_out = self.node(value);
                self.inside = inside;
                fanned_out
            }
            _ => self.node(value),
        })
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
