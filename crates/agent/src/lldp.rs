//! Hears which switch port each interface is wired to (IEEE 802.1AB). It sends nothing.

use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::time::Duration;

use socket2::{Domain, SockFilter, Socket, Type};
use undercroft_model::{MacAddr, Neighbour, Nic};

use crate::error::{Doing, Error};
use crate::network::{self, Netlink};
use crate::{log, sysfs};

const ETHERTYPE: u16 = 0x88cc;
/// Bounds the reading of a socket that is being flooded.
const MAX_FRAMES: usize = 100;

/// The machine's interfaces, after listening on all of them for `time`.
pub(crate) async fn listen(time: Duration) -> Vec<Nic> {
    let mut sockets = Vec::new();
    for nic in network::nics() {
        match open(&nic).await {
            Ok(socket) => sockets.push((nic.name, socket)),
            Err(error) => log::warn(&error.to_string()),
        }
    }
    tokio::time::sleep(time).await;
    let mut nics = network::nics();
    for nic in &mut nics {
        let socket = sockets.iter().find(|(name, _)| *name == nic.name);
        nic.neighbour = socket.and_then(|(_, socket)| frames(socket).find_map(|frame| parse(&frame)));
    }
    nics
}

async fn open(nic: &Nic) -> Result<Socket, Error> {
    let socket = socket(network::index(nic)?).doing(format_args!("listen for LLDP on {}", nic.mac))?;
    Netlink::open()?.hear_multicast(nic).await.map(|()| socket)
}

/// A filter picks the interface, since binding to one would take unsafe code.
fn socket(interface: u32) -> io::Result<Socket> {
    let socket = Socket::new(Domain::PACKET, Type::DGRAM, Some(i32::from(ETHERTYPE.to_be()).into()))?;
    let (load, jump_if_equal, keep_bytes, interface_index) = (0x20, 0x15, 0x06, 0xffff_f008);
    socket.attach_filter(&[
        SockFilter::new(load, 0, 0, interface_index),
        SockFilter::new(jump_if_equal, 0, 1, interface),
        SockFilter::new(keep_bytes, 0, 0, 1500),
        SockFilter::new(keep_bytes, 0, 0, 0),
    ])?;
    socket.set_nonblocking(true)?;
    // What came before the filter may be another interface's.
    frames(&socket).for_each(drop);
    Ok(socket)
}

fn frames(mut socket: &Socket) -> impl Iterator<Item = Vec<u8>> {
    (0..MAX_FRAMES).map_while(move |_| {
        let mut frame = [0; 1500];
        socket.read(&mut frame).ok().map(|length| frame[..length].to_vec())
    })
}

/// A frame's payload. A damaged field ends it, and what came before still counts.
fn parse(mut rest: &[u8]) -> Option<Neighbour> {
    let mut neighbour = Neighbour::default();
    while let [high, low, body @ ..] = rest
        && let Some((value, next)) = body.split_at_checked(usize::from(high & 1) << 8 | usize::from(*low))
    {
        match (high >> 1, value) {
            (0, _) => break,
            (1, [kind, id @ ..]) => neighbour.chassis = identifier(id, *kind == 4, *kind == 5)?,
            (2, [kind, id @ ..]) => neighbour.port = identifier(id, *kind == 3, *kind == 4)?,
            // A time to live of zero withdraws the neighbour.
            (3, [0, 0]) => return None,
            (4, _) => neighbour.port_description = printable(value),
            (5, _) => neighbour.system_name = printable(value),
            (127, &[0x00, 0x80, 0xc2, 1, high, low]) => {
                neighbour.vlan = Some(u16::from_be_bytes([high, low])).filter(|vlan| *vlan != 0);
            }
            _ => {}
        }
        rest = next;
    }
    (!neighbour.chassis.is_empty() && !neighbour.port.is_empty()).then_some(neighbour)
}

fn identifier(id: &[u8], is_mac: bool, is_address: bool) -> Option<String> {
    match *id {
        [a, b, c, d, e, f] if is_mac => Some(MacAddr([a, b, c, d, e, f]).to_string()),
        [1, a, b, c, d] if is_address => Some(Ipv4Addr::new(a, b, c, d).to_string()),
        _ => printable(id),
    }
}

/// Whoever is on the wire chooses these bytes, and terminals will show them.
fn printable(bytes: &[u8]) -> Option<String> {
    sysfs::text(bytes).map(|text| text.replace(char::is_control, "\u{fffd}"))
}

#[cfg(feature = "fuzzing")]
pub fn fuzz(frame: &[u8]) {
    let Some(Neighbour { chassis, port, system_name, port_description, .. }) = parse(frame) else { return };
    let texts = [chassis, port].into_iter().chain(system_name).chain(port_description);
    assert!(!String::from_iter(texts).contains(char::is_control));
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: &[u8] = b"\x02\x07\x04\x00\x1c\x73\x01\x02\x03\x04\x0a\x05Ethernet7\x06\x02\x00\x78\
                           \x08\x05r1\x1bn4\x0a\x06leaf1\0\xfe\x06\x00\x80\xc2\x01\x00\x2a\0\0";

    #[test]
    fn a_switch_port_is_read_and_a_withdrawn_one_is_not() {
        let expected = Neighbour {
            chassis: "00:1c:73:01:02:03".into(),
            port: "Ethernet7".into(),
            system_name: Some("leaf1".into()),
            port_description: Some("r1\u{fffd}n4".into()),
            vlan: Some(42),
        };
        assert_eq!(parse(FRAME), Some(expected));
        assert_eq!(parse(&[&FRAME[..21], b"\x06\x02\0\0"].concat()), None);
    }

    #[test]
    fn no_frame_causes_a_panic_or_yields_a_control_character() {
        for seed in 1..20_000_u64 {
            let mut state = seed;
            let mut random = |below: usize| {
                state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
                (state >> 33) as usize % below
            };
            let mut frame = match seed % 3 {
                0 => (0..=random(600)).map(|_| random(256) as u8).collect(),
                1 => FRAME[..=random(FRAME.len())].to_vec(),
                _ => FRAME.to_vec(),
            };
            for _ in 0..random(4) {
                let at = random(frame.len());
                frame[at] = random(256) as u8;
            }
            let parsed = std::panic::catch_unwind(|| parse(&frame));
            let clean = |found: Neighbour| !(found.chassis + &found.port).contains(char::is_control);
            assert!(parsed.is_ok_and(|found| found.is_none_or(clean)), "seed {seed}");
        }
    }
}
