//! Each function, in each version.

use super::*;

fn template(version: &str, expression: &str) -> Result<Bundle, Diagnostics> {
    if version == "cfn" {
        let body = format!(
            "Outputs: {{o: {{Value: {expression}}}}}
Parameters: {{Secret: {{Type: String, NoEcho: true, Default: hunter2}}, Port: {{Type: Number, Default: '80'}}}}
Mappings: {{Sizes: {{small: {{cpus: few}}}}}}
Resources: {{Up: {{Type: T}}, Later: {{Type: T}}}}"
        );
        return load(CFN, &body);
    }
    let body = format!(
        "outputs: {{o: {{value: {expression}}}}}
parameters:
  Secret: {{type: string, hidden: true, default: hunter2}}
  Port: {{type: number, default: 80}}
  Data: {{type: json, default: {{k: [x, z], nil: null}}}}
resources: {{Up: {{type: T}}, Later: {{type: T}}}}"
    );
    load(&format!("heat_template_version: {version}"), &body)
}

fn evaluate(version: &str, expression: &str) -> Result<Option<Value>, Diagnostics> {
    output(&bind(&template(version, expression)?, json!({}))?)
}

#[test]
fn functions_compute_and_fail_as_in_heat() {
    let table = undercroft_yaml::parse(include_str!("functions.yaml")).unwrap().to_json();
    for (version, cases) in table.as_object().unwrap() {
        for case in cases.as_array().unwrap() {
            let expression = case[0].to_string();
            let result = evaluate(version, &expression);
            let Some(message) = case[2].as_str() else {
                assert_eq!(result, Ok(Some(case[1].clone())), "{version}: {expression}");
                continue;
            };
            let binds =
                template(version, &expression).and_then(|bundle| bind(&bundle, json!({})).map(drop)).is_ok();
            assert_eq!(binds, case[1] == "output", "{version}: {expression}");
            assert_refused(result, message);
        }
    }
}

#[test]
fn resources_answer_for_their_ids_and_attributes() {
    let address = json!("198.18.0.10");
    for (version, expression, expected) in [
        ("cfn", "{Fn::Select: [0, {Fn::Select: [ctlplane, {Fn::GetAtt: [Up, networks]}]}]}", address.clone()),
        ("cfn", "[{Ref: Up}, {Fn::GetAZs: ''}]", json!(["id-1", ["nova"]])),
        ("cfn", "{Ref: 'AWS::StackId'}", json!("arn:openstack:heat::p:stacks/demo/s-1")),
        (
            "2013-05-23",
            "[{Ref: Up}, {get_resource: Up}, {get_param: 'OS::stack_id'}]",
            json!(["id-1", "id-1", "s-1"]),
        ),
        ("2013-05-23", "{get_attr: [Up, networks, ctlplane, -1]}", address.clone()),
        ("2015-10-15", "{get_attr: [Up]}", json!({"networks": {"ctlplane": [address]}})),
        ("wallaby", "{get_resource: {list_join: ['', [U, p]]}}", json!("id-1")),
    ] {
        assert_eq!(evaluate(version, expression), Ok(Some(expected)), "{expression}");
    }
    assert_refused(evaluate("wallaby", "{get_attr: [Up, bogus]}"), "t:1:22: no such attribute");
}

#[test]
fn yaql_is_refused_by_name_even_where_it_is_not_used() {
    assert_refused(template("wallaby", "{if: [true, 1, {yaql: {expression: $}}]}"), "yaql is not supported");
}

#[test]
fn an_empty_value_is_warned_of_once_with_its_place() {
    for (version, expression, empty) in [
        ("cfn", "{Fn::Select: [k, {}]}", json!("")),
        ("wallaby", "{get_param: [Data, k, 2]}", json!("")),
        ("wallaby", "{get_attr: [Up, networks, ctlplane, '0']}", json!(null)),
    ] {
        let bundle = template(version, expression).unwrap();
        let bound = bind(&bundle, json!({})).unwrap();
        assert_eq!(output(&bound), Ok(Some(empty)));
        assert!(matches!(&warnings(&bound)[..], [only] if only.starts_with("t:1:22: ")), "{expression}");
        output(&bound).unwrap();
        assert_eq!(warnings(&bound), [""; 0]);
    }
}

#[test]
fn an_unknown_value_spreads_without_errors_or_warnings() {
    let cfn = [
        "{a: [1, LATER]}",
        "{Fn::Select: [LATER, [a]]}",
        "{Fn::Select: [0, {Fn::Select: [k, {Fn::GetAtt: [Later, networks]}]}]}",
        "{Fn::Join: [LATER, [a, LATER]]}",
        "{Fn::Split: [LATER, LATER]}",
        "{Fn::Replace: [LATER, {Fn::Base64: LATER}]}",
        "{Fn::FindInMap: [Sizes, LATER, x]}",
        "{Fn::MemberListToMap: [K, LATER, [LATER]]}",
        "{Fn::GetAtt: [Up, LATER]}",
    ];
    let hot = [
        "{get_param: [Data, LATER]}",
        "{get_attr: [Up, networks, LATER]}",
        "{list_join: [',', LATER, [{a: LATER}]]}",
        "{str_replace_strict: {template: LATER, params: {a: b}}}",
        "{str_replace_vstrict: {template: a, params: {a: LATER}}}",
        "[{str_split: [LATER, a, 5]}, {str_split: [',', LATER, 5]}, {str_split: [',', a, LATER]}]",
        "[{digest: LATER}, {digest: [LATER, LATER]}]",
        "{repeat: {for_each: {a: LATER, b: [LATER], c: [x]}, template: a, permutations: false}}",
        "[{repeat: {for_each: LATER, template: a}}, {repeat: {for_each: {a: []}, template: LATER}}]",
        "[{map_merge: LATER}, {map_merge: [LATER]}, {list_concat: LATER}, {list_concat_unique: [LATER]}]",
        "[{map_replace: LATER}, {map_replace: [{a: 1, b: 2}, {keys: {a: LATER}, values: LATER}]}]",
        "[{filter: [LATER, [a]]}, {filter: [[a], LATER]}, {contains: [a, LATER]}, {contains: [LATER, a]}]",
        "{make_url: {host: LATER, port: LATER, query: LATER}}",
    ];
    for (version, later, expressions) in
        [("cfn", "{Ref: Later}", &cfn[..]), ("wallaby", "{get_resource: Later}", &hot)]
    {
        for expression in expressions {
            let bundle = template(version, &expression.replace("LATER", later)).unwrap();
            let bound = bind(&bundle, json!({})).unwrap();
            assert_eq!((output(&bound), warnings(&bound)), (Ok(None), vec![]), "{expression}");
        }
    }
}

#[test]
fn mistakes_show_beside_unknown_values() {
    for (expression, expected) in [
        (
            "{list_join: ['', [LATER, {get_param: Port}]]}",
            "t:1:39: item 2 of list_join must be a string, not a number",
        ),
        ("[LATER, {str_split: ['', a]}]", "is empty"),
        ("{str_replace_strict: {template: a, params: {b: LATER}}}", "does not find `b`"),
        ("{digest: [crc, LATER]}", "does not know this algorithm"),
        ("{repeat: {for_each: {a: LATER, b: text}, template: a}}", "must be a list"),
    ] {
        assert_refused(evaluate("wallaby", &expression.replace("LATER", "{get_resource: Later}")), expected);
    }
}

#[test]
fn a_value_cannot_grow_without_end() {
    let replace = |inner: String, _| format!("{{Fn::Replace: [{{a: {inner}}}, {}]}}", "a".repeat(100));
    assert_refused(evaluate("cfn", &(0..10).fold("a".to_owned(), replace)), "takes more than");
    let loops: String = (0..100).map(|n| format!("k{n}: [a, b], ")).collect();
    let product = format!("{{repeat: {{for_each: {{{loops}}}, template: 1}}}}");
    let doubling: String = ('a'..='y')
        .zip('b'..)
        .map(|(c, next)| format!("'<{c}': ['{}'], ", format!("<{next}").repeat(9)))
        .collect();
    for expression in [product, format!("{{repeat: {{for_each: {{{doubling}}}, template: <a}}}}")] {
        assert_refused(evaluate("wallaby", &expression), "takes more than");
    }
}

#[test]
fn replace_pays_for_keys_that_match_nothing() {
    let replace = |keys: usize, text: &str| {
        let keys: String = (0..keys).map(|n| format!("key{n}: x, ")).collect();
        evaluate("cfn", &format!("{{Fn::Replace: [{{{keys}splitter: ''}}, {text}]}}"))
    };
    let (many_pieces, long) = ("splitter".repeat(5000), "a".repeat(1 << 20));
    assert_eq!(replace(10, &many_pieces), Ok(Some(json!(""))));
    assert_refused(replace(500, &many_pieces), "takes more than 32 MiB");
    assert_refused(replace(100, &long), "takes more than 32 MiB");
}
