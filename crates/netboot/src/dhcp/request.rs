//! What a client sent.
//!
//! Options come from dhcproto's borrowed API: the owned one drops everything after an option that it
//! dislikes, such as a Latin-1 host name.

use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;

use dhcproto::v4::{Flags, HType, MessageType, Opcode, OptionCode, borrowed};
use undercroft_model::MacAddr;

/// Architecture types, from IANA's registry. Firmware for x86-64 sends either 7 or 9.
const BIOS: u16 = 0;
const UEFI: [u16; 2] = [7, 9];
const UEFI_HTTP: u16 = 16;

#[derive(Debug)]
pub(super) struct Request {
    pub(super) kind: MessageType,
    pub(super) xid: u32,
    pub(super) flags: Flags,
    /// Names the client. Its identifier option is not used, since each stage of a boot sends another.
    pub(super) mac: MacAddr,
    /// The address that the client has (`ciaddr`).
    pub(super) current: Option<Ipv4Addr>,
    pub(super) requested: Option<Ipv4Addr>,
    pub(super) server: Option<Ipv4Addr>,
    pub(super) relay: Option<Ipv4Addr>,
    pub(super) relay_info: Option<Vec<u8>>,
    pub(super) guid: Option<[u8; 17]>,
    pub(super) client: Client,
}

/// The stage of a boot that is asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Client {
    Bios,
    Uefi,
    UefiHttp,
    Ipxe,
    /// Firmware of this architecture type, for which we have no loader.
    Unsupported(u16),
    /// Not firmware; it needs only an address.
    System,
}

type Options = BTreeMap<OptionCode, Vec<u8>>;

impl Request {
    /// `None` for anything but a DHCP request from an Ethernet client.
    pub(super) fn parse(packet: &[u8]) -> Option<Self> {
        let message = borrowed::Message::new(packet).ok()?;
        // `chaddr` trusts `hlen`, and would panic on a large one.
        if message.opcode() != Opcode::BootRequest || message.htype() != HType::Eth || message.hlen() != 6 {
            return None;
        }
        let mut options = Options::new();
        for option in message.opts() {
            // RFC 3396: the pieces of a long option need not be adjacent.
            options.entry(option.code()).or_default().extend(option.data());
        }
        let [kind] = fixed(&options, OptionCode::MessageType)?;
        let given = |address: Ipv4Addr| Some(address).filter(|address| !address.is_unspecified());
        let address = |code| fixed::<4>(&options, code).map(Ipv4Addr::from).and_then(given);
        Some(Self {
            kind: kind.into(),
            xid: message.xid(),
            flags: message.flags(),
            mac: MacAddr(message.chaddr().try_into().ok()?),
            current: given(message.ciaddr()),
            requested: address(OptionCode::RequestedIpAddress),
            server: address(OptionCode::ServerIdentifier),
            relay: given(message.giaddr()),
            relay_info: options.get(&OptionCode::RelayAgentInformation).cloned(),
            guid: fixed(&options, OptionCode::ClientMachineIdentifier),
            client: Client::from_options(&options),
        })
    }
}

fn fixed<const N: usize>(options: &Options, code: OptionCode) -> Option<[u8; N]> {
    options.get(&code)?.as_slice().try_into().ok()
}

impl Client {
    fn from_options(options: &Options) -> Self {
        let bytes = |code| options.get(&code).map_or(&[][..], Vec::as_slice);
        // The class may be bare, end in NUL, or have RFC 3004's length byte before it.
        let ipxe = bytes(OptionCode::UserClass).windows(4).any(|class| class == b"iPXE");
        let listed =
            bytes(OptionCode::ClientSystemArchitecture).first_chunk().copied().map(u16::from_be_bytes);
        match listed.or_else(|| architecture_in_class(bytes(OptionCode::ClassIdentifier))) {
            Some(UEFI_HTTP) if !ipxe => Self::UefiHttp,
            Some(code) if ![BIOS, UEFI_HTTP].contains(&code) && !UEFI.contains(&code) => {
                Self::Unsupported(code)
            }
            _ if ipxe => Self::Ipxe,
            Some(BIOS) => Self::Bios,
            Some(_) => Self::Uefi,
            None => Self::System,
        }
    }
}

/// Reads `PXEClient:Arch:00007:...`. ROMs that say only `PXEClient` predate UEFI.
fn architecture_in_class(class: &[u8]) -> Option<u16> {
    let Some(rest) = class.strip_prefix(b"PXEClient")?.strip_prefix(b":Arch:") else { return Some(BIOS) };
    str::from_utf8(rest.get(..5)?).ok()?.parse().ok()
}

impl fmt::Display for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bios => out.write_str("BIOS firmware"),
            Self::Uefi => out.write_str("UEFI firmware"),
            Self::UefiHttp => out.write_str("UEFI HTTP boot"),
            Self::Ipxe => out.write_str("iPXE"),
            Self::Unsupported(code) => write!(out, "firmware of architecture type {code}"),
            Self::System => out.write_str("the operating system"),
        }
    }
}
