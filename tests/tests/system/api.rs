//! The operators' listener, as curl sees it.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use undercroft_tests::{Ran, Site};

const STACKS: &str = "/orchestration/v1/admin/stacks";

fn node(name: &str) -> Value {
    let driver_info =
        json!({"ipmi_address": format!("{name}.invalid"), "ipmi_password": "hunter2", "rack": 7});
    json!({"name": name, "driver": "ipmi", "driver_info": driver_info})
}

#[test]
fn every_path_but_discovery_needs_the_token_in_one_of_three_forms() {
    let site = Site::server();
    for path in ["/nodes", "/v1/nodes", "/v1/ports", STACKS, "/api/v1/images", "/nowhere"] {
        let url = format!("{}{path}", site.url);
        for options in [
            &[][..],
            &["-X", "POST"],
            &["-H", "X-Auth-Token;"],
            &["-u", "admin:wrong"],
            &["-u", &format!("root:{}", site.token)],
        ] {
            assert_eq!(site.curl(&url, options).0, 401, "{path} {options:?}");
        }
    }
    let token = &site.token;
    for options in [
        ["-H", &format!("Authorization: Bearer {token}")],
        ["-H", &format!("X-Auth-Token: {token}")],
        ["-u", &format!("admin:{token}")],
    ] {
        assert_eq!(site.curl(&format!("{}/v1/nodes", site.url), &options).0, 200);
    }
    assert_eq!(site.path("data/admin-token").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let local = |url: &str| {
        Ran::from(
            site.command("node list")
                .env("UNDERCROFT_DATA_DIR", "data")
                .env("UNDERCROFT_URL", url)
                .env_remove("UNDERCROFT_TOKEN"),
        )
    };
    local("").succeeded();
    local("http://127.0.0.1:1").failed_saying(&["UNDERCROFT_TOKEN is not"]);
}

#[test]
fn nodes_and_ports_have_ironics_shapes() {
    let site = Site::server();
    let (status, created) = site.api("POST", "/v1/nodes", node("a"));
    assert_eq!(
        (status, &created["provision_state"], &created["driver_info"]["rack"]),
        (201, &json!("enroll"), &json!(7))
    );
    let (status, refusal) = site.api("POST", "/v1/nodes", node("a"));
    let fault: Value = serde_json::from_str(refusal["error_message"].as_str().unwrap()).unwrap();
    assert_eq!((status, &fault["faultcode"]), (409, &json!("Client")));

    let port = json!({"node_uuid": created["uuid"], "address": "02:00:00:00:00:AA"});
    assert_eq!(site.api("POST", "/ports", port).1["address"], "02:00:00:00:00:aa");
    let patch = |operation: Value| site.api("PATCH", "/v1/nodes/a", json!([operation]));
    assert_eq!(
        patch(json!({"op": "add", "path": "/properties/cpus", "value": "8"})).1["properties"],
        json!({"cpus": 8})
    );
    assert_eq!(patch(json!({"op": "add", "path": "/provision_state", "value": "active"})).0, 400);
    assert_eq!(patch(json!({"op": "copy", "from": "/driver_info/ipmi_password", "path": "/extra/x"})).0, 400);
    assert_eq!(site.api("PUT", "/v1/nodes/a/states/provision", json!({"target": "provide"})).0, 400);
    assert_eq!(site.api("GET", "/v1/nodes?colour=red", Value::Null).0, 400);

    site.api("POST", "/v1/nodes", node("b"));
    let page = site.api("GET", "/v1/nodes/detail?limit=1", Value::Null).1;
    let next =
        site.api("GET", page["next"].as_str().unwrap().strip_prefix(&site.url).unwrap(), Value::Null).1;
    assert_eq!((&next["nodes"][0]["name"], &next["nodes"][0]["driver"]), (&json!("b"), &json!("ipmi")));
    assert_eq!(site.api("DELETE", "/v1/nodes/a", Value::Null).0, 204);
    assert_eq!(site.api("GET", "/v1/ports", Value::Null).1, json!({"ports": []}));
}

#[test]
fn stacks_have_heats_shapes_and_secrets_stay_out_of_sight() {
    let site = Site::server();
    let template = json!({
        "HeatTemplateFormatVersion": "2012-12-12",
        "Parameters": {"Password": {"Type": "String", "NoEcho": true}},
        "Resources": {"Config": {
            "Type": "AWS::AutoScaling::LaunchConfiguration",
            "Properties": {"ImageId": "0", "InstanceType": "0"},
            "Metadata": {"password": {"Ref": "Password"}},
        }},
        "Outputs": {"Name": {"Value": {"Ref": "AWS::StackName"}}},
    });
    let request = json!({"stack_name": "s", "template": template, "parameters": {"Password": "hunter2"}, "environment": {}, "disable_rollback": true});
    let (status, created) = site.api("POST", STACKS, request.clone());
    assert_eq!(status, 201);
    assert!(
        site.api("POST", STACKS, request).1["error"]["message"].as_str().unwrap().contains("exists already")
    );
    assert_eq!(site.api("GET", &format!("{STACKS}/s"), Value::Null).0, 302);
    let full = format!("{STACKS}/s/{}", created["stack"]["id"].as_str().unwrap());
    undercroft_tests::eventually("it is complete", || {
        site.api("GET", &full, Value::Null).1["stack"]["stack_status"] == "CREATE_COMPLETE"
    });
    assert_eq!(site.api("GET", &format!("{full}/outputs"), Value::Null).1["outputs"][0]["output_value"], "s");
    assert_eq!(
        site.api("GET", &format!("{full}/resources/Config/metadata"), Value::Null).1["metadata"]["password"],
        "hunter2"
    );

    let created = site.api("POST", "/v1/nodes", node("a")).1;
    assert_eq!(created["driver_info"]["ipmi_password"], "******");
    let mut seen = ["node list", "node show a", "stack show s", "stack resources s", "stack events s"]
        .map(|command| site.json(command).to_string())
        .concat();
    seen.extend(["log", "data/undercroft.db", "data/undercroft.db-wal"].map(|file| site.read(file)));
    assert!(
        seen.contains("a.invalid") && !seen.contains("hunter2") && !site.read("log").contains(&site.token)
    );
}

#[test]
fn flavors_keys_and_networks_outlive_a_crash() {
    let mut site = Site::server();
    site.write("key.pub", "\u{feff}ssh-ed25519 AAAAC3Nz admin\r\n");
    site.write("key", "-----BEGIN OPENSSH PRIVATE KEY-----\n");
    for command in [
        "flavor create big --cpus 64",
        "key add mine key.pub",
        "network create public --cidr 198.19.0.0/24 --external",
    ] {
        site.run(command).succeeded();
        site.run(command).failed_saying(&["exists already"]);
    }
    site.run("key add other key").failed_saying(&["private key"]);
    site.run("network create n --cidr 198.19.0.1/24").failed_saying(&["the network is 198.19.0.0/24"]);
    site.restart();
    assert_eq!(site.column("flavor list", "name"), ["baremetal", "big"]);
    assert_eq!(site.column("key list", "public_key"), ["ssh-ed25519 AAAAC3Nz admin"]);
    site.run("network delete public").succeeded();
    site.run("network delete public").failed_saying(&["no network named"]);
}
