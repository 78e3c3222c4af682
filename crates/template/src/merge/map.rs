//! `Merge::Map`: a mapping, whose keys scaling has multiplied, becomes the sorted list of its values.

use std::cmp::Ordering;

use undercroft_yaml::{Kind, Node};

use super::{MERGE_MAP, find_key, map_children};
use crate::diagnostic::{Problem, Problems};
use crate::room;

pub(super) fn apply(node: &Node, errors: &mut Problems, warnings: &mut Problems) -> Node {
    // The copies go on sharing whatever does not change.
    if find_key(node, MERGE_MAP).is_none() {
        return node.clone();
    }
    let Some(map) = node.get(MERGE_MAP) else {
        return map_children(node, |child| apply(child, errors, warnings));
    };
    // Ranking writes out all that the values share.
    if errors.note(room::check(map.json_bytes(), map.span())).is_none() {
        return node.clone();
    }
    for other in node.as_map().unwrap_or_default().iter().filter(|entry| &*entry.key != MERGE_MAP) {
        let problem = Problem::new(other.key_span, format!("`{}` is ignored beside {MERGE_MAP}", other.key));
        warnings.add(problem.help(format!("indent it under {MERGE_MAP}")));
    }
    let entries = errors.note(map.as_map().ok_or_else(|| Problem::wrong_type(map, MERGE_MAP, "a mapping")));
    let values: Vec<Node> =
        entries.unwrap_or_default().iter().map(|entry| apply(&entry.value, errors, warnings)).collect();
    let mut ranked: Vec<(Rank<'_>, &Node)> = values.iter().map(|value| (Rank::of(value), value)).collect();
    ranked.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal));
    Node::list(ranked.into_iter().map(|(_, value)| value.clone()), node.span())
}

/// The derived order is Python 2's, in which merge.py sorts. It is total, since no number is NaN.
#[derive(PartialEq, PartialOrd)]
enum Rank<'a> {
    Null,
    /// The second field tells apart integers that are too large for the first.
    Number(f64, i128),
    /// The size, then the entries by key.
    Map(usize, Vec<(&'a str, Rank<'a>)>),
    List(Vec<Rank<'a>>),
    String(&'a str),
}

impl<'a> Rank<'a> {
    fn of(node: &'a Node) -> Self {
        match node.kind() {
            Kind::Null => Self::Null,
            Kind::Bool(value, _) => Self::Number(f64::from(*value), i128::from(*value)),
            Kind::Number(number, _) => {
                let rounded = number.as_f64().unwrap_or_default();
                Self::Number(rounded, number.as_i128().unwrap_or(rounded as i128))
            }
            Kind::Map(entries) => {
                let mut pairs: Vec<_> = entries.iter().map(|e| (&*e.key, Self::of(&e.value))).collect();
                pairs.sort_by_key(|(key, _)| *key);
                Self::Map(pairs.len(), pairs)
            }
            Kind::List(items) => Self::List(items.iter().map(Self::of).collect()),
            Kind::String(text) => Self::String(text),
        }
    }
}
