//! Adds one file's sections to those of the files before it.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use undercroft_yaml::{Entry, Node, Span};

use super::dialect::{Dialect, PARAMETER_GROUPS};
use super::{FILE_INCLUDE, Merger, Purpose, made_entry, roles};
use crate::diagnostic::Problem;

type Section = IndexMap<Arc<str>, Entry>;

/// The result so far.
#[derive(Default)]
pub(super) struct Combined {
    pub(super) dialect_shown_at: Option<Span>,
    pub(super) versions: Vec<Entry>,
    pub(super) descriptions: Vec<String>,
    sections: HashMap<&'static str, Section>,
    /// The one section that is a list.
    parameter_groups: Vec<Node>,
    /// Resources that took the name of their role, as (old, new), in order.
    pub(super) renames: Vec<(Arc<str>, Arc<str>)>,
}

impl Combined {
    pub(super) fn section(&mut self, name: &'static str) -> &mut Section {
        self.sections.entry(name).or_default()
    }

    /// A mapping of the sections that have entries.
    pub(super) fn sections(&self, dialect: &Dialect) -> Node {
        let content = |name| {
            if name == PARAMETER_GROUPS && !self.parameter_groups.is_empty() {
                return Some(Node::list(self.parameter_groups.iter().cloned(), Span::NOWHERE));
            }
            let section = self.sections.get(name).filter(|section| !section.is_empty())?;
            Some(Node::map(section.values().cloned(), Span::NOWHERE))
        };
        Node::map(dialect.sections().filter_map(|name| Some(made_entry(name, content(name)?))), Span::NOWHERE)
    }
}

impl Merger<'_, '_> {
    pub(super) fn combine(&mut self, root: &Node) {
        let dialect = self.dialect;
        self.add_section(root, dialect.parameters);
        self.add_section(root, dialect.outputs);
        for entry in self.sorted(root, dialect.resources) {
            let added = self.add_resource(entry);
            self.errors.note(added);
        }
        for entry in dialect.other_sections.iter().filter_map(|name| root.entry(name)) {
            if self.purpose == Purpose::Print {
                let message = format!("merging leaves out the {} section", entry.key);
                let help = "`stack create` keeps it when given the same files";
                self.warnings.add(Problem::new(entry.key_span, message).help(help));
            }
        }
        let known: Vec<&str> = dialect
            .version_keys
            .iter()
            .copied()
            .chain([dialect.description])
            .chain(dialect.sections())
            .collect();
        if self.purpose == Purpose::Print {
            return self.warnings.check_keys(root, "section", &known);
        }
        self.errors.check_keys(root, "section", &known);
        for name in dialect.other_sections {
            match name {
                PARAMETER_GROUPS => self.add_parameter_groups(root),
                _ => self.add_section(root, name),
            }
        }
    }

    fn add_section(&mut self, root: &Node, section: &'static str) {
        for entry in self.sorted(root, section) {
            self.keep_first(section, entry);
        }
    }

    fn add_parameter_groups(&mut self, root: &Node) {
        let Some(node) = root.get(PARAMETER_GROUPS).filter(|node| !node.is_null()) else { return };
        let groups = node.as_list().ok_or_else(|| Problem::wrong_type(node, PARAMETER_GROUPS, "a list"));
        self.combined.parameter_groups.extend_from_slice(self.errors.note(groups).unwrap_or_default());
    }

    /// Name order decides which of a file's resources is the first of its role.
    fn sorted<'n>(&mut self, root: &'n Node, section: &str) -> Vec<&'n Entry> {
        let mut entries: Vec<&Entry> = self.errors.entries(root, section).iter().collect();
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        entries
    }

    fn add_resource(&mut self, resource: &Entry) -> Result<(), Problem> {
        let resources = self.dialect.resources;
        match self.dialect.resource_type(resource)? {
            FILE_INCLUDE => {
                let included = resource.with_value(self.include_resource(resource)?);
                let earlier = self.combined.section(resources).insert(resource.key.clone(), included.clone());
                if let Some(earlier) = earlier {
                    self.warn_if_different("resource", &included, &earlier);
                    self.refuse_lost_policy(&earlier.value, &included.value, 0);
                }
            }
            type_name if roles::has_role(type_name) => self.add_to_role(resource, type_name)?,
            _ => {
                if let Some(first) = self.keep_first(resources, resource) {
                    self.refuse_lost_policy(&resource.value, &first.value, 0);
                }
            }
        }
        Ok(())
    }

    /// Checks a mapping that merging discards for `kept`. Resources' bodies lie `levels` further down.
    /// Losing a `Retain` would let the stack erase a disk that the author meant to keep.
    pub(super) fn refuse_lost_policy(&mut self, discarded: &Node, kept: &Node, levels: usize) {
        if self.purpose == Purpose::Print {
            return;
        }
        if let Some(below) = levels.checked_sub(1) {
            let kept: HashMap<_, _> =
                kept.as_map().unwrap_or_default().iter().map(|entry| (&entry.key, &entry.value)).collect();
            let nothing = Node::map([], Span::NOWHERE);
            for entry in discarded.as_map().unwrap_or_default() {
                self.refuse_lost_policy(
                    &entry.value,
                    kept.get(&entry.key).copied().unwrap_or(&nothing),
                    below,
                );
            }
            return;
        }
        let key = self.dialect.deletion_policy;
        if let Some(policy) = discarded.get(key)
            && !policy.as_str().is_some_and(|policy| policy.eq_ignore_ascii_case("Delete"))
            && !kept.get(key).is_some_and(|kept| kept.same_data(policy))
        {
            let problem = Problem::new(policy.span(), format!("merging would discard this {key}"));
            self.errors.add(problem.help("write it in the definition that stays"));
        }
    }

    /// Adds `entry`, or returns the earlier one that stays in its place.
    fn keep_first(&mut self, section: &'static str, entry: &Entry) -> Option<Entry> {
        let entries = self.combined.section(section);
        let first = entries.get(&entry.key).cloned();
        match &first {
            Some(first) => {
                self.warn_if_different(&section.trim_end_matches('s').to_lowercase(), first, entry)
            }
            None => entries.extend([(entry.key.clone(), entry.clone())]),
        }
        first
    }

    pub(super) fn warn_if_different(&mut self, what: &str, kept: &Entry, dropped: &Entry) {
        if !self.warnings.wants(dropped.key_span) || kept.value.same_data(&dropped.value) {
            return;
        }
        let (key, other) = (&dropped.key, self.place(kept.key_span));
        let message = format!("{what} `{key}` is ignored here, since it conflicts with the one at {other}");
        self.warnings.add(Problem::new(dropped.key_span, message).help("make the two equal, or rename one"));
    }
}
