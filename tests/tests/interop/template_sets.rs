//! Each template set, unmodified, from creation to deletion on simulated machines.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use undercroft_tests::{Ran, Site};

use crate::corpus;

const OVERCLOUD: &str = "-t overcloud-source.yaml -t swift-source.yaml -t ssl-source.yaml";

/// Creates the stack `s` from the set's own directory, and gives the warnings and the progress.
#[track_caller]
fn create(site: &Site, set: &str, options: &str) -> String {
    let mut command = site.command(&format!("stack create s --wait --json --timeout 10 {options}"));
    let ran = Ran::from(command.current_dir(corpus("templates").join(set)));
    let remarks = ran.stderr.clone();
    assert_eq!(ran.json()["stack_status"], "CREATE_COMPLETE");
    remarks
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_three_overclouds() {
    let site = Site::lab("--machines sim --nodes 3");
    let scaled = format!("{OVERCLOUD} --scale NovaCompute=2");
    for (set, options, controller, servers) in [
        ("scaled-control", &*scaled, "notCompute0", 3),
        ("scaled-compute", &scaled, "notcompute", 3),
        ("wait-condition", "-t overcloud-source.yaml", "notcompute", 2),
    ] {
        create(&site, set, options);
        let nodes = site.servers("s");
        assert_eq!(nodes.len(), servers, "{set}");
        assert_eq!(site.booted(&nodes[controller]), "overcloud-control");
        assert_eq!(
            site.metadata(&nodes["NovaCompute0"])["keystone"]["host"],
            site.host(&nodes[controller]).1
        );
        site.delete_cleanly("s", &[]);
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_overcloud_grows_and_shrinks_around_the_machines_that_stay() {
    let site = Site::lab("--machines sim --nodes 6");
    create(&site, "scaled-control", &format!("{OVERCLOUD} --scale NovaCompute=2"));
    let (first, before) = (site.servers("s"), site.switchings());
    for (options, servers) in [("--scale NovaCompute=5", 6), ("", 6), ("--scale NovaCompute=3 --yes", 4)] {
        assert_eq!(site.json(&format!("stack update s --wait {options}"))["stack_status"], "UPDATE_COMPLETE");
        assert_eq!(site.servers("s").len(), servers);
        let switched = site.switched_since(&before);
        assert!(first.values().all(|node| !switched.contains(node)), "{options}: {switched:?}");
    }
    site.delete_cleanly("s", &[]);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_overcloud_with_block_storage() {
    let site = Site::lab("--machines sim --nodes 3");
    site.add_image("overcloud-cinder-volume", "");
    let remarks = create(
        &site,
        "scaled-control",
        "-t overcloud-source.yaml -t swift-source.yaml -t block-storage.yaml",
    );
    for stray in ["ImageId", "InstanceType"] {
        assert!(
            remarks.lines().any(|line| line.contains("block-storage.yaml:") && line.contains(stray)),
            "{remarks}"
        );
    }
    let nodes = site.servers("s");
    assert_eq!(site.booted(&nodes["BlockStorage0"]), "overcloud-cinder-volume");
    let controller = site.host(&nodes["notCompute0"]).1;
    assert_eq!(site.metadata(&nodes["BlockStorage0"])["rabbit"]["host"], controller);
    site.delete_cleanly("s", &[]);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_four_underclouds() {
    let site = Site::lab("--machines sim --nodes 1");
    site.add_image("undercloud", "");
    for options in [
        "-t undercloud-vm-source.yaml",
        "-t undercloud-bm-source.yaml",
        "-t undercloud-vm-source.yaml -t tuskar-source.yaml -P OvercloudKeystoneHost=keystone.invalid",
        "-t undercloud-vm-ironic-source.yaml -t ironic-source.yaml -P IronicPassword=unset",
    ] {
        create(&site, "scaled-control", &format!("-t undercloud-source.yaml {options}"));
        assert_eq!(
            (site.booted("node0"), site.hear("node0", "signalled ")),
            ("undercloud".into(), "SUCCESS".into())
        );
        site.delete_cleanly("s", &[]);
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn an_instance_group_of_three() {
    let site = Site::lab("--machines sim --nodes 3");
    let required = ["KeystoneHost", "QuantumHost", "RabbitHost", "RabbitPassword", "ServicePassword"]
        .map(|name| format!(" -P {name}=given.invalid"))
        .concat();
    let options =
        format!("-t nova-compute.yaml -P NovaComputeSize=3 -P NovaImage=overcloud-compute{required}");
    create(&site, "instance-group", &options);
    let nodes = site.servers("s");
    assert_eq!(BTreeSet::from_iter(nodes.values().map(|node| site.host(node).0)).len(), 3);
    for node in nodes.values() {
        assert_eq!(site.metadata(node)["rabbit"]["host"], "given.invalid");
    }
    site.delete_cleanly("s", &[]);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn three_controllers_with_and_without_a_virtual_address() {
    let site = Site::lab("--machines sim --nodes 5");
    for vip in ["", "--vip notCompute"] {
        create(
            &site,
            "scaled-control",
            &format!("{OVERCLOUD} --scale notCompute=3 --scale NovaCompute=2 {vip}"),
        );
        let nodes = site.servers("s");
        let published = site.metadata(&nodes["notCompute0"])["virtual-ip"].take();
        for controller in ["notCompute0", "notCompute1", "notCompute2"] {
            let told = site.metadata(&nodes[controller]);
            assert_eq!(told["controller-address"], site.host(&nodes[controller]).1);
            assert_eq!(told["virtual-ip"], published);
        }
        assert_eq!(published.is_null(), vip.is_empty());
        assert!(nodes.values().all(|node| published != site.host(node).1));

        let target = published.as_str().map_or_else(|| site.host(&nodes["notCompute0"]).1, str::to_owned);
        assert_eq!(site.metadata(&nodes["NovaCompute1"])["keystone"]["host"], target);
        assert_eq!(site.output("s", "KeystoneURL"), format!("http://{target}:5000/v2.0/"));
        site.delete_cleanly("s", &[]);
    }
}

/// Each host of underlay.hot, and the last byte of its control, tenant and external addresses.
#[rustfmt::skip]
const MCP_HOSTS: [(&str, u8); 17] = [
    ("foundation", 5), ("cfg01", 15), ("prx01", 221), ("prx02", 222),
    ("ctl01", 11), ("ctl02", 12), ("ctl03", 13),
    ("cid01", 91), ("cid02", 92), ("cid03", 93),
    ("kvm01", 241), ("kvm02", 242), ("kvm03", 243),
    ("cmp001", 101), ("cmp002", 102), ("cmp003", 103), ("cmp004", 104),
];

#[test]
#[ignore = "run by cargo xtask interop"]
fn mcp_k8s() {
    let site = Site::lab("--machines sim --nodes 17 --disk 12");
    site.supply_what_mcp_names(&corpus("templates/mcp-k8s"), |name| site.add_image(name, ""));
    let sources = "-t heat-cicd-k8s-genie/underlay.hot -e _heat_environments/eu-cloud.env";
    create(&site, "mcp-k8s", &format!("{sources} -P env_name=genie -P mcp_version=2019"));
    let types: Vec<Value> = site.column("stack resources s", "resource_type");
    let count = |name: &str| types.iter().filter(|found| *found == name).count();
    assert_eq!((count("OS::Nova::Server"), count("OS::Neutron::Port")), (17, 68));

    let by_host = |node: String| {
        (site.host(&node).0.split(['.', '-']).next().unwrap().to_owned(), site.addresses(&node))
    };
    let drives = BTreeMap::from_iter(site.servers("s").into_values().map(by_host));
    for (host, last) in MCP_HOSTS {
        for net in [6, 8, 9] {
            assert!(
                drives[host].contains_key(&format!("10.{net}.0.{last}/24")),
                "{host}: {:?}",
                drives[host]
            );
        }
        let floats = ["foundation", "cfg01"].contains(&host);
        assert_eq!(drives[host].len(), 5 + usize::from(floats), "{host}: {:?}", drives[host]);
    }
    assert!(drives["cfg01"].contains_key("10.7.0.15/24"));
    assert_eq!(drives["foundation"][&format!("{}/24", site.output("s", "foundation_floating"))], "vlan 50");

    let ports = Vec::from_iter(drives.values().flatten().filter(|(address, _)| address.starts_with("10.")));
    assert_eq!(BTreeSet::from_iter(ports.iter().map(|(address, _)| address)).len(), 68);
    let vlans = BTreeSet::from_iter(ports.iter().map(|(address, vlan)| (&address[..4], vlan)));
    assert_eq!(
        (vlans.len(), BTreeSet::from_iter(vlans.iter().map(|(_, vlan)| vlan)).len()),
        (4, 4),
        "{vlans:?}"
    );
    site.delete_cleanly("s", &["public"]);
}
