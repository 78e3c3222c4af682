//! Reading and writing through the public interface.

use serde_json::{Value, json};
use undercroft_yaml::{MAX_DEPTH, Node, parse, to_yaml};

#[track_caller]
fn read(text: &str) -> Value {
    parse(text).map(|node| node.to_json()).expect("valid YAML")
}

#[track_caller]
fn refusal(text: &str) -> String {
    parse(text).expect_err("invalid YAML").to_string()
}

#[test]
fn scalars_resolve_as_in_yaml_1_1() {
    assert_eq!(read("[Off, YES, y, oN, ~, 'no', '']"), json!([false, true, "y", "oN", null, "no", ""]));
    assert_eq!(read("[017, 019, -0x10, 0b11, 2_0, 1:30, 1:60]"), json!([15, "019", -16, 3, 20, 90, "1:60"]));
    assert_eq!(read("[2., .25, -.25, 2e2, 2.0e+2, 1:30.5]"), json!([2.0, 0.25, "-.25", "2e2", 200.0, 90.5]));
    assert_eq!(
        read("[2020-02-02, .inf, 99999999999999999999]"),
        json!(["2020-02-02", ".inf", "9".repeat(20)])
    );
    assert_eq!(read("[!!str 5, !!int '5', !!float 5]"), json!(["5", 5, 5.0]));
    assert_eq!(read("# nothing\n"), Value::Null);
}

#[test]
fn scalars_keep_their_text() {
    let node = parse("[0123, no, 1.10]").unwrap();
    let texts: Vec<_> = node.as_list().unwrap().iter().filter_map(Node::text).collect();
    assert_eq!(texts, ["0123", "no", "1.10"]);
}

#[test]
fn own_keys_beat_merged_ones_and_the_last_duplicate_wins() {
    let value =
        read("a: &a {x: 1, w: 1}\nb: &b {x: 2, z: 2}\nc: {w: 0, w: 3, <<: [*a, *b], '<<': 4, off: 5}");
    assert_eq!(value["c"], json!({"x": 1, "z": 2, "w": 3, "<<": 4, "false": 5}));
}

#[test]
fn json_reads_as_json() {
    let long = "k".repeat(2000);
    for text in [
        "{\n\t\"a\": [\n\t\t2e2,\t-1.5E-3, true, null\n\t],\n\t\"b\":\"\\ud83d\\ude00\\/\",\"<<\":\t1\n}\n",
        "\t{\"a\"\n:\n1}\t\n",
        "[\"\u{85} \u{2028}\"]",
        &format!("{{\"{long}\": 1}}"),
    ] {
        assert_eq!(read(text), serde_json::from_str::<Value>(text).unwrap());
    }
}

#[test]
fn a_float_is_the_same_in_yaml_and_in_json() {
    assert_eq!(read("- 3.0e+40"), json!([3e40]));
    assert_eq!(read("[3.0e+40]"), json!([3e40]));
}

#[test]
fn a_bom_and_crlf_change_neither_values_nor_positions() {
    let clean = "é: 1\ntext: |\n  one\n  two\nfolded: \"a\n  b\"\nlast:\n  - [x, ü]\n# end\nz: 1\n";
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    assert_eq!(read(&saved), read(clean));
    for text in [clean, &saved] {
        let node = parse(text).unwrap();
        let span = node.get("last").unwrap().span();
        assert_eq!(&text[span.offset as usize..][..span.len as usize], "- [x, ü]");
        assert_eq!(span.line_column(text), (8, 3));
        assert_eq!(node.get("é").unwrap().span().line_column(text), (1, 4));
    }
    assert_eq!(read("\u{feff}{\"a\": 1e1}\r\n"), json!({"a": 10.0}));
}

#[test]
fn mistakes_are_placed_and_quote_no_value() {
    assert!(refusal("a: 1\nb: c: d\n").starts_with("line 2, "));
    assert!(refusal("a: 1\n---\nb: 2\n").contains("second document"));
    assert!(refusal("a: &a [*a]").contains("its own anchor"));
    assert!(refusal("a: {{b}}").contains("cannot be a key"));
    assert!(refusal("<<: 1").contains("takes a mapping"));
    for text in ["password: !hunter2", "password: *hunter2"] {
        assert!(!refusal(text).contains("hunter2"));
    }
}

#[test]
fn what_pasting_has_spoiled_is_named() {
    assert!(refusal("a:\u{a0}1\nb: 2\n").contains("line 1 has a no-break space"));
    assert!(refusal("{\n“a”: “b: c”\n}").contains("line 2 has curly quotes"));
    assert!(refusal("```yaml\na: 1\n```\n").contains("line 1 has a Markdown code fence"));
}

#[test]
fn size_nesting_and_aliases_are_limited() {
    let nested = |levels: usize, inner: &str| format!("{}{inner}{}", "[".repeat(levels), "]".repeat(levels));
    let deepest = read(&nested(MAX_DEPTH, ""));
    assert!(Node::from_json(&deepest).is_some());
    assert!(Node::from_json(&json!([deepest])).is_none());
    assert!(refusal(&nested(MAX_DEPTH + 1, "")).contains("nest more than"));
    assert!(
        refusal(&format!("a: &a {}\nb: {}", nested(40, ""), nested(40, "*a"))).contains("nest more than")
    );
    assert!(parse(&"[".repeat(100_000)).is_err());

    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert!(refusal(&format!("a0: &a0 x\n{doubling}")).contains("aliases written out"));
    assert!(refusal(&" ".repeat(17 << 20)).contains("larger than"));
}

#[test]
fn written_yaml_reads_back_the_same() {
    let awkward = [
        "",
        " a",
        "a ",
        "no",
        "010",
        "1:30",
        "a: b",
        "a #b",
        "a:",
        "- a",
        "<<",
        "~",
        "a\r\n\tb\\\"\0\u{85}é",
    ];
    let keyed: Value = awkward.iter().map(|text| (*text, *text)).collect();
    let value =
        json!([keyed, [[], {}, [[1]]], {"k".repeat(2000): {"a": [1]}}, 1e100, 1e-7, -2.0, u64::MAX, null]);
    assert_eq!(read(&to_yaml(&value)), value);
    assert_eq!(to_yaml(&json!({"a": [{"b": 1, "c": "on"}]})), "a:\n  - b: 1\n    c: \"on\"\n");
}
