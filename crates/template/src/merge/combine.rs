//! Adds one file's sections to those of the files before it.

use std::sync::Arc;

use indexmap::IndexMap;
use undercroft_yaml::{Entry, Node, Span};

use super::{FILE_INCLUDE, Merger, Purpose, made_entry, roles};
use crate::diagnostic::Problem;
use crate::{Place, cfn};

type Section = IndexMap<Arc<str>, Entry>;

/// The result so far.
#[derive(Default)]
pub(super) struct Combined {
    pub(super) descriptions: Vec<String>,
    pub(super) parameters: Section,
    mappings: Section,
    pub(super) resources: Section,
    outputs: Section,
    /// Resources that took the name of their role, as (old, new), in order.
    pub(super) renames: Vec<(Arc<str>, Arc<str>)>,
}

impl Combined {
    /// A mapping of the sections that have entries.
    pub(super) fn sections(&self) -> Node {
        let all = [
            ("Parameters", &self.parameters),
            ("Mappings", &self.mappings),
            ("Resources", &self.resources),
            ("Outputs", &self.outputs),
        ];
        let entries = all
            .into_iter()
            .filter(|(_, section)| !section.is_empty())
            .map(|(name, section)| made_entry(name, Node::map(section.values().cloned(), Span::NOWHERE)));
        Node::map(entries, Span::NOWHERE)
    }
}

impl Merger<'_> {
    pub(super) fn combine(&mut self, path: &str, root: &Node) {
        let description = self.errors.note(cfn::description(root)).flatten();
        self.combined.descriptions.push(description.unwrap_or_else(|| path.to_owned()));
        for entry in self.sorted(root, "Parameters") {
            self.keep_first("parameter", entry, |combined| &mut combined.parameters);
        }
        for entry in self.sorted(root, "Outputs") {
            self.keep_first("output", entry, |combined| &mut combined.outputs);
        }
        for entry in self.sorted(root, "Resources") {
            let added = self.add_resource(entry);
            self.errors.note(added);
        }
        match self.purpose {
            Purpose::Print => self.warn_of_dropped_sections(root),
            Purpose::Deploy => {
                cfn::check_sections(root, &mut self.errors);
                for entry in self.sorted(root, "Mappings") {
                    self.keep_first("mapping", entry, |combined| &mut combined.mappings);
                }
            }
        }
    }

    /// Name order decides which of a file's resources is the first of its role.
    fn sorted<'n>(&mut self, root: &'n Node, section: &str) -> Vec<&'n Entry> {
        let mut entries: Vec<&Entry> = self.errors.entries(root, section).iter().collect();
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        entries
    }

    fn add_resource(&mut self, resource: &Entry) -> Result<(), Problem> {
        match cfn::resource_type(resource)?.0 {
            FILE_INCLUDE => {
                let included = resource.with_value(self.include_resource(resource)?);
                if let Some(earlier) = self.combined.resources.insert(resource.key.clone(), included.clone())
                {
                    self.warn_if_different("resource", &included, &earlier);
                    self.refuse_lost_policy(&earlier.value, 0);
                }
            }
            type_name if roles::has_role(type_name) => self.add_to_role(resource, type_name)?,
            _ => {
                if self.combined.resources.contains_key(&resource.key) {
                    self.refuse_lost_policy(&resource.value, 0);
                }
                self.keep_first("resource", resource, |combined| &mut combined.resources);
            }
        }
        Ok(())
    }

    /// Checks a mapping that merging discards, in which resources' bodies lie `levels` further down.
    /// Losing a `Retain` would let the stack erase a disk that the author meant to keep.
    pub(super) fn refuse_lost_policy(&mut self, discarded: &Node, levels: usize) {
        if self.purpose == Purpose::Print {
            return;
        }
        match levels.checked_sub(1) {
            None => cfn::check_deletion_policy(discarded, &mut self.errors),
            Some(below) => {
                for entry in discarded.as_map().unwrap_or_default() {
                    self.refuse_lost_policy(&entry.value, below);
                }
            }
        }
    }

    fn keep_first(&mut self, what: &str, entry: &Entry, section: fn(&mut Combined) -> &mut Section) {
        let section = section(&mut self.combined);
        match section.get(&entry.key).cloned() {
            Some(first) => self.warn_if_different(what, &first, entry),
            None => section.extend([(entry.key.clone(), entry.clone())]),
        }
    }

    pub(super) fn warn_if_different(&mut self, what: &str, kept: &Entry, dropped: &Entry) {
        if !self.warnings.wants(dropped.key_span) || kept.value.to_json() == dropped.value.to_json() {
            return;
        }
        let (key, other) = (&dropped.key, self.place(kept.key_span));
        let message = format!("{what} `{key}` is ignored here, since it conflicts with the one at {other}");
        self.warnings.add(Problem::new(dropped.key_span, message).help("make the two equal, or rename one"));
    }

    pub(super) fn place(&self, span: Span) -> String {
        Place::find(&self.files.sources, span).map(|place| place.to_string()).unwrap_or_default()
    }

    fn warn_of_dropped_sections(&mut self, root: &Node) {
        if let Some(entry) = root.entry("Mappings") {
            let problem = Problem::new(entry.key_span, "merging leaves out the Mappings section");
            self.warnings.add(problem.help("`stack create` keeps it when given the same files"));
        }
        cfn::check_sections(root, &mut self.warnings);
    }
}
