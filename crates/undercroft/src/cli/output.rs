//! Results on stdout, as tables or JSON, and remarks on stderr.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use comfy_table::{Table, presets};
use indicatif::MultiProgress;
use serde::Serialize;
use serde_json::Value;

/// The progress bars, which make way for a remark. They are hidden unless stderr is a terminal.
pub(super) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
/// Whether stdout has had a result, which a second JSON document would spoil.
static ANSWERED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub(super) json: bool,
}

impl Output {
    /// Prints `value`, or for people the text that `describe` makes.
    pub(super) fn show(self, value: &impl Serialize, describe: impl FnOnce() -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string_pretty(value)? } else { printable(describe()) };
        self.verbatim(&(text + "\n"))
    }

    /// A closed pipe is no error, and must not hide one that the command has yet to report.
    pub(super) fn verbatim(self, text: &str) -> Result<()> {
        ANSWERED.store(true, Ordering::Relaxed);
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }

    /// Gives a script the error, where it has had no result.
    pub(super) fn error(self, error: Value) {
        if self.json && !ANSWERED.load(Ordering::Relaxed) {
            let _ = self.show(&serde_json::json!({ "error": error }), String::new);
        }
    }

    pub(super) fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        self.show(&items, || table(std::iter::once(header.map(str::to_owned)).chain(items.iter().map(row))))
    }

    pub(super) fn deleted(self, what: &str, name: &str) -> Result<()> {
        self.show(&serde_json::json!({ "deleted": name }), || format!("deleted {what} {name}"))
    }
}

pub(super) fn table(rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .add_rows(rows.into_iter().map(|row| row.into_iter().map(printable).collect::<Vec<_>>()));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// A JSON value as a table shows it.
pub(super) fn cell(value: impl Serialize) -> String {
    match serde_json::to_value(value).unwrap_or_default() {
        Value::Null => "-".into(),
        Value::String(text) => text,
        Value::Array(items) if items.is_empty() => "-".into(),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            Vec::from_iter(items.iter().map(cell)).join(", ")
        }
        value => value.to_string(),
    }
}

/// Nodes and BMCs choose some of what is shown, and must not steer the terminal.
pub(super) fn printable(text: impl Display) -> String {
    let mut shown = String::new();
    for c in text.to_string().chars() {
        if c.is_control() && c != '\n' { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// Progress or a warning.
pub(super) fn remark(text: impl Display) {
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{}", printable(text)));
}

/// Says each warning once.
pub(super) fn warn<T: Display>(warnings: impl IntoIterator<Item = T>) {
    let mut said = HashSet::new();
    let lines = warnings.into_iter().map(|warning| format!("warning: {warning}"));
    lines.filter(|line| said.insert(line.clone())).for_each(remark);
}

#[cfg(test)]
mod tests {
    #[test]
    fn columns_are_aligned_by_the_width_on_screen() {
        let rows = [["東京", "a"], ["e\u{301}", "b"], ["abc", "c"]].map(|row| row.map(str::to_owned));
        assert_eq!(super::table(rows), "東京  a\ne\u{301}     b\nabc   c");
    }

    #[test]
    fn escape_sequences_are_shown_and_not_obeyed() {
        assert_eq!(super::printable("é\x1b[2J\r\n"), "é\\u{1b}[2J\\r\n");
    }
}
