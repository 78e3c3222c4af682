//! A virtual BMC that speaks IPMI 2.0 over UDP.

mod boot;
mod console;
mod controller;
mod fault;
mod records;

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::UdpSocket;
use tokio::select;
use tokio::time::Instant;
use undercroft_ipmi::{Credentials, MAX_PACKET, Manners, Responder, Suite};
use undercroft_model::IpmiPrivilege;

use self::controller::Controller;
pub use self::fault::IpmiFault;
use super::{Chassis, Login};

/// Answers with cipher suites 17 and 3 until dropped.
pub async fn serve_ipmi(socket: UdpSocket, login: Login, chassis: Arc<dyn Chassis>) {
    let another = format!("{:016x}", uuid::Uuid::new_v4().as_u64_pair().0);
    let [own, changed] = match [&login.password, &another]
        .map(|password| Credentials::new(&login.user, password))
    {
        [Ok(own), Ok(changed)] => [own, changed],
        [Err(error), _] | [_, Err(error)] => return tracing::error!(%error, "virtual IPMI BMC not started"),
    };
    let start = |is_changed| {
        Responder::new(if is_changed { changed.clone() } else { own.clone() }, controller::guid(&*chassis))
    };
    let port = socket.local_addr().map_or(0, |address| address.port());
    let (mut responder, mut is_changed) = (start(false), false);
    let mut controller = Controller::new(&*chassis, port);
    let mut outlet = Outlet { socket: &socket, chassis: &*chassis, count: 0 };
    let (mut buffer, mut aged) = ([0; MAX_PACKET], Instant::now());
    loop {
        let received = select! {
            // An error on a UDP socket concerns one datagram, and the client will send it again.
            received = socket.recv_from(&mut buffer) => received.ok(),
            () = controller.console.wait() => None,
        };
        responder.age(std::mem::replace(&mut aged, Instant::now()).elapsed());
        if let Some((length, peer)) = received.filter(|_| is_awake(&*chassis)) {
            if is_changed != chassis.password_changed() {
                is_changed = !is_changed;
                responder = start(is_changed);
            }
            (responder.manners, controller.peer) = (manners(&*chassis), peer);
            controller.console.end_unless(|session| responder.is_open(session));
            outlet.send(responder.receive(&buffer[..length], &mut controller), peer).await;
        }
        controller.console.end_unless(|session| responder.is_open(session));
        while let Some((holder, payload)) = controller.console.next_payload() {
            let packet = responder.serial_packet(holder.session, &payload);
            outlet.send(packet.filter(|_| is_awake(&*chassis)), holder.peer).await;
        }
    }
}

fn is_awake(chassis: &dyn Chassis) -> bool {
    chassis.bmc_works() && !chassis.ipmi_fault(IpmiFault::Silent)
}

fn manners(chassis: &dyn Chassis) -> Manners {
    let has = |fault| chassis.ipmi_fault(fault);
    Manners {
        missing_suite: (has(IpmiFault::OnlySuite3).then_some(Suite::Sha256))
            .or(has(IpmiFault::OnlySuite17).then_some(Suite::Sha1)),
        broken_suite: has(IpmiFault::BrokenSuite17).then_some(Suite::Sha256),
        ignores_discovery: has(IpmiFault::NoDiscovery),
        hashes_first_privilege: has(IpmiFault::HashesFirstPrivilege),
        privilege_limit: has(IpmiFault::OperatorOnly).then_some(IpmiPrivilege::Operator as u8),
        session_limit: has(IpmiFault::FewSessions).then_some(4),
    }
}

struct Outlet<'a> {
    socket: &'a UdpSocket,
    chassis: &'a dyn Chassis,
    count: u64,
}

impl Outlet<'_> {
    async fn send(&mut self, datagram: Option<Vec<u8>>, peer: SocketAddr) {
        let Some(datagram) = datagram else { return };
        // The first one after the fault is switched on is the first to be lost.
        self.count = if self.chassis.ipmi_fault(IpmiFault::Lossy) { self.count + 1 } else { 0 };
        if self.count % 3 != 1 {
            let _ = self.socket.send_to(&datagram, peer).await;
        }
    }
}
