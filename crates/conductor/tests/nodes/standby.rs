//! Who may take a standing agent's place.

use undercroft_conductor::{Request, Settings};
use undercroft_model::ProvisionState::{Active, DeployWait, Manageable};
use undercroft_model::agent::{Registration, Report, Status, Then};
use undercroft_model::{BootDevice, NextBoot};
use uuid::Uuid;

use crate::rig::{ADDRESS, MAC, MACHINE, Rig, done, hardware};

fn agent(boot_id: u128) -> Registration {
    Registration { boot_id: Uuid::from_u128(boot_id), boot_mac: MAC, hardware: hardware(MACHINE) }
}

async fn finish(rig: &Rig, token: &str, status: Status) -> Then {
    let order = rig.conductor.order(token).await.unwrap().unwrap();
    rig.conductor.report(token, Report { order: order.id, status }).await.unwrap();
    order.then
}

#[tokio::test]
async fn only_the_agent_that_stood_by_gets_the_deploy_and_its_old_token_gets_nothing() {
    let rig = Rig::start(Settings::default()).await;
    rig.change(|node| node.state = Manageable).await;
    rig.ask(Request::Provide).await;
    rig.waiting().await;
    let old = rig.register(ADDRESS, 1, MACHINE).await.unwrap();
    assert_eq!(finish(&rig, &old, done()).await, Then::StandBy);
    rig.idle().await;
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
