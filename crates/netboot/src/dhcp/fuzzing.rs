//! From any bytes to an answer, which a client must be able to read.

use std::net::Ipv4Addr;

use dhcproto::v4::{Opcode, OptionCode};
use undercroft_model::NextBoot;

use super::decide::decide;
use super::request::{Request, address_in, read_message};
use super::{lookout, reply};
use crate::testing::{NODE, RACKED, SERVER, config, host};
use crate::{Config, DhcpMode, Host};

pub fn exchange(packet: &[u8]) {
    lookout::server_and_client(packet);
    let Some(request) = Request::parse(packet) else { return };
    assert!(request.uuid().is_none_or(|uuid| !uuid.is_nil()));
    let mut proxy = config();
    proxy.setup.dhcp = DhcpMode::Proxy;
    let racked = Host { address: Some(RACKED), secure_boot: true, ..host(NextBoot::Disk) };
    for config in [config(), proxy] {
        answer(&request, &host(NextBoot::Agent), &config);
        answer(&request, &racked, &config);
    }
}

fn answer(request: &Request, host: &Host, config: &Config) {
    let Ok(answer) = decide(request, Some(host), config) else { return };
    answer.describe(request.client);
    reply::destination(request, &answer);
    let bytes = reply::encode(request, &answer, config).expect("an answer can be written");
    let (message, mac, options) = read_message(&bytes, Opcode::BootReply).expect("an answer can be read");
    assert_eq!((message.xid(), mac), (request.xid, request.mac));
    assert!([NODE, RACKED, Ipv4Addr::UNSPECIFIED].contains(&message.yiaddr()));
    assert_eq!(address_in(&options, OptionCode::ServerIdentifier), Some(SERVER));
    let returned = options.get(&OptionCode::RelayAgentInformation);
    assert_eq!(returned.cloned().unwrap_or_default(), request.relay_info.clone().unwrap_or_default());
}
