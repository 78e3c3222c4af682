//! Inspection, finding a node's MACs, and discovery.

use serde_json::json;
use undercroft_conductor::{Request, Settings};
use undercroft_model::PowerState::{Off, On};
use undercroft_model::ProvisionState::{Available, Enroll, InspectFailed, InspectWait, Manageable};
use undercroft_model::agent::{Status, Task, Then};
use undercroft_model::{BmcProtocol, Hardware, InspectInterface, MacAddr, Neighbour, NextBoot, Nic, Node};
use uuid::Uuid;

use crate::rig::{MAC, MACHINE, Rig, available, done, eventually, hardware};

const SECOND: MacAddr = MacAddr([6; 6]);
const THIRD: MacAddr = MacAddr([10; 6]);
const STRANGER: Uuid = Uuid::from_u128(0x7777_1234);

fn with_nics(uuid: Uuid, macs: &[MacAddr]) -> Hardware {
    Hardware { nics: macs.iter().map(|mac| Nic::new("eth", *mac)).collect(), ..hardware(uuid) }
}

fn ports(node: &Node) -> Vec<(MacAddr, bool)> {
    node.ports.iter().map(|port| (port.mac, port.pxe_enabled)).collect()
}

fn naming(name: &str) -> Settings {
    Settings { rules: serde_json::from_value(json!([{"name": name}])).unwrap(), ..Settings::default() }
}

async fn managed(rig: &Rig) -> Node {
    rig.ask(Request::Manage).await;
    rig.reaches(Manageable).await
}

#[tokio::test]
async fn the_agent_finds_figures_ports_and_neighbours_and_the_node_is_left_off() {
    let rig = Rig::start(Settings { standby: Default::default(), ..naming("{switch}-{switch_port}") }).await;
    rig.change(|node| node.settings.properties.memory_mb = Some(512)).await;
    managed(&rig).await;
    let mut found = with_nics(MACHINE, &[MAC, SECOND]);
    let neighbour = json!({"chassis": "c", "port": "Eth1/7", "system_name": "tor1"});
    found.nics[0].neighbour = Some(serde_json::from_value::<Neighbour>(neighbour).unwrap());
    let task =
        rig.play(Request::Inspect, [Status::Inspected { hardware: found.clone().into() }, done()]).await;

    let node = rig.node().await;
    assert!(matches!(task, Task::Inspect) && node.findings.inspection_finished_at.is_some());
    assert_eq!((node.state, node.address, *rig.machine.power.lock()), (Manageable, None, Off));
    assert_eq!((node.settings.properties.cpus, node.settings.properties.memory_mb), (Some(1), Some(512)));
    assert_eq!((ports(&node), node.label()), (vec![(MAC, true), (SECOND, false)], "tor1-eth1-7".into()));
    assert_eq!(node.hardware, Some(found));
}

#[tokio::test]
async fn redfish_gives_the_macs_and_the_figures_without_a_boot() {
    let rig = Rig::with(BmcProtocol::RedfishHttp, Settings::default()).await;
    rig.forget_macs().await;
    rig.change(|node| node.settings.inspect_interface = Some(InspectInterface::Redfish)).await;
    assert_eq!(ports(&managed(&rig).await), [(MAC, true)]);
    rig.ask(Request::Inspect).await;
    let node = rig.idle().await;
    let figures = json!([
        node.settings.properties.cpus,
        node.settings.properties.memory_mb,
        node.settings.properties.local_gb
    ]);
    assert_eq!((node.state, figures), (Manageable, json!([48, 65536, 480])));
    assert_eq!(*rig.machine.boots.lock(), []);
}

#[tokio::test]
async fn over_ipmi_the_mac_is_found_by_the_guid_of_the_machine_that_we_power_on() {
    let rig = Rig::start(Settings::default()).await;
    rig.forget_macs().await;
    rig.change(|node| node.settings.automated_clean = Some(false)).await;
    managed(&rig).await;
    rig.ask(Request::Provide).await;
    rig.waiting().await;
    rig.dhcp(THIRD, STRANGER, None);
    rig.lease(MAC, Uuid::from_bytes(MACHINE.to_bytes_le()), Some("r2")).await;
    let order = rig.agent(MAC, with_nics(MACHINE, &[SECOND, MAC]), [done()]).await.unwrap();
    let node = rig.reaches(Available).await;
    assert!(matches!(order.task, Task::Inspect) && rig.nodes().await.len() == 1);
    assert_eq!(
        (ports(&node), node.settings.properties.rack),
        (vec![(MAC, true), (SECOND, false)], Some("r2".into()))
    );
}

#[tokio::test]
async fn a_guid_that_the_agent_does_not_bear_out_leaves_no_port_and_erases_nothing() {
    let rig = Rig::start(Settings::default()).await;
    rig.forget_macs().await;
    managed(&rig).await;
    rig.ask(Request::Provide).await;
    rig.waiting().await;
    rig.lease(SECOND, MACHINE, None).await;
    assert!(rig.agent(SECOND, Hardware::default(), []).await.is_err());
    let node = rig.idle().await;
    assert!(node.ports.is_empty() && node.last_error.unwrap().contains("does not have the UUID"));
}

#[tokio::test]
async fn a_machine_that_cannot_be_told_from_others_or_has_a_node_already_keeps_its_power() {
    let rig = Rig::start(Settings::default()).await;
    rig.forget_macs().await;
    managed(&rig).await;
    rig.add(&Node {
        hardware: Some(hardware(MACHINE)),
        ..available(Uuid::new_v4(), Default::default(), SECOND)
    })
    .await;
    *rig.machine.power.lock() = On;
    for (uuid, cause) in [(MACHINE, "enrolled already"), (Uuid::nil(), "gives no UUID")] {
        *rig.machine.uuid.lock() = uuid;
        rig.ask(Request::Inspect).await;
        assert!(rig.reaches(InspectFailed).await.last_error.unwrap().contains(cause), "{cause}");
        assert_eq!(*rig.machine.power.lock(), On);
    }
}

/// Boots an unknown machine to the end of its inspection, and returns its node if that is kept.
async fn discovered(rig: &Rig, mac: MacAddr, report: Hardware) -> Option<Node> {
    let id = rig.lease(mac, Uuid::new_v4(), None).await.node;
    let node = async || rig.store.read().await.unwrap().node(id).await.unwrap();
    assert_eq!(node().await.unwrap().state, InspectWait);
    assert!(rig.conductor.hosts().by_mac(mac).unwrap().unclaimed);
    let order = rig.agent(mac, report, [done()]).await.unwrap();
    assert!(matches!(order.task, Task::Inspect) && order.then == Then::Reboot);
    assert!(rig.conductor.hosts().by_mac(mac).is_none_or(|host| host.boot == NextBoot::Nothing));
    eventually(async || node().await.is_none_or(|node| !node.busy)).await;
    node().await
}

#[tokio::test]
async fn an_unknown_machine_is_inspected_enrolled_and_then_left_alone_up_to_the_limit() {
    let rig = Rig::start(Settings { discovery: true, discovery_limit: 2, ..naming("cpus-{cpus}") }).await;
    let node = discovered(&rig, SECOND, hardware(STRANGER)).await.unwrap();
    assert_eq!((node.state, node.label(), node.address), (Enroll, "cpus-1".into(), None));
    assert_eq!((node.next_boot, node.last_error), (NextBoot::Nothing, None));
    let namesake = discovered(&rig, THIRD, hardware(Uuid::new_v4())).await.unwrap();
    assert_eq!((namesake.settings.name, namesake.settings.properties.cpus), (None, Some(1)));

    rig.dhcp(MacAddr([14; 6]), Uuid::new_v4(), None);
    // Requests are followed in order.
    rig.dhcp(MAC, MACHINE, Some("r2"));
    rig.until(|node| node.settings.properties.rack.is_some()).await;
    assert_eq!(rig.nodes().await.len(), 3);
}

#[tokio::test]
async fn a_discovered_machine_with_one_nodes_mac_joins_it_and_one_with_two_nodes_macs_is_set_aside() {
    let rig = Rig::start(Settings { discovery: true, ..Settings::default() }).await;
    assert_eq!(discovered(&rig, SECOND, with_nics(STRANGER, &[MAC, SECOND])).await, None);
    assert_eq!(ports(&rig.node().await), [(MAC, true), (SECOND, false)]);

    rig.add(&available(Uuid::new_v4(), Default::default(), THIRD)).await;
    let node = discovered(&rig, MacAddr([14; 6]), with_nics(STRANGER, &[MAC, THIRD])).await.unwrap();
    assert!(node.state == Enroll && node.last_error.unwrap().contains("keep only one node"));
}

#[tokio::test]
async fn a_discovery_is_aborted_without_a_bmc() {
    let rig = Rig::start(Settings { discovery: true, ..Settings::default() }).await;
    let id = rig.lease(SECOND, STRANGER, None).await.node;
    let mut writer = rig.store.write().await.unwrap();
    let mut node = writer.node(id).await.unwrap().unwrap();
    let operator = undercroft_conductor::Requester::Operator;
    rig.conductor.request(&mut writer, &mut node, Request::Abort, operator).await.unwrap();
    writer.commit().await.unwrap();
    let node = rig.nodes().await.remove(1);
    // Its agent may still be up, and nothing can switch it off.
    assert_eq!((node.state, node.busy, node.address.is_some()), (Enroll, false, true));
}
