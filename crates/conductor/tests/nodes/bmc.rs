//! Sessions, certificates and the console.

use std::time::Duration;

use futures_util::future::join_all;
use undercroft_conductor::{ConsoleOutput, PowerAction, Request, Settings};
use undercroft_lab::vbmc::{IpmiFault, RedfishFault};
use undercroft_model::PowerState::{Off, On};
use undercroft_model::ProvisionState::Active;
use undercroft_model::{BmcProtocol, EventKind, MacAddr};
use uuid::Uuid;

use crate::machine::settings;
use crate::rig::{MAC, MACHINE, NODE, Rig, available, done, eventually, hardware};

fn is_login(line: &&String) -> bool {
    line.contains("POST") && line.contains("Sessions")
}

async fn switch(rig: &Rig, action: PowerAction) -> Option<String> {
    rig.ask(Request::Power(action)).await;
    rig.idle().await.last_error
}

#[tokio::test]
async fn a_reboot_boots_a_running_machine_whose_restart_does_nothing() {
    let rig = Rig::with(BmcProtocol::RedfishHttp, Settings::default()).await;
    rig.machine.show(RedfishFault::FakeRestart);
    *rig.machine.power.lock() = On;
    assert_eq!(switch(&rig, PowerAction::Reboot).await, None);
    assert_eq!((rig.machine.boots.lock().len(), *rig.machine.power.lock()), (1, On));
}

#[tokio::test]
async fn a_session_serves_every_step_until_it_is_idle_or_the_server_stops() {
    let logins = async |rig: &Rig| rig.timeline(EventKind::Bmc).await.iter().filter(is_login).count();
    let patient = Settings { bmc_idle: Duration::from_secs(600), ..Settings::default() };
    let rig = Rig::with(BmcProtocol::RedfishHttp, patient).await;
    switch(&rig, PowerAction::Reboot).await;
    switch(&rig, PowerAction::Off).await;
    assert_eq!(logins(&rig).await, 1);
    rig.conductor.close_sessions().await;
    switch(&rig, PowerAction::On).await;
    assert_eq!(logins(&rig).await, 2);

    let rig =
        Rig::with(BmcProtocol::RedfishHttp, Settings { bmc_idle: Duration::ZERO, ..Settings::default() })
            .await;
    rig.machine.show(RedfishFault::FewSessions);
    eventually(async || {
        tokio::time::sleep(Duration::from_millis(50)).await;
        assert_eq!(switch(&rig, PowerAction::On).await, None);
        logins(&rig).await > 8
    })
    .await;
}

#[tokio::test]
async fn many_callers_at_once_share_a_bmcs_few_sessions() {
    let rig = Rig::start(Settings::default()).await;
    rig.machine.show(IpmiFault::FewSessions);
    let node = rig.node().await;
    let sensors = join_all((0..12).map(|_| rig.conductor.sensors(&node))).await;
    assert!(sensors.into_iter().all(|read| read.unwrap().iter().any(|sensor| sensor.name == "Inlet Temp")));
    assert_eq!(rig.conductor.event_log(&node).await.unwrap().len(), 0);
}

#[tokio::test]
async fn two_systems_of_one_bmc_take_turns_at_one_session() {
    let rig = Rig::with(BmcProtocol::RedfishHttp, Settings::default()).await;
    rig.machine.show(RedfishFault::FewSessions);
    let plain = rig.node().await;
    let mut access = undercroft_bmc::Bmc::new(plain.settings.bmc().unwrap().unwrap(), Default::default());
    let mut named = plain.clone();
    named.settings.driver_info.redfish_system_id = Some(access.check().await.unwrap().systems.remove(0).id);
    access.close().await;
    let reads = [&plain, &named].repeat(8).into_iter().map(|node| rig.conductor.sensors(node));
    assert!(join_all(reads).await.into_iter().all(|read| !read.unwrap().is_empty()));
}

#[tokio::test]
async fn dead_bmcs_hold_up_neither_the_power_sync_nor_an_operation() {
    let (bmc_timeout, power_sync_interval) = (Duration::from_secs(600), Duration::from_millis(20));
    let rig = Rig::start(Settings { bmc_timeout, power_sync_interval, ..Settings::default() }).await;
    let mut silent = Vec::new();
    for index in 0..130 {
        silent.push(std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
        let dead = settings(BmcProtocol::Ipmi, silent.last().unwrap().local_addr().unwrap().port());
        rig.add(&available(Uuid::new_v4(), dead, MacAddr([2, 0, 0, 0, 1, index]))).await;
    }
    for state in [On, Off, On] {
        *rig.machine.power.lock() = state;
        rig.until(|node| node.power == Some(state)).await;
    }
    assert_eq!(switch(&rig, PowerAction::Off).await, None);
}

#[tokio::test]
async fn a_certificate_is_pinned_at_first_contact_and_another_is_refused_until_accepted() {
    let rig = Rig::with(BmcProtocol::Redfish, Settings::default()).await;
    assert_eq!(switch(&rig, PowerAction::On).await, None);
    let pinned = rig.node().await.settings.driver_info.redfish_fingerprint.unwrap();
    assert!(rig.timeline(EventKind::Bmc).await[0].ends_with(&pinned.to_string()));

    rig.machine.show(RedfishFault::NewCertificate);
    let refusal = switch(&rig, PowerAction::Off).await.unwrap();
    let url = rig.node().await.settings.bmc().unwrap().unwrap().url;
    let seen = undercroft_bmc::certificate(&url, Duration::from_secs(10)).await.unwrap().fingerprint;
    assert!(refusal.contains(&seen.to_string()) && refusal.contains("redfish_fingerprint"), "{refusal}");
    assert_eq!(*rig.machine.power.lock(), On);

    rig.change(|node| node.settings.driver_info.redfish_fingerprint = Some(seen)).await;
    assert_eq!(switch(&rig, PowerAction::Off).await, None);
}

async fn read_until(output: &mut ConsoleOutput, text: &str) {
    let mut shown = Vec::new();
    while !shown.ends_with(text.as_bytes()) {
        shown.extend(output.read().await.unwrap());
    }
}

#[tokio::test]
async fn readers_share_the_console_across_a_reboot_and_give_it_back() {
    let rig = Rig::start(Settings { bmc_idle: Duration::ZERO, ..Settings::default() }).await;
    let node = rig.node().await;
    for _ in 0..2 {
        let (mut first, keys) = rig.conductor.attach_console(&node, false).await.unwrap();
        let (mut second, _) = rig.conductor.attach_console(&node, false).await.unwrap();
        assert_eq!(switch(&rig, PowerAction::Reboot).await, None);
        rig.machine.serial.send(b"login: ".into()).unwrap();
        read_until(&mut first, "login: ").await;
        read_until(&mut second, "login: ").await;
        keys.write(b"root\r".into()).await.unwrap();
        eventually(async || *rig.machine.typed.lock() == b"root\r").await;
        rig.machine.typed.lock().clear();
        drop((first, second));
        eventually(async || rig.machine.serial.receiver_count() == 0).await;
    }
}

#[tokio::test]
async fn a_deploys_console_is_kept_for_later() {
    let mut rig = Rig::start(Settings::default()).await;
    rig.deploy().await;
    eventually(async || rig.machine.serial.send(b"Booting...".into()).is_ok()).await;
    eventually(async || rig.conductor.console_log(NODE).await.unwrap().is_some()).await;
    rig.agent(MAC, hardware(MACHINE), [done()]).await.unwrap();
    rig.reaches(Active).await;
    eventually(async || rig.store.read().await.unwrap().console(NODE).await.unwrap().is_some()).await;
    rig.restart().await;
    assert_eq!(rig.conductor.console_log(NODE).await.unwrap().unwrap(), "Booting...");
}

#[tokio::test]
async fn a_console_that_cannot_be_had_fails_no_deploy() {
    for fault in [IpmiFault::NoConsole, IpmiFault::ConsoleHeld] {
        let rig = Rig::start(Settings::default()).await;
        rig.machine.show(fault);
        rig.deploy().await;
        eventually(async || !rig.timeline(EventKind::Console).await.is_empty()).await;
        rig.agent(MAC, hardware(MACHINE), [done()]).await.unwrap();
        assert_eq!(rig.idle().await.state, Active);
    }
}
