//! Cleaning, rescue and adoption.

use std::net::Ipv4Addr;
use std::time::Duration;

use serde_json::json;
use undercroft_conductor::{PowerAction, Request, Settings};
use undercroft_model::BootDevice::{Cdrom, Disk, Pxe};
use undercroft_model::PowerState::{Off, On};
use undercroft_model::ProvisionState::{
    self, Active, Available, Manageable, Rescue, RescueFailed, RescueWait,
};
use undercroft_model::agent::{Task, Wipe};
use undercroft_model::{BmcProtocol, BootInterface, Erase, NextBoot};
use uuid::Uuid;

use crate::rig::{ADDRESS, MAC, MACHINE, NODE, Rig, deployment, done};

const ANOTHER: Uuid = Uuid::from_u128(0xfedc_ba98_7654_3211);

async fn wipe(rig: &Rig, request: Request) -> (Wipe, ProvisionState) {
    let Task::Wipe(wipe) = rig.play(request, [done()]).await else { panic!("no wipe was ordered") };
    (wipe, rig.node().await.state)
}

#[tokio::test]
async fn the_site_the_node_or_the_request_says_how_much_is_erased() {
    for (site, own, expected) in [
        (Erase::default(), None, Erase::Metadata),
        (Erase::Full, None, Erase::Full),
        (Erase::Full, Some(Erase::Metadata), Erase::Metadata),
    ] {
        let rig =
            Rig::start(Settings { erase: site, standby: Default::default(), ..Settings::default() }).await;
        let spare: Vec<_> = serde_json::from_value(json!([{"serial": "DATA"}])).unwrap();
        rig.change(|node| {
            (node.state, node.settings.properties.erase) = (Manageable, own);
            node.settings.properties.skip_block_devices.clone_from(&spare);
        })
        .await;
        let full = Wipe { erase: Erase::Full, spare, ..Wipe::default() };
        assert_eq!(wipe(&rig, Request::Clean(Erase::Full)).await, (full.clone(), Manageable));
        assert_eq!(wipe(&rig, Request::Provide).await, (Wipe { erase: expected, ..full }, Available));
    }
}

async fn deployed(rig: Rig) -> Rig {
    rig.play(Request::Deploy(Box::new(deployment())), [done()]).await;
    rig.machine.boots.lock().clear();
    rig
}

async fn rescue(rig: &Rig) {
    rig.ask(Request::Rescue).await;
    rig.reaches(RescueWait).await;
    assert_eq!(rig.conductor.hosts().by_mac(MAC).unwrap().boot, NextBoot::Rescue);
    assert!(rig.register(ADDRESS, 1, MACHINE).await.is_err(), "no agent, and so no write");
    rig.conductor.hosts().rescue_fetched(NODE);
    assert_eq!(rig.idle().await.state, Rescue);
}

#[tokio::test]
async fn a_rescued_node_stays_in_rescue_over_a_reboot_and_then_boots_its_disk() {
    for (protocol, interface, device) in [
        (BmcProtocol::Ipmi, BootInterface::Ipxe, Pxe),
        (BmcProtocol::RedfishHttp, BootInterface::RedfishVirtualMedia, Cdrom),
    ] {
        let rig = deployed(Rig::with(protocol, Settings::default()).await).await;
        rig.change(|node| (node.protected, node.settings.boot_interface) = (true, Some(interface))).await;
        rescue(&rig).await;
        rig.ask(Request::Power(PowerAction::Reboot)).await;
        rig.idle().await;
        assert_eq!(*rig.machine.has_media.lock(), device == Cdrom);
        rig.ask(Request::Unrescue).await;
        assert_eq!(rig.reaches(Active).await.next_boot, NextBoot::Disk);
        assert_eq!(*rig.machine.boots.lock(), [device, device, Disk].map(Some));
        assert_eq!((*rig.machine.soft_offs.lock(), *rig.machine.has_media.lock()), (2, false));
    }
}

#[tokio::test]
async fn a_rescue_system_that_is_never_fetched_is_a_failure_that_unrescue_mends() {
    let rig = Rig::start(Settings { boot_timeout: Duration::from_millis(50), ..Settings::default() }).await;
    rig.change(|node| node.state = Active).await;
    rig.ask(Request::Rescue).await;
    assert!(rig.reaches(RescueFailed).await.last_error.unwrap().contains("no DHCP request came"));
    assert_eq!(*rig.machine.power.lock(), Off);
    rig.ask(Request::Unrescue).await;
    assert_eq!(rig.idle().await.state, Active);
}

#[tokio::test]
async fn a_rescue_shuts_down_no_other_machine() {
    let rig = deployed(Rig::start(Settings::default()).await).await;
    *rig.machine.uuid.lock() = ANOTHER;
    rig.ask(Request::Rescue).await;
    assert!(rig.reaches(RescueFailed).await.last_error.unwrap().contains("power was left as it is"));
    assert_eq!((*rig.machine.power.lock(), *rig.machine.soft_offs.lock()), (On, 0));
}

#[tokio::test]
async fn adoption_touches_nothing_and_guards_the_machine_and_its_address_from_then_on() {
    let rig =
        Rig::start(Settings { address: Some(Ipv4Addr::new(198, 18, 2, 7)), ..Settings::default() }).await;
    *rig.machine.power.lock() = On;
    rig.ask(Request::Manage).await;
    let ours = rig.try_to(Request::Adopt { address: Some(Ipv4Addr::new(198, 18, 2, 7)) }).await;
    assert!(ours.unwrap_err().to_string().contains("this server's"));
    let at = |third| Request::Adopt { address: Some(Ipv4Addr::new(198, 18, third, 12)) };
    assert!(rig.try_to(at(9)).await.unwrap_err().to_string().contains("not on ctlplane"));
    rig.ask(at(2)).await;
    let node = rig.reaches(Active).await;
    assert_eq!((node.power, node.address), (Some(On), Some(Ipv4Addr::new(198, 18, 2, 12))));
    assert_eq!((rig.machine.boots.lock().len(), rig.machine.boot.lock().device), (0, None));

    *rig.machine.uuid.lock() = ANOTHER;
    rig.ask(Request::Undeploy).await;
    assert_eq!((rig.idle().await.state, *rig.machine.power.lock()), (ProvisionState::Error, On));
}
