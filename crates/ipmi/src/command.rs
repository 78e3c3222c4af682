//! The commands that provisioning needs, and their completion codes.

use std::fmt;

use ipmi_rs_core::app::GetDeviceId;
use ipmi_rs_core::connection::{CompletionErrorCode, Message, NetFn};

pub(crate) const USER: u8 = 2;
const OPERATOR: u8 = 3;
pub(crate) const ADMINISTRATOR: u8 = 4;

const DEVICE_ID: u8 = 0x01;
const SYSTEM_GUID: u8 = 0x37;
const SET_PRIVILEGE: u8 = 0x3b;
const CLOSE_SESSION: u8 = 0x3c;
const CHASSIS_STATUS: u8 = 0x01;
const CHASSIS_CONTROL: u8 = 0x02;
const SET_BOOT_OPTIONS: u8 = 0x08;
const GET_BOOT_OPTIONS: u8 = 0x09;
const BOOT_FLAGS_PARAMETER: u8 = 5;

/// Every request may be sent twice without harm, which is why reset and power cycle are not among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    DeviceId,
    SystemGuid,
    SetPrivilege(u8),
    CloseSession(u32),
    ChassisStatus,
    Control(Control),
    BootFlags,
    SetBootFlags(BootFlags),
    /// Boot option 0 (set in progress), 3 (when the flags lapse) or 4 (acknowledgement).
    SetBootHousekeeping {
        parameter: u8,
        value: u8,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Off = 0,
    On = 1,
    SoftOff = 5,
}

impl Request {
    pub const ADMINISTRATOR: Self = Self::SetPrivilege(ADMINISTRATOR);
    /// Stops the timer that clears the boot flags after 60 seconds without a restart.
    pub const KEEP_BOOT_FLAGS: Self = Self::SetBootHousekeeping { parameter: 3, value: 0x08 };

    pub(crate) fn privilege(self) -> u8 {
        match self {
            Self::Control(_) | Self::BootFlags | Self::SetBootFlags(_) | Self::SetBootHousekeeping { .. } => {
                OPERATOR
            }
            _ => USER,
        }
    }

    pub(crate) fn decode(message: &Message) -> Result<Self, Code> {
        Ok(match (message.netfn(), message.cmd(), message.data()) {
            (NetFn::App, DEVICE_ID, _) => Self::DeviceId,
            (NetFn::App, SYSTEM_GUID, _) => Self::SystemGuid,
            (NetFn::App, SET_PRIVILEGE, &[level]) => Self::SetPrivilege(level & 0x0f),
            (NetFn::App, CLOSE_SESSION, &[a, b, c, d, ..]) => {
                Self::CloseSession(u32::from_le_bytes([a, b, c, d]))
            }
            (NetFn::Chassis, CHASSIS_STATUS, _) => Self::ChassisStatus,
            (NetFn::Chassis, CHASSIS_CONTROL, &[number]) => {
                let known =
                    [Control::Off, Control::On, Control::SoftOff].into_iter().find(|c| *c as u8 == number);
                Self::Control(known.ok_or(Code::INVALID_FIELD)?)
            }
            (NetFn::Chassis, GET_BOOT_OPTIONS, &[BOOT_FLAGS_PARAMETER, ..]) => Self::BootFlags,
            (NetFn::Chassis, SET_BOOT_OPTIONS, &[BOOT_FLAGS_PARAMETER, first, second, ..]) => {
                Self::SetBootFlags(BootFlags::decode(first, second))
            }
            (NetFn::Chassis, SET_BOOT_OPTIONS, &[parameter @ (0 | 3 | 4), value, ..]) => {
                Self::SetBootHousekeeping { parameter, value }
            }
            (NetFn::Chassis, GET_BOOT_OPTIONS | SET_BOOT_OPTIONS, _) => return Err(Code::UNKNOWN_PARAMETER),
            _ => return Err(Code::INVALID_COMMAND),
        })
    }
}

impl From<Request> for Message {
    fn from(request: Request) -> Self {
        let (netfn, command, data) = match request {
            Request::DeviceId => return GetDeviceId.into(),
            Request::SystemGuid => (NetFn::App, SYSTEM_GUID, vec![]),
            Request::SetPrivilege(level) => (NetFn::App, SET_PRIVILEGE, vec![level]),
            Request::CloseSession(id) => (NetFn::App, CLOSE_SESSION, id.to_le_bytes().to_vec()),
            Request::ChassisStatus => (NetFn::Chassis, CHASSIS_STATUS, vec![]),
            Request::Control(control) => (NetFn::Chassis, CHASSIS_CONTROL, vec![control as u8]),
            Request::BootFlags => (NetFn::Chassis, GET_BOOT_OPTIONS, vec![BOOT_FLAGS_PARAMETER, 0, 0]),
            Request::SetBootFlags(flags) => (NetFn::Chassis, SET_BOOT_OPTIONS, flags.encode().to_vec()),
            Request::SetBootHousekeeping { parameter, value } => {
                (NetFn::Chassis, SET_BOOT_OPTIONS, vec![parameter, value])
            }
        };
        Self::new_request(netfn, command, data)
    }
}

impl fmt::Display for Request {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DeviceId => out.write_str("get device id"),
            Self::SystemGuid => out.write_str("get system GUID"),
            Self::SetPrivilege(_) => out.write_str("set session privilege"),
            Self::CloseSession(_) => out.write_str("close session"),
            Self::ChassisStatus => out.write_str("get chassis status"),
            Self::Control(Control::Off) => out.write_str("power off"),
            Self::Control(Control::On) => out.write_str("power on"),
            Self::Control(Control::SoftOff) => out.write_str("soft off"),
            Self::BootFlags => out.write_str("get boot flags"),
            Self::SetBootFlags(flags) => write!(out, "set boot flags ({flags})"),
            Self::SetBootHousekeeping { parameter, .. } => write!(out, "set boot option {parameter}"),
        }
    }
}

/// Reads the reply to [`Request::ChassisStatus`].
pub fn power_is_on(reply: &[u8]) -> Option<bool> {
    reply.first().map(|state| state & 1 != 0)
}

/// Boot option 5 (§28.13).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BootFlags {
    pub valid: bool,
    pub persistent: bool,
    pub uefi: bool,
    /// The boot device, from 0 to 15.
    pub selector: u8,
}

impl BootFlags {
    pub const NO_OVERRIDE: u8 = 0;
    pub const PXE: u8 = 1;
    pub const DISK: u8 = 2;

    /// Reads the reply to [`Request::BootFlags`].
    pub fn from_reply(reply: &[u8]) -> Option<Self> {
        let &[_version, _parameter, first, second, ..] = reply else { return None };
        Some(Self::decode(first, second))
    }

    pub fn to_reply(self) -> Vec<u8> {
        const VERSION: u8 = 1;
        [&[VERSION][..], &self.encode()].concat()
    }

    fn decode(first: u8, second: u8) -> Self {
        let [valid, persistent, uefi] = [0x80, 0x40, 0x20].map(|bit| first & bit != 0);
        Self { valid, persistent, uefi, selector: second >> 2 & 0x0f }
    }

    fn encode(self) -> [u8; 6] {
        let first = u8::from(self.valid) << 7 | u8::from(self.persistent) << 6 | u8::from(self.uefi) << 5;
        [BOOT_FLAGS_PARAMETER, first, (self.selector & 0x0f) << 2, 0, 0, 0]
    }
}

impl fmt::Display for BootFlags {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = match self.selector {
            Self::NO_OVERRIDE => "no override",
            Self::PXE => "pxe",
            Self::DISK => "disk",
            _ => "another device",
        };
        let mode = if self.uefi { "uefi" } else { "bios" };
        write!(out, "{device}, {mode}, {}", if self.persistent { "persistent" } else { "once" })
    }
}

/// A completion code other than success (§5.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub(crate) u8);

impl Code {
    pub const INVALID_COMMAND: Self = Self(0xc1);
    pub const INVALID_FIELD: Self = Self(0xcc);
    pub const WRONG_STATE: Self = Self(0xd5);
    pub(crate) const UNKNOWN_PARAMETER: Self = Self(0x80);
    pub(crate) const ABOVE_LIMIT: Self = Self(0x81);
    pub(crate) const UNKNOWN_SESSION: Self = Self(0x87);
    pub(crate) const NO_PRIVILEGE: Self = Self(0xd4);

    /// Busy, timed out, out of space or still starting: the same request may succeed shortly.
    pub fn is_busy(self) -> bool {
        matches!(self.0, 0xc0 | 0xc3 | 0xc4 | 0xd2)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        use CompletionErrorCode::{CommandSpecific, Oem, Reserved};
        write!(out, "completion code {:#04x}", self.0)?;
        match CompletionErrorCode::try_from(self.0) {
            Ok(CommandSpecific(_) | Oem(_) | Reserved(_)) | Err(()) => Ok(()),
            Ok(name) => write!(out, " ({name:?})"),
        }
    }
}
