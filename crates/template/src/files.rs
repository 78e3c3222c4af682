//! Finds and parses files through the caller's loader, each one once.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use undercroft_yaml::{MAX_TEXT_MIB, Node, Span};
use url::Url;

use crate::diagnostic::{Problem, Problems};
use crate::{Diagnostics, room};

/// A file's path, as it was asked of the loader, and its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub name: String,
    pub text: Arc<str>,
}

/// Supplies files. Paths are worked out lexically, so the same files always lead to the same calls.
pub trait Loader {
    /// The text at `path`, `None` if there is no such file, or why it cannot be read.
    fn load(&self, path: &str) -> Result<Option<String>, String>;

    /// What to tell the user about a file that is not there.
    fn why_absent(&self) -> Option<&str> {
        None
    }
}

impl Loader for BTreeMap<String, String> {
    fn load(&self, path: &str) -> Result<Option<String>, String> {
        Ok(self.get(path).cloned())
    }

    fn why_absent(&self) -> Option<&str> {
        Some("it is not among the request's `files`, and the server never opens a path or URL")
    }
}

pub(crate) struct Files<'a> {
    loader: &'a dyn Loader,
    /// Indexed by [`Span::source`].
    pub(crate) sources: Vec<Source>,
    parsed: HashMap<String, Result<Node, undercroft_yaml::Error>>,
    text_bytes: Cell<usize>,
}

impl<'a> Files<'a> {
    /// Runs `work` on the loader's files, and fails if that passes the limit on memory.
    pub(crate) fn within_limits<T>(
        loader: &'a dyn Loader,
        work: impl FnOnce(&mut Self) -> Result<T, Diagnostics>,
    ) -> Result<T, Diagnostics> {
        let mut files =
            Self { loader, sources: Vec::new(), parsed: HashMap::new(), text_bytes: Cell::new(0) };
        let (made, excess) = room::pass(0, || work(&mut files));
        excess.map_or(made, |excess| Err(excess.locate(&files.sources).into()))
    }

    /// Reads a file named on the command line.
    pub(crate) fn input(&mut self, path: &str) -> Result<Node, Problem> {
        self.read(path, Span::NOWHERE)?.ok_or_else(|| self.missing(path, Span::NOWHERE))
    }

    /// Reads a file that need not be YAML.
    pub(crate) fn text(&self, path: &str, named_at: Span) -> Result<Option<String>, Problem> {
        room::check(0, named_at)?;
        let text = self.loader.load(path);
        let text = text.map_err(|why| Problem::new(named_at, format!("cannot read {path}: {why}")))?;
        self.text_bytes.set(self.text_bytes.get() + text.as_ref().map_or(0, String::len));
        if self.text_bytes.get() > MAX_TEXT_MIB << 20 {
            let message = format!("with {path}, the stack's files are larger than {MAX_TEXT_MIB} MiB");
            let help = "write copies with --scale or a group, and put large files in an image";
            return Err(room::exceed(Problem::new(named_at, message).help(help)));
        }
        Ok(text)
    }

    pub(crate) fn missing(&self, path: &str, named_at: Span) -> Problem {
        let problem = Problem::new(named_at, format!("there is no file {path}"));
        match self.loader.why_absent() {
            Some(why) => problem.help(why),
            None => problem,
        }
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

    pub(crate) fn read(&mut self, path: &str, named_at: Span) -> Result<Option<Node>, Problem> {
        if !self.parsed.contains_key(path) {
            let Some(text) = self.text(path, named_at)? else { return Ok(None) };
            self.parsed
                .insert(path.to_owned(), undercroft_yaml::parse_source(&text, self.sources.len() as u32));
            self.sources.push(Source { name: path.to_owned(), text: text.into() });
        }
        self.parsed.get(path).cloned().transpose().map_err(|error| {
            room::check(0, error.span).err().unwrap_or_else(|| Problem::new(error.span, error.message))
        })
    }
}

/// Leaves `..` alone, since only the file system knows where it leads from a symbolic link.
fn join(directory: &Path, name: &str) -> String {
    let joined: PathBuf =
        directory.join(name).components().filter(|part| *part != Component::CurDir).collect();
    joined.to_string_lossy().into_owned()
}

/// Whether a resource type, or what the registry maps one to, is a template's path or URL.
pub(crate) fn names_file(type_name: &str) -> bool {
    is_url(type_name)
        || type_name.ends_with(".yaml")
        || (!type_name.contains("::") && type_name.contains(['.', '/']))
}

fn is_url(name: &str) -> bool {
    name.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'))
}

/// The loader's name for `name`, which was written at `at`.
pub(crate) fn beside(sources: &[Source], at: Span, name: &str) -> String {
    relative_to(sources.get(at.source as usize).map_or("", |source| &source.name), name)
}

/// Resolves `name` against the name of a file, as Heat's client does: `..` drops a directory from the
/// text. A URL is a key of a request's files, and stays as it is.
pub(crate) fn relative_to(file: &str, name: &str) -> String {
    if is_url(name) {
        return name.to_owned();
    }
    if is_url(file) {
        return Url::parse(file)
            .and_then(|base| base.join(name))
            .map_or_else(|_| name.to_owned(), String::from);
    }
    let mut path = PathBuf::new();
    for part in Path::new(file).parent().unwrap_or(Path::new("")).join(name).components() {
        match (part, path.components().next_back()) {
            (Component::ParentDir, Some(Component::Normal(_))) => {
                path.pop();
            }
            (Component::CurDir, _) => {}
            _ => path.push(part),
        }
    }
    path.to_string_lossy().into_owned()
}
