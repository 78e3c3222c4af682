//! When and how much is written: early for servers that wait, only what differs in a rebuild, and by hand.

use std::os::unix::fs::FileExt;

use serde_json::Value;
use undercroft_tests::{DEPLOY, Ran, Site, eventually};

use crate::{create_computes, template};

/// A stack whose last two servers are held up, and the nodes of those.
fn held_chain(options: &str) -> (Site, [String; 2]) {
    let site = Site::lab(&format!("--machines sim --nodes 3 {options}"));
    site.run(&format!("stack create s {}", template("chain.yaml"))).succeeded();
    let servers = site.servers("s");
    site.booted(&servers["first"]);
    (site, ["second", "third"].map(|name| servers[name].clone()))
}

fn await_early_writes(site: &Site, nodes: &[String]) {
    for node in nodes {
        eventually("it is written early", || site.console(node).ends_with("standing by\n"));
        assert!(site.console(node).contains("ahead of its deploy") && site.is_blank(node));
    }
}

fn open_gate(site: &Site) {
    let body = r#"{"Status": "SUCCESS", "Reason": "", "UniqueId": "1", "Data": "late news"}"#;
    let curl =
        ["curl", "-sSf", "--noproxy", "*", "-X", "PUT", "--data-binary", body, &site.secret("s", "url")];
    Ran::from(site.command("lab exec --dir lab --").args(curl)).succeeded();
    site.run("stack wait s").succeeded();
}

/// When its timeline last had that mark.
fn marked(site: &Site, node: &str, mark: &str) -> jiff::Timestamp {
    let events = site.json(&format!("node timeline {node}"));
    let event = events.as_array().unwrap().iter().rfind(|event| event["mark"] == mark).unwrap();
    event["at"].as_str().unwrap().parse().unwrap()
}

#[test]
fn servers_that_wait_are_written_at_once_and_boot_in_order_with_what_they_waited_for() {
    let (site, nodes) = held_chain("");
    await_early_writes(&site, &nodes);
    open_gate(&site);

    for node in &nodes {
        assert_eq!(site.booted(node), "overcloud-compute");
        assert_eq!(site.history(node), ["netboot", "write", "write", "written", "off", "disk boot"]);
        assert!(site.console(node).contains("MiB were there already"));
    }
    assert!(site.drive_file(&nodes[0], "openstack/latest/user_data").contains("late news"));
    assert!(marked(&site, &nodes[0], "done") <= marked(&site, &nodes[1], "booting_disk"));
    site.delete_cleanly("s", &[]);
}

#[test]
fn a_node_that_was_written_for_nothing_is_left_off_and_free() {
    let (site, nodes) = held_chain("");
    await_early_writes(&site, &nodes);
    site.delete_cleanly("s", &[]);

    // This time it is called off in the middle.
    nodes.iter().for_each(|node| site.single_step(node));
    site.run(&format!("stack create s {}", template("chain.yaml"))).succeeded();
    for node in &nodes {
        site.step_to(node, "undercroft: chose");
        site.run(&format!("lab fault {node} single-step --clear --dir lab")).succeeded();
    }
    site.delete_cleanly("s", &[]);
    assert!(nodes.iter().all(|node| site.history(node).ends_with(&["write", "off"])));
}

#[test]
fn an_early_write_that_fails_or_is_turned_off_leaves_the_deploy_as_it_was() {
    let faults = "--fault node1:disk-write-error --fault node2:disk-write-error";
    let (site, nodes) = held_chain(faults);
    for node in &nodes {
        eventually("it has failed", || site.json(&format!("node show {node}"))["last_error"].is_string());
        site.run(&format!("lab fault {node} disk-write-error --clear --dir lab")).succeeded();
        site.forget_history(node);
    }
    let (plain, waiting) = held_chain("--set stacks.write_early=false");
    assert!(waiting.iter().all(|node| plain.history(node).is_empty()));
    for (site, nodes) in [(&site, &nodes), (&plain, &waiting)] {
        open_gate(site);
        for node in nodes {
            site.booted(node);
            assert_eq!(site.history(node), DEPLOY);
        }
    }
}

#[test]
fn power_ons_keep_their_distance() {
    let site = Site::lab("--machines sim --nodes 3 --set conductor.power_on_gap_ms=1000");
    let nodes = create_computes(&site, 3, "");
    let ordered = nodes.iter().map(|node| marked(&site, node, "netbooting")).min().unwrap();
    let last = nodes.iter().map(|node| marked(&site, node, "done")).max().unwrap();
    // Six power-ons have five gaps. A slow machine could only lengthen them.
    assert!(last.duration_since(ordered).as_millis() >= 4990);
}

#[test]
fn a_rebuild_fetches_only_the_chunks_that_differ() {
    let site = Site::lab("--machines sim --nodes 1");
    site.add_large_image("large");
    site.run("node deploy node0 --image large --yes").succeeded();
    site.disk("node0").write_all_at(b"the system's own change", 20 << 20).unwrap();

    site.run("node rebuild node0 --image large --yes").succeeded();
    site.assert_runs_large_image("node0");
    // Of 63 chunks, the first holds the table, and one has changed.
    assert!(site.console("node0").contains("; 61 MiB were there already"), "{}", site.console("node0"));
}

#[test]
fn an_image_is_written_to_a_local_disk_only_with_consent() {
    let site = Site::server();
    site.add_large_image("large");
    let old = vec![0xa5; 80 << 20];
    site.write("disk", &old);
    site.run("image write large disk").failed_saying(&["This erases disk, of 80.00 MiB", "--yes"]);
    site.run("image write small disk --yes").failed_saying(&["no image small"]);
    site.run("image write large dsik --yes").failed_saying(&["cannot open dsik"]);
    site.write("short", &old[..1 << 20]);
    site.run("image write large short").failed_saying(&["short has 1048576 bytes"]);
    assert!(std::fs::read(site.path("disk")).unwrap() == old);

    let fetched = |written: Value| written["fetched_bytes"].as_u64().unwrap();
    let whole = fetched(site.json("image write large disk --yes"));
    assert!(fetched(site.json("image write large disk --yes --changed-only")) < whole / 10);
    Ran::from(site.program("cmp").args(["-n", "64M", "large.img", "disk"])).succeeded();
}
