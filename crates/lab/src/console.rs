//! A machine's serial console, kept in a file.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// Opens the file for each line, so that thousands of idle machines hold no descriptors.
#[derive(Clone)]
pub(crate) struct Console(pub PathBuf);

impl Console {
    pub(crate) fn line(&self, line: impl Display) {
        if let Err(error) = self.append(&format!("{line}\n")) {
            tracing::warn!(file = %self.0.display(), %error, "a console line was lost");
        }
    }

    /// A line of the lab's own, as opposed to the machine's.
    pub(crate) fn note(&self, note: impl Display) {
        self.line(format_args!("[lab] {note}"));
    }

    fn append(&self, line: &str) -> io::Result<()> {
        let mut file = File::options().create(true).read(true).append(true).open(&self.0)?;
        // A guest may have lost its power in the middle of a line.
        let mut last = [b'\n'];
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        let start = if last == [b'\n'] { "" } else { "\n" };
        file.write_all(format!("{start}{line}").as_bytes())
    }
}
