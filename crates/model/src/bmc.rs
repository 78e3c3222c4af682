//! How a BMC is reached, and what can be asked of it.

use std::fmt;
use std::str::FromStr;

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use url::Url;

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
    /// False accepts any certificate from a Redfish service.
    pub verify_tls: bool,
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
    pub uuid: Option<uuid::Uuid>,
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
}
