//! What reaches a BMC once the fence has shut.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio::net::{TcpListener, TcpStream};
use undercroft_bmc::{Bmc, BmcError, Fence, Options};
use undercroft_model::{BmcAccess, BmcProtocol, PowerState, Trust};

use crate::machine::{Machine, settings};

async fn running_machine(protocol: BmcProtocol) -> (Arc<Machine>, BmcAccess) {
    let machine = Machine::new("unused.iso".into());
    *machine.power.lock() = PowerState::On;
    let access = machine.serve(protocol).await.bmc().unwrap().unwrap();
    (machine, BmcAccess { trust: Trust::Anything, ..access })
}

fn fenced(access: BmcAccess, shut: &Arc<AtomicBool>) -> Bmc {
    let shut = shut.clone();
    Bmc::fenced(access, Options::default(), Fence::new(move || !shut.load(SeqCst)))
}

#[track_caller]
fn assert_fenced(error: BmcError) {
    assert!(error.to_string().contains("lost its lease") && !error.is_transient(), "{error}");
}

#[tokio::test]
async fn no_command_follows_the_reading_that_called_for_it() {
    for protocol in [BmcProtocol::Ipmi, BmcProtocol::RedfishHttp, BmcProtocol::Redfish] {
        let ((machine, access), shut) = (running_machine(protocol).await, Arc::default());
        let mut bmc = fenced(access, &shut);
        assert_eq!(bmc.power_state().await.unwrap(), PowerState::On);
        let after_one_exchange = shut.clone();
        bmc.set_trace(Arc::new(move |_| after_one_exchange.store(true, SeqCst)));
        assert_fenced(bmc.ensure_power(PowerState::Off).await.unwrap_err());
        assert_eq!(*machine.power.lock(), PowerState::On, "{protocol:?}");

        bmc.set_trace(Arc::new(|_| {}));
        shut.store(false, SeqCst);
        bmc.ensure_power(PowerState::Off).await.unwrap();
        assert_eq!(*machine.power.lock(), PowerState::Off, "{protocol:?}");
    }
}

#[tokio::test]
async fn an_unanswered_ipmi_packet_is_not_sent_again() {
    let silent = Arc::new(std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    silent.set_nonblocking(true).unwrap();
    let access = settings(BmcProtocol::Ipmi, silent.local_addr().unwrap().port()).bmc().unwrap().unwrap();
    let wire = silent.clone();
    let until_a_packet = Fence::new(move || wire.peek(&mut [0; 512]).is_err());
    assert_fenced(Bmc::fenced(access, Options::default(), until_a_packet).power_state().await.unwrap_err());
    assert_eq!(std::iter::from_fn(|| silent.recv(&mut [0; 512]).ok()).count(), 1);
}

#[tokio::test]
async fn no_redfish_command_follows_a_handshake_that_outlasts_the_lease() {
    let ((machine, mut access), shut) = (running_machine(BmcProtocol::Redfish).await, Arc::default());
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = std::mem::replace(&mut access.url.port, relay.local_addr().unwrap().port());
    let mut bmc = fenced(access, &shut);
    let pass_on = async |mut client: TcpStream| {
        let mut service = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        let _ = tokio::io::copy_bidirectional(&mut client, &mut service).await;
    };
    let next = async || relay.accept().await.unwrap().0;
    let all = async {
        loop {
            pass_on(next().await).await;
        }
    };
    tokio::select! {
        power = bmc.power_state() => assert_eq!(power.unwrap(), PowerState::On),
        () = all => {}
    }

    // One connection reads the power, and the next would cut it.
    let two = async {
        pass_on(next().await).await;
        let command = next().await;
        shut.store(true, SeqCst);
        pass_on(command).await;
    };
    assert_fenced(tokio::join!(bmc.ensure_power(PowerState::Off), two).0.unwrap_err());
    assert_eq!(*machine.power.lock(), PowerState::On);
}
