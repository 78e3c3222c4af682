//! Parsing, parameters and functions.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use undercroft_template::{Diagnostics, Document, Parameters, Resources, Scope, Template, load};

/// `Up` has been created, and nothing else has.
struct OneServer;

impl Resources for OneServer {
    fn reference(&self, name: &str) -> Option<Value> {
        (name == "Up").then(|| json!("id-1"))
    }

    fn attribute(&self, name: &str, _: &str) -> Option<Value> {
        (name == "Up").then(|| json!({"ctlplane": ["198.18.0.10"]}))
    }
}

fn document(body: &str) -> Document {
    let files =
        BTreeMap::from([("t".to_owned(), format!("{body}\nHeatTemplateFormatVersion: '2012-12-12'"))]);
    load(&files, &["t".to_owned()], &[]).expect("valid YAML")
}

fn parse(body: &str) -> Result<Template, Diagnostics> {
    Template::parse(&document(body))
}

fn bind(declaration: &str, given: Value) -> Result<Parameters, Diagnostics> {
    parse(&format!("Parameters: {{P: {{{declaration}}}}}"))?.bind(&BTreeMap::from([("P".to_owned(), given)]))
}

fn evaluate(expression: &str) -> Result<Option<Value>, Diagnostics> {
    let template = parse(&format!(
        "Outputs: {{o: {{Value: {expression}}}}}
Parameters: {{Secret: {{Type: String, NoEcho: true, Default: hunter2}}, Port: {{Type: Number, Default: '80'}}}}
Mappings: {{Sizes: {{small: {{80: few}}}}}}
Resources: {{Up: {{Type: T}}, Later: {{Type: T}}}}"
    ))?;
    let parameters = template.bind(&BTreeMap::new())?;
    let scope = Scope { parameters: &parameters, stack_name: "demo", stack_id: "s-1", resources: &OneServer };
    Ok(template.evaluate(&template.outputs["o"].value, &scope)?)
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Diagnostics>, expected: &str) {
    let message = result.err().expect("a refusal").to_string();
    assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
}

#[test]
fn functions_compute_as_in_heat() {
    for (expression, expected) in [
        (
            "[{Ref: Up}, {Ref: Port}, {Ref: 'AWS::StackName'}, {Ref: 'AWS::StackId'}]",
            json!(["id-1", 80, "demo", "s-1"]),
        ),
        (
            "{Fn::Select: ['-1', {Fn::Select: [ctlplane, {Fn::GetAtt: [Up, networks]}]}]}",
            json!("198.18.0.10"),
        ),
        ("[{Fn::Select: [-3, [a]]}, {Fn::Select: [0, '[7]']}]", json!(["", 7])),
        ("{Fn::Join: [+, {Fn::Split: [', ', 'a, b, ']}]}", json!("a+b+")),
        ("{Fn::Replace: [{ab: bcd, bcd: 1.0e+20, x: true, z: null}, abcd-ab-xz]}", json!("a1e+20-bcd-True")),
        ("{Fn::Base64: plain}", json!("plain")),
        ("{Fn::FindInMap: [Sizes, small, {Ref: Port}]}", json!("few")),
        ("{Fn::GetAZs: ''}", json!(["nova"])),
        (
            "{Fn::MemberListToMap: [K, V, [.member.1.V=b=c, .member.1.K=a, .member.2.K=d]]}",
            json!({"a": "b=c"}),
        ),
        ("{Ref: Nothing, also: {Ref: Port}}", json!({"Ref": "Nothing", "also": 80})),
    ] {
        assert_eq!(evaluate(expression), Ok(Some(expected)), "{expression}");
    }
}

#[test]
fn an_unknown_value_spreads_without_causing_errors() {
    for expression in [
        "{a: [1, LATER]}",
        "{Fn::Select: [LATER, [a]]}",
        "{Fn::Select: [0, {Fn::Select: [k, {Fn::GetAtt: [Later, networks]}]}]}",
        "{Fn::Join: [LATER, [a, LATER]]}",
        "{Fn::Split: [LATER, LATER]}",
        "{Fn::Replace: [LATER, {Fn::Base64: LATER}]}",
        "{Fn::FindInMap: [Sizes, LATER, x]}",
        "{Fn::MemberListToMap: [K, LATER, [LATER]]}",
        "{Fn::GetAtt: [Up, LATER]}",
    ] {
        assert_eq!(evaluate(&expression.replace("LATER", "{Ref: Later}")), Ok(None), "{expression}");
    }
}

#[test]
fn mistakes_show_beside_unknown_values_and_reveal_no_secret() {
    for (expression, expected) in [
        (
            "{Fn::Join: ['', [{Ref: Later}, {Ref: Port}]]}",
            "t:1:38: item 2 of Fn::Join must be a string, not a number",
        ),
        ("[{Ref: Later}, {Fn::Split: ['', a]}]", "is empty"),
        ("{Fn::FindInMap: [Sizes, smal, {Ref: Later}]}", "did you mean `small`?"),
        ("{Fn::FindInMap: [Sizes, {Ref: Secret}, x]}", "choose from: small"),
        ("{Fn::Select: [0, {Ref: Secret}]}", "not JSON"),
        ("{Fn::Select: [{Ref: Secret}, [a]]}", "whole number"),
        ("{Fn::Replace: [{a: [{Ref: Secret}]}, a]}", "not a list"),
    ] {
        assert_refused(evaluate(expression), expected);
    }
}

#[test]
fn a_value_cannot_grow_without_end() {
    let grow = |inner: String, _| format!("{{Fn::Replace: [{{a: {inner}}}, {}]}}", "a".repeat(100));
    assert_refused(evaluate(&(0..10).fold("a".to_owned(), grow)), "takes more than");
}

#[test]
fn parameters_are_converted_as_in_heat() {
    for (declaration, given, shown) in [
        ("Type: String, Default: yes", json!(null), "True"),
        ("Type: String", json!({"it's": [1.5, null]}), "{\"it's\": [1.5, None]}"),
        ("Type: String, AllowedPattern: '(?=.*1)\\w+', MaxLength: '2'", json!("é1"), "é1"),
        ("Type: Number, AllowedValues: ['10.0'], MinValue: 10", json!("010"), "10"),
        ("Type: Boolean", json!("OFF"), "False"),
        ("Type: CommaDelimitedList, AllowedValues: [1, ' b']", json!("1, b"), "1, b"),
        ("Type: CommaDelimitedList, MaxLength: 0", json!(""), ""),
        ("Type: Json, MinLength: 1", json!("{\"a\": 1}"), "{\"a\":1}"),
        ("Type: String, NoEcho: 'True'", json!("hunter2"), "******"),
    ] {
        assert_eq!(bind(declaration, given).unwrap().shown()["P"], shown, "{declaration}");
    }
}

#[test]
fn bad_parameters_are_refused() {
    for (declaration, given, expected) in [
        ("Type: String", json!(null), "pass -P P=VALUE"),
        ("Type: Number", json!("nan"), "must be a number, but it is \"nan\""),
        (
            "Type: Number, MaxValue: 5, ConstraintDescription: Keep it low",
            json!(6),
            "at most 5, but it is 6 (Keep it low)",
        ),
        ("Type: String, AllowedPattern: 'a|ab'", json!("ab"), "must match"),
        ("Type: String, AllowedPattern: b", json!("ab"), "must match"),
        ("Type: String, AllowedPattern: 'a)(b'", json!("ab"), "not a regular expression"),
        ("Type: String, MinLength: 2, Default: a", json!("abc"), "the default of `P`"),
        ("Type: String, MinValue: 2", json!("a"), "does not apply"),
        ("Type: string", json!("a"), "did you mean `String`?"),
        ("Type: String, Noecho: true", json!("a"), "did you mean `NoEcho`?"),
        ("Type: Json, NoEcho: true", json!("hunter2"), "valid JSON"),
        ("Type: String, NoEcho: true, AllowedValues: [hunter2]", json!("hunter22"), "AllowedValues"),
    ] {
        assert_refused(bind(declaration, given), expected);
    }
    let template = parse("Parameters: {Flavor: {Type: String, Default: a}}").unwrap();
    assert_refused(
        template.bind(&BTreeMap::from([("Flavour".to_owned(), json!("b"))])),
        "did you mean `Flavor`?",
    );
}

#[test]
fn replace_pays_for_keys_that_match_nothing() {
    let replace = |keys: usize, text: &str| {
        let keys: String = (0..keys).map(|n| format!("key{n}: x, ")).collect();
        evaluate(&format!("{{Fn::Replace: [{{{keys}splitter: ''}}, {text}]}}"))
    };
    let (many_pieces, long) = ("splitter".repeat(5000), "a".repeat(1 << 20));
    assert_eq!(replace(10, &many_pieces), Ok(Some(json!(""))));
    assert_refused(replace(500, &many_pieces), "takes more than 64 MiB");
    assert_refused(replace(100, &long), "takes more than 64 MiB");
}

#[test]
fn dependencies_come_from_depends_on_properties_and_metadata() {
    let template = parse(
        "Resources:
          A: {Type: T, DependsOn: [B], Properties: {p: [{Ref: C}, {Ref: B}, E]}, Metadata: {m: {Fn::GetAtt: [D, ip]}}}
          <<: {B: &t {Type: T}, C: *t, D: *t, E: *t}",
    )
    .unwrap();
    assert_eq!(template.resources["A"].depends_on, ["B", "C", "D"]);
    let uses: Vec<_> =
        template.attribute_uses().map(|(resource, attribute, _)| (resource, attribute)).collect();
    assert_eq!(uses, [("D", "ip")]);
}

#[test]
fn a_broken_template_is_refused_by_name() {
    for (body, expected) in [
        ("Resources: {Web: {Type: T}, B: {Type: T, DependsOn: web}}", "did you mean `Web`?"),
        ("Outputs: {o: {Value: {Fn::GetAtt: [Gone, x]}}}", "`Gone`, which is not a resource"),
        ("Resources: {A: {Type: T, Metadata: {m: {Ref: B}}}, B: {Type: T, DependsOn: A}}", "A -> B -> A"),
        ("Resources: {A: {Type: T, Metadata: {m: {Ref: A}}}}", "cycle: A -> A"),
        ("Resources: {A: {Type: T, Propertes: {}}}", "did you mean `Properties`?"),
        ("Resources: {A: {Type: T, Metadata: text}}", "Metadata must be a mapping"),
        ("Resources: {A: {Type: T, DeletionPolicy: Retain}}", "DeletionPolicy"),
        ("Resources: {A: {Type: T}}\nParameters: {A: {Type: String}}", "both a parameter and a resource"),
        ("Resources: {A: }", "t:1:13: resource `A` has no Type"),
        ("Outputs: {o: {Value: {Fn::Join: [a]}}}", "takes a list of 2 items"),
        ("Outputs: {o: {Value: {Merge::Map: {}}}}", "Merge::Map is not supported"),
        ("Outputs: {o: {Value: {Fn::If: [c, 1, 2]}}}", "Fn::If is not supported"),
        ("Conditions: {}", "Conditions are not supported"),
        ("heat_template_version: queens", "`heat_template_version` marks a HOT template"),
    ] {
        assert_refused(parse(body), expected);
    }
    assert_refused(Template::parse(&Document::from_json(&json!({})).unwrap()), "does not state its version");
    assert_eq!(
        parse("Output: {}\nResources: {A: 1, B: {Type: T, DependsOn: [A, Z]}}").unwrap_err().0.len(),
        3
    );
}

#[test]
fn likely_slips_are_warned_of() {
    let template =
        parse("Parameters: {Pin: {Type: String, Default: 0123}}\nOutputs: {o: {Value: {Fn::Jion: 1}}}")
            .unwrap();
    let [pin, join] = template.warnings() else { panic!("{:?}", template.warnings()) };
    assert!(pin.message.contains("put it in quotes"));
    assert_eq!(join.help.as_deref(), Some("did you mean `Fn::Join`?"));
}

#[test]
fn a_long_cycle_is_found_without_recursion() {
    let link =
        |n: usize| (format!("r{n}"), json!({"Type": "T", "DependsOn": format!("r{}", (n + 1) % 20_000)}));
    let json = json!({"AWSTemplateFormatVersion": "2010-09-09", "Resources": (0..20_000).map(link).collect::<Value>()});
    assert_refused(Template::parse(&Document::from_json(&json).unwrap()), "r19 -> ... -> r0");
}
