//! What a key or a column's heading means. Letter case, spaces and punctuation do not count.

use undercroft_model::Driver;

/// Where in a node's settings a value goes: a section, or `""` for none, and a key.
pub(super) type Path = (&'static str, &'static str);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Name,
    Uuid,
    Driver,
    Address,
    Port,
    System,
    User,
    Password,
    Macs,
    PortGroups,
    Cpus,
    Memory,
    Disk,
    Capabilities,
    Capability(&'static str),
    Traits,
    RootDevice,
    /// A mapping that is taken as it is.
    Section(&'static str),
    Text(Path),
}

#[derive(Clone, Copy)]
pub(super) struct Key {
    pub(super) meaning: Meaning,
    /// Of several keys with one meaning, the least vague counts: `BMC IP` before `IP`.
    pub(super) vagueness: u8,
    /// The driver that the key's name suggests.
    pub(super) driver: Option<Driver>,
    /// The unit in the key's name, in MiB.
    pub(super) unit: Option<u64>,
}

const TEXTS: [Path; 21] = [
    ("", "description"),
    ("", "resource_class"),
    ("", "conductor_group"),
    ("", "automated_clean"),
    ("", "boot_interface"),
    ("", "inspect_interface"),
    ("driver_info", "ipmi_bridging"),
    ("driver_info", "ipmi_cipher_suite"),
    ("driver_info", "ipmi_disk_selector"),
    ("driver_info", "ipmi_hex_kg_key"),
    ("driver_info", "ipmi_local_address"),
    ("driver_info", "ipmi_priv_level"),
    ("driver_info", "ipmi_protocol_version"),
    ("driver_info", "ipmi_target_address"),
    ("driver_info", "ipmi_target_channel"),
    ("driver_info", "ipmi_transit_address"),
    ("driver_info", "ipmi_transit_channel"),
    ("driver_info", "redfish_fingerprint"),
    ("driver_info", "redfish_media_target"),
    ("driver_info", "redfish_verify_ca"),
    ("properties", "cpu_arch"),
];

/// What people call a BMC, how vague that is, and the driver that it suggests.
const BMC_NAMES: [(&str, u8, Option<Driver>); 13] = [
    ("bmc", 0, None),
    ("pm", 0, None),
    ("ipmi", 0, Some(Driver::Ipmi)),
    ("redfish", 0, Some(Driver::Redfish)),
    ("idrac", 0, Some(Driver::Redfish)),
    ("drac", 0, Some(Driver::Redfish)),
    ("ilo", 0, Some(Driver::Redfish)),
    ("oob", 0, None),
    ("outofband", 0, None),
    ("power", 0, None),
    ("mgmt", 1, None),
    ("management", 1, None),
    ("", 2, None),
];

pub(super) const UNITS: [(&str, u64); 6] =
    [("mb", 1), ("mib", 1), ("gb", 1 << 10), ("gib", 1 << 10), ("tb", 1 << 20), ("tib", 1 << 20)];

fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
}

pub(super) fn read(name: &str) -> Option<Key> {
    let word = String::from_iter(letters(name));
    let plain = |(meaning, vagueness)| Key { meaning, vagueness, driver: None, unit: None };
    let text = || TEXTS.into_iter().find(|(_, key)| letters(key).eq(word.chars()));
    (of_node(&word).map(plain))
        .or_else(|| of_bmc(&word))
        .or_else(|| of_size(&word))
        .or_else(|| is_mac(&word).then(|| plain((Meaning::Macs, 0))))
        .or_else(|| text().map(|path| plain((Meaning::Text(path), 0))))
}

fn of_node(word: &str) -> Option<(Meaning, u8)> {
    let meaning = match word {
        "hostname" => return Some((Meaning::Name, 1)),
        "node" | "host" | "server" | "machine" => return Some((Meaning::Name, 2)),
        "name" | "nodename" | "servername" | "machinename" => Meaning::Name,
        "uuid" => Meaning::Uuid,
        "driver" | "protocol" => Meaning::Driver,
        "ports" | "nics" => Meaning::Macs,
        "portgroups" => Meaning::PortGroups,
        "cpu" | "cpus" | "vcpus" | "cores" | "cpucores" | "cpucount" => Meaning::Cpus,
        "arch" | "architecture" => Meaning::Text(("properties", "cpu_arch")),
        "capabilities" => Meaning::Capabilities,
        "profile" => Meaning::Capability("profile"),
        "bootmode" => Meaning::Capability("boot_mode"),
        "traits" => Meaning::Traits,
        "rootdevice" => Meaning::RootDevice,
        "driverinfo" => Meaning::Section("driver_info"),
        "properties" => Meaning::Section("properties"),
        "extra" => Meaning::Section("extra"),
        _ => return None,
    };
    Some((meaning, 0))
}

fn of_bmc(word: &str) -> Option<Key> {
    BMC_NAMES.into_iter().find_map(|(prefix, vagueness, driver)| {
        let meaning = match word.strip_prefix(prefix)? {
            "" if !["", "power"].contains(&prefix) => Meaning::Address,
            "addr" | "address" | "ip" | "ipaddr" | "ipaddress" | "url" => Meaning::Address,
            "host" | "hostname" => Meaning::Address,
            "port" => Meaning::Port,
            "systemid" | "systempath" => Meaning::System,
            "system" if !prefix.is_empty() => Meaning::System,
            "user" | "username" | "login" => Meaning::User,
            "password" | "pass" | "passwd" | "pwd" | "pw" => Meaning::Password,
            "type" | "driver" | "protocol" => Meaning::Driver,
            _ => return None,
        };
        Some(Key { meaning, vagueness, driver, unit: None })
    })
}

fn of_size(word: &str) -> Option<Key> {
    let with_unit = UNITS.into_iter().find_map(|(name, unit)| Some((word.strip_suffix(name)?, Some(unit))));
    let (word, unit) = with_unit.unwrap_or((word, None));
    let meaning = match word {
        "memory" | "ram" | "mem" => Meaning::Memory,
        "disk" | "disksize" => Meaning::Disk,
        "local" if unit.is_some() => Meaning::Disk,
        _ => return None,
    };
    Some(Key { meaning, vagueness: 0, driver: None, unit })
}

/// Such as `MAC 2` or `NIC1 MAC address`, but not `BMC MAC`.
fn is_mac(word: &str) -> bool {
    let word = word.replace(|c: char| c.is_ascii_digit(), "");
    let Some((before, after)) = word.split_once("mac") else { return false };
    ["", "pxe", "boot", "nic", "eth", "eno", "em", "lan", "host", "node", "provisioning", "pxenic"]
        .contains(&before)
        && ["", "s", "addr", "address", "addresses", "pxe"].contains(&after)
}

/// JSON has no comments, so people write `_comment`.
pub(super) fn is_comment(name: &str) -> bool {
    name.starts_with('_')
}

/// A key as a message quotes it. Without a space after its colon, a YAML key takes in its value.
pub(super) fn shown(name: &str) -> String {
    format!("{:?}", name.split([':', '=']).next().unwrap_or_default())
}
