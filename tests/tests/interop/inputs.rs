//! The commands that read files, against recorded results.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use undercroft_tests::{Ran, Site, binary};

use crate::corpus;

pub(crate) fn read(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn template_merge_takes_merge_pys_arguments_and_gives_its_result() {
    for set in ["scaled-control", "scaled-compute", "wait-condition", "instance-group", "merge-examples"] {
        let dir = corpus("templates").join(set);
        let index = read(&dir.join("expected/index.json"));
        let cases: Vec<&Value> = index["cases"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|case| case.get("extension").is_none())
            .collect();
        assert!(!cases.is_empty());
        for case in cases {
            let arguments = case["argv"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
            let merged = Ran::from(
                Command::new(binary())
                    .current_dir(&dir)
                    .args(["template", "merge", "--json"])
                    .args(arguments),
            );
            assert_eq!(
                merged.json(),
                read(&dir.join("expected").join(case["expected"].as_str().unwrap())),
                "{set}: {}",
                case["name"]
            );
        }
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn node_import_reads_every_shape() {
    let dir = corpus("inventory");
    let expected = read(&dir.join("expected.json"));
    assert!(!expected.as_object().unwrap().is_empty());
    for (file, list) in expected.as_object().unwrap() {
        let site = Site::server();
        let import = |options: &str| {
            Ran::from(site.command(&format!("node import --json {options}")).arg(dir.join(file)))
        };
        let ran = import("--dry-run");
        let said = format!("{}{}", ran.stdout, ran.stderr);
        let ours = ran.json();
        let nodes = list["nodes"].as_array().unwrap();
        let (skipped, read): (Vec<_>, Vec<_>) = nodes
            .iter()
            .partition(|node| node["bmc"]["protocol"] == "ssh" || node["bmc"]["bridging"].is_object());
        let listed = |key: &str| ours[key].as_array().unwrap().iter();
        assert_eq!(
            Vec::from_iter(listed("nodes").map(facts)),
            Vec::from_iter(read.iter().copied().map(facts)),
            "{file}"
        );
        assert!(
            listed("skipped").map(|node| &node["name"]).eq(skipped.iter().map(|node| &node["name"])),
            "{file}"
        );
        for password in nodes.iter().filter_map(|node| node["bmc"]["password"].as_str()) {
            assert!(!said.contains(password), "{file}");
        }

        // No password reads back, so the expected ones are imported, and must change nothing.
        let enrolled = import("").json();
        let login = |(ours, theirs): (&Value, &&Value)| json!({"uuid": ours["uuid"], "password": theirs["bmc"]["password"], "system_id": theirs["bmc"]["system_id"]});
        let logins = Vec::from_iter(enrolled["nodes"].as_array().unwrap().iter().zip(&read).map(login));
        site.write("logins.json", json!(logins).to_string());
        for report in [site.json("node import logins.json"), import("").json()] {
            assert!(
                report["nodes"].as_array().unwrap().iter().all(|node| node["action"] == "keep"),
                "{file}: {report}"
            );
        }
    }
}

fn facts(node: &Value) -> [Value; 6] {
    let at = ["/name", "/macs", "/bmc/protocol", "/bmc/address", "/bmc/port", "/bmc/user"];
    at.map(|at| match node.pointer(at) {
        Some(vendors) if vendors == "idrac" || vendors == "ilo" => "redfish".into(),
        value => value.cloned().unwrap_or_default(),
    })
}
