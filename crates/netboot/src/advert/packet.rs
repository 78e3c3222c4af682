//! Router solicitations and advertisements (RFC 4861 §4.1, §4.2), as whole IPv6 packets.

use std::net::{Ipv4Addr, Ipv6Addr};

use undercroft_model::MacAddr;

pub(super) const HEADER_BYTES: usize = 40;
pub(super) const SOLICITATION: u8 = 133;
const ADVERTISEMENT: u8 = 134;
const ICMPV6: u8 = 58;
/// Proves that a packet has crossed no router.
const HOP_LIMIT: u8 = 255;
const SOURCE_LINK_ADDRESS: u8 = 1;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Solicitation {
    pub(super) mac: MacAddr,
    pub(super) source: Ipv6Addr,
}

impl Solicitation {
    /// Reads a solicitation that can be answered by unicast, as iPXE's can.
    pub(super) fn parse(packet: &[u8]) -> Option<Self> {
        let ([_, _, _, _, _, _, ICMPV6, HOP_LIMIT], rest) = packet.split_first_chunk::<8>()? else {
            return None;
        };
        let (source, rest) = rest.split_first_chunk::<16>()?;
        let ([SOLICITATION, 0, ..], mut options) = rest.get(16..)?.split_first_chunk::<8>()? else {
            return None;
        };
        let source = Some(Ipv6Addr::from(*source)).filter(Ipv6Addr::is_unicast_link_local)?;
        loop {
            match *options.first_chunk::<8>()? {
                [SOURCE_LINK_ADDRESS, 1, mac @ ..] => return Some(Self { mac: MacAddr(mac), source }),
                [_, 0, ..] => return None,
                [_, units, ..] => options = options.get(usize::from(units) * 8..)?,
            }
        }
    }
}

/// An advertisement that configures nothing: no flags, no prefix, and a router lifetime of 0.
///
/// Its source only has to be link-local, since nothing will be sent there. We derive one from `server`.
pub(super) fn advertisement(server: Ipv4Addr, to: Ipv6Addr) -> Vec<u8> {
    let from = Ipv6Addr::from_bits(0xfe80 << 112 | u128::from(server.to_bits()));
    let addresses = [from.octets(), to.octets()].concat();
    let mut message = [0; 16];
    message[0] = ADVERTISEMENT;
    let length = message.len() as u8;
    let sum = checksum(&[&addresses[..], &[0, length, 0, ICMPV6], &message].concat());
    message[2..4].copy_from_slice(&sum.to_be_bytes());
    [&[0x60, 0, 0, 0, 0, length, ICMPV6, HOP_LIMIT], &addresses[..], &message].concat()
}

/// RFC 1071, for an even number of bytes.
fn checksum(bytes: &[u8]) -> u16 {
    !bytes.as_chunks::<2>().0.iter().fold(0_u16, |sum, word| {
        let (sum, carry) = sum.overflowing_add(u16::from_be_bytes(*word));
        sum + u16::from(carry)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{MAC, damaged};

    const SOURCE: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 2);

    fn solicitation(source: Ipv6Addr, hop_limit: u8) -> Vec<u8> {
        let (header, message) = ([0x60, 0, 0, 0, 0, 24, 58, hop_limit], [133, 0, 0, 0, 0, 0, 0, 0]);
        let nonce = [14, 1, 9, 9, 9, 9, 9, 9];
        [&header[..], &source.octets(), &[0xff; 16], &message, &nonce, &[1, 1], &MAC.0].concat()
    }

    #[test]
    fn only_a_neighbour_with_an_address_is_heard() {
        let heard = Solicitation::parse(&solicitation(SOURCE, 255));
        assert_eq!(heard, Some(Solicitation { mac: MAC, source: SOURCE }));
        assert_eq!(Solicitation::parse(&solicitation(SOURCE, 254)), None);
        assert_eq!(Solicitation::parse(&solicitation(Ipv6Addr::UNSPECIFIED, 255)), None);
    }

    #[test]
    fn no_damage_causes_a_panic_or_a_multicast_answer() {
        for heard in damaged(&solicitation(SOURCE, 255)).filter_map(|packet| Solicitation::parse(&packet)) {
            assert!(heard.source.is_unicast_link_local());
        }
    }
}
