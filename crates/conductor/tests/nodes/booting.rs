//! The ways of booting, racks, and what is said of a boot.

use std::net::Ipv4Addr;

use undercroft_conductor::{Request, Settings};
use undercroft_model::BootDevice::{Cdrom, Disk, Http, Pxe};
use undercroft_model::ProvisionState::{Active, DeployFailed};
use undercroft_model::agent::{LOG_LINES, LogLine, Status, Task};
use undercroft_model::{BmcProtocol, BootInterface, BootMode, EventKind, Hardware, MacAddr, Nic};
use uuid::Uuid;

use crate::rig::{ADDRESS, MAC, MACHINE, Rig, available, deployment, done, hardware};

fn deploy() -> Request {
    Request::Deploy(Box::new(deployment()))
}

async fn booting_by(protocol: BmcProtocol, interface: BootInterface) -> Rig {
    let rig = Rig::with(protocol, Settings::default()).await;
    rig.change(|node| node.settings.boot_interface = Some(interface)).await;
    rig
}

#[tokio::test]
async fn virtual_media_is_in_for_the_boot_and_out_after_any_end() {
    let rig = booting_by(BmcProtocol::RedfishHttp, BootInterface::RedfishVirtualMedia).await;
    let failed = Status::Failed { message: "it broke".into(), fault: None, cause: None };
    for report in [None, Some(failed), Some(done())] {
        rig.deploy().await;
        let token = rig.waiting().await.media.unwrap();
        assert!(*rig.machine.has_media.lock() && rig.conductor.hosts().by_media(token).is_some());
        match report {
            Some(report) => drop(rig.agent(MAC, hardware(MACHINE), [report]).await.unwrap()),
            None => rig.ask(Request::Abort).await,
        }
        assert_eq!(rig.idle().await.media, None);
        assert!(!*rig.machine.has_media.lock() && rig.conductor.hosts().by_media(token).is_none());
    }
    assert_eq!(*rig.machine.boots.lock(), [Cdrom, Cdrom, Cdrom, Disk].map(Some));
}

#[tokio::test]
async fn http_boot_is_asked_for_in_uefi_mode_and_pxe_where_the_bmc_lacks_it() {
    for (protocol, device) in [(BmcProtocol::RedfishHttp, Http), (BmcProtocol::Ipmi, Pxe)] {
        let rig = booting_by(protocol, BootInterface::HttpIpxe).await;
        rig.deploy().await;
        rig.waiting().await;
        assert_eq!(
            (rig.machine.boots.lock()[0], rig.machine.boot.lock().mode),
            (Some(device), BootMode::Uefi)
        );
    }
}

#[tokio::test]
async fn secure_boot_and_a_loader_reach_netboot_and_firmware_that_does_not_enforce_is_reported() {
    let rig = Rig::with(BmcProtocol::RedfishHttp, Settings::default()).await;
    rig.change(|node| {
        node.settings.properties.capabilities = Some("secure_boot:true".into());
        node.settings.driver_info.other.insert("pxe_loader".into(), "uefi".into());
    })
    .await;
    rig.deploy().await;
    rig.waiting().await;
    let host = rig.conductor.hosts().by_mac(MAC).unwrap();
    assert_eq!((host.secure_boot, host.loader), (true, Some(BootMode::Uefi)));
    assert_eq!(rig.machine.boot.lock().mode, BootMode::Uefi);
    assert!(rig.timeline(EventKind::Bmc).await.iter().any(|line| line.contains("has Secure Boot off")));
}

#[tokio::test]
async fn a_proxy_refuses_secure_boot_by_pxe_before_any_power_change() {
    let mut rig = Rig::start(Settings::default()).await;
    rig.settings.boot.as_mut().unwrap().dhcp = undercroft_netboot::DhcpMode::Proxy;
    rig.restart().await;
    rig.change(|node| node.settings.properties.capabilities = Some("secure_boot:true".into())).await;
    let (refusal, node) = (rig.try_to(deploy()).await.unwrap_err().to_string(), rig.node().await);
    assert!(refusal.contains(&node.label()) && refusal.contains("Secure Boot"), "{refusal}");
    assert!(!node.busy && rig.machine.boots.lock().is_empty());
}

#[tokio::test]
async fn a_node_takes_the_rack_that_it_asks_from_until_it_is_deployed() {
    let rig = Rig::start(Settings { discovery: true, ..Settings::default() }).await;
    rig.deploy().await;
    assert_eq!(rig.waiting().await.address.map(Into::into), Some(ADDRESS));
    rig.dhcp(MAC, MACHINE, Some("r2"));
    let in_rack = Some(Ipv4Addr::new(198, 18, 2, 10));
    assert_eq!(rig.until(|node| node.address == in_rack).await.settings.properties.rack.unwrap(), "r2");
    let Task::Deploy(order) = rig.agent(MAC, hardware(MACHINE), [done()]).await.unwrap().task else {
        panic!()
    };
    assert!(order.config_drive["openstack/latest/network_data.json"].contains("198.18.2.1\""));

    rig.reaches(Active).await;
    rig.dhcp(MAC, MACHINE, None);
    // Requests are followed in order, so this one's answer shows that the other has been.
    rig.lease(MacAddr([6; 6]), Uuid::new_v4(), None).await;
    assert_eq!(rig.node().await.address, in_rack);
}

#[tokio::test]
async fn the_agents_log_reaches_the_timeline_up_to_a_bound() {
    let rig = Rig::start(Settings::default()).await;
    let lines = Vec::from_iter((0..LOG_LINES - 1).map(|n| LogLine { warning: false, text: n.to_string() }));
    rig.play(deploy(), [Status::Log { lines: lines.clone() }, Status::Log { lines }, done()]).await;
    assert_eq!(rig.timeline(EventKind::AgentLog).await.len(), LOG_LINES);
}

#[tokio::test]
async fn another_architecture_and_a_machine_that_is_enrolled_twice_get_no_order() {
    let rig = Rig::start(Settings::default()).await;
    let other = MacAddr([6; 6]);
    rig.add(&available(Uuid::new_v4(), Default::default(), other)).await;
    for (report, cause) in [
        (Hardware { architecture: "aarch64".into(), ..hardware(MACHINE) }, "aarch64, and only x86-64"),
        (Hardware { nics: vec![Nic::new("eth1", other)], ..hardware(MACHINE) }, "also has a MAC of node"),
    ] {
        rig.deploy().await;
        rig.waiting().await;
        assert!(rig.agent(MAC, report, []).await.is_err());
        assert!(rig.reaches(DeployFailed).await.last_error.unwrap().contains(cause), "{cause}");
    }
    rig.change(|node| node.settings.properties.cpu_arch = Some("ppc64le".into())).await;
    assert!(rig.try_to(deploy()).await.unwrap_err().to_string().contains("ppc64le"));
}
