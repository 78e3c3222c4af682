//! Where something was written.

/// A range of bytes in one text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    /// The number that the text was given in [`parse_source`](crate::parse_source).
    pub source: u32,
    pub offset: u32,
    pub len: u32,
}

impl Span {
    /// The span of what was made by a program rather than read from a text.
    pub const NOWHERE: Self = Self { source: u32::MAX, offset: 0, len: 0 };

    /// The line and the column, in characters, at which the span starts in `text`. Both count from 1.
    pub fn line_column(self, text: &str) -> (usize, usize) {
        let before = text.get(..self.offset as usize).unwrap_or(text).trim_start_matches('\u{feff}');
        let line = before.rsplit('\n').next().unwrap_or_default();
        (before.matches('\n').count() + 1, line.chars().count() + 1)
    }

    /// This span, stretched to the end of `last`.
    pub(crate) fn through(self, last: Self) -> Self {
        Self { len: (last.offset + last.len).saturating_sub(self.offset).max(self.len), ..self }
    }
}
