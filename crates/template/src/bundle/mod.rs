//! All the files of a stack, read and checked.

mod library;
mod resolve;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::fmt;

use indexmap::IndexMap;
use serde_json::Value;
use undercroft_memory::Mark;
use undercroft_yaml::{Node, Span};

pub(crate) use self::library::Library;
pub use self::resolve::Target;
use crate::diagnostic::{Problem, Problems};
use crate::environment::{Environment, EnvironmentFile};
use crate::files::Files;
use crate::{
    Diagnostic, Diagnostics, Document, Loader, Scale, Source, Template, merge, parameters, read, room,
};

/// The names of a stack's files, and how to scale them.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// Merged into the root template, in order.
    pub templates: Vec<String>,
    /// Later ones override earlier ones.
    pub environments: Vec<String>,
    pub scale: Vec<Scale>,
    /// The scaled names that get a virtual address.
    pub vips: Vec<String>,
}

/// The merged root template, the environments, and each file that they name.
pub struct Bundle {
    document: Document,
    root: Template,
    /// By file name. As in Heat, a broken template counts only once a resource uses it.
    nested: IndexMap<String, Result<Template, Diagnostics>>,
    pub(crate) environment: Environment,
    /// The parameters that any of the templates hides.
    pub(crate) hidden: HashSet<String>,
    warnings: Vec<Diagnostic>,
    /// The memory that it holds.
    bytes: usize,
}

impl Bundle {
    pub fn load(loader: &dyn Loader, inputs: &Inputs) -> Result<Self, Diagnostics> {
        Files::within_limits(loader, |files| Self::read(files, inputs))
    }

    fn read(files: &mut Files<'_>, inputs: &Inputs) -> Result<Self, Diagnostics> {
        let (began, mut warnings) = (Mark::now(), Problems::default());
        let tree = merge::load(files, &inputs.templates, &inputs.scale, &inputs.vips, &mut warnings)?;
        let of_merging = warnings.drain(&files.sources);
        let (environments, library) = gather(files, Some(&tree), inputs)?;
        let sources = &files.sources;

        let mut read = |tree| read::template(tree, &library, sources, &mut warnings);
        let root = read(&tree)?;
        let nested = library.templates.iter().map(|(name, tree)| (name.clone(), read(tree))).collect();
        let mut errors = Problems::default();
        let environment = Environment::merge(&environments, &root, &mut errors);
        errors.check(sources)?;

        let trees = library.templates.values().chain([&tree]);
        let mut bundle = Self {
            root,
            nested,
            environment,
            hidden: trees.flat_map(parameters::hidden_names).map(str::to_owned).collect(),
            warnings: of_merging.iter().cloned().chain(warnings.locate(sources)).collect(),
            document: Document { root: tree, sources: sources.as_slice().into(), warnings: of_merging },
            bytes: 0,
        };
        drop((environments, library));
        bundle.bytes = began.growth();
        bundle.check_nested().map(|()| bundle)
    }

    /// Runs `work`, which binds and evaluates the templates, and fails if that passes a limit on memory or effort.
    pub fn within_limits<T>(&self, work: impl FnOnce() -> T) -> Result<T, Diagnostics> {
        let (made, excess) = room::pass(self.bytes, work);
        excess.map_or(Ok(made), |excess| Err(excess.locate(self.sources()).into()))
    }

    /// As [`Self::within_limits`], but past a limit only the evaluations that remain fail.
    pub fn up_to_limits<T>(&self, work: impl FnOnce() -> T) -> T {
        room::pass(self.bytes, work).0
    }

    /// The root template as data, merged and scaled.
    pub fn document(&self) -> &Document {
        &self.document
    }

    pub fn root(&self) -> &Template {
        &self.root
    }

    /// What is valid but probably not meant, in any of the files.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// The environments as one, with the values of hidden parameters masked.
    pub fn environment(&self) -> Value {
        self.environment.to_json(&self.hidden)
    }

    /// The names under `parameters` in one of the environment files.
    pub fn set_by(&self, environment: &str) -> Vec<String> {
        self.environment.set_by.get(environment).cloned().unwrap_or_default()
    }

    /// The types that the registry maps by their whole name, for all resources.
    pub fn registered_types(&self) -> impl Iterator<Item = &str> {
        self.environment.registry.type_names()
    }

    /// A diagnostic about a span of any of the files.
    pub fn diagnostic(&self, span: Span, message: impl Into<String>) -> Diagnostic {
        Problem::new(span, message).locate(self.sources())
    }

    pub(crate) fn sources(&self) -> &[Source] {
        &self.document.sources
    }
}

/// Shows no content, since files hold secrets.
impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bundle")
            .field(&self.sources().iter().map(|file| &file.name).collect::<Vec<_>>())
            .finish()
    }
}

/// Every file that [`Bundle::load`] would read, by the name that it would ask for. `inputs` may have
/// environments alone. Fails only if a file cannot be found, read as YAML or merged.
pub fn collect_files(loader: &dyn Loader, inputs: &Inputs) -> Result<BTreeMap<String, String>, Diagnostics> {
    let recorder = Recorder { loader, read: RefCell::default() };
    let Inputs { templates, scale, vips, .. } = inputs;
    Files::within_limits(&recorder, |files| {
        let merged = || merge::load(files, templates, scale, vips, &mut Problems::default());
        let root = (!templates.is_empty()).then(merged).transpose()?;
        gather(files, root.as_ref(), inputs).map(drop)
    })?;
    Ok(recorder.read.take())
}

/// Reads the environments, and what they and `root` name.
fn gather<'a>(
    files: &mut Files<'_>,
    root: Option<&Node>,
    inputs: &'a Inputs,
) -> Result<(Vec<EnvironmentFile<'a>>, Library), Diagnostics> {
    let mut errors = Problems::default();
    let read = |name: &'a String| Some((name.as_str(), errors.note(files.input(name))?));
    let environments: Vec<_> = inputs.environments.iter().filter_map(read).collect();
    let library = Library::gather(files, root, &environments, &mut errors);
    errors.check(&files.sources).map(|()| (environments, library))
}

struct Recorder<'a> {
    loader: &'a dyn Loader,
    read: RefCell<BTreeMap<String, String>>,
}

impl Loader for Recorder<'_> {
    fn load(&self, path: &str) -> Result<Option<String>, String> {
        let text = self.loader.load(path)?;
        self.read.borrow_mut().extend(text.clone().map(|text| (path.to_owned(), text)));
        Ok(text)
    }

    fn why_absent(&self) -> Option<&str> {
        self.loader.why_absent()
    }
}
