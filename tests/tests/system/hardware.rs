//! Inspection, discovery, cleaning, rescue, adoption and the BMC's readings, from the command line.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use serde_json::{Value, json};
use undercroft_tests::{Ran, Site, eventually};

const MARK: [u8; 4] = *b"mine";
/// Where no table and no signature lies.
const MIDDLE: u64 = 33 << 20;

fn file(site: &Site, name: &str) -> std::fs::File {
    std::fs::File::options().read(true).write(true).open(site.path(&format!("lab/disks/{name}.img"))).unwrap()
}

fn mark(site: &Site, disk: &str) {
    [0, MIDDLE].into_iter().for_each(|offset| file(site, disk).write_all_at(&MARK, offset).unwrap());
}

/// Whether the marks at the start and in the middle are still there.
fn marks(site: &Site, disk: &str) -> [bool; 2] {
    [0, MIDDLE].map(|offset| site.read_disk(disk, offset) == MARK)
}

fn macs(site: &Site, node: &str) -> Vec<Value> {
    let (_, ports) = site.api("GET", &format!("/v1/ports?node={node}"), Value::Null);
    ports["ports"].as_array().unwrap().iter().map(|port| port["address"].clone()).collect()
}

#[test]
fn nodes_with_only_a_bmc_are_inspected_and_nothing_is_written() {
    let site = Site::lab(
        "--machines sim --nodes 3 --machine all:enrol=no-macs,disks=virtio:64M+nvme:128M --machine node0:bmc=ipmi \
         --machine node1:bmc=redfish --machine node2:bmc=redfish \
         --set inspection.rules=[{traits=['CUSTOM_TWO'],resource_class='twin',when={disks=2}}]",
    );
    mark(&site, "node0");
    site.run("node set node2 --inspect-interface redfish").succeeded();
    let before = site.switchings();
    let inspected = site.json("node inspect node0 node1 node2");
    assert_eq!(site.switched_since(&before), ["node0", "node1"]);
    for (index, node) in inspected.as_array().unwrap().iter().enumerate() {
        assert_eq!(
            (&node["provision_state"], &node["properties"]["cpus"]),
            (&json!("manageable"), &json!(1))
        );
        assert_eq!(macs(&site, &format!("node{index}")), [format!("52:54:00:1a:00:0{index}")]);
    }
    assert_eq!(
        (&inspected[0]["traits"], &inspected[0]["resource_class"]),
        (&json!(["CUSTOM_TWO"]), &json!("twin"))
    );
    let shown = site.run("node hardware node0").succeeded().stdout;
    assert!(shown.contains("port node0 of lab-switch") && shown.contains("LAB00000-1"), "{shown}");
    assert_eq!(marks(&site, "node0"), [true; 2]);
}

#[test]
fn an_unknown_machine_is_enrolled_by_discovery_and_never_written() {
    let site = Site::lab(
        "--machines sim --nodes 2 --machine node1:enrol=none,power=on --set inspection.discovery=true \
         --set inspection.rules=[{name='m-{serial}'}]",
    );
    eventually("it is named", || site.column("node list", "name").contains(&json!("m-lab00001")));
    eventually("it boots on", || site.console("node1").contains("the guest rebooted"));
    let found = site.json("node show m-lab00001");
    assert_eq!(
        (&found["provision_state"], &found["driver_internal_info"]["discovered"]),
        (&json!("enroll"), &json!(true))
    );
    site.run("node provide m-lab00001 --yes").failed_saying(&["no BMC address"]);
    assert_eq!(std::os::unix::fs::MetadataExt::blocks(&site.disk("node1").metadata().unwrap()), 0);
}

#[test]
fn cleaning_wipes_or_erases_every_disk_that_is_not_spared() {
    let site = Site::lab("--machines sim --nodes 1 --machine node0:disks=virtio:64M+scsi:64M");
    ["node0", "node0.1"].into_iter().for_each(|disk| mark(&site, disk));
    site.run(r#"node set node0 --property skip_block_devices=[{"serial":"LAB00000-9"}]"#).succeeded();
    site.run("node clean node0").failed_saying(&["erases the disks of", "--yes"]);
    site.run("node clean node0 --yes").failed_saying(&["LAB00000-9"]);
    assert_eq!(marks(&site, "node0"), [true; 2], "a mistyped hint must not cost the disk that it meant");

    site.run(r#"node set node0 --property skip_block_devices=[{"serial":"LAB00000-1"}]"#).succeeded();
    assert_eq!(site.json("node clean node0 --yes")[0]["provision_state"], "manageable");
    assert_eq!(marks(&site, "node0"), [false, true]);
    site.run("node clean node0 --full --yes").succeeded();
    assert_eq!([marks(&site, "node0"), marks(&site, "node0.1")], [[false; 2], [true; 2]]);
}

#[test]
fn a_running_node_is_adopted_and_rescued_with_its_disk_untouched() {
    let files = tempfile::tempdir().unwrap();
    let [kernel, initrd] = ["kernel", "initrd"].map(|name| files.path().join(name));
    [&kernel, &initrd].into_iter().for_each(|file| std::fs::write(file, "a stand-in").unwrap());
    let site = Site::lab(&format!(
        "--machines sim --nodes 1 --set rescue.kernel='{}' --set rescue.initrd='{}' --set rescue.kernel_args=['single']",
        kernel.display(),
        initrd.display()
    ));
    site.run("node deploy node0 --image overcloud-compute --yes").succeeded();
    let (address, start) = (site.host("node0").1, site.read_disk::<65536>("node0", 0));
    site.run("node set node0 --maintenance true").succeeded();
    site.run("node delete node0 --yes").succeeded();
    site.run("node import lab/instackenv.json").succeeded();

    let before = site.switchings();
    assert!(site.run("node adopt node0").succeeded().stderr.contains("node adopt node0 --address IP"));
    let adopted = &site.json(&format!("node adopt node0 --address {address}"))[0];
    assert_eq!(adopted["driver_internal_info"]["ctlplane_address"], *address);
    assert_eq!(
        (&adopted["provision_state"], &adopted["power_state"]),
        (&json!("active"), &json!("power on"))
    );
    assert!(site.switched_since(&before).is_empty());
    site.run("node rebuild node0 --image overcloud-control --yes")
        .failed_saying(&["no config drive is remembered"]);

    site.run("node set node0 --protected true").succeeded();
    let url = site.json("node import --dry-run lab/instackenv.json")["nodes"][0]["bmc"]["url"].clone();
    let listed: Value = serde_json::from_str(&site.read("lab/instackenv.json")).unwrap();
    let by_name = url.as_str().unwrap().replace("127.0.0.1", "localhost");
    let mut again =
        site.command(&format!("node add twin --bmc {by_name} --user admin --mac 02:00:00:00:00:01"));
    Ran::from(again.env("UNDERCROFT_BMC_PASSWORD", listed["nodes"][0]["pm_password"].as_str().unwrap()))
        .succeeded();
    for command in ["manage twin", "power twin off"] {
        site.run(&format!("node {command}")).failed_saying(&["enrolled already as node node0"]);
    }
    assert!(site.switched_since(&before).is_empty());
    site.run("node set twin --maintenance true").succeeded();
    site.run("node delete twin --yes").succeeded();

    assert_eq!(site.json("node rescue node0")[0]["provision_state"], "rescue");
    eventually("the rescue system runs", || site.this_boot("node0").contains("single"));
    site.run("node clean node0 --yes").failed_saying(&["protected"]);
    assert_eq!(site.json("node unrescue node0")[0]["provision_state"], "active");
    assert_eq!(site.booted("node0"), "overcloud-compute");
    assert!(site.read_disk("node0", 0) == start);
}

#[test]
fn a_bmc_gives_its_sensors_its_log_and_the_console() {
    // Without a self-test, node0's deploy could end before its console is attached.
    let site =
        Site::lab("--machines sim --nodes 2 --machine node0:bmc=ipmi,post=3 --machine node1:bmc=redfish");
    for node in ["node0", "node1"] {
        site.run(&format!("node deploy {node} --image overcloud-compute --yes")).succeeded();
        assert!(site.column(&format!("node sensors {node}"), "kind").contains(&json!("temperature")));
        assert!(!site.column(&format!("node events {node}"), "message").is_empty());
    }
    eventually("the deploy is on record", || site.run("node console node0 --log").stdout.contains("wrote "));
    site.run("node console node1").failed_saying(&["IPMI"]);

    let shown = std::fs::File::create(site.path("shown")).unwrap();
    let mut console = site.command("node console node0").stdin(Stdio::piped()).stdout(shown).spawn().unwrap();
    let mut keys = console.stdin.take().unwrap();
    keys.write_all(b"knock knock\n").unwrap();
    eventually("the machine echoes", || site.read("shown").contains("knock knock"));
    keys.write_all(b"\x1d").unwrap();
    assert!(console.wait().unwrap().success());
}

#[test]
fn a_certificate_is_pinned_at_first_contact_and_a_change_is_refused() {
    let site = Site::lab("--machines sim --nodes 1 --bmc redfish-tls");
    let pinned =
        site.json("node show node0")["driver_info"]["redfish_fingerprint"].as_str().unwrap().to_owned();
    site.run("lab fault node0 redfish-new-certificate --dir lab").succeeded();
    site.run("node power node0 on").failed_saying(&["certificate", &pinned]);
    let mut info = site.json("node show node0")["driver_info"].clone();
    let listed: Value = serde_json::from_str(&site.read("lab/instackenv.json")).unwrap();
    info["redfish_password"] = listed["nodes"][0]["pm_password"].clone();
    info.as_object_mut().unwrap().remove("redfish_fingerprint");
    let (_, patched) =
        site.api("PATCH", "/v1/nodes/node0", json!([{"op": "add", "path": "/driver_info", "value": info}]));
    assert_eq!(patched["driver_info"]["redfish_fingerprint"], *pinned, "a new login is no new certificate");
    site.run("node set node0 --driver-info redfish_fingerprint=").succeeded();
    assert_eq!(site.run("node power node0 on").succeeded().stdout, "on\n");
}
