//! Problems, and the places in the files where they were written.

use std::collections::HashSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use undercroft_yaml::{Entry, Node, Span};

use crate::Source;

/// Beyond this many, more problems help nobody, and finding their nearest names takes time.
pub(crate) const MAX_PROBLEMS: usize = 100;
/// A message may quote a name, which may be as long as its file.
const MAX_MESSAGE_BYTES: usize = 4000;

/// An error or a warning.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub message: String,
    /// What to do about it.
    pub help: Option<String>,
    pub place: Option<Place>,
}

/// A stretch of a file. `line` and `column` count from 1; `offset` and `len` are bytes of the text
/// as the loader gave it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub offset: usize,
    pub len: usize,
}

/// All the problems found in one pass. Collecting into it keeps one problem for each place, so that
/// a mistake in a scaled resource is reported once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Place {
    pub(crate) fn find(sources: &[Source], span: Span) -> Option<Self> {
        let source = sources.get(span.source as usize)?;
        let (line, column) = span.line_column(&source.text);
        Some(Self {
            file: source.name.clone(),
            line,
            column,
            offset: span.offset as usize,
            len: span.len as usize,
        })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{place}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |diagnostic: &Diagnostic| match &diagnostic.help {
            Some(help) => format!("{diagnostic} ({help})"),
            None => diagnostic.to_string(),
        };
        f.write_str(&self.0.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Diagnostic {}
impl std::error::Error for Diagnostics {}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(all: I) -> Self {
        let mut seen = HashSet::new();
        let is_new =
            |diagnostic: &Diagnostic| diagnostic.place.clone().is_none_or(|place| seen.insert(place));
        Self(all.into_iter().filter(is_new).take(MAX_PROBLEMS).collect())
    }
}

/// The candidate that `name` is most likely a misspelling of, if any is close. Case is ignored.
pub fn nearest<'a, S: AsRef<str> + ?Sized + 'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a S>,
) -> Option<&'a str> {
    // The distance takes time in the product of the lengths.
    let folded = |text: &str| text.chars().take(100).collect::<String>().to_lowercase();
    let name = folded(name);
    let allowed = name.len().div_ceil(3);
    let distances =
        candidates.into_iter().map(|c| (strsim::osa_distance(&name, &folded(c.as_ref())), c.as_ref()));
    distances
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, c)| c)
}

/// A diagnostic whose span has not been looked up yet.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    span: Span,
    message: String,
    help: Option<String>,
}

impl Problem {
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: shortened(message.into()), help: None }
    }

    /// "`what` must be `wanted`, not a list".
    pub(crate) fn wrong_type(node: &Node, what: &str, wanted: &str) -> Self {
        Self::new(node.span(), format!("{what} must be {wanted}, not {}", node.describe()))
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(shortened(help.into())), ..self }
    }

    /// Offers the nearest candidate, or all of them when they are few.
    pub(crate) fn suggest<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        let candidates: Vec<&str> = candidates.into_iter().collect();
        match nearest(name, candidates.iter().copied()) {
            Some(near) => self.help(format!("did you mean `{near}`?")),
            None if (1..=12).contains(&candidates.len()) => {
                self.help(format!("choose from: {}", candidates.join(", ")))
            }
            None => self,
        }
    }

    pub(crate) fn locate(self, sources: &[Source]) -> Diagnostic {
        Diagnostic { message: self.message, help: self.help, place: Place::find(sources, self.span) }
    }
}

fn shortened(text: String) -> String {
    if text.len() <= MAX_MESSAGE_BYTES {
        return text;
    }
    format!("{}...", &text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)])
}

/// Collects problems, one for each place: the copies of a scaled resource share their places.
#[derive(Debug, Default)]
pub(crate) struct Problems {
    found: Vec<Problem>,
    places: HashSet<Span>,
}

impl Problems {
    /// Whether a problem at `span` would be kept. Ask before working out a costly message.
    pub(crate) fn wants(&self, span: Span) -> bool {
        self.found.len() < MAX_PROBLEMS && (span == Span::NOWHERE || !self.places.contains(&span))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub(crate) fn add(&mut self, problem: Problem) {
        if self.wants(problem.span) {
            self.places.insert(problem.span);
            self.found.push(problem);
        }
    }

    /// The value, or `None` once the problem is noted.
    pub(crate) fn note<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.add(problem)).ok()
    }

    /// The entries of `parent`'s optional mapping `key`.
    pub(crate) fn entries<'a>(&mut self, parent: &'a Node, key: &str) -> &'a [Entry] {
        let Some(node) = parent.get(key).filter(|node| !node.is_null()) else { return &[] };
        self.note(node.as_map().ok_or_else(|| Problem::wrong_type(node, key, "a mapping")))
            .unwrap_or_default()
    }

    /// Notes each key of `node` that is not `known`. `what` is, say, "resource key".
    pub(crate) fn check_keys(&mut self, node: &Node, what: &str, known: &[&str]) {
        for entry in node.as_map().unwrap_or_default().iter().filter(|entry| !known.contains(&&*entry.key)) {
            let problem = Problem::new(entry.key_span, format!("unknown {what} `{}`", entry.key));
            self.add(problem.suggest(&entry.key, known.iter().copied()));
        }
    }

    pub(crate) fn locate(self, sources: &[Source]) -> Vec<Diagnostic> {
        self.found.into_iter().map(|problem| problem.locate(sources)).collect()
    }

    /// What was noted since the last call. No place comes twice, even in a later call.
    pub(crate) fn drain(&mut self, sources: &[Source]) -> Vec<Diagnostic> {
        self.found.drain(..).map(|problem| problem.locate(sources)).collect()
    }

    /// Fails if anything was noted, and starts afresh.
    pub(crate) fn check(&mut self, sources: &[Source]) -> Result<(), Diagnostics> {
        let found = std::mem::take(self).locate(sources);
        if found.is_empty() { Ok(()) } else { Err(Diagnostics(found)) }
    }
}
