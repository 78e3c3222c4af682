//! Jobs that wait for their turn.

use std::time::Duration;

use undercroft_conductor::{PowerAction, Request, Settings};
use undercroft_model::{EventKind, PowerState};

use crate::rig::{NODE, Rig, eventually};

const HOUR: Duration = Duration::from_secs(3600);

async fn waits_to_power_on(rig: &Rig) {
    let waits = |step: &String| step.ends_with("(power_on_gap_ms)");
    eventually(async || rig.timeline(EventKind::Step).await.iter().any(waits)).await;
}

async fn pass_an_hour() {
    tokio::time::pause();
    tokio::time::advance(HOUR).await;
    tokio::time::resume();
}

#[tokio::test]
async fn a_job_that_ends_while_it_waits_to_power_on_leaves_the_machine_off() {
    let rig = Rig::start(Settings { power_on_gap: HOUR, ..Settings::default() }).await;
    for action in [PowerAction::On, PowerAction::Off] {
        rig.ask(Request::Power(action)).await;
        rig.idle().await;
    }
    rig.ask(Request::Power(PowerAction::On)).await;
    waits_to_power_on(&rig).await;
    let mut writer = rig.store.write().await.unwrap();
    let job = writer.operation::<serde_json::Value>(NODE).await.unwrap().unwrap();
    writer.end_operation(job.lease).await.unwrap();
    writer.commit().await.unwrap();

    pass_an_hour().await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!(rig.machine.boots.lock().len(), 1);
}

#[tokio::test]
async fn maintenance_ends_a_queued_deploy_and_its_machine_stays_on() {
    let rig = Rig::start(Settings { boots_at_once: 0, ..Settings::default() }).await;
    *rig.machine.power.lock() = PowerState::On;
    rig.deploy().await;
    eventually(async || rig.timeline(EventKind::Step).await == ["waiting for its turn (boots_at_once)"])
        .await;
    rig.change(|node| node.maintenance = true).await;
    assert!(rig.idle().await.last_error.unwrap().contains("maintenance"));
    assert!(rig.timeline(EventKind::Bmc).await.is_empty());
}

#[tokio::test]
async fn a_machine_that_is_put_in_maintenance_while_it_waits_to_power_on_stays_off() {
    let rig = Rig::start(Settings { power_on_gap: HOUR, ..Settings::default() }).await;
    rig.ask(Request::Power(PowerAction::On)).await;
    rig.idle().await;
    rig.deploy().await;
    waits_to_power_on(&rig).await;
    rig.change(|node| node.maintenance = true).await;
    pass_an_hour().await;
    assert!(rig.idle().await.last_error.unwrap().contains("maintenance"));
    assert_eq!(rig.machine.boots.lock().len(), 1);
}
