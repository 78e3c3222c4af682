//! Finds and parses files through the caller's loader, each one once.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};

use undercroft_yaml::{Node, Span};

use crate::diagnostic::{Problem, Problems};

/// A file's path, as it was asked of the loader, and its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

/// Supplies files. Paths are worked out lexically, so the same files always lead to the same calls.
pub trait Loader {
    /// The text at `path`, `None` if there is no such file, or why it cannot be read.
    fn load(&self, path: &str) -> Result<Option<String>, String>;
}

impl Loader for BTreeMap<String, String> {
    fn load(&self, path: &str) -> Result<Option<String>, String> {
        Ok(self.get(path).cloned())
    }
}

pub(crate) struct Files<'a> {
    loader: &'a dyn Loader,
    /// Indexed by [`Span::source`].
    pub(crate) sources: Vec<Source>,
    parsed: HashMap<String, Result<Node, undercroft_yaml::Error>>,
}

impl<'a> Files<'a> {
    pub(crate) fn new(loader: &'a dyn Loader) -> Self {
        Self { loader, sources: Vec::new(), parsed: HashMap::new() }
    }

    /// Reads a file named on the command line.
    pub(crate) fn input(&mut self, path: &str) -> Result<Node, Problem> {
        self.read(path, Span::NOWHERE)?
            .ok_or_else(|| Problem::new(Span::NOWHERE, format!("there is no file {path}")))
    }

    /// Reads the file that `path` names: from `directory`, or else from beside the file that holds `path`.
    pub(crate) fn include(
        &mut self,
        directory: &str,
        path: &Node,
        warnings: &mut Problems,
    ) -> Result<(String, Node), Problem> {
        let name =
            path.as_str().ok_or_else(|| Problem::wrong_type(path, "the path to include", "a string"))?;
        let includer = self.sources.get(path.span().source as usize).map(|source| Path::new(&source.name));
        let beside = includer.and_then(Path::parent).unwrap_or(Path::new(""));
        let mut candidates = vec![join(Path::new(directory), name), join(beside, name)];
        candidates.dedup();
        for candidate in &candidates {
            if let Some(root) = self.read(candidate, path.span())? {
                if let Some(other) = candidates.last().filter(|last| *last != candidate)
                    && warnings.wants(path.span())
                    && self.differ(candidate, other)
                {
                    let message = format!("{candidate} is included, and not the different {other}");
                    warnings.add(Problem::new(path.span(), message));
                }
                return Ok((candidate.clone(), root));
            }
        }
        Err(Problem::new(path.span(), format!("cannot find the included file {name}"))
            .help(format!("looked for {}", candidates.join(" and "))))
    }

    fn differ(&self, one: &str, other: &str) -> bool {
        matches!((self.loader.load(one), self.loader.load(other)), (Ok(Some(one)), Ok(Some(other))) if one != other)
    }

    fn read(&mut self, path: &str, named_at: Span) -> Result<Option<Node>, Problem> {
        if !self.parsed.contains_key(path) {
            let loaded = self.loader.load(path);
            let loaded =
                loaded.map_err(|why| Problem::new(named_at, format!("cannot read {path}: {why}")))?;
            let Some(text) = loaded else { return Ok(None) };
            self.parsed
                .insert(path.to_owned(), undercroft_yaml::parse_source(&text, self.sources.len() as u32));
            self.sources.push(Source { name: path.to_owned(), text });
        }
        self.parsed.get(path).cloned().transpose().map_err(|error| Problem::new(error.span, error.message))
    }
}

/// Leaves `..` alone, since only the file system knows where it leads from a symbolic link.
fn join(directory: &Path, name: &str) -> String {
    let joined: PathBuf =
        directory.join(name).components().filter(|part| *part != Component::CurDir).collect();
    joined.to_string_lossy().into_owned()
}
