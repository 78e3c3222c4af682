//! Merging, includes, roles and scaling.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use undercroft_template::{Diagnostics, Document, MergeOptions, Scale, Template, load, merge};

type Files<'a> = &'a [(&'a str, &'a str)];

const CLUSTER: &str = "\
Resources:
  Policy: {Type: P, Properties: {AllowedResources: [Web0, Web0Config, Db0]}}
  Db0: {Type: S}
  Web0: {Type: S, DependsOn: Db0, Metadata: {path: Web0Config.Metadata, note: see Web0}}
  Web0Config: {Type: C, Metadata: {Web0: {Fn::GetAtt: [Web0, networks]}}}
";

fn loader(files: Files<'_>) -> BTreeMap<String, String> {
    files.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect()
}

/// Merges the first `inputs` of `files`; the rest can be included.
fn merged(files: Files<'_>, inputs: usize, options: &MergeOptions) -> Result<Document, Diagnostics> {
    let paths: Vec<String> = files.iter().take(inputs).map(|(name, _)| name.to_string()).collect();
    merge(&loader(files), &paths, options)
}

fn scaled(text: &str, scales: &[&str]) -> Result<Document, Diagnostics> {
    let scale = scales.iter().map(|scale| scale.parse().expect("a scale")).collect();
    merged(&[("t.yaml", text)], 1, &MergeOptions { scale, ..MergeOptions::default() })
}

fn resources(files: Files<'_>) -> Value {
    merged(files, 1, &MergeOptions::default()).expect("the files merge").to_json()["Resources"].take()
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Diagnostics>, expected: &str) {
    let message = result.err().expect("a refusal").to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn the_first_definition_stays_and_a_conflict_names_both_places() {
    let files = [
        ("a.yaml", "Description: one\nParameters:\n  P: {Default: 1}\n  Q: {a: 1, b: 2}\nMappings: {}"),
        ("b.yaml", "Parameters:\n  P: {Default: 2}\n  Q: {b: 2, a: 1}"),
    ];
    let document = merged(&files, 2, &MergeOptions::default()).unwrap();
    let expected = json!({
        "HeatTemplateFormatVersion": "2012-12-12",
        "Description": "one,b.yaml",
        "Parameters": {"P": {"Default": 1}, "Q": {"a": 1, "b": 2}},
    });
    assert_eq!(document.to_json(), expected);
    assert_eq!(undercroft_yaml::parse(&document.to_yaml()).unwrap().to_json(), expected);
    assert_eq!(
        document.warnings().iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "a.yaml:5:1: merging leaves out the Mappings section",
            "b.yaml:2:3: parameter `P` is ignored here, since it conflicts with the one at a.yaml:3:3",
        ]
    );
}

#[test]
fn an_include_is_sought_in_the_working_directory_and_then_beside_its_includer() {
    let top = ("site/top.yaml", "Resources: {R: {Type: FileInclude, Path: ./lib.yaml}}");
    let files =
        [top, ("site/lib.yaml", "Type: beside"), ("lib.yaml", "Type: cwd"), ("dir/lib.yaml", "Type: dir")];
    assert_eq!(resources(&files)["R"]["Type"], "cwd");
    assert_eq!(resources(&files[..2])["R"]["Type"], "beside");
    let options = MergeOptions { included_template_dir: Some("dir/".into()), ..MergeOptions::default() };
    assert_eq!(merged(&files, 1, &options).unwrap().to_json()["Resources"]["R"]["Type"], "dir");
    assert_refused(merged(&[top], 1, &options), "looked for dir/lib.yaml and site/lib.yaml");
}

#[test]
fn includes_take_a_part_and_fill_in_parameters() {
    let top = "Resources:
      A: {Type: FileInclude, Path: lib, SubKey: Parts.B, Parameters: {X: {Ref: Y}, Y: [1]}}
      __include__: {path: lib, subkey: Parts, params: {X: 2}}";
    let lib = "Parts: {B: {Type: T, Metadata: [{Ref: X}, {Ref: Y}]}}";
    let found = resources(&[("top", top), ("lib", lib)]);
    assert_eq!(found["A"]["Metadata"], json!([{"Ref": "Y"}, [1]]));
    assert_eq!(found["B"]["Metadata"], json!([2, {"Ref": "Y"}]));
    let misspelt = top.replace("Parts.B", "Prats.B");
    assert_refused(
        merged(&[("top", &misspelt), ("lib", lib)], 1, &MergeOptions::default()),
        "did you mean `Parts`?",
    );
}

#[test]
fn endless_includes_are_refused() {
    let options = MergeOptions::default();
    let files = [("a", "__include__: {path: b}"), ("b", "x: {__include__: {path: a}}")];
    assert_refused(merged(&files, 1, &options), "cycle: b -> a -> b");
    let own = "Resources: {R: {Type: FileInclude, Path: a, SubKey: Resources.R}}";
    assert_refused(merged(&[("a", own)], 1, &options), "includes another FileInclude");

    let step = |n| format!("k{n}: {{a: &i {{__include__: {{path: f, subkey: k{}}}}}, b: *i}}\n", n + 1);
    let doubling = (0..25).map(step).collect::<String>() + &format!("k25: {{x: {}}}", "x".repeat(100_000));
    assert_refused(merged(&[("f", &doubling)], 1, &options), "includes bring in more than");
}

#[test]
fn a_role_gathers_metadata_and_references_follow_it() {
    let server = |name: &str, role: &str| {
        format!(
            "Parameters: {{Image: {{Default: {name}}}}}
Outputs: {{{name}: {{Value: [{{Ref: {name}}}, {{Fn::GetAtt: [{name}, {name}]}}]}}}}
Resources:
  {name}:
    Type: OS::Nova::Server
    Properties: {{image: {{Ref: Image}}}}
    Metadata: {{OpenStack::Role: {role}, OpenStack::ImageBuilder::Elements: [{name}], {name}: 1}}"
        )
    };
    let options = MergeOptions {
        change_image_params: true,
        master_role: Some("all".into()),
        slave_roles: vec!["front".into(), "back".into()],
        ..MergeOptions::default()
    };
    let (web, db) = (server("web", "front"), server("db", "back"));
    let json = merged(&[("a", &web), ("b", &db)], 2, &options).unwrap().to_json();
    assert_eq!(json["Parameters"], json!({"allImage": {"Default": "web"}}));
    assert_eq!(json["Resources"]["all"]["Properties"], json!({"image": {"Ref": "allImage"}}));
    assert_eq!(
        json["Resources"]["all"]["Metadata"],
        json!({"OpenStack::Role": "front", "OpenStack::ImageBuilder::Elements": ["web", "db"], "web": 1, "db": 1})
    );
    assert_eq!(json["Outputs"]["db"]["Value"], json!([{"Ref": "all"}, {"Fn::GetAtt": ["all", "db"]}]));
    assert_refused(
        merged(&[("a", &web.replace("{Ref: Image}", "fixed"))], 1, &options),
        "a:6:25: --change-image",
    );
}

#[test]
fn scaling_copies_keys_and_list_items_and_renames_inside_a_copy() {
    let found = &scaled(CLUSTER, &["Web=9", "Web=2"]).unwrap().to_json()["Resources"];
    let allowed = json!(["Web0", "Web1", "Web0Config", "Web1Config", "Db0"]);
    assert_eq!(found["Policy"]["Properties"]["AllowedResources"], allowed);
    assert_eq!(found["Web1"]["Metadata"], json!({"path": "Web1Config.Metadata", "note": "see Web0"}));
    assert_eq!(found["Web1Config"]["Metadata"], json!({"Web1": {"Fn::GetAtt": ["Web1", "networks"]}}));
    let none = scaled(CLUSTER, &["Web=0"]).unwrap().to_json();
    assert_eq!(none["Resources"].as_object().unwrap().keys().collect::<Vec<_>>(), ["Db0", "Policy"]);
}

#[test]
fn scaling_refuses_what_it_cannot_do() {
    assert_refused(scaled(CLUSTER, &["web=2"]), "did you mean `Web`?");
    assert_refused(scaled(CLUSTER, &["Db=0"]), "t.yaml:4:30: --scale Db=0 removes");
    assert_eq!(scaled(CLUSTER, &["Db=3", "Web=5"]).unwrap_err().0.len(), 1);
    assert_refused(
        scaled("Outputs: {o: {Value: {Fn::GetAtt: [A0, x]}}}", &["A=2"]),
        "from outside its copies",
    );
    assert_refused(
        scaled("Resources: {A0: {Type: T}, A1: {Type: U}}", &["A=2"]),
        "two entries are named `A1`",
    );
    assert_refused(scaled("Outputs: {A0B0: 1}", &["A=2", "A0B=2"]), "match the same names");
    assert_refused(scaled("Outputs: {A0: {B0: [C0]}}", &["A=9000", "B=9000", "C=50000"]), "larger than");
    assert_refused(scaled("Outputs: {o: {Merge::Map: {A0: 1}}}", &["A=2"]), "Merge::Map is not supported");
    assert_refused(scaled("heat_template_version: queens", &[]), "HOT is not supported");
    for (text, why) in
        [("A", "not a scale"), ("=1", "not a scale"), ("A=-1", "not a scale"), ("A=5,1", "skipped")]
    {
        assert!(text.parse::<Scale>().unwrap_err().to_string().contains(why), "{text}");
    }
    assert!("A=99999999999999999999999".parse::<Scale>().unwrap_err().to_string().contains("at most"));
}

#[test]
fn a_mistake_in_an_included_and_scaled_resource_is_reported_once_where_it_was_written() {
    let lib = "\u{feff}Type: T\r\nMetadata:\r\n  key: {Ref: Web0Kye}\r\n";
    let files = loader(&[
        ("top", "Resources: {Web0: {Type: FileInclude, Path: lib}, Web0Key: {Type: K}}"),
        ("lib", lib),
    ]);
    let document = load(&files, &["top".into()], &["Web=50".parse().unwrap()]).unwrap();
    let Diagnostics(found) = Template::parse(&document).unwrap_err();
    let [only] = &found[..] else { panic!("{found:?}") };
    let place = only.place.as_ref().unwrap();
    assert_eq!((place.to_string().as_str(), &lib[place.offset..][..place.len]), ("lib:3:14", "Web0Kye"));
    assert_eq!(only.help.as_deref(), Some("did you mean `Web0Key`?"));
}

#[test]
fn loading_leaves_a_plain_file_alone_and_loses_no_section_of_merged_ones() {
    let files = loader(&[("a", "Mappings: {M: {}}"), ("b", "Outputs: {}"), ("c", "Resorces: {}")]);
    let loaded = |paths: &[&str]| load(&files, &paths.iter().map(|p| p.to_string()).collect::<Vec<_>>(), &[]);
    assert_eq!(loaded(&["a"]).unwrap().to_json(), json!({"Mappings": {"M": {}}}));
    assert_eq!(loaded(&["a", "b"]).unwrap().to_json()["Mappings"], json!({"M": {}}));
    assert_refused(loaded(&["a", "c"]), "c:1:1: unknown section `Resorces` (did you mean `Resources`?)");
    assert_refused(loaded(&["d"]), "there is no file d");
}

#[test]
fn ten_thousand_copies_can_be_stored_and_reloaded() {
    let stored = scaled(CLUSTER, &["Web=10000"]).unwrap().to_json();
    let template = Template::parse(&Document::from_json(&stored).unwrap()).unwrap();
    assert_eq!(template.resources.len(), 20_002);
    assert_eq!(template.resources["Web9999Config"].depends_on, ["Web9999"]);
}

#[test]
fn loading_refuses_a_deletion_policy_that_merging_would_lose() {
    let server = "Resources: {S: {Type: OS::Nova::Server}}";
    let plain = "Resources: {S: {Type: T}}";
    let lib = "Resources: {S: {Type: T, DeletionPolicy: Retain}}";
    for (a, b) in [
        ("{}", "Resources: {S: {Type: FileInclude, Path: part, DeletionPolicy: Retain}}"),
        (server, "Resources: {S: {Type: OS::Nova::Server, DeletionPolicy: Retain}}"),
        (plain, lib),
        (lib, "Resources: {S: {Type: FileInclude, Path: part}}"),
        ("{}", "Resources: {S: {__include__: {path: part, DeletionPolicy: Retain}}}"),
        ("{}", "{__include__: {path: lib}, Resources: {}}"),
        ("{}", "Resources: {__include__: {path: lib, subkey: Resources}, S: {Type: T}}"),
    ] {
        let files = [("a", a), ("b", b), ("lib", lib), ("part", "Type: T")];
        let paths = ["a".into(), "b".into()];
        assert_refused(load(&loader(&files), &paths, &[]), "only `DeletionPolicy: Delete`");
        assert!(merged(&files, 2, &MergeOptions::default()).is_ok(), "{b}");
        let deleting = files.map(|(name, text)| (name.to_owned(), text.replace("Retain", "Delete")));
        assert!(load(&BTreeMap::from(deleting), &paths, &[]).is_ok(), "{b}");
    }
}

#[test]
fn loading_warns_of_properties_that_a_role_loses() {
    let files = [
        ("a", "Resources: {S: {Type: OS::Nova::Server, Properties: {image: i, flavor: f}}}"),
        ("b", "Resources: {S: {Type: OS::Nova::Server, Properties: {image: i, flavor: g, key_name: k}}}"),
    ];
    let document = load(&loader(&files), &["a".into(), "b".into()], &[]).unwrap();
    let [flavor, key] = document.warnings() else { panic!("{:?}", document.warnings()) };
    assert!(flavor.message.contains("`flavor` is ignored") && key.message.contains("`key_name` is ignored"));
    assert!(merged(&files, 2, &MergeOptions::default()).unwrap().warnings().is_empty());
}

#[test]
fn a_role_has_at_most_255_bytes() {
    let server = |bytes| {
        let role = "r".repeat(bytes);
        format!("Resources: {{S: {{Type: OS::Nova::Server, Metadata: {{OpenStack::Role: {role}}}}}}}")
    };
    assert!(scaled(&server(255), &[]).is_ok());
    assert_refused(scaled(&server(256), &[]), "longer than 255 bytes");
}

#[test]
fn an_include_that_hides_another_is_a_warning() {
    let warnings = |beside: &str| {
        let main = "Resources: {A: {Type: FileInclude, Path: part.yaml}}";
        let files = [("dir/main.yaml", main), ("part.yaml", "Type: One"), ("dir/part.yaml", beside)];
        let files =
            std::collections::BTreeMap::from(files.map(|(name, text)| (name.to_owned(), text.to_owned())));
        let merged = undercroft_template::load(&files, &["dir/main.yaml".into()], &[]).unwrap();
        Vec::from_iter(merged.warnings().iter().map(|warning| warning.message.clone()))
    };
    assert_eq!(warnings("Type: Two"), ["part.yaml is included, and not the different dir/part.yaml"]);
    assert!(warnings("Type: One").is_empty());
}
