//! Collects problems and warnings with their lines.

use std::collections::HashSet;

use undercroft_model::import::{Note, Report};
use undercroft_yaml::Span;

/// Of problems, and of warnings. More help nobody, and a file can hold millions.
const MOST: usize = 1000;

pub(super) struct Notes {
    pub(super) report: Report,
    /// The offset of each line's last byte.
    line_ends: Vec<usize>,
    warned: HashSet<String>,
}

impl Notes {
    pub(super) fn new(text: &str) -> Self {
        let ends = text.match_indices(['\n', '\r']).map(|(at, _)| at);
        let line_ends = ends.filter(|at| text.get(*at..at + 2) != Some("\r\n")).collect();
        Self { report: Report::default(), line_ends, warned: HashSet::new() }
    }

    pub(super) fn line(&self, span: Span) -> usize {
        self.line_ends.partition_point(|end| *end < span.offset as usize) + 1
    }

    pub(super) fn note(&self, span: Span, message: impl Into<String>) -> Note {
        Note { line: self.line(span), message: message.into() }
    }

    pub(super) fn problem(&mut self, span: Span, message: impl Into<String>) {
        self.add_problem(self.note(span, message));
    }

    pub(super) fn add_problem(&mut self, problem: Note) {
        let problems = &mut self.report.problems;
        match problems.len() {
            ..MOST => problems.push(problem),
            MOST => problems.push(Note { message: format!("only {MOST} problems are shown"), ..problem }),
            _ => {}
        }
    }

    /// Says each thing once, since a key that is ignored tends to be in every node.
    pub(super) fn warn(&mut self, span: Span, message: String) {
        if self.warned.len() < MOST && self.warned.insert(message.clone()) {
            self.report.warnings.push(self.note(span, message));
        }
    }
}

/// A message about the node `name`. One without a name is known by the line.
pub(super) fn about(name: Option<&str>, message: impl std::fmt::Display) -> String {
    name.map_or_else(|| message.to_string(), |name| format!("node {name}: {message}"))
}
