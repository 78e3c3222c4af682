//! Ironic's `driver` and `driver_info`, and the BMC that they describe.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::Display;

use crate::{
    BmcAccess, BmcProtocol, BmcUrl, Fingerprint, Invalid, IpmiPrivilege, IpmiSettings, Secret, Trust, lenient,
};

/// IPMI 2.0 has no room for more.
const IPMI_PASSWORD_BYTES: usize = 20;
const IPMI_USER_BYTES: usize = 16;

/// Ignoring these would send power commands to the enclosure instead of the node.
const BRIDGING: [&str; 5] = [
    "ipmi_local_address",
    "ipmi_target_address",
    "ipmi_target_channel",
    "ipmi_transit_address",
    "ipmi_transit_channel",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Driver {
    #[default]
    Ipmi,
    Redfish,
    /// No machine at all, for testing the API's clients.
    #[serde(rename = "fake-hardware")]
    #[strum(serialize = "fake-hardware")]
    Fake,
}

/// Ironic's `redfish_verify_ca`: a boolean, or the path of a CA file on the server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum VerifyCa {
    Flag(bool),
    File(PathBuf),
}

impl From<String> for VerifyCa {
    fn from(text: String) -> Self {
        lenient::parse_flag(&text).map_or_else(|| Self::File(text.into()), Self::Flag)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DriverInfo {
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub ipmi_address: Option<String>,
    #[serde(deserialize_with = "lenient::number", skip_serializing_if = "Option::is_none")]
    pub ipmi_port: Option<u16>,
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub ipmi_username: Option<String>,
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub ipmi_password: Option<Secret>,
    #[serde(deserialize_with = "lenient::number", skip_serializing_if = "Option::is_none")]
    pub ipmi_cipher_suite: Option<u8>,
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub ipmi_priv_level: Option<String>,
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub ipmi_disk_selector: Option<String>,
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub redfish_address: Option<String>,
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub redfish_system_id: Option<String>,
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub redfish_username: Option<String>,
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub redfish_password: Option<Secret>,
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub redfish_verify_ca: Option<VerifyCa>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redfish_fingerprint: Option<Fingerprint>,
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub redfish_media_target: Option<String>,
    /// False lets a machine be written although its serial number and UUID are not the expected ones.
    #[serde(deserialize_with = "lenient::flag", skip_serializing_if = "Option::is_none")]
    pub verify_identity: Option<bool>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl DriverInfo {
    /// The driver and its settings for the BMC at `url`.
    pub fn describe(url: &BmcUrl, user: Option<String>, password: Option<Secret>) -> (Driver, Self) {
        let scheme = match url.protocol {
            BmcProtocol::Redfish => "https",
            BmcProtocol::RedfishHttp => "http",
            BmcProtocol::Ipmi => {
                let info = Self {
                    ipmi_address: Some(url.host.trim_matches(['[', ']']).to_owned()),
                    ipmi_port: Some(url.port),
                    ipmi_username: user,
                    ipmi_password: password,
                    ..Self::default()
                };
                return (Driver::Ipmi, info);
            }
        };
        let info = Self {
            redfish_address: Some(format!("{scheme}://{}:{}", url.host, url.port)),
            redfish_system_id: url.system.clone(),
            redfish_username: user,
            redfish_password: password,
            ..Self::default()
        };
        (Driver::Redfish, info)
    }

    /// How to log in to the BMC; `None` while no address is set.
    pub fn access(&self, driver: Driver) -> Result<Option<BmcAccess>, Invalid> {
        let log_in = |url, user: &Option<String>, password: &Option<Secret>| {
            BmcAccess::new(
                url,
                user.clone().unwrap_or_default(),
                password.as_ref().map_or("", Secret::expose),
            )
        };
        Ok(match driver {
            Driver::Fake => None,
            Driver::Ipmi => {
                self.refuse_unsupported_ipmi()?;
                let ipmi = self.ipmi_settings()?;
                let access =
                    self.ipmi_url()?.map(|url| log_in(url, &self.ipmi_username, &self.ipmi_password));
                access.map(|access| BmcAccess { ipmi, ..access })
            }
            Driver::Redfish => {
                let trust = self.trust()?;
                self.redfish_url()?.map(|url| BmcAccess {
                    trust,
                    media_target: self.redfish_media_target.clone(),
                    ..log_in(url, &self.redfish_username, &self.redfish_password)
                })
            }
        })
    }

    /// Whether it has been settled how the BMC's certificate is checked, and it is checked.
    pub fn verifies_certificate(&self) -> bool {
        match &self.redfish_verify_ca {
            Some(verify) => *verify != VerifyCa::Flag(false),
            None => self.redfish_fingerprint.is_some(),
        }
    }

    /// Whether the BMC speaks TLS and nothing says yet which certificate to accept.
    pub fn awaits_pin(&self, driver: Driver) -> bool {
        driver == Driver::Redfish
            && self.redfish_verify_ca.is_none()
            && self.redfish_fingerprint.is_none()
            && matches!(self.redfish_url(), Ok(Some(url)) if url.protocol == BmcProtocol::Redfish)
    }

    /// A fingerprint may have been pinned unasked, so it yields to a CA file and to the opt-out.
    fn trust(&self) -> Result<Trust, Invalid> {
        match &self.redfish_verify_ca {
            Some(VerifyCa::Flag(false)) => Ok(Trust::Anything),
            Some(VerifyCa::File(path)) if path.is_absolute() => Ok(Trust::CaFile(path.clone())),
            Some(VerifyCa::File(path)) => Err(Invalid::new(format!(
                "redfish_verify_ca is {path:?}; write true, false, or the absolute path of a CA file on the server"
            ))),
            _ => Ok(self.redfish_fingerprint.map_or(Trust::SystemRoots, Trust::Pinned)),
        }
    }

    /// Why the BMC is of a kind that our IPMI client cannot drive, if it is.
    pub fn unsupported_ipmi(&self) -> Option<String> {
        let given = |key: &str| self.other.get(key).filter(|value| !value.is_null() && **value != "");
        let bridging = given("ipmi_bridging").filter(|mode| **mode != "no" && **mode != false);
        let bridged =
            bridging.map(|_| "ipmi_bridging").or(BRIDGING.into_iter().find(|key| given(key).is_some()));
        Some(if let Some(key) = bridged {
            format!("bridged IPMI ({key}) is not supported; use Redfish")
        } else if given("ipmi_hex_kg_key").is_some() {
            "a Kg key (ipmi_hex_kg_key) is not supported; clear it on the BMC, or use Redfish".into()
        } else if given("ipmi_protocol_version").is_some_and(|version| *version == "1.5" || *version == 1.5) {
            "IPMI 1.5 (ipmi_protocol_version) is not supported; the BMC must speak IPMI 2.0".into()
        } else {
            return None;
        })
    }

    fn refuse_unsupported_ipmi(&self) -> Result<(), Invalid> {
        let refusal = if let Some(why) = self.unsupported_ipmi() {
            why
        } else if self.ipmi_password.as_ref().is_some_and(|text| text.expose().len() > IPMI_PASSWORD_BYTES) {
            "an IPMI password has at most 20 bytes; set a shorter one on the BMC".into()
        } else if self.ipmi_username.as_ref().is_some_and(|text| text.len() > IPMI_USER_BYTES) {
            "an IPMI user name has at most 16 bytes; set a shorter one on the BMC".into()
        } else {
            return Ok(());
        };
        Err(Invalid::new(refusal))
    }

    fn ipmi_settings(&self) -> Result<IpmiSettings, Invalid> {
        if let Some(suite) = self.ipmi_cipher_suite.filter(|suite| ![3, 17].contains(suite)) {
            return Err(Invalid::new(format!("ipmi_cipher_suite {suite} is not supported; write 17 or 3")));
        }
        let privilege = self.ipmi_priv_level.as_deref().map(|text| {
            text.trim().parse::<IpmiPrivilege>().map_err(|_| {
                Invalid::new(format!("ipmi_priv_level is {text:?}; write ADMINISTRATOR, OPERATOR or USER"))
            })
        });
        let disk_selector = self.ipmi_disk_selector.as_deref().map(|text| {
            parse_selector(text).ok_or_else(|| {
                Invalid::new(format!(
                    "ipmi_disk_selector is {text:?}; write 0x08 (the standard's), 0x24 (Supermicro's), or \
                     another multiple of 4 up to 0x3c"
                ))
            })
        });
        Ok(IpmiSettings {
            cipher_suite: self.ipmi_cipher_suite,
            privilege: privilege.transpose()?.unwrap_or_default(),
            disk_selector: disk_selector.transpose()?,
        })
    }

    fn ipmi_url(&self) -> Result<Option<BmcUrl>, Invalid> {
        let Some(address) = &self.ipmi_address else { return Ok(None) };
        let url = parse_url("ipmi_address", "ipmi", address)?;
        Ok(Some(BmcUrl { port: self.ipmi_port.unwrap_or(url.port), ..url }))
    }

    fn redfish_url(&self) -> Result<Option<BmcUrl>, Invalid> {
        let Some(address) = &self.redfish_address else { return Ok(None) };
        let (protocol, rest) = match address.split_once("://") {
            None => ("redfish", address.as_str()),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => ("redfish", rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => ("redfish+http", rest),
            Some(_) => return Err(Invalid::new("redfish_address must begin with https:// or http://")),
        };
        let url = parse_url("redfish_address", protocol, rest)?;
        let system = match &self.redfish_system_id {
            Some(id) => Some(format!("/{}", id.trim_matches('/'))),
            None => url.system.clone().filter(|path| path != "/redfish/v1"),
        };
        Ok(Some(BmcUrl { system, ..url }))
    }
}

/// The other bits of that byte clear the CMOS and lock the keyboard. YAML turns 0x24 into 36.
fn parse_selector(text: &str) -> Option<u8> {
    let text = text.trim().to_lowercase();
    let byte = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u8::from_str_radix(digits, 16));
    byte.ok().filter(|byte| *byte != 0 && byte & !0x3c == 0)
}

fn parse_url(key: &str, protocol: &str, address: &str) -> Result<BmcUrl, Invalid> {
    let url = match address.trim().parse::<std::net::Ipv6Addr>() {
        Ok(ip) => format!("{protocol}://[{ip}]"),
        Err(_) => format!("{protocol}://{}", address.trim()),
    };
    url.parse().map_err(|error: crate::BadBmcUrl| Invalid::new(format!("bad {key}: {}", error.0)))
}

/// Shows no values, since keys that we do not know may hold secrets too.
impl std::fmt::Debug for DriverInfo {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("DriverInfo").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn url(driver: Driver, info: Value) -> Result<String, Invalid> {
        let info: DriverInfo = serde_json::from_value(info).unwrap();
        Ok(info.access(driver)?.unwrap().url.to_string())
    }

    #[test]
    fn a_url_survives_driver_info() {
        for text in ["ipmi://[::1]:6230", "redfish://bmc:443/redfish/v1/Systems/1", "redfish+http://bmc:8000"]
        {
            let (driver, info) = DriverInfo::describe(&text.parse().unwrap(), None, None);
            assert_eq!(url(driver, serde_json::to_value(info).unwrap()).unwrap(), text);
        }
    }

    #[test]
    fn numbers_and_text_stand_for_each_other() {
        let info = json!({"ipmi_address": "bmc", "ipmi_port": "6230", "ipmi_password": 1234});
        assert_eq!(url(Driver::Ipmi, info).unwrap(), "ipmi://bmc:6230");
    }

    #[test]
    fn bridging_is_refused_rather_than_ignored() {
        for (key, value) in [("ipmi_bridging", json!("dual")), ("ipmi_target_address", json!(0x82))] {
            let error = url(Driver::Ipmi, json!({"ipmi_address": "bmc", key: value})).unwrap_err();
            assert!(error.to_string().contains(key), "{error}");
        }
        let unbridged = json!({"ipmi_address": "bmc", "ipmi_bridging": "no", "ipmi_target_address": null});
        assert!(url(Driver::Ipmi, unbridged).is_ok());
    }

    #[test]
    fn ipmi_settings_that_cannot_work_are_refused_by_name() {
        for (key, value, named) in [
            ("ipmi_cipher_suite", json!(0), "ipmi_cipher_suite"),
            ("ipmi_priv_level", json!("CALLBACK"), "ipmi_priv_level"),
            ("ipmi_disk_selector", json!("0x88"), "ipmi_disk_selector"),
            ("ipmi_hex_kg_key", json!("00ff"), "ipmi_hex_kg_key"),
            ("ipmi_protocol_version", json!(1.5), "ipmi_protocol_version"),
            ("ipmi_password", json!("x".repeat(21)), "20 bytes"),
            ("ipmi_username", json!("x".repeat(17)), "16 bytes"),
        ] {
            let error = url(Driver::Ipmi, json!({"ipmi_address": "bmc", key: value})).unwrap_err();
            assert!(error.to_string().contains(named), "{error}");
        }
    }

    #[test]
    fn ipmi_settings_reach_the_client() {
        for selector in [json!("0x24"), json!(36)] {
            let info = json!({
                "ipmi_address": "bmc",
                "ipmi_cipher_suite": "3",
                "ipmi_priv_level": "OPERATOR",
                "ipmi_disk_selector": selector,
            });
            let access = serde_json::from_value::<DriverInfo>(info).unwrap().access(Driver::Ipmi);
            let (privilege, disk_selector) = (IpmiPrivilege::Operator, Some(0x24));
            let expected = IpmiSettings { cipher_suite: Some(3), privilege, disk_selector };
            assert_eq!(access.unwrap().unwrap().ipmi, expected);
        }
    }

    #[test]
    fn a_pin_yields_to_a_ca_file_and_to_the_opt_out() {
        let pin = Fingerprint([7; 32]);
        for (verify, fingerprint, expected) in [
            (json!(null), None, Some(Trust::SystemRoots)),
            (json!(true), None, Some(Trust::SystemRoots)),
            (json!(null), Some(pin), Some(Trust::Pinned(pin))),
            (json!("False"), Some(pin), Some(Trust::Anything)),
            (json!("/etc/ca.pem"), Some(pin), Some(Trust::CaFile("/etc/ca.pem".into()))),
            (json!("flase"), None, None),
        ] {
            let info = json!({"redfish_address": "bmc", "redfish_verify_ca": verify, "redfish_fingerprint": fingerprint});
            let info: DriverInfo = serde_json::from_value(info).unwrap();
            assert_eq!(info.access(Driver::Redfish).ok().flatten().map(|access| access.trust), expected);
            assert_eq!(info.awaits_pin(Driver::Redfish), verify.is_null() && fingerprint.is_none());
        }
    }
}
