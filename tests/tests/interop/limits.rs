//! The limits that take a while to reach, and the large real inputs that must stay within them.

use serde_json::json;
use undercroft_tests::oversized::{Oversized, many_handles, measured, slow_node_lists, slow_templates};
use undercroft_tests::{Ran, Site};

use crate::corpus;

const OVERCLOUD: &str = "-t overcloud-source.yaml -t swift-source.yaml -t ssl-source.yaml";

fn inputs() -> impl Iterator<Item = Oversized> {
    slow_templates().into_iter().chain(slow_node_lists())
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn full_the_command_line_refuses_what_fills_the_allowance() {
    inputs().for_each(|input| input.check_command());
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn full_the_server_refuses_what_fills_the_allowance_all_at_once() {
    let site = &Site::isolated_server();
    many_handles().check_server(site);
    std::thread::scope(|scope| {
        inputs().for_each(|input| drop(scope.spawn(move || input.check_server(site))))
    });
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn full_ten_thousand_nodes_are_imported_and_tripleos_overcloud_is_planned_on_them() {
    let dir = corpus("templates/scaled-control");
    let (ran, peak) = measured(&dir, &format!("template render {OVERCLOUD} --scale NovaCompute=10000"));
    ran.succeeded();
    println!("{peak} MB to render");

    let site = Site::lab("--machines sim --nodes 1 --set conductor.power_sync_interval=0");
    let node = |n: u16| {
        let [high, low] = n.to_be_bytes();
        json!({
            "name": format!("rack{high}-{low}"), "mac": [format!("02:00:00:00:{high:02x}:{low:02x}")],
            "pm_type": "ipmi", "pm_addr": "127.0.0.1", "pm_port": 10_000 + n, "pm_user": "admin",
            "pm_password": "secret", "cpu": 8, "memory": 65536, "disk": 500,
        })
    };
    site.write("nodes.json", format!("{:#}", json!({"nodes": Vec::from_iter((0..10_000).map(node))})));
    assert_eq!(site.json("node import nodes.json")["nodes"].as_array().unwrap().len(), 10_000);
    // They have no machines to be cleaned, and a plan touches none.
    let provide = "import sqlite3; sqlite3.connect('lab/server/undercroft.db', 600, isolation_level=None)\
                   .execute(\"UPDATE node SET state = 'available'\")";
    Ran::from(site.program("python3").args(["-c", provide])).succeeded();

    let mut plan =
        site.command(&format!("stack plan overcloud --json {OVERCLOUD} --scale NovaCompute=10000"));
    let plan = Ran::from(plan.current_dir(dir)).json();
    let servers =
        plan["resources"].as_array().unwrap().iter().filter(|planned| planned["server"].is_object());
    assert_eq!(servers.count(), 10_001);
}
