//! TripleO's overcloud, from its unmodified templates.

use std::process::Command;

use serde_json::Value;
use undercroft_tests::{Ran, Site, binary, check_overcloud, eventually};

use crate::corpus;

const CREATE: &str = "stack create overcloud -t overcloud-source.yaml -t swift-source.yaml -t ssl-source.yaml --wait --json --timeout 15";

fn deploy(machines: &str, computes: usize) {
    let dir = tempfile::tempdir().unwrap();
    let (lab, nodes) = (dir.path().join("lab"), (computes + 1).to_string());
    let mut command = Command::new(binary());
    command.current_dir(corpus("templates/scaled-control"));
    command.args(["lab", "run", "--nodes", &nodes, "--machines", machines, "--dir"]).arg(&lab).arg("--");
    command.arg(binary()).args(CREATE.split(' ')).arg(format!("--scale=NovaCompute={computes}"));
    check_overcloud(&Ran::from(&mut command).json(), &lab, computes, "/keystone/host");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn on_three_qemu_machines() {
    deploy("qemu", 2);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn on_fifty_one_simulated_machines() {
    deploy("sim", 50);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn full_deployed_machines_that_netboot_reach_their_disks_and_are_wiped_on_delete() {
    let site = Site::lab("--machines qemu --nodes 2 --bmc ipmi");
    Ran::from(site.command(CREATE).current_dir(corpus("templates/scaled-control"))).succeeded();

    let list: Value = serde_json::from_str(&site.read("lab/instackenv.json")).unwrap();
    for node in list["nodes"].as_array().unwrap() {
        let [name, port, user, password] =
            ["name", "pm_port", "pm_user", "pm_password"].map(|key| node[key].to_string().replace('"', ""));
        site.run(&format!("node power {name} soft-off")).succeeded();
        let scripts = || {
            site.column(&format!("node timeline {name}"), "kind")
                .iter()
                .filter(|kind| *kind == "boot_script")
                .count()
        };
        let before = scripts();
        let options = if site.json(&format!("node show {name}"))["boot_mode"] == "uefi" {
            "options=efiboot"
        } else {
            "options=valid"
        };
        for action in [&["bootdev", "pxe", options][..], &["power", "on"]] {
            let mut ipmitool = site.program("ipmitool");
            ipmitool.args(["-I", "lanplus", "-H", "127.0.0.1", "-p", &port, "-U", &user, "-E", "chassis"]);
            Ran::from(ipmitool.args(action).env("IPMI_PASSWORD", &password)).succeeded();
        }
        eventually("it boots from its disk again", || site.console(&name).matches(" from disk").count() == 2);
        assert!(scripts() > before, "{name} did not try the network");
    }

    site.run("stack delete overcloud --yes --wait").succeeded();
    assert_eq!(site.column("node list", "provision_state"), ["available", "available"]);
    for node in ["node0", "node1"] {
        let probe = Ran::from(site.program("/usr/sbin/blkid").args(["-p", &format!("lab/disks/{node}.img")]));
        assert_eq!((probe.code, probe.stdout.as_str()), (Some(2), ""), "blkid finds something on {node}");
    }
}
