//! Ironic's `driver` and `driver_info`, and the BMC that they describe.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::Display;

use crate::{BmcAccess, BmcProtocol, BmcUrl, Invalid, Secret, lenient};

/// IPMI 2.0 has no room for more.
const IPMI_PASSWORD_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Driver {
    #[default]
    Ipmi,
    Redfish,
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
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub redfish_address: Option<String>,
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub redfish_system_id: Option<String>,
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub redfish_username: Option<String>,
    #[serde(deserialize_with = "lenient::text", skip_serializing_if = "Option::is_none")]
    pub redfish_password: Option<Secret>,
    #[serde(deserialize_with = "lenient::flag", skip_serializing_if = "Option::is_none")]
    pub redfish_verify_ca: Option<bool>,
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
        let (url, user, password) = match driver {
            Driver::Ipmi => (self.ipmi_url()?, &self.ipmi_username, &self.ipmi_password),
            Driver::Redfish => (self.redfish_url()?, &self.redfish_username, &self.redfish_password),
        };
        Ok(url.map(|url| BmcAccess {
            url,
            user: user.clone().unwrap_or_default(),
            password: password.as_ref().map_or("", Secret::expose).into(),
            verify_tls: self.redfish_verify_ca.unwrap_or(true),
        }))
    }

    fn ipmi_url(&self) -> Result<Option<BmcUrl>, Invalid> {
        // Ignoring these would send power commands to the enclosure instead of the node.
        if self.other.get("ipmi_bridging").is_some_and(|mode| *mode != "no" && *mode != false) {
            return Err(Invalid::new("bridged IPMI (ipmi_bridging) is not supported; use Redfish"));
        }
        if self.ipmi_password.as_ref().is_some_and(|password| password.expose().len() > IPMI_PASSWORD_BYTES) {
            return Err(Invalid::new("an IPMI password has at most 20 bytes; set a shorter one on the BMC"));
        }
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
        let error = url(Driver::Ipmi, json!({"ipmi_address": "bmc", "ipmi_bridging": "dual"})).unwrap_err();
        assert!(error.to_string().contains("ipmi_bridging"));
    }
}
