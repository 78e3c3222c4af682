//! Fewer boots: an agent that stands by between jobs, and a system that is started by kexec.

use serde_json::{Value, json};
use undercroft_tests::{DEPLOY, Site, eventually};

use crate::create_computes;

fn lab(options: &str) -> Site {
    Site::lab(&format!("--machines sim {options}"))
}

/// Takes an available node through a cleaning, after which its agent stands by.
fn clean(site: &Site, node: &str) {
    site.run(&format!("node manage {node}")).succeeded();
    site.run(&format!("node provide {node} --yes")).succeeded();
    eventually("the agent stands by", || site.this_boot(node).ends_with("standing by\n"));
}

fn deploy(site: &Site, node: &str) {
    site.run(&format!("node deploy {node} --image overcloud-compute --yes")).succeeded();
    assert_eq!(site.booted(node), "overcloud-compute");
}

fn timeline(site: &Site, node: &str) -> String {
    site.run(&format!("node timeline {node} --json")).succeeded().stdout
}

#[test]
fn one_boot_serves_an_inspection_a_cleaning_and_a_deploy_and_starts_the_system() {
    let site = lab("--nodes 3 --machine node2:boot=redfish-virtual-media --set conductor.kexec_probe_port=9");
    for node in ["node0", "node1", "node2"] {
        site.run(&format!("node set {node} --capability kexec=true")).succeeded();
        site.run(&format!("node manage {node}")).succeeded();
        site.run(&format!("node inspect {node}")).succeeded();
        site.run(&format!("node provide {node} --yes")).succeeded();
        assert!(site.run(&format!("node why {node}")).stdout.contains("its agent stands by"));
        deploy(&site, node);
        assert_eq!(site.switchings()[node], 1, "{}", site.console(node));
        assert!(site.history(node).ends_with(&["wipe", "wiped", "write", "written"]));
        let device = site.api("GET", &format!("/v1/nodes/{node}/management/boot_device"), Value::Null).1;
        assert_eq!(device["boot_device"], "disk");
    }
    assert_eq!(site.console("node2").matches("media ejected").count(), 1);
}

#[test]
fn an_agent_that_is_not_wanted_powers_off_and_frees_its_address() {
    let site = lab("--nodes 2 --set conductor.standby=4");
    site.run("node manage node0").succeeded();
    site.run("node provide node0 --yes").succeeded();
    eventually("it is off", || site.console("node0").ends_with("power off: the guest shut down\n"));
    site.assert_all_free(&[]);

    clean(&site, "node1");
    site.run("node power node1 off").succeeded();
    site.assert_all_free(&[]);
    site.forget_history("node1");
    deploy(&site, "node1");
    assert_eq!(site.history("node1"), DEPLOY);
}

#[test]
fn a_machine_is_booted_afresh_if_it_has_gone_off_or_is_to_have_other_firmware() {
    let site = lab("--nodes 2");
    clean(&site, "node0");
    let listed: Value = serde_json::from_str(&site.read("lab/instackenv.json")).unwrap();
    let bmc = &listed["nodes"][0];
    let mut off = site.command(&format!("bmc power ipmi://127.0.0.1:{} off --user admin", bmc["pm_port"]));
    assert!(
        off.env("UNDERCROFT_BMC_PASSWORD", bmc["pm_password"].as_str().unwrap()).status().unwrap().success()
    );
    site.forget_history("node0");
    deploy(&site, "node0");
    assert_eq!(site.history("node0"), DEPLOY);
    assert!(timeline(&site, "node0").contains("the one that stood by is gone"));

    clean(&site, "node1");
    site.run("node set node1 --capability boot_mode=bios").succeeded();
    site.forget_history("node1");
    deploy(&site, "node1");
    assert_eq!(site.history("node1"), [&["off"][..], &DEPLOY].concat());
}

#[test]
fn a_flavor_allows_kexec_and_a_system_that_cannot_start_so_is_rebooted() {
    let faults = "--fault node1:kexec-refused --fault node2:kexec-hangs";
    let site = lab(&format!("--nodes 4 {faults} --set conductor.kexec_timeout=15"));
    site.run("node set node3 --capability kexec=false").succeeded();
    assert_eq!(site.json("flavor create quick --kexec")["kexec"], json!(true));
    create_computes(&site, 4, "-P Flavor=quick");

    assert_eq!(site.history("node0"), DEPLOY[..3]);
    assert!(site.run("node why node0").stdout.contains("has signalled success"));
    for (node, why) in
        [("node1", "cannot kexec"), ("node2", "within 15 s of its kexec"), ("node3", "powering off")]
    {
        assert_eq!(site.history(node), DEPLOY);
        assert!(timeline(&site, node).contains(why), "{node}");
    }
    site.delete_cleanly("s", &[]);
}

#[test]
fn an_agent_stands_by_through_the_servers_death() {
    let mut site = Site::with_own_server(1, "conductor = { standby_after_undeploy = true }");
    site.add_image("overcloud-compute", "");
    deploy(&site, "node0");
    site.run("node undeploy node0 --yes").succeeded();
    site.forget_history("node0");
    site.kill();
    site.start();
    deploy(&site, "node0");
    assert_eq!(site.history("node0"), DEPLOY[1..]);
}
