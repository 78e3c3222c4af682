//! Merges and scales templates as TripleO's merge.py does.

mod combine;
mod include;
mod roles;
mod scale;

use undercroft_yaml::{Entry, Kind, Node, Span};

use self::combine::Combined;
pub(crate) use self::include::{FILE_INCLUDE, INCLUDE};
pub use self::scale::{Scale, ScaleError};
use crate::diagnostic::{Problem, Problems};
use crate::files::Files;
use crate::{Diagnostics, Document, Loader, cfn};

/// How much includes, and then scaling, may each add to a template, as [`Node::weight`].
const MAX_INCLUDED_MIB: usize = 64;
const MAX_SCALED_MIB: usize = 256;

pub(crate) const MERGE_MAP: &str = "Merge::Map";

/// merge.py's flags.
#[derive(Clone, Debug, Default)]
pub struct MergeOptions {
    pub scale: Vec<Scale>,
    /// Renames each server's image parameter to `<role>Image`.
    pub change_image_params: bool,
    /// The role that `slave_roles` are merged into.
    pub master_role: Option<String>,
    pub slave_roles: Vec<String>,
    /// Where a `FileInclude` looks first, in place of the working directory.
    pub included_template_dir: Option<String>,
}

/// Merges the files at `paths`, in order, and scales the result.
pub fn merge(loader: &dyn Loader, paths: &[String], options: &MergeOptions) -> Result<Document, Diagnostics> {
    Merger::new(Files::new(loader), options, Purpose::Print).run(paths)
}

/// Reads the template of a stack. Merging happens only if there are several files, includes or scales,
/// and unlike [`merge`] it keeps `Mappings`, and refuses unknown sections and a lost `DeletionPolicy`.
pub fn load(loader: &dyn Loader, paths: &[String], scale: &[Scale]) -> Result<Document, Diagnostics> {
    let mut files = Files::new(loader);
    if let ([path], []) = (paths, scale) {
        let root = files.input(path).map_err(|problem| problem.locate(&files.sources))?;
        if !include::uses_includes(&root) {
            return Ok(Document { root, sources: files.sources.into(), warnings: Vec::new() });
        }
    }
    let options = MergeOptions { scale: scale.to_vec(), ..MergeOptions::default() };
    Merger::new(files, &options, Purpose::Deploy).run(paths)
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The result must equal merge.py's, which drops the sections that it does not know.
    Print,
    /// Nothing that was written may get lost.
    Deploy,
}

struct Merger<'a> {
    files: Files<'a>,
    options: &'a MergeOptions,
    purpose: Purpose,
    combined: Combined,
    included_weight: usize,
    errors: Problems,
    warnings: Problems,
}

impl<'a> Merger<'a> {
    fn new(files: Files<'a>, options: &'a MergeOptions, purpose: Purpose) -> Self {
        let (errors, warnings) = Default::default();
        Self { files, options, purpose, combined: Combined::default(), included_weight: 0, errors, warnings }
    }

    fn run(mut self, paths: &[String]) -> Result<Document, Diagnostics> {
        if paths.is_empty() {
            self.errors.add(Problem::new(Span::NOWHERE, "no template file was given"));
        }
        for path in paths {
            let added = self.add_file(path);
            self.errors.note(added);
        }
        let sections = self.combined.sections();
        if let Some(entry) = find_key(&sections, MERGE_MAP) {
            self.errors.add(merge_map_refused(entry.key_span));
        }
        self.errors.check(&self.files.sources)?;

        let sections = scale::apply(&sections, &self.options.scale, &mut self.errors);
        self.errors.check(&self.files.sources)?;
        let sections = roles::follow_renames(&sections, &self.combined.renames);

        let (version_key, version) = cfn::HEAT_VERSION;
        let header = [(version_key, version), ("Description", &self.combined.descriptions.join(","))]
            .map(|(key, text)| made_entry(key, Node::string(text, Span::NOWHERE)));
        let root =
            Node::map(header.iter().chain(sections.as_map().unwrap_or_default()).cloned(), Span::NOWHERE);
        let warnings = self.warnings.locate(&self.files.sources);
        Ok(Document { root, sources: self.files.sources.into(), warnings })
    }

    fn add_file(&mut self, path: &str) -> Result<(), Problem> {
        let root = self.files.input(path)?;
        let root = self.expand_includes(&root, &mut Vec::new(), 0)?;
        cfn::check_language(&root)?;
        self.combine(path, &root);
        Ok(())
    }
}

pub(crate) fn merge_map_refused(span: Span) -> Problem {
    Problem::new(span, "Merge::Map is not supported").help("write the values as a list")
}

/// An entry that merging adds, and that stands in no file.
fn made_entry(key: &str, value: Node) -> Entry {
    Entry { key: key.into(), key_span: value.span(), value }
}

/// The first entry named `key`, at any depth.
fn find_key<'a>(node: &'a Node, key: &str) -> Option<&'a Entry> {
    match node.kind() {
        Kind::List(items) => items.iter().find_map(|item| find_key(item, key)),
        Kind::Map(entries) => {
            node.entry(key).or_else(|| entries.iter().find_map(|e| find_key(&e.value, key)))
        }
        _ => None,
    }
}

/// The mapping `node` with `key` set to `value`.
fn with(node: &Node, key: &str, value: Node) -> Node {
    let entry = match node.entry(key) {
        Some(entry) => entry.with_value(value),
        None => made_entry(key, value),
    };
    Node::map(node.as_map().unwrap_or_default().iter().cloned().chain([entry]), node.span())
}
