//! Stacks on simulated machines, from creation to deletion.

use undercroft_tests::{Ran, Site, check_overcloud, eventually};

use crate::write_overcloud;

const CREATE: &str = "stack create overcloud -t overcloud.yaml";

fn with_signal(signal: &str) -> impl Fn(String) -> String {
    move |text| text.replace("role: compute", &format!("demo-signal: {signal}"))
}

#[test]
fn an_overcloud_is_deployed_wiped_and_deployed_again() {
    let site = Site::lab("--machines sim --nodes 4");
    write_overcloud(&site, |text| text);
    let created =
        site.run(&format!("{CREATE} --scale NovaCompute=3 -P ClusterPassword=hunter2 --wait --json"));
    assert!(created.stderr.contains("NovaCompute2Ready CREATE_COMPLETE") && !created.stderr.contains('\x1b'));
    let stack = created.json();
    check_overcloud(&stack, &site.path("lab"), 3, "/controller");
    assert_eq!(stack["parameters"]["ClusterPassword"], "******");
    assert!(
        site.column("stack resources overcloud", "resource_status")
            .iter()
            .all(|status| status == "CREATE_COMPLETE")
    );
    assert_eq!(site.json("stack metadata overcloud NovaCompute1Config")["cluster-password"], "hunter2");

    let kinds = site.column("node timeline node1", "kind");
    for kind in [
        "state",
        "step",
        "bmc",
        "dhcp_offer",
        "dhcp_ack",
        "boot_script",
        "boot_file",
        "agent",
        "metadata",
        "signal",
    ] {
        assert!(kinds.contains(&kind.into()), "{kind} is not in {kinds:?}");
    }

    site.run("node undeploy node1 --yes").failed_saying(&["belongs to a stack"]);
    assert_eq!(
        site.api("PUT", "/v1/nodes/node1/states/provision", serde_json::json!({"target": "deleted"})).0,
        400
    );
    site.run("node delete node1").failed_saying(&["belongs to a stack"]);
    site.run("stack delete overcloud").failed_saying(&["node1 (NovaCompute1", "add --yes"]);
    assert!(!site.is_blank("node1"));
    assert_eq!(site.json("stack delete overcloud --yes --wait")["stack_status"], "DELETE_COMPLETE");
    site.assert_all_free(&[]);
    assert!(["node0", "node1", "node2", "node3"].iter().all(|node| site.is_blank(node)));

    site.run(CREATE).succeeded();
    for _ in 0..2 {
        assert_eq!(site.json("stack wait overcloud")["stack_status"], "CREATE_COMPLETE");
    }
}

#[test]
fn independent_servers_start_before_any_is_complete() {
    let site = Site::lab("--machines sim --nodes 3");
    write_overcloud(&site, |text| text);
    site.run(&format!("{CREATE} --scale NovaCompute=2 --wait")).succeeded();
    let events = site.json("stack events overcloud");
    let servers = ["notCompute0", "NovaCompute0", "NovaCompute1"];
    let of_servers = events
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| servers.iter().any(|name| event["resource_name"] == *name));
    let statuses: Vec<_> = of_servers.map(|event| event["resource_status"].as_str().unwrap()).collect();
    assert_eq!(statuses, [["CREATE_IN_PROGRESS"; 3], ["CREATE_COMPLETE"; 3]].concat());
}

#[test]
fn a_failure_signal_fails_the_stack_and_delete_frees_everything() {
    let site = Site::lab("--machines sim --nodes 2");
    write_overcloud(&site, with_signal("failure"));
    site.run(&format!("{CREATE} --wait")).failed_saying(&[
        "CREATE_FAILED",
        "FAILURE signal from NovaCompute0 on node node0",
        "demo-signal",
    ]);
    site.run("stack delete overcloud --yes --wait").succeeded();
    site.assert_all_free(&[]);
}

#[test]
fn silence_fails_the_stack_and_delete_frees_everything() {
    let site = Site::lab("--machines sim --nodes 2");
    write_overcloud(&site, |text| {
        with_signal("none")(text)
            .replace("0Handle}, Timeout: {Ref: SignalTimeout}}\n\n", "0Handle}, Timeout: 900}\n\n")
    });
    site.run(&format!("{CREATE} -P SignalTimeout=1 --wait"))
        .failed_saying(&["NovaCompute0Ready: timed out after 1 s, with 0 of 1 signals from NovaCompute0"]);
    site.run("stack delete overcloud --yes --wait").succeeded();
    site.assert_all_free(&[]);
}

#[test]
fn a_stack_can_be_deleted_while_it_is_being_created() {
    let site = Site::lab("--machines sim --nodes 6");
    write_overcloud(&site, with_signal("none"));
    site.run(&format!("{CREATE} --scale NovaCompute=5")).succeeded();
    site.run("stack delete overcloud --yes --wait").succeeded();
    site.assert_all_free(&[]);
}

#[test]
fn a_node_that_cannot_be_freed_keeps_no_other_and_can_be_let_go() {
    let site = Site::lab("--machines sim --nodes 2");
    write_overcloud(&site, |text| text);
    site.run(&format!("{CREATE} --wait")).succeeded();
    Ran::from(site.command("node set node1 --user admin").env("UNDERCROFT_BMC_PASSWORD", "wrong"))
        .succeeded();

    site.run("stack delete overcloud --yes --wait").failed_saying(&[
        "DELETE_FAILED",
        "node node1",
        "password",
    ]);
    assert_eq!(site.column("node list", "provision_state"), ["available", "error"]);
    site.run("node set node1 --maintenance true").succeeded();
    site.run("stack delete overcloud --yes --wait").succeeded();

    let node = site.json("node show node1");
    assert_eq!(node["provision_state"], "error");
    assert!(node["driver_internal_info"]["ctlplane_address"].is_string(), "it is still running");
    site.run("node delete node1").failed_saying(&["may still be using 198.18.", "--yes"]);
    assert!(!site.is_blank("node1"));
}

#[test]
fn a_failed_deploy_fails_the_stack_with_the_nodes_reason() {
    let site = Site::lab("--machines sim --nodes 2");
    write_overcloud(&site, |text| text);
    site.run(r#"node set node1 --property root_device={"serial":"absent"}"#).succeeded();
    site.run(&format!("{CREATE} --wait"))
        .failed_saying(&["notCompute0: node node1: the agent has no disk to use", "absent"]);
    assert!(site.is_blank("node1"));
    eventually("it is off", || site.json("node show node1")["power_state"] == "power off");
    site.run("stack delete overcloud --yes --wait").succeeded();
    assert_eq!(site.column("node list", "maintenance"), [false, true]);

    site.run("node set node1 --property root_device= --maintenance false").succeeded();
    site.run("node undeploy node1 --yes").succeeded();
    site.assert_all_free(&[]);
}

#[test]
fn a_delete_whose_wipe_was_refused_can_be_tried_again() {
    let site = Site::lab("--machines sim --nodes 1");
    write_overcloud(&site, |text| text);
    let id = site.json(&format!("{CREATE} --scale NovaCompute=0 --wait"))["id"].as_str().unwrap().to_owned();
    let delete = || site.run(&format!("stack delete {id} --yes --wait"));
    let hide = |file: &str| std::fs::rename(site.path(file), site.path("hidden")).unwrap();
    let restore = |file: &str| std::fs::rename(site.path("hidden"), site.path(file)).unwrap();

    hide("lab/disks/node0.img");
    delete().failed_saying(&["DELETE_FAILED", "not every disk was wiped"]);
    restore("lab/disks/node0.img");
    hide("lab/server/boot/vmlinuz");
    delete().failed_saying(&["DELETE_FAILED", "ramdisk build"]);
    restore("lab/server/boot/vmlinuz");
    delete().succeeded();
    assert!(site.is_blank("node0"));
    site.assert_all_free(&[]);
    delete().succeeded();
}
