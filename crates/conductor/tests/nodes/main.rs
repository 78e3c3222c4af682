//! The conductor with a real store and BMC client, judged by what the machine went through.
#![cfg(test)]

mod bmc;
mod booting;
mod fence;
mod finding;
mod machine;
mod pacing;
mod rebuild;
mod rig;
mod standby;
mod tokens;
mod upkeep;

use std::time::Duration;

use rig::{ADDRESS, MAC, MACHINE, Rig};
use undercroft_conductor::{Error, Request, Settings};
use undercroft_model::BootDevice::{Disk, Pxe};
use undercroft_model::PowerState::{Off, On};
use undercroft_model::ProvisionState::{self, Active, DeployFailed, DeployWait};
use undercroft_model::agent::{Report, Status};
use undercroft_model::{Fault, NextBoot};
use uuid::Uuid;

async fn awaiting_agent() -> Rig {
    let rig = Rig::start(Settings::default()).await;
    rig.deploy().await;
    rig.reaches(DeployWait).await;
    rig
}

#[tokio::test]
async fn a_deploy_is_taken_up_after_each_restart_without_another_boot() {
    let mut rig = Rig::start(Settings::default()).await;
    rig.deploy().await;
    rig.restart().await;
    rig.reaches(DeployWait).await;
    rig.restart().await;
    assert!(matches!(rig.conductor.hosts().by_mac(MAC).unwrap().boot, NextBoot::Agent));
    let token = rig.register(ADDRESS, 1, MACHINE).await.unwrap();
    let order = rig.conductor.order(&token).await.unwrap().unwrap();
    rig.restart().await;
    rig.conductor
        .report(&token, Report { order: order.id, status: Status::Done { message: "written".into() } })
        .await
        .unwrap();
    rig.restart().await;

    rig.reaches(Active).await;
    assert_eq!(*rig.machine.boots.lock(), [Some(Pxe), Some(Disk)]);
    assert!(matches!(rig.conductor.hosts().by_mac(MAC).unwrap().boot, NextBoot::Disk));
    assert!(matches!(rig.conductor.order(&token).await, Err(Error::Unauthorized)));
}

#[tokio::test]
async fn the_token_goes_once_to_the_nodes_address_and_a_second_claim_fails_the_deploy() {
    let rig = awaiting_agent().await;
    assert!(matches!(
        rig.register("198.18.0.99".parse().unwrap(), 1, MACHINE).await,
        Err(Error::NotFound(_))
    ));
    let token = rig.register(ADDRESS, 1, MACHINE).await.unwrap();
    assert_eq!(rig.register(ADDRESS, 1, MACHINE).await.unwrap(), token, "a retry after a lost answer");
    assert!(matches!(rig.conductor.order(&format!("{token}0")).await, Err(Error::Unauthorized)));

    assert!(matches!(rig.register(ADDRESS, 2, MACHINE).await, Err(Error::Refused(_))));
    assert!(rig.reaches(DeployFailed).await.last_error.unwrap().contains("second agent"));
    assert!(matches!(rig.conductor.order(&token).await, Err(Error::Unauthorized)));
}

#[tokio::test]
async fn another_machine_than_the_bmcs_gets_no_order() {
    let rig = awaiting_agent().await;
    assert!(matches!(rig.register(ADDRESS, 1, Uuid::from_u128(7)).await, Err(Error::Refused(_))));
    let reason = rig.reaches(DeployFailed).await.last_error.unwrap();
    assert!(reason.contains(&MACHINE.to_string()) && reason.contains("nothing was written"), "{reason}");
}

#[tokio::test]
async fn a_silent_machine_is_booted_twice_and_left_off() {
    let rig = Rig::start(Settings { boot_timeout: Duration::from_millis(50), ..Settings::default() }).await;
    rig.deploy().await;
    let node = rig.reaches(DeployFailed).await;
    assert!(node.last_error.unwrap().contains("no DHCP request came"));
    assert_eq!(node.fault, Some(Fault::Boot));
    assert_eq!(*rig.machine.boots.lock(), [Some(Pxe); 2]);
    assert_eq!(*rig.machine.power.lock(), Off);
    assert!(matches!(rig.conductor.hosts().by_mac(MAC).unwrap().boot, NextBoot::Nothing));
}

#[tokio::test]
async fn an_abort_powers_the_machine_off() {
    let rig = awaiting_agent().await;
    rig.ask(Request::Abort).await;
    let node = rig.reaches(DeployFailed).await;
    assert!(node.last_error.unwrap().contains("aborted") && node.fault.is_none());
    assert_eq!(*rig.machine.power.lock(), Off);
}

#[tokio::test]
async fn the_power_sync_records_and_does_not_enforce() {
    let rig =
        Rig::start(Settings { power_sync_interval: Duration::from_millis(20), ..Settings::default() }).await;
    for state in [Off, On, Off] {
        *rig.machine.power.lock() = state;
        rig.until(|node| node.power == Some(state)).await;
        assert_eq!(*rig.machine.power.lock(), state);
    }
    assert_eq!(*rig.machine.boots.lock(), []);
}

#[tokio::test]
async fn a_bmc_that_has_become_another_machines_cuts_no_power() {
    let rig = awaiting_agent().await;
    let token = rig.register(ADDRESS, 1, MACHINE).await.unwrap();
    let order = rig.conductor.order(&token).await.unwrap().unwrap().id;
    rig.conductor
        .report(&token, Report { order, status: Status::Done { message: String::new() } })
        .await
        .unwrap();
    rig.reaches(Active).await;

    *rig.machine.uuid.lock() = Uuid::from_u128(0xfedc_ba98_7654_3211);
    rig.ask(Request::Undeploy).await;
    assert!(rig.reaches(ProvisionState::Error).await.last_error.unwrap().contains("power was left as it is"));
    assert_eq!((*rig.machine.power.lock(), rig.machine.boots.lock().len()), (On, 2));
}

#[tokio::test]
async fn maintenance_stops_a_write_that_has_not_begun() {
    let rig = awaiting_agent().await;
    rig.change(|node| node.maintenance = true).await;
    assert!(matches!(rig.register(ADDRESS, 1, MACHINE).await, Err(Error::Refused(_))));
    assert!(rig.reaches(DeployFailed).await.last_error.unwrap().contains("maintenance"));
}

#[tokio::test]
async fn the_power_sync_takes_up_a_refused_login_once_it_is_changed() {
    let rig =
        Rig::start(Settings { power_sync_interval: Duration::from_millis(20), ..Settings::default() }).await;
    for (password, state) in [("secret", Some(Off)), ("wrong", None), ("secret", Some(Off))] {
        rig.change(|node| node.settings.driver_info.ipmi_password = Some(password.to_owned().into())).await;
        rig.until(|node| node.power == state).await;
    }
}
