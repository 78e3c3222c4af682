//! Keeps text as text in a spreadsheet's cell, and takes it back.

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// Whether a spreadsheet could take `text` for a formula, a number, a date or a boolean, or lose its spaces.
fn needs_guard(text: &str) -> bool {
    let word = text.trim_end_matches(|c: char| !c.is_alphabetic()).to_lowercase();
    text.starts_with(|c: char| !c.is_alphabetic() && !"{[".contains(c))
        || text.ends_with(char::is_whitespace)
        || ["true", "false"].contains(&word.as_str())
        || MONTHS.contains(&word.as_str())
}

/// A leading apostrophe marks a cell as text.
pub(super) fn guard(text: &str) -> String {
    if needs_guard(text) { format!("'{text}") } else { text.to_owned() }
}

/// Undoes [`guard`], and drops the spaces around any other cell.
pub(super) fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_guard(text)).unwrap_or(cell.trim())
}

/// Undoes `="0012"`, which is how people keep digits from becoming a number.
pub(super) fn without_formula(cell: &str) -> &str {
    cell.strip_prefix("=\"").and_then(|text| text.strip_suffix('"')).unwrap_or(cell)
}
