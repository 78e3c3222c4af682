//! The Ironic API on a server without machines: versions, lists, fake hardware and what is refused.

use serde_json::{Value, json};
use undercroft_tests::Site;

#[track_caller]
pub(crate) fn get(site: &Site, path: &str) -> Value {
    let (status, answer) = site.api("GET", path, Value::Null);
    assert_eq!(status, 200, "{answer}");
    answer
}

#[track_caller]
pub(crate) fn post(site: &Site, path: &str, body: Value) -> Value {
    let (status, answer) = site.api("POST", path, body);
    assert_eq!(status, 201, "{answer}");
    answer
}

pub(crate) fn set(site: &Site, object: &str, field: &str, value: Value) -> (u16, Value) {
    site.api("PATCH", object, json!([{"op": "add", "path": format!("/{field}"), "value": value}]))
}

pub(crate) fn ask(site: &Site, node: &str, body: Value) -> (u16, Value) {
    site.api("PUT", &format!("/v1/nodes/{node}/states/provision"), body)
}

#[track_caller]
pub(crate) fn assert_refused((status, answer): (u16, Value), expected: u16, cause: &str) {
    let fault: Value = serde_json::from_str(answer["error_message"].as_str().unwrap_or("null")).unwrap();
    let said = fault["faultstring"].as_str().unwrap_or_default();
    assert!(status == expected && said.contains(cause), "{status} {answer}");
}

fn each(list: &Value, key: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

/// Enrols a fake node and gives it these targets in turn.
pub(crate) fn fake(site: &Site, name: &str, targets: &[&str]) {
    post(site, "/v1/nodes", json!({"name": name, "driver": "fake-hardware", "resource_class": "baremetal"}));
    for target in targets {
        assert_eq!(ask(site, name, json!({ "target": target })), (202, Value::Null));
    }
}

#[test]
fn fields_and_routes_follow_the_microversion() {
    let site = Site::server();
    let (status, root) = site.curl(&site.url, &[]);
    let root: Value = serde_json::from_str(&root).unwrap();
    assert_eq!((status, &root["default_version"]["version"]), (200, &json!("1.104")));
    let head = |headers: [&str; 2]| {
        site.curl(&format!("{}/v1/", site.url), &["-i", "-H", headers[0], "-H", headers[1]])
    };
    let (status, answer) =
        head(["X-OpenStack-Ironic-API-Version: 1.9", "OpenStack-API-Version: baremetal 1.50"]);
    assert!(status == 200 && answer.contains("ironic-api-version: 1.50\r"), "{answer}");
    assert!(answer.contains("x-openstack-request-id: req-") && !answer.contains("allocations"), "{answer}");
    let (status, answer) = head(["X-OpenStack-Ironic-API-Version: 1.105", "Accept: */*"]);
    assert!(status == 406 && answer.contains("maximum-version: 1.104\r"), "{answer}");

    let (_, old) = site.api_at("", "POST", "/nodes/", json!({"driver": "fake-hardware"}));
    assert!(old["provision_state"].is_null() && old.get("name").is_none(), "{old}");
    let node = format!("/v1/nodes/{}", old["uuid"].as_str().unwrap());
    let at = |version, path: &str| site.api_at(version, "GET", path, Value::Null);
    assert_eq!(at("1.2", &node).1["provision_state"], "available");
    assert_eq!(
        [at("1.36", &node), at("1.37", &node)].map(|(_, node)| node.get("traits").is_some()),
        [false, true]
    );
    assert_refused(at("1.36", "/v1/nodes?fields=uuid,traits"), 406, "1.37");
    assert_refused(at("1.20", "/v1/nodes?resource_class=a"), 406, "1.21");
    assert_refused(at("1.51", "/v1/allocations"), 404, "1.52");
    let rename = json!([{"op": "add", "path": "/name", "value": "a"}]);
    assert_refused(site.api_at("1.4", "PATCH", &node, rename), 406, "1.5");
    let adopt = json!({"target": "adopt"});
    assert_refused(site.api_at("1.16", "PUT", &format!("{node}/states/provision"), adopt), 406, "1.17");
}

#[test]
fn lists_are_filtered_sorted_and_paged() {
    let site = Site::server();
    for (name, targets) in [("b", &["manage"][..]), ("d", &[]), ("a", &["manage"]), ("c", &["manage"])] {
        fake(&site, name, targets);
    }
    let first =
        get(&site, "/v1/nodes/?provision_state=manageable&sort_key=name&sort_dir=desc&fields=name&limit=2");
    assert_eq!(each(&first["nodes"], "name"), ["c", "b"]);
    assert_eq!(Vec::from_iter(first["nodes"][0].as_object().unwrap().keys()).len(), 2);
    // The marker still counts when it has left the selection.
    ask(&site, "b", json!({"target": "provide"}));
    let second = get(&site, first["next"].as_str().unwrap().strip_prefix(&site.url).unwrap());
    assert_eq!((each(&second["nodes"], "name"), second.get("next")), (vec![json!("a")], None));

    let chassis = post(&site, "/v1/chassis", json!({}))["uuid"].take();
    set(&site, "/v1/nodes/d", "chassis_uuid", chassis.clone());
    let chassis = format!("/v1/chassis/{}", chassis.as_str().unwrap());
    assert_eq!(each(&get(&site, &format!("{chassis}/nodes"))["nodes"], "name"), ["d"]);
    assert_refused(site.api("DELETE", &chassis, Value::Null), 400, "has the node d");
    for (query, cause) in
        [("limit=0", "limit"), ("detail=True&fields=uuid", "not for both"), ("sort_key=x", "\"x\"")]
    {
        assert_refused(site.api("GET", &format!("/v1/nodes?{query}"), Value::Null), 400, cause);
    }
}

#[test]
fn fake_hardware_passes_through_every_state_without_a_network() {
    let site = Site::server();
    fake(&site, "f", &["manage", "inspect", "provide", "active", "rebuild", "rescue", "unrescue"]);
    assert_eq!(get(&site, "/v1/nodes/f/states")["power_state"], "power on");
    assert_refused(ask(&site, "f", json!({"target": "provide"})), 400, "does not allow provide");
    assert_refused(set(&site, "/v1/nodes/f", "driver", json!("ipmi")), 400, "only in enroll or manageable");
    assert_eq!(set(&site, "/v1/nodes/f", "retired", json!("True")).0, 200);
    assert_eq!(ask(&site, "f", json!({"target": "deleted"})).0, 202);
    assert_refused(ask(&site, "f", json!({"target": "provide"})), 400, "retired");

    let history = get(&site, "/v1/nodes/f/history")["history"].take();
    let events = each(&history, "event");
    let states = events.iter().map(|event| event.as_str().unwrap().split_once(" → ").unwrap().1);
    assert_eq!(
        Vec::from_iter(states).join(", "),
        "verifying, manageable, inspecting, inspect wait, inspecting, manageable, cleaning, clean wait, cleaning, \
         available, deploying, wait call-back, deploying, active, deploying, wait call-back, deploying, active, \
         rescuing, rescue wait, rescue, unrescuing, active, deleting, cleaning, clean wait, cleaning, manageable"
    );
    let one = get(&site, &format!("/v1/nodes/f/history/{}", history[1]["uuid"].as_str().unwrap()));
    assert_eq!(one["event"], events[1]);
}

#[test]
fn what_is_lacking_is_refused_by_name() {
    let site = Site::server();
    post(&site, "/v1/nodes", json!({"name": "n", "driver": "ipmi"}));
    for (field, value) in [
        ("network_data", json!({"links": []})),
        ("disable_power_off", json!(true)),
        ("raid_interface", json!("agent")),
    ] {
        assert_refused(set(&site, "/v1/nodes/n", field, value), 400, field);
    }
    for path in
        ["/v1/nodes/n/bios", "/nodes/n/states/raid", "/v1/volume/targets", "/runbooks", "/v2.0/networks"]
    {
        assert_refused(site.api("GET", path, Value::Null), 400, "is not supported");
    }
    assert_refused(site.api("GET", "/v1/nodes/other/bios", Value::Null), 404, "no node");
    assert_refused(site.api("GET", "/v1/nothing", Value::Null), 404, "no route");
    assert_refused(ask(&site, "n", json!({"target": "rescue", "rescue_password": "x"})), 400, "own logins");
    assert_refused(ask(&site, "n", json!({"target": "service"})), 400, "not serviced");
    set(&site, "/v1/nodes/n", "instance_info", json!({"image_source": "a", "root_device": {"size": 8}}));
    assert_refused(ask(&site, "n", json!({"target": "active"})), 400, "properties.root_device");
    assert_eq!(get(&site, "/v1/nodes/n/validate")["power"]["reason"], "driver_info has no ipmi_address");

    fake(&site, "f", &["manage", "provide"]);
    for (drive, cause) in [("https://drives.invalid/a", "URL"), ("?", "base64"), ("aGVsbG8=", "gzipped")] {
        assert_refused(ask(&site, "f", json!({"target": "active", "configdrive": drive})), 400, cause);
    }
}

#[test]
fn a_real_node_is_never_available_unasked_and_keeps_a_secret_that_is_sent_back_masked() {
    let site = Site::lab("--machines sim --nodes 1 --bmc ipmi");
    let (token, json) = (format!("X-Auth-Token: {}", site.token), "Content-Type: application/json");
    let oldest = ["-H", &token, "-H", json, "-d", r#"{"driver": "ipmi"}"#];
    assert_eq!(site.curl(&format!("{}/v1/nodes", site.url), &oldest).0, 201);
    assert_eq!(site.column("node list --state enroll", "driver"), ["ipmi"]);

    let info = site.json("node show node0")["driver_info"].clone();
    let patch = json!([
        {"op": "replace", "path": "/driver_info", "value": info},
        {"op": "add", "path": "/instance_uuid", "value": "3f0c5c1e-58a1-4f6e-9d55-0c6f3b1a7e21"},
    ]);
    assert_eq!(site.api("PATCH", "/v1/nodes/node0", patch).0, 200);
    let deploy = "node deploy node0 --image overcloud-compute --yes";
    site.run(deploy).failed_saying(&["is reserved"]);
    site.api("PATCH", "/v1/nodes/node0", json!([{"op": "remove", "path": "/instance_uuid"}]));
    site.run(deploy).succeeded();

    let preserve = json!([{"op": "add", "path": "/instance_info/preserve_ephemeral", "value": true}]);
    site.api("PATCH", "/v1/nodes/node0", preserve);
    let (status, refusal) = site.api("PUT", "/v1/nodes/node0/states/provision", json!({"target": "rebuild"}));
    assert!(status == 400 && refusal.to_string().contains("would preserve nothing"), "{refusal}");
}
