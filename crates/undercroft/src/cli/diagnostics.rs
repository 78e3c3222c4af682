//! Shows errors, and marks a template's mistakes in its text.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report, Severity,
};
use serde_json::json;
use undercroft_template::Diagnostic;

use super::output::{Output, remark};

/// How much of a line is shown before a mark, and in it. A whole file can be one line.
const WIDEST: usize = 500;

/// Mistakes in templates, with the files that they point into.
#[derive(Debug, thiserror::Error)]
#[error("the template was refused")]
pub(super) struct Mistakes {
    pub(super) diagnostics: Vec<Diagnostic>,
    pub(super) files: BTreeMap<String, String>,
}

/// Wrong usage that the parser cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}; --help shows examples")]
struct Misuse(&'static str);

pub(super) fn misuse(advice: &'static str) -> anyhow::Error {
    Misuse(advice).into()
}

/// What the parser objects to, without the usage that follows it.
pub(super) fn gist(error: &clap::Error) -> String {
    let text = error.to_string();
    let first = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    Vec::from_iter(first.split_whitespace()).join(" ")
}

pub(super) fn report(error: &anyhow::Error, out: Output) -> ExitCode {
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        // The reader, such as `head`, has all that it wants.
        return ExitCode::SUCCESS;
    }
    let message = chain(error);
    let mut for_scripts = json!({ "message": message });
    if let Some(undercroft_client::Error::Refused { status, .. }) = error.downcast_ref() {
        for_scripts["status"] = json!(status);
    }
    match error.downcast_ref() {
        Some(Mistakes { diagnostics, files }) => {
            diagnostics.iter().for_each(|mistake| mark(mistake, files));
            for_scripts["diagnostics"] = json!(diagnostics);
        }
        None => remark(format!("error: {message}")),
    }
    out.error(for_scripts);
    if error.is::<Misuse>() { ExitCode::from(2) } else { ExitCode::FAILURE }
}

/// The error and its causes, less those that a message has quoted already.
pub(super) fn chain(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}

fn mark(mistake: &Diagnostic, files: &BTreeMap<String, String>) {
    let mut diagnostic =
        MietteDiagnostic::new(super::output::printable(mistake)).with_severity(Severity::Error);
    diagnostic.help.clone_from(&mistake.help);
    let place = mistake.place.as_ref().filter(|place| place.column <= WIDEST);
    let report = match place.and_then(|place| Some((place, files.get(&place.file)?))) {
        None => Report::new(diagnostic),
        Some((place, text)) => {
            // A whole resource can run to pages; its first line shows which is meant.
            let marked = text
                .get(place.offset..)
                .and_then(|rest| rest.lines().next())
                .map_or(0, |line| line.floor_char_boundary(WIDEST))
                .min(place.len);
            // What follows the mark, or stands on other lines, may be a password.
            let (before, after) = text.split_at_checked(place.offset).unwrap_or_default();
            let lead =
                "\n".repeat(place.line.saturating_sub(1)) + before.rsplit('\n').next().unwrap_or_default();
            let label = LabeledSpan::at(lead.len()..lead.len() + marked, "here");
            let shown = lead + after.get(..marked).unwrap_or_default();
            Report::new(diagnostic.with_label(label)).with_source_code(NamedSource::new(&place.file, shown))
        }
    };
    let theme = if io::stderr().is_terminal() { GraphicalTheme::default() } else { GraphicalTheme::none() };
    let mut text = String::new();
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
    match handler.render_report(&mut text, report.as_ref()) {
        Ok(()) => drop(writeln!(io::stderr(), "{text}")),
        Err(_) => remark(format!("error: {mistake}")),
    }
}
