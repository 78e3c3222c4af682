//! Merges and scales templates as TripleO's merge.py does.

mod combine;
mod copies;
mod dialect;
mod header;
mod include;
mod map;
mod roles;
mod scale;
mod vip;

use undercroft_yaml::{Entry, Kind, Node, Span};

use self::combine::Combined;
use self::dialect::{CFN, Dialect, HOT};
pub(crate) use self::include::{FILE_INCLUDE, INCLUDE};
pub use self::scale::{Scale, ScaleError};
use crate::diagnostic::{Problem, Problems};
use crate::files::Files;
use crate::{Diagnostics, Document, Loader, Place, room};

/// How much includes, and then scaling, may each add to a template, as [`Node::weight`].
const MAX_INCLUDED_MIB: usize = 64;
const MAX_SCALED_MIB: usize = 128;

pub(crate) const MERGE_MAP: &str = "Merge::Map";

/// merge.py's flags, and `vips`.
#[derive(Clone, Debug, Default)]
pub struct MergeOptions {
    pub scale: Vec<Scale>,
    /// Names, as in a [`Scale`], whose copies share one virtual address.
    pub vips: Vec<String>,
    /// Reads and writes HOT in place of CFN.
    pub hot: bool,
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
    Files::within_limits(loader, |files| {
        let mut warnings = Problems::default();
        let root = Merger::new(files, options, Purpose::Print, &mut warnings).run(paths)?;
        Ok(Document {
            root,
            sources: files.sources.as_slice().into(),
            warnings: warnings.locate(&files.sources),
        })
    })
}

/// Reads the root template of a stack. A single file that asks for no merging is taken as it is.
/// Unlike [`merge`] this finds the dialect by itself, keeps every section and the stated version,
/// and refuses unknown sections and a lost deletion policy.
pub(crate) fn load(
    files: &mut Files<'_>,
    paths: &[String],
    scale: &[Scale],
    vips: &[String],
    warnings: &mut Problems,
) -> Result<Node, Diagnostics> {
    if let ([path], [], []) = (paths, scale, vips) {
        let root = files.input(path).map_err(|problem| problem.locate(&files.sources))?;
        if !include::uses_includes(&root) && find_key(&root, MERGE_MAP).is_none() {
            return Ok(root);
        }
    }
    let hot = is_hot(files, paths);
    let options = MergeOptions { scale: scale.to_vec(), vips: vips.to_vec(), hot, ..MergeOptions::default() };
    Merger::new(files, &options, Purpose::Deploy, warnings).run(paths)
}

/// Whether the first file that shows a dialect is HOT. Mistakes are left for the merge to report.
fn is_hot(files: &mut Files<'_>, paths: &[String]) -> bool {
    let (options, mut ignored) = (MergeOptions::default(), Problems::default());
    let mut scout = Merger::new(files, &options, Purpose::Print, &mut ignored);
    let shown = |root: &Node| Dialect::of(root).map(|(dialect, _)| dialect.is_hot());
    let found = paths.iter().find_map(|path| {
        let root = scout.files.input(path).ok()?;
        // A file may be nothing but an `__include__`.
        shown(&root).or_else(|| shown(&scout.expand_includes(&root, &mut Vec::new(), 0).ok()?))
    });
    found.unwrap_or(false)
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The result must equal merge.py's, which drops the sections that it does not know.
    Print,
    /// Nothing that was written may get lost.
    Deploy,
}

struct Merger<'a, 'f> {
    files: &'a mut Files<'f>,
    options: &'a MergeOptions,
    dialect: &'static Dialect,
    purpose: Purpose,
    combined: Combined,
    included_weight: usize,
    errors: Problems,
    warnings: &'a mut Problems,
}

impl<'a, 'f> Merger<'a, 'f> {
    fn new(
        files: &'a mut Files<'f>,
        options: &'a MergeOptions,
        purpose: Purpose,
        warnings: &'a mut Problems,
    ) -> Self {
        let dialect = if options.hot { &HOT } else { &CFN };
        let (combined, errors) = Default::default();
        Self { files, options, dialect, purpose, combined, included_weight: 0, errors, warnings }
    }

    fn run(mut self, paths: &[String]) -> Result<Node, Diagnostics> {
        if paths.is_empty() {
            self.errors.add(Problem::new(Span::NOWHERE, "no template file was given"));
        }
        for path in paths {
            let added = self.add_file(path);
            self.errors.note(added);
        }
        self.errors.check(&self.files.sources)?;

        let header = self.header();
        let (dialect, options) = (self.dialect, self.options);
        let renames = roles::Renames::new(&self.combined.renames, dialect);
        let mut sections = self.combined.sections(dialect);
        sections = vip::apply(&sections, &options.vips, dialect, &renames, &mut self.errors);
        sections = copies::apply(&sections, &options.scale, dialect, &mut self.errors);
        sections = map::apply(&sections, &mut self.errors, self.warnings);
        self.errors.check(&self.files.sources)?;
        sections = renames.follow(&sections);
        Ok(Node::map(header.iter().chain(sections.as_map().unwrap_or_default()).cloned(), Span::NOWHERE))
    }

    fn add_file(&mut self, path: &str) -> Result<(), Problem> {
        let root = self.files.input(path)?;
        let root = self.expand_includes(&root, &mut Vec::new(), 0)?;
        self.read_header(path, &root)?;
        self.combine(&root);
        Ok(())
    }

    fn place(&self, span: Span) -> String {
        Place::find(&self.files.sources, span).map(|place| place.to_string()).unwrap_or_default()
    }
}

/// For a `Merge::Map` in a template that is not merged.
pub(crate) fn merge_map_refused(span: Span) -> Problem {
    Problem::new(span, "Merge::Map works only in a stack's own templates, not in nested ones")
        .help("write the values as a list")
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

/// Whether there is room for a new list or mapping as long as `node`.
fn has_room_to_copy(node: &Node) -> bool {
    let bytes = match node.kind() {
        Kind::List(items) => size_of_val(&**items),
        Kind::Map(entries) => entries.len() * Entry::BYTES_TO_COLLECT,
        _ => 0,
    };
    room::has_room(bytes, node.span())
}

/// `node` with `change` applied to each of its items or values.
fn map_children(node: &Node, mut change: impl FnMut(&Node) -> Node) -> Node {
    match node.kind() {
        _ if !has_room_to_copy(node) => node.clone(),
        Kind::List(items) => Node::list(items.iter().map(change), node.span()),
        Kind::Map(entries) => Node::map(entries.iter().map(|e| e.with_value(change(&e.value))), node.span()),
        _ => node.clone(),
    }
}
