//! Which node each server gets.
#![cfg(test)]

use serde_json::{Value, json};
use undercroft_inventory::{Demand, Hints, assign, root_disk};
use undercroft_model::{Flavor, Hardware, MacAddr, Node, Port, ProvisionState};
use uuid::Uuid;

fn node(name: &str, cpus: u64) -> Node {
    let settings = json!({
        "name": name, "driver": "ipmi", "driver_info": {"ipmi_address": name},
        "properties": {"cpus": cpus, "local_gb": 1},
    });
    let mut node = Node::new(Uuid::new_v4(), serde_json::from_value(settings).unwrap(), Default::default());
    let (id, created_at, mac) = (node.id, node.created_at, MacAddr([2; 6]));
    node.ports.push(Port { id, ..Port::new(id, mac, true, created_at) });
    Node { state: ProvisionState::Available, ..node }
}

fn tagged(name: &str, capabilities: &str) -> Node {
    let mut node = node(name, 1);
    node.settings.properties.capabilities = Some(capabilities.into());
    node
}

fn demand(name: &str, cpus: u32) -> Demand {
    let flavor = Flavor { name: name.into(), cpus, ..Flavor::default() };
    Demand { flavor, disk_bytes: 1, ..Demand::default() }
}

fn hinted(hints: Value) -> Demand {
    Demand { hints: Hints::parse(hints.as_object().unwrap()).unwrap().0, ..demand("any", 0) }
}

fn names(demands: &[Demand], nodes: &[Node]) -> Vec<String> {
    assign(demands, nodes).unwrap().iter().map(|node| node.label()).collect()
}

#[test]
fn an_undemanding_server_leaves_the_big_node_to_one_that_needs_it() {
    let nodes = [node("big", 64), node("medium", 16), node("small", 2)];
    let demands = [demand("any", 0), demand("medium", 16), demand("big", 64)];
    assert_eq!(names(&demands, &nodes), ["small", "medium", "big"]);
}

#[test]
fn a_shortage_gives_the_count_and_the_reason_against_each_node() {
    let nodes = [
        node("good", 8),
        node("weak", 2),
        Node { maintenance: true, ..node("broken", 8) },
        Node { state: ProvisionState::Enroll, ..node("new", 8) },
        Node { ports: vec![], ..node("unwired", 8) },
    ];
    let demands = [1, 1, 2].map(|disk_bytes| Demand { disk_bytes, ..demand("eight", 8) });
    let message = assign(&demands, &nodes).unwrap_err().to_string();
    for part in [
        "flavor eight: 3 needed, 1 suitable",
        "weak: has 2 CPUs, and the flavor asks for 8",
        "broken: in maintenance",
        "new: in state enroll",
        "unwired: has no MAC",
    ] {
        assert!(message.contains(part), "{part} in {message}");
    }
}

#[test]
fn tagged_nodes_are_left_for_their_roles_while_there_are_others() {
    let nodes =
        [tagged("one", "node:db-0"), tagged("role", "boot_mode:uefi, profile:compute"), node("plain", 1)];
    let (any, mut compute) = (demand("any", 0), demand("compute", 0));
    compute.flavor.capabilities.insert("profile".into(), "compute".into());
    assert_eq!(names(&[demand("any", 0)], &nodes), ["plain"]);
    assert_eq!(names(&[any.clone(), any.clone()], &nodes), ["role", "plain"]);
    let db = hinted(json!({"capabilities:node": "db-0"}));
    assert_eq!(names(&[any, compute.clone(), db], &nodes), ["plain", "role", "one"]);
    let message = assign(&[compute.clone(), compute], &nodes).unwrap_err().to_string();
    assert!(message.contains("one, plain: lacks the capability profile:compute"), "{message}");
}

#[test]
fn traits_classes_ports_and_disks_must_fit() {
    let mut node = node("n", 1);
    node.settings.traits.insert("CUSTOM_GPU".into());
    node.settings.resource_class = Some("gold.large".into());
    let mut wired = Demand { physical_networks: ["storage".into()].into(), ..demand("any", 0) };
    wired.flavor.resource_class = Some("gold_large".into());
    for (demand, cause) in [
        (hinted(json!({"trait:CUSTOM_GPU": "forbidden"})), "has the forbidden trait CUSTOM_GPU"),
        (hinted(json!({"trait:CUSTOM_SSD": "required"})), "lacks the trait CUSTOM_SSD"),
        (
            Demand { disk_bytes: 2 << 30, ..demand("any", 0) },
            "its disk has 1024 MiB, and the server needs 2048",
        ),
        (wired.clone(), "has no port on the physical network storage"),
        (hinted(json!({"capabilities:cpu_arch": "x86_64"})), "architecture is unset, not x86_64"),
    ] {
        assert!(demand.misfit(&node).unwrap().starts_with(cause), "{cause}");
    }
    node.ports[0].physical_network = Some("storage".into());
    assert_eq!(wired.misfit(&node), None);
    assert!(assign(&[wired], &[node]).unwrap_err().to_string().contains("no MAC to boot from"));
}

/// Server `i` takes node `i` or `i + 1`, and the last two need node 0, so all the others move up.
#[test]
fn a_chain_of_thousands_of_moves_is_found() {
    const COUNT: usize = 5000;
    let mut nodes =
        Vec::from_iter((0..=COUNT).map(|i| tagged(&format!("n{i}"), &format!("c{i}:y,c{}:y", i + 1))));
    nodes.push(tagged("other", "c0:y"));
    let order = (1..=COUNT).chain([0, 0]);
    let demands = Vec::from_iter(order.map(|i| hinted(json!({ format!("capabilities:c{i}"): "y" }))));
    let expected = (1..=COUNT).chain([0]).map(|i| format!("n{i}")).chain(["other".to_owned()]);
    assert!(names(&demands, &nodes).into_iter().eq(expected));
}

fn with_two_disks() -> Node {
    let mut node = node("n", 1);
    let disk =
        |name, gib: u64| json!({"name": name, "bytes": gib << 30, "sector_size": 512, "rotational": true});
    let disks = serde_json::from_value(json!([disk("/dev/sda", 90), disk("/dev/sdb", 8)])).unwrap();
    (node.hardware, node.settings.properties.local_gb) =
        (Some(Hardware { disks, ..Default::default() }), None);
    node
}

fn of_disk_gb(disk_gb: u32) -> Demand {
    Demand { flavor: Flavor { disk_gb, ..Flavor::default() }, ..demand("any", 0) }
}

#[test]
fn the_root_disk_is_named_once_an_agent_has_reported_and_is_as_large_as_the_flavor_says() {
    assert_eq!(root_disk(&node("n", 1), &of_disk_gb(0)), "the smallest disk that fits");
    assert_eq!(root_disk(&with_two_disks(), &of_disk_gb(0)), "/dev/sdb (8 GiB, rotational)");
    assert_eq!(root_disk(&with_two_disks(), &of_disk_gb(40)), "/dev/sda (90 GiB, rotational)");
}

#[test]
fn what_the_agent_would_refuse_is_a_misfit() {
    for (hints, demand, cause) in [
        (json!({"name": "/dev/sdc"}), of_disk_gb(0), "match 0 disks"),
        (json!({"rotational": true}), of_disk_gb(0), "match 2 disks"),
        (json!({"name": "/dev/sdb"}), of_disk_gb(40), "the root disk would be /dev/sdb"),
        (json!({}), Demand { sector_size: Some(4096), ..of_disk_gb(0) }, "4096-byte sectors"),
    ] {
        let mut node = with_two_disks();
        node.settings.properties.root_device = serde_json::from_value(hints).unwrap();
        assert!(demand.misfit(&node).unwrap().contains(cause), "{cause}");
    }
    let mut node = with_two_disks();
    node.settings.properties.skip_block_devices =
        serde_json::from_value(json!([{"serial": "absent"}, {"rotational": true}])).unwrap();
    assert!(of_disk_gb(0).misfit(&node).unwrap().contains("to be spared"));
}

#[test]
fn a_rack_and_another_architecture_rule_a_node_out_by_name() {
    let mut node = node("n", 1);
    node.settings.properties.rack = Some("r2".into());
    assert_eq!(demand("any", 0).misfit(&node), None);
    assert!(Demand { outside_racks: true, ..demand("any", 0) }.misfit(&node).unwrap().contains("in rack r2"));
    node.settings.properties.cpu_arch = Some("aarch64".into());
    assert!(demand("any", 0).misfit(&node).unwrap().contains("aarch64, and only x86-64"));
}
