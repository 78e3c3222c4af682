//! Our results against those recorded from TripleO's merge.py and from Heat.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde_json::Value;
use undercroft_template::{
    Diagnostics, Document, Loader, MergeOptions, Resources, Scope, Template, load, merge,
};

struct Directory(PathBuf);

impl Loader for Directory {
    fn load(&self, path: &str) -> Result<Option<String>, String> {
        match fs::read_to_string(self.0.join(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|error| error.to_string()),
        }
    }
}

struct NothingYet;

impl Resources for NothingYet {
    fn reference(&self, _: &str) -> Option<Value> {
        None
    }

    fn attribute(&self, _: &str, _: &str) -> Option<Value> {
        None
    }
}

fn corpus(part: &str) -> Directory {
    Directory(PathBuf::from(env::var_os("UNDERCROFT_CORPUS").expect("UNDERCROFT_CORPUS is set")).join(part))
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).expect("the corpus has the file")).expect("the file is JSON")
}

fn strings(list: &Value) -> Vec<String> {
    serde_json::from_value(list.clone()).expect("a list of strings")
}

fn options(case: &Value) -> MergeOptions {
    let argv = strings(&case["argv"]);
    let after = |flag: &'static str| argv.iter().skip_while(move |word| *word != flag).skip(1).cloned();
    let scale = case["scale"].as_object().into_iter().flatten();
    MergeOptions {
        scale: scale.map(|(name, count)| format!("{name}={count}").parse().expect("a scale")).collect(),
        change_image_params: argv.iter().any(|word| word == "--change-image-params"),
        master_role: after("--master-role").next(),
        slave_roles: after("--slave-roles").take_while(|word| !word.starts_with("--")).collect(),
        included_template_dir: after("--included-template-dir").next(),
    }
}

/// Evaluates everything in a template, with no resource created, and returns the outputs.
fn render(document: &Document, given: &BTreeMap<String, Value>) -> Result<Value, Diagnostics> {
    let template = Template::parse(document)?;
    let parameters = template.bind(given)?;
    let scope =
        Scope { parameters: &parameters, stack_name: "teststack", stack_id: "id", resources: &NothingYet };
    for resource in template.resources.values() {
        for expr in resource.properties.values().map(|property| &property.value).chain(&resource.metadata) {
            template.evaluate(expr, &scope)?;
        }
    }
    template
        .outputs
        .iter()
        .map(|(name, output)| Ok((name, template.evaluate(&output.value, &scope)?)))
        .collect()
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn merging_equals_merge_py() {
    for set in ["scaled-control", "scaled-compute", "wait-condition", "instance-group"] {
        let files = corpus(&format!("templates/{set}"));
        let index = read_json(&files.0.join("expected/index.json"));
        let cases = index["cases"].as_array().unwrap();
        assert!(!cases.is_empty());
        for case in cases {
            let name = format!("{set}/{}", case["name"]);
            let result = merge(&files, &strings(&case["sources"]), &options(case));
            if case["exit"] != 0 || case.get("extension").is_some() {
                assert!(result.is_err(), "{name} must be refused");
                continue;
            }
            let document = result.unwrap_or_else(|problems| panic!("{name}: {problems}"));
            let expected = read_json(&files.0.join("expected").join(case["expected"].as_str().unwrap()));
            assert_eq!(document.to_json(), expected, "{name}");
            assert_eq!(
                undercroft_yaml::parse(&document.to_yaml()).unwrap().to_json(),
                expected,
                "{name} as YAML"
            );
            // merge.py names each conflict once, and we name each of its places.
            let ours = document.warnings().iter().map(|warning| warning.message.split('`').nth(1).unwrap());
            let stderr = strings(&case["stderr"]);
            let theirs = stderr
                .iter()
                .map(|line| line.split(' ').nth(if line.contains(" key ") { 5 } else { 2 }).unwrap());
            assert_eq!(ours.collect::<BTreeSet<_>>(), theirs.collect(), "{name}");
        }
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn cfn_templates_evaluate_as_in_heat() {
    let files = corpus("functions");
    let names =
        fs::read_dir(&files.0).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let cases: Vec<String> = names
        .filter(|name| {
            (name.starts_with("cfn-") || name.starts_with("json-")) && name.ends_with(".expected.json")
        })
        .collect();
    assert!(!cases.is_empty());
    for name in cases {
        let case = read_json(&files.0.join(&name));
        let document = load(&files, &[case["template"].as_str().unwrap().to_owned()], &[]).unwrap();
        let given = serde_json::from_value(case["parameters"].clone()).unwrap();
        assert_eq!(render(&document, &given).ok().as_ref(), case.get("outputs"), "{name}");
        if case["error"]["phase"] == "validate" {
            assert!(Template::parse(&document).and_then(|template| template.bind(&given)).is_err(), "{name}");
        }
    }
}

fn check_overcloud(computes: usize) {
    let paths = ["overcloud-source.yaml", "swift-source.yaml", "ssl-source.yaml"].map(String::from);
    let scale = format!("NovaCompute={computes}").parse().expect("a scale");
    let files = corpus("templates/scaled-control");
    let document = load(&files, &paths, &[scale]).expect("the files merge");
    let printed = merge(&files, &paths, &MergeOptions::default()).expect("the files merge");
    assert_eq!(document.warnings(), printed.warnings());
    let stored = document.to_json();
    assert_eq!(stored["Resources"].as_object().map(|resources| resources.len()), Some(9 + 5 * computes));
    let outputs = render(&Document::from_json(&stored).expect("it reloads"), &BTreeMap::new());
    assert_eq!(outputs, Ok(serde_json::json!({"KeystoneURL": null})));
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_overcloud_is_valid() {
    check_overcloud(2);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn full_the_overcloud_scales_to_ten_thousand_nodes() {
    check_overcloud(10_000);
}
