//! What a caller on the provisioning network can get, and for how long.

use undercroft_conductor::{Error, Request, Settings};
use undercroft_model::MacAddr;
use undercroft_model::ProvisionState::{Active, DeployFailed, DeployWait};
use undercroft_model::agent::{Registration, Report};
use uuid::Uuid;

use crate::awaiting_agent;
use crate::rig::{ADDRESS, MAC, MACHINE, Rig, done, hardware};

#[tokio::test]
async fn only_an_awaited_agent_is_answered_and_never_with_the_bmcs_login() {
    let rig = Rig::start(Settings::default()).await;
    assert!(matches!(rig.register(ADDRESS, 1, MACHINE).await, Err(Error::NotFound(_))));
    rig.deploy().await;
    let node = rig.reaches(DeployWait).await;
    let other = Registration { boot_id: Uuid::nil(), boot_mac: MacAddr([6; 6]), hardware: hardware(MACHINE) };
    assert!(matches!(rig.conductor.register(ADDRESS, other).await, Err(Error::NotFound(_))));

    let order = rig.agent(MAC, hardware(MACHINE), [done()]).await.unwrap();
    let (order, bmc) = (serde_json::to_string(&order).unwrap(), node.settings.driver_info);
    assert!(order.contains("meta_data.json"), "{order}");
    assert!(!order.contains(bmc.ipmi_password.unwrap().expose()) && !order.contains("ipmi"), "{order}");
    rig.reaches(Active).await;
    assert!(matches!(rig.register(ADDRESS, 1, MACHINE).await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn a_token_ends_with_its_boot_and_the_next_boot_gets_another() {
    let rig = awaiting_agent().await;
    let old = rig.register(ADDRESS, 1, MACHINE).await.unwrap();
    rig.ask(Request::Abort).await;
    rig.until(|node| node.state == DeployFailed && !node.busy).await;
    assert!(matches!(rig.conductor.order(&old).await, Err(Error::Unauthorized)));

    rig.deploy().await;
    rig.reaches(DeployWait).await;
    let new = rig.register(ADDRESS, 1, MACHINE).await.unwrap();
    let order = rig.conductor.order(&new).await.unwrap().unwrap().id;
    for token in [old.as_str(), ""] {
        assert!(matches!(rig.conductor.order(token).await, Err(Error::Unauthorized)));
        let report = Report { order, status: done() };
        assert!(matches!(rig.conductor.report(token, report).await, Err(Error::Unauthorized)));
    }
}
