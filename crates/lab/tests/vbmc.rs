//! Our BMC client against our virtual BMCs.
#![cfg(test)]

mod ipmi;
mod redfish;
#[path = "interop/rig.rs"]
mod rig;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rig::{PASSWORD, Rig, USER, UUID};
use tokio::net::{TcpListener, UdpSocket};
use undercroft_bmc::{Bmc, BootRequest, Options};
use undercroft_lab::vbmc::{BootOverride, Chassis};
use undercroft_model::{BmcAccess, BootDevice, BootMode, PowerState};

fn client(url: &str, user: &str, password: &str, options: Options) -> Bmc {
    Bmc::new(BmcAccess::new(url.parse().unwrap(), user, password), options)
}

fn admin(url: &str) -> Bmc {
    client(url, USER, PASSWORD, Options::default())
}

fn traced(bmc: Bmc) -> (Bmc, Arc<Mutex<Vec<String>>>) {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let sink = lines.clone();
    (bmc.with_trace(Arc::new(move |exchange| sink.lock().push(exchange.summary))), lines)
}

fn logins(trace: &[String]) -> usize {
    trace.iter().filter(|line| line.contains("IPMI login") || line.ends_with("201 Created")).count()
}

/// One machine for each protocol.
async fn both() -> [(Arc<Rig>, String); 2] {
    let (first, second) = (Rig::new(), Rig::new());
    let (ipmi, redfish) = (first.ipmi().await, second.redfish().await);
    [(first, format!("ipmi://{ipmi}")), (second, format!("redfish+http://{redfish}"))]
}

/// Passes requests on, and delivers the `n`th reply `copies(n, reply)` times.
async fn relay(bmc: SocketAddr, copies: fn(usize, &[u8]) -> usize) -> String {
    let front = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ipmi://{}", front.local_addr().unwrap());
    let back = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    back.connect(bmc).await.unwrap();
    tokio::spawn(async move {
        let (mut request, mut reply) = ([0; 1024], [0; 1024]);
        let (mut client, mut count) = (None, 0);
        loop {
            tokio::select! {
                Ok((length, from)) = front.recv_from(&mut request) => {
                    client = Some(from);
                    back.send(&request[..length]).await.unwrap();
                }
                Ok(length) = back.recv(&mut reply) => {
                    for _ in 0..copies(count, &reply[..length]) {
                        front.send_to(&reply[..length], client.unwrap()).await.unwrap();
                    }
                    count += 1;
                }
            }
        }
    });
    url
}

#[tokio::test]
async fn power_is_changed_only_when_it_differs() {
    for (rig, url) in both().await {
        let mut bmc = admin(&url);
        // Spawned, since callers rely on these futures being `Send`.
        let work = tokio::spawn(async move {
            bmc.soft_off().await.unwrap();
            for state in [PowerState::Off, PowerState::On, PowerState::On, PowerState::Off, PowerState::On] {
                bmc.ensure_power(state).await.unwrap();
                assert_eq!(bmc.power_state().await.unwrap(), state);
            }
            bmc.soft_off().await.unwrap();
            bmc.close().await;
        });
        work.await.unwrap();
        assert_eq!(rig.0.lock().requests, ["on", "off", "on", "soft off"], "{url}");
    }
}

#[tokio::test]
async fn an_ignored_soft_off_fails_without_cutting_power_or_flooding_the_trace() {
    for (rig, url) in both().await {
        rig.0.lock().power = PowerState::On;
        rig.0.lock().obeys_soft_off = false;
        let options = Options { power_timeout: Duration::from_millis(400), ..Options::default() };
        let (mut bmc, lines) = traced(client(&url, USER, PASSWORD, options));
        let error = bmc.soft_off().await.unwrap_err();
        assert!(error.to_string().contains("power was not cut"), "{error}");
        assert_eq!(rig.0.lock().requests, ["soft off"]);
        assert_eq!(lines.lock().iter().filter(|line| line.to_lowercase().ends_with("power on")).count(), 2);
    }
}

#[tokio::test]
async fn the_boot_device_is_set_and_an_unnamed_mode_is_kept() {
    for (rig, url) in both().await {
        let mut bmc = admin(&url);
        for (device, mode, persistent, expected) in [
            (BootDevice::Pxe, Some(BootMode::Uefi), false, BootMode::Uefi),
            (BootDevice::Disk, None, true, BootMode::Uefi),
            (BootDevice::Pxe, Some(BootMode::Bios), false, BootMode::Bios),
        ] {
            assert_eq!(bmc.set_boot(BootRequest { device, mode, persistent }).await.unwrap(), [""; 0]);
            assert_eq!(
                rig.boot_override(),
                BootOverride { device: Some(device), mode: expected, persistent }
            );
        }
    }
}

#[tokio::test]
async fn check_reads_the_machine_in_one_session_and_closes_it() {
    let ends = [
        ("IPMI login with cipher suite 17: ok", "IPMI close session: ok"),
        ("201 Created", "204 No Content"),
    ];
    for ((rig, url), (opened, closed)) in both().await.into_iter().zip(ends) {
        let (mut bmc, lines) = traced(admin(&url));
        let report = serde_json::to_value(bmc.check().await.unwrap()).unwrap();
        assert_eq!(report["systems"][0]["power_state"], "off");
        assert_eq!(bmc.identity().await.unwrap().uuid.unwrap().to_string(), UUID);
        bmc.close().await;
        let lines = lines.lock();
        assert_eq!(lines.iter().filter(|line| line.ends_with(opened)).count(), 1, "{lines:#?}");
        assert!(lines.last().unwrap().ends_with(closed) && !lines.concat().contains(PASSWORD), "{lines:#?}");
        assert!(rig.0.lock().requests.is_empty());
    }
}

#[tokio::test]
async fn a_wrong_login_is_not_transient() {
    for (_rig, url) in both().await {
        for (user, password) in [(USER, "hunter2"), ("nobody", PASSWORD)] {
            let error = client(&url, user, password, Options::default()).power_state().await.unwrap_err();
            let text = error.to_string();
            assert!(text.contains("refused the login") && !text.contains(password), "{text}");
            assert!(!error.is_transient());
        }
    }
}

#[tokio::test]
async fn an_ipmi_password_is_never_cut_to_fit() {
    let url = format!("ipmi://{}", Rig::new().ipmi().await);
    let error = client(&url, USER, &format!("{PASSWORD}!"), Options::default()).check().await.unwrap_err();
    assert!(error.to_string().contains("20 bytes") && !error.is_transient(), "{error}");
}

#[tokio::test]
async fn the_first_thing_that_an_ipmi_bmc_hears_is_a_login() {
    let (bmc, mut first) = (UdpSocket::bind("127.0.0.1:0").await.unwrap(), [0; 6]);
    let mut client =
        client(&format!("ipmi://{}", bmc.local_addr().unwrap()), USER, PASSWORD, Options::default());
    tokio::select! {
        outcome = client.power_state() => panic!("it sent nothing: {outcome:?}"),
        heard = bmc.recv(&mut first) => assert_eq!(heard.unwrap(), 6),
    }
    // After RMCP's header: the format RMCP+, and the payload Open Session.
    assert_eq!(first[4..], [0x06, 0x10]);
}

#[tokio::test]
async fn a_silent_bmc_is_transient() {
    let udp = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let options = Options { timeout: Duration::from_millis(300), ..Options::default() };
    for url in [
        format!("ipmi://{}", udp.local_addr().unwrap()),
        format!("redfish+http://{}", tcp.local_addr().unwrap()),
    ] {
        let error = client(&url, USER, PASSWORD, options).ensure_power(PowerState::On).await.unwrap_err();
        assert!(error.to_string().contains("did not answer within 300ms") && error.is_transient(), "{error}");
    }
}

#[tokio::test]
async fn lost_and_repeated_replies_change_nothing() {
    let rig = Rig::new();
    let url = relay(rig.ipmi().await, |n, _| if n % 2 == 0 { 0 } else { 3 }).await;
    let mut bmc =
        client(&url, USER, PASSWORD, Options { timeout: Duration::from_secs(3), ..Options::default() });
    for state in [PowerState::On, PowerState::Off] {
        bmc.ensure_power(state).await.unwrap();
        assert_eq!((rig.power(), bmc.power_state().await.unwrap()), (state, state));
    }
}

#[tokio::test]
async fn a_bmc_that_ignores_suite_17_is_tried_with_suite_3() {
    // Drops each Open Session response (payload type 0x11) whose authentication algorithm is SHA-256 (3).
    let url =
        relay(Rig::new().ipmi().await, |_, reply| usize::from((reply[5], reply[32]) != (0x11, 3))).await;
    let options = Options { timeout: Duration::from_secs(3), ..Options::default() };
    let report = client(&url, USER, PASSWORD, options).check().await.unwrap();
    assert_eq!(report.protocol, "IPMI 2.0, cipher suite 3");
}

#[tokio::test]
async fn a_session_that_the_bmc_has_forgotten_is_renewed() {
    for (_rig, url) in both().await {
        let options = Options { timeout: Duration::from_secs(2), ..Options::default() };
        let (mut first, lines) = traced(client(&url, USER, PASSWORD, options));
        first.power_state().await.unwrap();
        let mut crowd: Vec<Bmc> = (0..16).map(|_| admin(&url)).collect();
        for other in &mut crowd {
            other.power_state().await.unwrap();
        }
        first.ensure_power(PowerState::On).await.unwrap();
        assert_eq!(logins(&lines.lock()), 2, "{url}");
    }
}

#[tokio::test]
async fn a_dropped_client_frees_its_session() {
    for (_rig, url) in both().await {
        let (mut first, lines) = traced(admin(&url));
        first.power_state().await.unwrap();
        for _ in 0..20 {
            admin(&url).power_state().await.unwrap();
        }
        first.power_state().await.unwrap();
        assert_eq!(logins(&lines.lock()), 1, "{url}");
    }
}
