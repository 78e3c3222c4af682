//! Which driver a list means, and its words for a BMC as Ironic's `driver_info`.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde_json::{Map, Value};
use undercroft_model::Driver;

/// The prefixes of the `driver_info` of Ironic's drivers for Dell and HPE, whose BMCs speak Redfish.
const VENDORS: [&str; 2] = ["drac", "ilo"];

/// A BMC as separate keys or columns give it.
#[derive(Default)]
pub(super) struct ListedBmc {
    pub(super) address: Option<String>,
    pub(super) port: Option<u16>,
    pub(super) system: Option<String>,
    pub(super) user: Option<String>,
    pub(super) password: Option<String>,
}

/// Reads such names as `pxe_ipmitool`, `idrac-redfish` and `iLO 5`.
pub(super) fn driver_named(name: &str) -> Option<Driver> {
    let name = name.to_lowercase();
    let has = |words: &[&str]| name.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word));
    if has(&["ipmi", "ipmitool", "ipminative", "pyghmi", "lanplus"]) {
        Some(Driver::Ipmi)
    } else if has(&["redfish", "idrac", "drac", "ilo"]) {
        Some(Driver::Redfish)
    } else {
        ["fake", "fake-hardware", "fake_pxe"].contains(&name.trim()).then_some(Driver::Fake)
    }
}

/// Moves `drac_address` and the like to Redfish's keys, unless those are given too.
pub(super) fn adopt_vendor_keys(info: &mut Map<String, Value>) {
    let endings =
        [("address", "address"), ("host", "address"), ("username", "username"), ("password", "password")];
    for (vendor, (theirs, ours)) in
        VENDORS.into_iter().flat_map(|vendor| endings.map(|ending| (vendor, ending)))
    {
        let ours = format!("redfish_{ours}");
        if !info.contains_key(&ours) {
            let value = info.shift_remove(&format!("{vendor}_{theirs}"));
            info.extend(value.map(|value| (ours, value)));
        }
    }
}

/// The driver that `driver_info` has an address for.
pub(super) fn driver_of(info: &Map<String, Value>) -> Option<Driver> {
    let addresses = info.keys().filter_map(|key| key.strip_suffix("_address"));
    addresses.filter_map(driver_named).min_by_key(|driver| *driver != Driver::Ipmi)
}

/// Refuses what would be looked up as another address than it seems to be: 010 is octal to a resolver.
pub(super) fn check_host(host: &str) -> Result<(), String> {
    if host.chars().all(|c| c.is_ascii_digit() || ".,".contains(c)) && host.parse::<Ipv4Addr>().is_err() {
        let advice = "write four numbers up to 255 without leading zeros, in a column formatted as text";
        return Err(format!("the BMC's address is not an IPv4 address; {advice}"));
    }
    Ok(())
}

impl ListedBmc {
    /// The driver that the address or the system calls for.
    pub(super) fn driver(&self) -> Option<Driver> {
        match self.address.as_deref().and_then(|address| address.split_once("://")) {
            Some((scheme, _)) if scheme.eq_ignore_ascii_case("ipmi") => Some(Driver::Ipmi),
            Some(_) => Some(Driver::Redfish),
            None => self.system.as_ref().map(|_| Driver::Redfish),
        }
    }

    pub(super) fn driver_info(&self, driver: Driver) -> Result<Map<String, Value>, String> {
        let mut info = Map::new();
        let mut set = |key: &str, value: Option<Value>| {
            info.extend(value.map(|value| (format!("{driver}_{key}"), value)))
        };
        let address =
            self.address.as_deref().map(|address| Address::split(address, self.port)).transpose()?;
        match (driver, address) {
            (Driver::Fake, _) => return Ok(Map::new()),
            (Driver::Ipmi, Some(Address { scheme, host, port, path })) => {
                if !["", "ipmi"].contains(&scheme.as_str()) || !path.is_empty() {
                    return Err("the type is IPMI, but the BMC's address is not a host or ipmi://HOST".into());
                }
                set("address", Some(host.trim_matches(['[', ']']).into()));
                set("port", port.map(Value::from));
            }
            (Driver::Ipmi, None) => set("port", self.port.map(Value::from)),
            (Driver::Redfish, Some(Address { scheme, host, port, path })) => {
                let scheme = match scheme.as_str() {
                    "" | "https" | "redfish" | "redfish+https" => "https",
                    "http" | "redfish+http" => "http",
                    _ => return Err("a Redfish address begins with https:// or http://".into()),
                };
                let port = port.map(|port| format!(":{port}")).unwrap_or_default();
                set("address", Some(format!("{scheme}://{host}{port}").into()));
                set(
                    "system_id",
                    (!["", "redfish/v1"].contains(&path.as_str())).then(|| format!("/{path}").into()),
                );
            }
            (Driver::Redfish, None) => {}
        }
        set("system_id", self.system.clone().filter(|_| driver == Driver::Redfish).map(Value::from));
        set("username", self.user.clone().map(Value::from));
        set("password", self.password.clone().map(Value::from));
        Ok(info)
    }
}

struct Address {
    /// Empty if there is none.
    scheme: String,
    host: String,
    port: Option<u16>,
    path: String,
}

impl Address {
    /// `port` is the one that has a key of its own.
    fn split(address: &str, port: Option<u16>) -> Result<Self, String> {
        let (scheme, rest) = address.split_once("://").unwrap_or(("", address));
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        if host.contains('@') {
            return Err("the user and password do not belong in the BMC's address".into());
        }
        let (host, own_port) = match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
            Some(_) if host.parse::<Ipv6Addr>().is_ok() => (format!("[{host}]"), None),
            Some((host, port)) => {
                let port: u16 =
                    port.parse().map_err(|_| "the BMC's address has a bad port after its colon")?;
                (host.to_owned(), Some(port))
            }
            None => (host.to_owned(), None),
        };
        if let Some((own, port)) = own_port.zip(port).filter(|(own, port)| own != port) {
            return Err(format!("the BMC is given two ports, {own} in its address and {port}"));
        }
        Ok(Self {
            scheme: scheme.to_lowercase(),
            host,
            port: port.or(own_port),
            path: path.trim_matches('/').into(),
        })
    }
}
