//! The Ironic API with machines: allocations beside stacks, images by URL, bonds and boot devices.

use serde_json::{Value, json};
use undercroft_tests::{Site, WebServer, eventually};

use crate::ironic::{ask, assert_refused, fake, get, post, set};
use crate::{create_computes, template};

/// The node, once it has come to rest.
fn settled(site: &Site, node: &str) -> Value {
    let path = format!("/v1/nodes/{node}");
    eventually(&format!("{node} rests"), || get(site, &path)["reservation"].is_null());
    get(site, &path)
}

#[test]
fn stacks_and_allocations_leave_each_others_nodes_alone() {
    let site = Site::lab("--machines sim --nodes 2");
    let allocate = |name: &str| {
        post(&site, "/v1/allocations", json!({"name": name, "resource_class": "baremetal"}));
        get(&site, &format!("/v1/allocations/{name}"))
    };
    assert_eq!(allocate("first")["node_uuid"], get(&site, "/v1/nodes/node0")["uuid"]);
    assert_eq!(create_computes(&site, 1, ""), ["node1"]);
    let second = allocate("second");
    assert_eq!(second["state"], "error");
    assert!(second["last_error"].as_str().unwrap().contains("node1 belongs to a stack"), "{second}");
    assert_refused(site.api("POST", "/v1/allocations", json!({"node": "node1"})), 409, "belongs to a stack");
    assert_refused(set(&site, "/v1/nodes/node1", "instance_uuid", Value::Null), 409, "belongs to a stack");

    fake(&site, "f", &["manage", "provide"]);
    let plan = format!("stack plan t {}", template("computes.yaml"));
    site.run(&plan).failed_saying(&["node0: belongs to an allocation", "f: is fake hardware"]);
    assert_eq!(site.api("DELETE", "/v1/nodes/node0/allocation", Value::Null).0, 204);
    site.run(&plan).succeeded();
}

#[test]
fn an_image_at_a_url_is_deployed_with_a_bond() {
    let site = Site::lab("--machines sim --nodes 2");
    let web = WebServer::start(&site);
    let checksum = web.add_image(&site, "remote");
    let deploy = |node: &str, checksum: &str| {
        let info = json!({"image_source": WebServer::url("remote.qcow2"), "image_checksum": checksum});
        assert_eq!(set(&site, &format!("/v1/nodes/{node}"), "instance_info", info).0, 200);
        assert_eq!(ask(&site, node, json!({"target": "active"})), (202, Value::Null));
    };
    let before = site.switchings();
    deploy("node0", &"0".repeat(64));
    let failed = settled(&site, "node0");
    assert_eq!(failed["provision_state"], "deploy failed");
    assert!(failed["last_error"].as_str().unwrap().contains(&checksum), "{failed}");
    assert_eq!(site.switched_since(&before), crate::NO_NODES);

    let node = &failed["uuid"];
    let group =
        json!({"node_uuid": node, "name": "uplink", "mode": "802.3ad", "properties": {"miimon": 100}});
    let group = post(&site, "/v1/portgroups", group)["uuid"].take();
    let own = get(&site, "/v1/nodes/node0/ports")["ports"][0].take();
    set(&site, &format!("/v1/ports/{}", own["uuid"].as_str().unwrap()), "portgroup_uuid", group.clone());
    let mut second = json!({"node_uuid": node, "address": "02:00:00:00:00:01", "portgroup_uuid": group});
    post(&site, "/v1/ports", second.clone());
    (second["address"], second["physical_network"]) = (json!("02:00:00:00:00:02"), json!("storage"));
    assert_refused(site.api("POST", "/v1/ports", second), 409, "the rest of its port group");
    assert_refused(site.api("DELETE", "/v1/portgroups/uplink", Value::Null), 400, "take its ports out");

    deploy("node0", &checksum);
    deploy("node1", &WebServer::url("SHA256SUMS"));
    for node in ["node0", "node1"] {
        assert_eq!(settled(&site, node)["provision_state"], "active");
        assert_eq!(site.booted(node), "remote");
    }
    let names = site.column("image list", "name");
    assert_eq!(names.iter().filter(|name| name.as_str().unwrap().starts_with("url-")).count(), 1);
    let data: Value =
        serde_json::from_str(&site.drive_file("node0", "openstack/latest/network_data.json")).unwrap();
    let bond =
        data["links"].as_array().unwrap().iter().find(|link| link["id"] == data["networks"][0]["link"]);
    let bond = bond.unwrap();
    assert_eq!(bond["bond_links"], json!([own["address"], "02:00:00:00:00:01"]));
    assert_eq!((&bond["bond_mode"], &bond["bond_miimon"]), (&json!("802.3ad"), &json!(100)));

    let inventory = get(&site, "/v1/nodes/node0/inventory")["inventory"].take();
    assert_eq!(inventory["interfaces"][0]["mac_address"], own["address"]);
    for node in ["node0", "node1"] {
        let path = format!("/v1/nodes/{node}/management/boot_device");
        let wanted = json!({"boot_device": "pxe", "persistent": false});
        assert_eq!(site.api("PUT", &path, wanted.clone()).0, 204);
        assert_eq!(get(&site, &path), wanted);
    }
}

#[test]
fn a_download_can_be_aborted() {
    let site = Site::lab("--machines sim --nodes 1");
    let _web = WebServer::start(&site);
    // Opening a pipe that nobody writes to holds the answer back.
    undercroft_tests::Ran::from(site.program("mkfifo").arg("www/slow")).succeeded();
    let info = json!({"image_source": WebServer::url("slow"), "image_checksum": "0".repeat(64)});
    set(&site, "/v1/nodes/node0", "instance_info", info);
    assert_eq!(ask(&site, "node0", json!({"target": "active"})).0, 202);
    assert_eq!(get(&site, "/v1/nodes/node0")["provision_state"], "wait call-back");
    assert_eq!(ask(&site, "node0", json!({"target": "abort"})).0, 202);
    assert_eq!(settled(&site, "node0")["last_error"], "aborted on request");
    // Lets the web server's child go, whether or not it has come to the pipe yet.
    let _writer = std::fs::File::options().read(true).write(true).open(site.path("www/slow")).unwrap();
    std::fs::remove_file(site.path("www/slow")).unwrap();
}
