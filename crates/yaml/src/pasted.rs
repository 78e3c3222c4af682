//! What web pages and word processors leave in pasted text, and a syntax error does not make plain.

const SUSPECTS: [(&str, &str); 4] = [
    ("\u{a0}", "a no-break space, which is not a space here"),
    ("“", "curly quotes, which are not quotes here"),
    ("```", "a Markdown code fence"),
    ("// ", "a // comment, which JSON and YAML do not have"),
];

/// A likely cause of a syntax error on `line`. The parser often stumbles a line after it.
pub(crate) fn suspect(text: &str, line: usize) -> Option<String> {
    (1..=line).zip(text.lines()).skip(line.saturating_sub(2)).find_map(|(number, text)| {
        let (_, what) = SUSPECTS.iter().find(|(mark, _)| text.contains(mark))?;
        Some(format!("line {number} has {what}"))
    })
}
