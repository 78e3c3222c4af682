//! How a BMC is reached, and what can be asked of it.

use std::fmt;
use std::str::FromStr;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use url::Url;
use uuid::{Uuid, uuid};

use crate::Trust;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
pub enum BmcProtocol {
    #[strum(serialize = "ipmi")]
    Ipmi,
    #[strum(serialize = "redfish")]
    Redfish,
    #[strum(serialize = "redfish+http")]
    RedfishHttp,
}

impl BmcProtocol {
    pub fn default_port(self) -> u16 {
        match self {
            Self::Ipmi => 623,
            Self::Redfish => 443,
            Self::RedfishHttp => 80,
        }
    }
}

/// `ipmi://HOST[:PORT]` or `redfish[+http]://HOST[:PORT][/SYSTEM-PATH]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BmcUrl {
    pub protocol: BmcProtocol,
    /// A name or an address; an IPv6 address keeps its brackets.
    pub host: String,
    pub port: u16,
    /// The Redfish system, such as `/redfish/v1/Systems/1`.
    pub system: Option<String>,
}

/// Leaves the URL out, since a mistaken one may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("bad BMC address ({0}); write ipmi://HOST[:PORT] or redfish[+http]://HOST[:PORT][/SYSTEM-PATH]")]
pub struct BadBmcUrl(pub(crate) String);

impl FromStr for BmcUrl {
    type Err = BadBmcUrl;

    fn from_str(text: &str) -> Result<Self, BadBmcUrl> {
        let bad = |why: &str| BadBmcUrl(why.to_owned());
        let url = Url::parse(text).map_err(|error| bad(&error.to_string()))?;
        let protocol: BmcProtocol = url.scheme().parse().map_err(|_| bad("unknown protocol"))?;
        let host = url.host_str().filter(|host| !host.is_empty()).ok_or_else(|| bad("no host"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(bad("the user and password do not belong in the address"));
        }
        let system = Some(url.path().trim_end_matches('/')).filter(|path| !path.is_empty());
        if protocol == BmcProtocol::Ipmi && system.is_some() {
            return Err(bad("an IPMI address has no path"));
        }
        let port = url.port().unwrap_or(protocol.default_port());
        Ok(Self { protocol, host: host.to_lowercase(), port, system: system.map(str::to_owned) })
    }
}

impl fmt::Display for BmcUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { protocol, host, port, system } = self;
        write!(out, "{protocol}://{host}:{port}{}", system.as_deref().unwrap_or_default())
    }
}

/// All that a client needs to log in.
#[derive(Clone, Debug)]
pub struct BmcAccess {
    pub url: BmcUrl,
    pub user: String,
    pub password: SecretString,
    pub trust: Trust,
    pub ipmi: IpmiSettings,
    /// The Redfish boot target of virtual media, such as `UsbCd`, where our own choice is wrong.
    pub media_target: Option<String>,
}

impl BmcAccess {
    pub fn new(url: BmcUrl, user: impl Into<String>, password: impl Into<SecretString>) -> Self {
        Self {
            url,
            user: user.into(),
            password: password.into(),
            trust: Trust::default(),
            ipmi: IpmiSettings::default(),
            media_target: None,
        }
    }
}

impl PartialEq for BmcAccess {
    fn eq(&self, other: &Self) -> bool {
        let Self { url, user, password, trust, ipmi, media_target } = self;
        (url, user, trust, ipmi, media_target)
            == (&other.url, &other.user, &other.trust, &other.ipmi, &other.media_target)
            && password.expose_secret() == other.password.expose_secret()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IpmiSettings {
    /// 3 or 17; `None` tries 17 and then 3.
    pub cipher_suite: Option<u8>,
    pub privilege: IpmiPrivilege,
    /// The boot flags' device byte for the disk, such as 0x08 or 0x24; `None` chooses by manufacturer.
    pub disk_selector: Option<u8>,
}

/// Each is numbered as on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum IpmiPrivilege {
    User = 2,
    Operator = 3,
    #[default]
    Administrator = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PowerState {
    On,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum BootDevice {
    Pxe,
    Disk,
    /// Virtual media.
    Cdrom,
    /// UEFI HTTP boot.
    Http,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum BootMode {
    Bios,
    Uefi,
}

/// What a machine says it is, according to its BMC or to its firmware tables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub serial: Option<String>,
    pub uuid: Option<Uuid>,
}

/// The default of AMI's firmware, shared by every board on which nobody changed it.
const FIRMWARE_DEFAULT: Uuid = uuid!("03000200-0400-0500-0006-000700080009");

/// What vendors leave in a serial number that they did not set.
const PLACEHOLDERS: [&str; 13] = [
    "0123456789",
    "123456789",
    "1234567890",
    "default string",
    "n/a",
    "na",
    "none",
    "not applicable",
    "not available",
    "not specified",
    "system serial number",
    "to be filled by o.e.m.",
    "unknown",
];

impl Identity {
    /// Leaves out factory placeholders, which many machines share.
    pub fn genuine(serial: Option<&str>, uuid: Option<Uuid>) -> Self {
        let serial = serial.map(str::trim).filter(|serial| {
            let one_character_repeated = serial.chars().all(|c| serial.starts_with(c));
            !one_character_repeated && !PLACEHOLDERS.iter().any(|known| known.eq_ignore_ascii_case(serial))
        });
        let uuid = uuid
            .filter(|uuid| !uuid.is_nil() && !uuid.is_max() && !byte_orders(FIRMWARE_DEFAULT).contains(uuid));
        Self { serial: serial.map(str::to_owned), uuid }
    }

    /// Whether the UUIDs agree in some byte order; `None` unless both have one.
    pub fn same_uuid(&self, other: &Self) -> Option<bool> {
        Some(byte_orders(self.uuid?).contains(&other.uuid?))
    }

    /// The same for identities that have the same UUID, and seldom for others.
    pub fn uuid_key(&self) -> Option<[u8; 16]> {
        let mut bytes = self.uuid?.into_bytes();
        bytes.sort_unstable();
        Some(bytes)
    }
}

/// BMCs variously follow the byte order of RFC 4122, of SMBIOS and of IPMI.
fn byte_orders(uuid: Uuid) -> [Uuid; 5] {
    let swapped = |uuid: Uuid| Uuid::from_bytes(uuid.to_bytes_le());
    let reversed = |uuid: Uuid| Uuid::from_u128(uuid.to_u128_le());
    [uuid, swapped(uuid), reversed(uuid), swapped(reversed(uuid)), reversed(swapped(uuid))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_get_their_default_ports() {
        for (text, shown) in [
            ("ipmi://BMC1", "ipmi://bmc1:623"),
            ("ipmi://[::1]:6230/", "ipmi://[::1]:6230"),
            ("redfish://bmc/redfish/v1/Systems/1/", "redfish://bmc:443/redfish/v1/Systems/1"),
            ("redfish+http://bmc", "redfish+http://bmc:80"),
        ] {
            assert_eq!(text.parse::<BmcUrl>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_password_in_the_url_is_refused_and_not_repeated() {
        let error = "ipmi://admin:hunter2@bmc".parse::<BmcUrl>().unwrap_err().to_string();
        assert!(error.contains("do not belong") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn placeholders_identify_nothing() {
        let swapped = uuid!("00020003-0004-0005-0006-000700080009");
        let reversed = uuid!("09000800-0700-0600-0005-000400020003");
        for serial in ["", "    ", "0000000", "....", "N/A", "To Be Filled By O.E.M. "] {
            for uuid in [Uuid::nil(), Uuid::max(), FIRMWARE_DEFAULT, swapped, reversed] {
                assert_eq!(Identity::genuine(Some(serial), Some(uuid)), Identity::default());
            }
        }
        let uuid = Some(Uuid::from_u128(0xac1f_6b18));
        assert_eq!(Identity::genuine(Some("J1059 "), uuid), Identity { serial: Some("J1059".into()), uuid });
    }
}
