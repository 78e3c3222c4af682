//! The YAML and JSON loader, and the writer that must give it the same data back.
#![no_main]

use undercroft_yaml::{Kind, MAX_DEPTH, Node, Span, decode, parse, parse_with_repeats, to_yaml};

/// Aliases can make a tree far heavier than its text, and walking such a one would only slow the run.
const MAX_WALKED_WEIGHT: usize = 1 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = decode(bytes) else { return };
    match parse_with_repeats(&text) {
        Ok((root, _)) if root.weight() > MAX_WALKED_WEIGHT => {}
        Ok((root, _)) => {
            assert!(root.depth() <= MAX_DEPTH);
            check_spans(&root, &text);
            let data = root.to_json();
            let again = parse(&to_yaml(&data)).expect("what we write can be read");
            assert_eq!(again.to_json(), data);
        }
        Err(error) => check_span(error.span, &text),
    }
});

fn check_spans(node: &Node, text: &str) {
    check_span(node.span(), text);
    match node.kind() {
        Kind::List(items) => items.iter().for_each(|item| check_spans(item, text)),
        Kind::Map(entries) => entries.iter().for_each(|entry| check_spans(&entry.value, text)),
        _ => {}
    }
}

/// Diagnostics cut the text at a span.
fn check_span(span: Span, text: &str) {
    assert!(text.get(span.offset as usize..(span.offset + span.len) as usize).is_some(), "{span:?}");
}
