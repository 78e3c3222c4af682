//! Nested templates, and the files that templates name.

use undercroft_template::{Argument, Parent, Span, Target, collect_files};

use super::*;

/// An output's value, and the warnings.
type Rendered = (Option<Value>, Vec<String>);

fn hot(body: &str) -> String {
    format!("{body}\n{HOT}")
}

/// Binds the template of the resource of `outer` that lies at `path`.
fn enter<'a>(bundle: &'a Bundle, outer: &Bound<'_>, path: &[&str]) -> Result<Option<Bound<'a>>, Diagnostics> {
    let (_, resource) = outer.resources().find(|(name, _)| path.last() == Some(name)).expect("the resource");
    let target = bundle.resolve(&resource.type_name, resource.type_span, path)?;
    let Target::Nested(template) = target else {
        return Err(bundle.diagnostic(Span::NOWHERE, format!("{target:?}")).into());
    };
    let value = |expr| outer.evaluate(expr, &OneServer).expect("the parent is sound");
    let arguments = resource.properties.iter();
    let parent = Parent {
        span: resource.span,
        arguments: arguments
            .map(|(name, p)| (name.clone(), Argument { span: p.span, value: value(&p.value) }))
            .collect(),
        metadata: resource.metadata.as_ref().map_or(Some(json!({})), value),
        deletion_policy: None,
        update_policy: resource.update_policy.as_deref().and_then(value),
    };
    bundle.bind_nested(template, parent, identity())
}

/// The output and the warnings of `child`, as the type of a resource with the keys `resource`.
fn child(resource: &str, child: &str) -> Result<Option<Rendered>, Diagnostics> {
    let root = hot(&format!("resources: {{r: {{type: c.yaml, {resource}}}, Later: {{type: T}}}}"));
    let bundle =
        load_files(&[("t", &root), ("c.yaml", &hot(child)), ("e.env", "parameter_defaults: {site: env}")])?;
    let inner = enter(&bundle, &bind(&bundle, json!({}))?, &["r"])?;
    inner.map(|inner| Ok((output(&inner)?, warnings(&inner)))).transpose()
}

fn passed(kind: &str, value: &str) -> Result<Rendered, Diagnostics> {
    let body = format!("parameters: {{p: {{type: {kind}}}}}\noutputs: {{o: {{value: {{get_param: p}}}}}}");
    Ok(child(&format!("properties: {{p: {value}}}"), &body)?.expect("no condition is open"))
}

#[test]
fn properties_become_parameters_as_in_heat() {
    for (kind, value, expected) in [
        ("string", "7", json!("7")),
        ("number", "'7'", json!(7)),
        ("json", "[{a: 1}]", json!([{"a": 1}])),
        ("comma_delimited_list", "['a,b', null, c]", json!(["a", "b", "", "c"])),
        ("comma_delimited_list", "[{Name: a}]", json!([".member.0.Name=a"])),
    ] {
        assert_eq!(passed(kind, value), Ok((Some(expected), vec![])));
    }
    assert_eq!(passed("number", "{get_resource: Later}"), Ok((None, vec![])));
    let warning = "t:1:44: property `p` is null, and becomes \"\"".to_owned();
    assert_eq!(passed("string, default: own", "null"), Ok((Some(json!("")), vec![warning])));
    assert_refused(passed("number", "hunter2"), "t:1:44: property `p` must be a number");
    assert_refused(passed("string", "[a]"), "must be a string");
}

#[test]
fn a_child_takes_parameter_defaults_and_no_stray_property() {
    let body =
        "parameters: {site: {type: string}, size: {type: number}}\noutputs: {o: {value: {get_param: site}}}";
    assert_eq!(child("properties: {size: 1}", body), Ok(Some((Some(json!("env")), vec![]))));
    assert_refused(child("properties: {size: 1, syze: 1}", body), "did you mean `size`?");
    assert_refused(child("", body), "t:1:13: this resource lacks a required property: `size`");
}

#[test]
fn a_condition_on_an_unknown_argument_waits_unless_it_does_not_matter() {
    let with = |condition: &str| {
        let body = format!(
            "parameters: {{p: {{type: boolean}}}}\nconditions: {{c: {{get_param: p}}}}
outputs: {{o: {{value: {{if: [{condition}, 1, 2]}}}}}}"
        );
        child("properties: {p: {get_resource: Later}}", &body)
    };
    assert_eq!(with("{and: [c, true]}"), Ok(None));
    assert_eq!(with("{or: [c, true]}"), Ok(Some((Some(json!(1)), vec![]))));
}

#[test]
fn a_child_reads_its_facade() {
    let body = "outputs: {o: {value: [resource_facade: metadata, resource_facade: update_policy, resource_facade: deletion_policy]}}";
    assert_eq!(child("metadata: {a: 1}", body), Ok(Some((Some(json!([{"a": 1}, {}, "Delete"])), vec![]))));
    assert_eq!(child("metadata: {a: {get_resource: Later}}", body), Ok(Some((None, vec![]))));
}

#[test]
fn paths_are_relative_to_the_file_that_holds_them() {
    let member = "resources: {g: {type: G, properties: {resource_def: {type: ./member.yaml}}}}";
    let files = [
        ("site/t", &*hot("resources: {r: {type: 'My::Role'}}")),
        ("envs/e.env", "resource_registry: {base_url: ../lib/, 'My::Role': roles/role.yaml}"),
        ("lib/roles/role.yaml", &hot(&format!("{member}\noutputs: {{o: {{value: [get_file: ../run.sh]}}}}"))),
        ("lib/roles/member.yaml", HOT),
        ("lib/run.sh", "a: [b\r\n"),
    ];
    let bundle = load_files(&files).unwrap();
    let role = enter(&bundle, &bind(&bundle, json!({})).unwrap(), &["r"]).unwrap().unwrap();
    assert_eq!(output(&role), Ok(Some(json!(["a: [b\r\n"]))));
    assert!(matches!(bundle.warnings(), [only] if only.message.contains("CRLF")));
    let at = role.resources().next().unwrap().1.properties["resource_def"].value.span();
    assert!(matches!(bundle.resolve("./member.yaml", at, &["r", "g", "0"]), Ok(Target::Nested(_))));

    let with_stray = loader(&[&files[..], &[("stray", "")]].concat());
    assert_eq!(collect_files(&with_stray, &inputs(&files)), Ok(loader(&files)));
    let environment_alone = Inputs { templates: Vec::new(), ..inputs(&files) };
    assert_eq!(collect_files(&with_stray, &environment_alone), Ok(loader(&files[1..])));
}

#[test]
fn a_url_is_only_a_name_among_the_files() {
    let nested = r#"{"heat_template_version": "wallaby",
        "outputs": {"o": {"value": [{"get_file": "file:///a/../b c"}, {"get_file": "../d"}]}}}"#;
    let root = hot("resources: {r: {type: 'http://198.18.0.1/x/n.yaml'}}");
    let files = [
        ("template", &*root),
        ("http://198.18.0.1/x/n.yaml", nested),
        ("file:///a/../b c", "1"),
        ("http://198.18.0.1/d", "2"),
    ];
    let bundle = load_files(&files).unwrap();
    let inner = enter(&bundle, &bind(&bundle, json!({})).unwrap(), &["r"]).unwrap().unwrap();
    assert_eq!(output(&inner), Ok(Some(json!(["1", "2"]))));
    assert_refused(load_files(&files[..2]), "never opens");
    assert_refused(load(HOT, "outputs: {o: {value: {get_file: [a]}}}"), "written out");
}

#[test]
fn a_template_that_stands_in_for_a_type_can_use_the_real_one() {
    let server = hot("resources: {r: {type: 'OS::Nova::Server'}}");
    let bundle = load_files(&[
        ("t", &server),
        ("e.env", "resource_registry: {'OS::Nova::Server': wrapper.yaml}"),
        ("wrapper.yaml", &hot("resources: {r: {type: inner.yaml}}")),
        ("inner.yaml", &server),
    ])
    .unwrap();
    let wrapper = enter(&bundle, &bind(&bundle, json!({})).unwrap(), &["r"]).unwrap().unwrap();
    let inner = enter(&bundle, &wrapper, &["r", "r"]).unwrap().unwrap();
    assert_refused(enter(&bundle, &inner, &["r", "r", "r"]), "Builtin(\"OS::Nova::Server\")");
}

#[test]
fn cycles_and_deep_nesting_are_refused() {
    let using = |type_name: &str| hot(&format!("resources: {{r: {{type: '{type_name}'}}}}"));
    let by_file = [("d/a.yaml", &*using("b.yaml")), ("d/b.yaml", &using("../d/a.yaml"))];
    assert_refused(load_files(&by_file), "contain itself");
    let by_name = [
        ("t", &*using("My::A")),
        ("a.yaml", &using("My::A")),
        ("e.env", "resource_registry: {'My::A': a.yaml}"),
    ];
    assert_refused(load_files(&by_name), "a.yaml:1:23: this type makes a.yaml contain itself");

    let chain = |depth: usize| {
        let link = |n: usize| {
            (format!("{n}.yaml"), using(&if n < depth { format!("{}.yaml", n + 1) } else { "T".into() }))
        };
        let files: Vec<_> = (0..=depth).map(link).collect();
        load_files(&files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>())
    };
    chain(10).unwrap();
    assert_refused(chain(11), "more than 10 deep");
}

#[test]
fn a_broken_template_counts_once_it_is_used() {
    let with = |resource: &str| {
        load_files(&[
            ("t", &hot(&format!("resources: {{r: {{{resource}}}}}"))),
            ("e.env", "resource_registry: {'My::Bad': bad.yaml}"),
            ("bad.yaml", &hot("outputs: {a: {value: {yaql: {}}}, b: {value: {Merge::Map: {}}}}")),
        ])
    };
    with("type: T").unwrap();
    assert_eq!(with("type: 'My::Bad'").unwrap_err().0.len(), 2);
    let conditional = with("type: 'My::Bad', condition: true").unwrap();
    assert_refused(
        enter(&conditional, &bind(&conditional, json!({})).unwrap(), &["r"]),
        "bad.yaml:1:23: yaql",
    );
}
