//! DHCP beside other servers, behind relays, and for fragile clients.

use std::io::Read;
use std::net::{Ipv4Addr, UdpSocket};
use std::time::{Duration, Instant};

use socket2::{Domain, Protocol, Socket, Type};
use undercroft_model::{EventKind, MacAddr, NextBoot, Severity};
use undercroft_netboot::DhcpMode;

use crate::support::{MAC, NODE_ID, PATIENCE, SERVER, Site, ip, isolated};
use crate::tftp::Client;
use crate::{dhcp_packet, get, ipxe_discover};

const UEFI_DISCOVER: &[u8] = b"\x35\x01\x01\x5d\x02\0\x07";

#[test]
fn booting_strangers_are_passed_on_with_their_guid_and_rack() {
    isolated(|| {
        let site = Site::start(|_| ()).unwrap();
        site.broadcast_dhcp("eth0", &dhcp_packet(MacAddr([2; 6]), b"\x35\x01\x01"));
        site.expect(EventKind::DhcpIgnored, "no enrolled node");
        let guid: Vec<u8> = (0..17).collect();
        let mut relayed = dhcp_packet(MacAddr([4; 6]), &[UEFI_DISCOVER, &[97, 17], &guid].concat());
        relayed[24..28].copy_from_slice(&[198, 18, 2, 1]);
        site.broadcast_dhcp("eth0", &relayed);
        site.expect(EventKind::DhcpIgnored, "no enrolled node");
        let told = "04:04:04:04:04:04 Some(04030201-0605-0807-090a-0b0c0d0e0f10) Some(\"r2\")";
        assert_eq!(*site.hosts.told.lock(), [told]);
    });
}

#[test]
fn a_proxy_answers_on_its_second_port_and_follows_the_borrowed_address() {
    isolated(|| {
        let site = Site::start(|config| config.setup.dhcp = DhcpMode::Proxy).unwrap();
        site.broadcast_dhcp("eth0", &dhcp_packet(MAC, UEFI_DISCOVER));
        site.expect(EventKind::DhcpOffer, "as a proxy");

        site.on_node(|| ip("address add 198.18.0.200/24 dev eth0"));
        let mut request = dhcp_packet(MAC, b"\x35\x01\x03\x5d\x02\0\x07");
        request[12..16].copy_from_slice(&[198, 18, 0, 200]);
        let (socket, mut ack) = (site.on_node(|| UdpSocket::bind("0.0.0.0:4011").unwrap()), [0; 600]);
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.send_to(&request, (SERVER, 4011)).unwrap();
        assert_eq!(socket.recv_from(&mut ack).unwrap().1.port(), 4011);
        assert!(ack[108..].starts_with(b"snponly.efi\0") && ack[16..20] == [0; 4]);
        site.expect(EventKind::DhcpAck, "as a proxy");

        site.put("snponly.efi", 10);
        Client::new(&site).download("snponly.efi");
        assert_eq!(site.expect(EventKind::Tftp, "to 198.18.0.200").node, Some(NODE_ID));
    });
}

#[test]
fn a_proxy_gives_the_rescue_system_only_to_the_address_that_the_node_took() {
    isolated(|| {
        let site = Site::start(|config| config.setup.dhcp = DhcpMode::Proxy).unwrap();
        site.hosts.node.lock().boot = NextBoot::Rescue;
        let initrd = site.put("operators-initrd", 1000);
        site.on_node(|| ip("address add 198.18.0.200/24 dev eth0"));
        assert_eq!(get(&site, "/boot/script/52-54-00-12-34-56").0, 200);
        site.expect(EventKind::BootScript, "boots the rescue system");
        assert_eq!(get(&site, "/boot/rescue-initrd").0, 404);
        site.expect(EventKind::BootFile, "not being rescued");

        // It takes that address from another server. The offer shows that we have heard it.
        site.broadcast_dhcp("eth0", &dhcp_packet(MAC, b"\x35\x01\x03\x32\x04\xc6\x12\0\xc8"));
        site.broadcast_dhcp("eth0", &dhcp_packet(MAC, UEFI_DISCOVER));
        site.expect(EventKind::DhcpOffer, "as a proxy");
        assert_eq!(get(&site, "/boot/rescue-initrd"), (200, initrd));
    });
}

#[test]
fn another_server_is_reported_on_the_timeline_of_the_node_that_it_answers() {
    isolated(|| {
        let site = Site::start(|_| ()).unwrap();
        let rival = site.on_node(|| {
            ip("address add 198.19.7.7/24 dev eth0");
            UdpSocket::bind("198.19.7.7:67").unwrap()
        });
        rival.set_broadcast(true).unwrap();
        for (mac, node) in [(MacAddr([2; 6]), None), (MAC, Some(NODE_ID))] {
            let mut offer = dhcp_packet(mac, &[53, 1, 2, 54, 4, 198, 19, 7, 7]);
            offer[0] = 2;
            for _ in 0..3 {
                rival.send_to(&offer, (Ipv4Addr::BROADCAST, 68)).unwrap();
            }
            let event = site.expect(EventKind::DhcpIgnored, "another DHCP server, 198.19.7.7");
            assert_eq!((event.node, event.severity), (node, Severity::Warning));
        }
    });
}

#[test]
fn answers_can_be_held_back() {
    isolated(|| {
        let delay = Duration::from_millis(200);
        let site = Site::start(|config| config.reply_delay = delay).unwrap();
        let asked = Instant::now();
        site.broadcast_dhcp("eth0", &ipxe_discover(MAC)).recv(&mut [0; 600]).unwrap();
        assert!(asked.elapsed() >= delay);
    });
}

#[test]
fn neither_dhcp_nor_tftp_sets_the_dont_fragment_bit() {
    isolated(|| {
        let site = Site::start(|_| ()).unwrap();
        site.give_node_its_address();
        site.put("undionly.kpxe", 10);
        let raw = site.on_node(|| Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::UDP)).unwrap());
        raw.set_read_timeout(Some(PATIENCE)).unwrap();
        site.broadcast_dhcp("eth0", &ipxe_discover(MAC)).recv(&mut [0; 600]).unwrap();
        Client::new(&site).download("undionly.kpxe");
        // The first bytes of a DHCP answer, and of TFTP data.
        for payload in [[2, 1], [0, 3]] {
            let mut packet = [0; 30];
            while packet[28..] != payload {
                (&raw).read_exact(&mut packet).unwrap();
            }
            assert_eq!(packet[6] & 0x40, 0, "{payload:?}");
        }
    });
}

#[test]
fn with_dhcp_off_the_ports_are_left_alone() {
    isolated(|| {
        let _site = Site::start(|config| config.setup.dhcp = DhcpMode::Off).unwrap();
        for port in [67, 69, 4011] {
            UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port)).unwrap();
        }
    });
}
