//! Single nodes, and BMCs by themselves.

use serde_json::{Value, json};
use undercroft_tests::{Ran, Site, eventually, project};

#[test]
fn a_node_goes_from_a_list_to_active_and_back() {
    let site = Site::lab("--machines sim --nodes 2 --set conductor.standby=0");
    for node in ["node0", "node1"] {
        site.run(&format!("node delete {node}")).succeeded();
    }
    site.run("node import lab/instackenv.json").succeeded();
    assert_eq!(site.column("node list", "provision_state"), ["enroll", "enroll"]);
    site.run("node provide node0 node1").failed_saying(&["erases the disks of", "node1", "--yes"]);
    site.run("node provide node0 node1 --yes").succeeded();
    site.assert_all_free(&[]);
    assert_eq!(
        site.api("GET", "/api/v1/nodes/node0/hardware", Value::Null).1["disks"].as_array().unwrap().len(),
        1
    );

    let deployed = site.json("node deploy node1 --image overcloud-compute --key default --yes");
    assert_eq!(deployed[0]["provision_state"], "active");
    let boots = || site.console("node1").matches("booted overcloud-compute from disk").count();
    eventually("it boots", || boots() == 1);
    assert_eq!(site.run("node power node1 reboot").succeeded().stdout, "on\n");
    eventually("it boots again", || boots() == 2);
    assert_eq!(site.run("node power node1 soft-off").succeeded().stdout, "off\n");

    site.run("node delete node1").failed_saying(&["undeploy it"]);
    site.run("node undeploy node1 --yes").succeeded();
    assert!(site.is_blank("node1"));
    site.assert_all_free(&[]);
}

#[test]
fn a_wrong_password_is_told_apart_from_a_silent_bmc() {
    let site = Site::lab("--machines sim --nodes 2");
    let listed = site.json("node import --dry-run lab/instackenv.json");
    let file: Value = serde_json::from_str(&site.read("lab/instackenv.json")).unwrap();
    let bmc = |arguments: String, password: &str| {
        Ran::from(
            site.command(&format!("bmc {arguments} --user admin")).env("UNDERCROFT_BMC_PASSWORD", password),
        )
    };
    for index in 0..2 {
        let (url, password) = (
            listed["nodes"][index]["bmc"]["url"].as_str().unwrap(),
            file["nodes"][index]["pm_password"].as_str().unwrap(),
        );
        assert_eq!(bmc(format!("check {url} --json"), password).json()["systems"][0]["power_state"], "off");
        bmc(format!("power {url} on"), "wrong").failed_saying(&["password"]);
        assert_eq!(bmc(format!("power {url} on"), password).succeeded().stdout, "on\n");
        assert_eq!(bmc(format!("power {url} status --json"), password).json(), json!({"power_state": "on"}));
    }
    let deaf = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let silent =
        bmc(format!("check ipmi://{}", deaf.local_addr().unwrap()), "any").failed_saying(&["answer"]);
    assert!(!silent.stderr.contains("password"), "{}", silent.stderr);
}

#[test]
fn the_example_node_list_is_read_without_a_server() {
    let mut command = std::process::Command::new(undercroft_tests::binary());
    let listed = Ran::from(command.args([
        "node",
        "import",
        "--dry-run",
        "--json",
        &project("config/instackenv.json"),
    ]));
    assert!(listed.stderr.is_empty() && !listed.stdout.contains("change-me"), "{listed:?}");
    let first = &listed.json()["nodes"][0];
    assert_eq!((&first["name"], &first["macs"]), (&json!("rack1-01"), &json!(["02:00:00:00:01:01"])));
    assert_eq!((&first["bmc"]["protocol"], &first["bmc"]["port"]), (&json!("ipmi"), &json!(623)));
}
