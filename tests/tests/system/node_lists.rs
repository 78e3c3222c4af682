//! Importing and exporting node lists.

use serde_json::{Value, json};
use undercroft_tests::Site;

fn actions(report: &Value) -> Vec<&str> {
    report["nodes"].as_array().unwrap().iter().map(|node| node["action"].as_str().unwrap()).collect()
}

#[test]
fn a_list_is_imported_whole_or_not_at_all_and_again() {
    let site = Site::server();
    let sheet = "Name;BMC;User;Password;MAC\r\na;127.0.0.2;u;hunter2;020000000001\r\n";
    site.write("bad.csv", format!("{sheet}b;127.0.0.3;u;hunter2;2E+10\r\nc;127.0.0.2;u;hunter2;\r\n"));
    site.run("node import bad.csv").failed_saying(&["line 3: node b", "scientific", "line 4: node c"]);
    let (status, answer) = site.api("POST", "/api/v1/node-list", json!([{"pm_addr": "a"}, {"pm_addr": "A"}]));
    assert!(
        status == 400 && answer["error"]["message"].as_str().unwrap().contains("ipmi://a:623"),
        "{answer}"
    );
    site.write("rack.csv", sheet);
    assert_eq!(actions(&site.json("node import rack.csv --dry-run")), ["add"]);
    assert_eq!(site.json("node list"), json!([]));

    assert_eq!(actions(&site.json("node import rack.csv")), ["add"]);
    site.write(
        "rack.csv",
        format!("{}b;127.0.0.3;u;p;", sheet.replace("2;020000000001", "2b;020000000001 020000000002")),
    );
    let changed = site.run("node import rack.csv").succeeded();
    assert!(
        changed.stdout.contains("ipmi_password") && !format!("{changed:?}").contains("hunter2"),
        "{changed:?}"
    );
    for file in ["nodes.json", "nodes.yaml", "nodes.csv"] {
        site.run(&format!("node export {file}")).succeeded();
        assert!(site.read(file).contains("02:00:00:00:00:02") && !site.read(file).contains("hunter2"));
        assert_eq!(actions(&site.json(&format!("node import {file}"))), ["keep", "keep"]);
    }
    site.run("node export rack.csv").failed_saying(&["exists"]);
    assert_eq!(actions(&site.json("node import rack.csv")), ["keep", "keep"], "the passwords were kept");
    assert!(!site.read("log").contains("hunter2"));
}

#[test]
fn provide_asks_first_finds_missing_macs_and_spares_nodes_in_use() {
    let site = Site::lab("--machines sim --nodes 4 --bmc ipmi");
    site.run("node deploy node3 --image overcloud-compute --yes").succeeded();
    let mut list: Value = serde_json::from_str(&site.read("lab/instackenv.json")).unwrap();
    for index in 0..2 {
        site.run(&format!("node delete node{index}")).succeeded();
    }
    list["nodes"][0]["mac"] = json!([]);
    site.write("rack.json", list.to_string());
    let asked =
        site.run("node import rack.json --provide").failed_saying(&["node0 (new", "node1 (new", "--yes"]);
    assert!(!asked.stderr.contains("node2") && !asked.stderr.contains("node3"), "{asked:?}");
    assert_eq!(site.column("node list", "name"), ["node2", "node3"]);

    let before = ["node2", "node3"]
        .map(|node| site.json(&format!("node show {node}"))["provision_updated_at"].clone());
    let report = site.json("node import rack.json --provide --yes");
    let states =
        Vec::from_iter(report["nodes"].as_array().unwrap().iter().map(|node| &node["provision_state"]));
    assert_eq!(states, ["available", "available", "available", "active"]);
    assert_eq!(report["nodes"][0]["macs"].as_array().unwrap().len(), 1);
    assert!(site.json("node show node0")["inspection_finished_at"].is_string());
    assert!(site.json("node show node1")["inspection_finished_at"].is_null());
    for (node, before) in ["node2", "node3"].iter().zip(before) {
        assert_eq!(site.json(&format!("node show {node}"))["provision_updated_at"], before);
    }

    list["nodes"][3]["pm_addr"] = "127.0.0.2".into();
    site.write("rack.json", list.to_string());
    site.run("node import rack.json").failed_saying(&["node node3", "it is deployed"]);
}
