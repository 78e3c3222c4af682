//! What anyone on the provisioning network can send. Each parser gets the same bytes, so a capture is a seed.
#![no_main]

use undercroft_netboot::fuzzing::{dhcp, range, solicitation, tftp};

libfuzzer_sys::fuzz_target!(|packet: &[u8]| {
    dhcp(packet);
    tftp(packet);
    solicitation(packet);
    range(packet);
    undercroft_agent::fuzzing::lldp(packet);
});
