//! Agents that stand by, and systems that they start.

use std::time::Duration;

use undercroft_conductor::{PowerAction, Request, Settings};
use undercroft_lab::vbmc::RedfishFault;
use undercroft_model::ProvisionState::{Active, DeployWait, Manageable};
use undercroft_model::agent::{Registration, Report, Status, Then};
use undercroft_model::{BmcProtocol, BootDevice, NextBoot, PowerState};
use uuid::Uuid;

use crate::rig::{ADDRESS, MAC, MACHINE, NODE, Rig, done, eventually, hardware};

fn agent(boot_id: u128) -> Registration {
    Registration { boot_id: Uuid::from_u128(boot_id), boot_mac: MAC, hardware: hardware(MACHINE) }
}

async fn finish(rig: &Rig, token: &str, status: Status) -> Then {
    let order = rig.conductor.order(token).await.unwrap().unwrap();
    rig.conductor.report(token, Report { order: order.id, status }).await.unwrap();
    order.then
}

/// With the token that the agent had.
async fn standing_by(settings: Settings) -> (Rig, String) {
    let rig = Rig::start(settings).await;
    rig.change(|node| node.state = Manageable).await;
    rig.ask(Request::Provide).await;
    rig.waiting().await;
    let token = rig.register(ADDRESS, 1, MACHINE).await.unwrap();
    assert_eq!(finish(&rig, &token, done()).await, Then::StandBy);
    rig.idle().await;
    (rig, token)
}

#[tokio::test]
async fn a_machine_that_went_off_while_it_stood_by_gives_its_address_back() {
    let (standby, power_sync_interval) = (Duration::from_secs(1), Duration::from_millis(20));
    let (rig, _) = standing_by(Settings { standby, power_sync_interval, ..Settings::default() }).await;
    assert!(rig.node().await.address.is_some());
    *rig.machine.power.lock() = PowerState::Off;
    assert_eq!(rig.until(|node| node.findings.standby.is_none()).await.address, None);
}

#[tokio::test]
async fn only_the_agent_that_stood_by_gets_the_deploy_and_its_old_token_gets_nothing() {
    let (rig, old) = standing_by(Settings::default()).await;
    assert!(rig.conductor.stand_by(ADDRESS, agent(2)).await.is_err());

    rig.deploy().await;
    assert_eq!(rig.reaches(DeployWait).await.next_boot, NextBoot::Nothing);
    assert!(rig.conductor.order(&old).await.is_err() && rig.register(ADDRESS, 1, MACHINE).await.is_err());
    assert!(rig.conductor.stand_by(ADDRESS, agent(2)).await.is_err());
    let token = async || rig.conductor.stand_by(ADDRESS, agent(1)).await.unwrap().unwrap().token;
    let new = token().await;
    assert_eq!(token().await, new, "an answer may be lost");
    assert!(rig.conductor.stand_by(ADDRESS, agent(2)).await.is_err());

    finish(&rig, &new, done()).await;
    assert_eq!(rig.idle().await.state, Active);
    assert_eq!(*rig.machine.boots.lock(), [Some(BootDevice::Pxe), Some(BootDevice::Disk)]);
}

#[tokio::test]
async fn a_deploy_waits_for_its_turn_although_its_agent_stands_by() {
    let (mut rig, _) = standing_by(Settings::default()).await;
    rig.settings.boots_at_once = 0;
    rig.restart().await;
    rig.deploy().await;
    eventually(async || rig.conductor.activity(NODE).is_some_and(|it| it.stage == "waiting for its turn"))
        .await;
}

#[tokio::test]
async fn a_system_started_by_kexec_is_shut_down_gently_if_the_bmc_refuses_the_boot_device() {
    let rig = Rig::with(BmcProtocol::Redfish, Settings::default()).await;
    rig.deploy().await;
    rig.waiting().await;
    let token = rig.register(ADDRESS, 1, MACHINE).await.unwrap();
    // Between them, these refuse every override.
    rig.machine.show(RedfishFault::FullBootPatch);
    rig.machine.show(RedfishFault::ReadOnlyMode);
    finish(&rig, &token, Status::Starting { message: String::new() }).await;
    rig.idle().await;
    assert_eq!(*rig.machine.soft_offs.lock(), 1);
}

#[tokio::test]
async fn an_agent_keeps_its_address_if_the_power_off_fails() {
    let (rig, _) = standing_by(Settings::default()).await;
    rig.change(|node| node.settings.driver_info.ipmi_password = Some("wrong".to_owned().into())).await;
    rig.ask(Request::Power(PowerAction::Off)).await;
    let node = rig.idle().await;
    assert!(node.last_error.is_some() && node.address.is_some(), "{node:?}");
}
