//! What one record says of its node.

use serde_json::{Map, Value};
use undercroft_model::import::Skipped;
use undercroft_model::{Driver, DriverInfo, Hint, MacAddr, check_name, parse_flag};
use undercroft_yaml::Node;
use uuid::Uuid;

use super::bmc::{self, ListedBmc};
use super::document::{get, items};
use super::fields::{self, Known, is_given, structured, text};
use super::keys::{Key, Meaning, Path};
use super::notes::{Notes, about};
use super::{Field, Record, values};

/// A server with no more MiB than this most likely has that many GiB.
const LITTLE_MEMORY: u64 = 1024;

/// Holds only what the file gives, so that a stored node keeps the rest.
#[derive(Default)]
pub(super) struct Entry {
    pub(super) line: usize,
    pub(super) name: Option<String>,
    pub(super) id: Option<Uuid>,
    pub(super) driver: Option<Driver>,
    /// By the heading of its address. That is too little to change a stored node's driver.
    pub(super) suggested_driver: Option<Driver>,
    pub(super) bmc: ListedBmc,
    pub(super) ports: Vec<ListedPort>,
    /// Of two with one name, the first counts.
    pub(super) capabilities: Vec<(String, String)>,
    pub(super) traits: Vec<String>,
    /// The other values, each with its section and key.
    pub(super) settings: Vec<(&'static str, String, Value)>,
    /// Whether a new node without a BMC is a mistake. Ironic's own shapes allow one.
    pub(super) needs_bmc: bool,
}

pub(super) struct ListedPort {
    pub(super) line: usize,
    pub(super) mac: MacAddr,
    pub(super) pxe_enabled: Option<bool>,
    pub(super) physical_network: Option<String>,
}

impl Entry {
    /// `None` if the node is skipped, or the record says nothing. An entry lacks the values that were refused.
    pub(super) fn read(record: &Record, notes: &mut Notes) -> Option<Self> {
        let mut known = fields::known(record, notes);
        if known.is_empty() {
            if !record.is_row {
                notes.problem(record.span, "this node has none of the keys that describe one");
            }
            return None;
        }
        // The name goes into messages, and the driver chooses among columns.
        known.sort_by_key(|(key, _)| (key.meaning != Meaning::Name, key.meaning != Meaning::Driver));
        let mut entry = Self { line: notes.line(record.span), ..Self::default() };
        let (mut problems, earlier) = (Vec::new(), notes.report.problems.len());
        for (key, field) in &known {
            let taken = match fields::counts((*key, field), &known, entry.driver) {
                Ok(true) => entry.take(*key, field, record, notes),
                other => other.map(drop),
            };
            let message = |why| about(entry.name.as_deref(), format!("{}: {why}", field.key));
            problems.extend(taken.err().map(|why| notes.note(field.value.span(), message(why))));
        }
        if let Some(reason) = entry.unsupported(&known) {
            let note = notes.note(record.span, format!("{} is skipped: {reason}", entry.label()));
            notes.report.problems.truncate(earlier);
            notes.report.skipped.push(Skipped { name: entry.name, note });
            return None;
        }
        entry.suggested_driver =
            known.iter().find(|(key, _)| key.meaning == Meaning::Address).and_then(|(key, _)| key.driver);
        let by_settings =
            bmc::driver_of(&entry.section("driver_info")).filter(|_| entry.suggested_driver.is_none());
        entry.driver = entry.driver.or(entry.bmc.driver()).or(by_settings);
        let is_mac = |text: &String| text.contains([':', '-']) && text.parse::<MacAddr>().is_ok();
        if record.is_row && entry.ports.is_empty() && entry.bmc.password.as_ref().is_some_and(is_mac) {
            // The cell before it may be the real password, which must not be shown as the user.
            entry.bmc.user = None;
            let why = "its password is a MAC, and it has no MAC; check that no cell of the row is missing";
            problems.push(notes.note(record.span, about(entry.name.as_deref(), why)));
        }
        let is_ironics = !record.is_row && known.iter().any(|(_, field)| &*field.key == "driver");
        entry.needs_bmc = problems.is_empty() && !is_ironics && entry.id.is_none();
        problems.into_iter().for_each(|problem| notes.add_problem(problem));
        Some(entry)
    }

    pub(super) fn section(&self, name: &str) -> Map<String, Value> {
        let within = self.settings.iter().filter(|(section, ..)| *section == name);
        within.map(|(_, key, value)| (key.clone(), value.clone())).collect()
    }

    pub(super) fn label(&self) -> String {
        let by_mac = || self.ports.first().map(|port| format!("the node with the MAC {}", port.mac));
        self.name
            .as_ref()
            .map(|name| format!("node {name}"))
            .or_else(by_mac)
            .unwrap_or_else(|| "the node".into())
    }

    /// Why the node is of a kind that cannot be driven.
    fn unsupported(&self, known: &[Known]) -> Option<String> {
        let kind = known
            .iter()
            .find(|(key, _)| key.meaning == Meaning::Driver)
            .and_then(|(_, field)| field.value.text());
        if let Some(kind) = kind.filter(|kind| bmc::driver_named(kind).is_none()) {
            return Some(format!("its type, {kind}, is neither IPMI nor Redfish"));
        }
        let info = DriverInfo { other: self.section("driver_info"), ..DriverInfo::default() };
        info.unsupported_ipmi().filter(|_| self.driver.is_none_or(|driver| driver == Driver::Ipmi))
    }

    fn take(&mut self, key: Key, field: &Field, record: &Record, notes: &mut Notes) -> Result<(), String> {
        let value = &field.value;
        let is_prose = matches!(key.meaning, Meaning::Text((_, "description")));
        if record.is_row && !is_prose && value.text().is_some_and(values::is_formula_error) {
            return Err("the formula in this cell has failed; correct it, or empty the cell".into());
        }
        match key.meaning {
            Meaning::Macs => self.take_ports(&structured(value)?, value, notes),
            Meaning::PortGroups => {
                notes.warn(
                    value.span(),
                    "a port group is not created; its ports are enrolled without it".into(),
                );
                for ports in items(value).iter().filter_map(|group| get(group, "ports")) {
                    self.take_ports(ports, ports, notes);
                }
            }
            Meaning::Capabilities => self.take_capabilities(value)?,
            Meaning::Traits => {
                for item in items(value) {
                    let words = text(item)?.split(|c: char| c.is_whitespace() || ",;".contains(c));
                    self.traits.extend(words.filter(|word| !word.is_empty()).map(str::to_owned));
                }
            }
            Meaning::RootDevice => {
                let hints = values::as_written(&structured(value)?);
                let parsed = serde_json::from_value(hints.clone())
                    .map_err(|_| "must be a mapping, such as {serial: S1}")?;
                Hint::parse_all(&parsed).map_err(|error| error.to_string())?;
                self.set(("properties", "root_device"), hints);
            }
            Meaning::Section(section) => self.take_section(section, &structured(value)?)?,
            Meaning::Password => self.take_password(text(value)?, record, notes),
            Meaning::Text(path @ (_, "description")) => self.set(path, text(value)?),
            _ => self.take_word(key, text(value)?.trim(), record, notes)?,
        }
        Ok(())
    }

    fn take_word(&mut self, key: Key, text: &str, record: &Record, notes: &mut Notes) -> Result<(), String> {
        let is_number =
            matches!(key.meaning, Meaning::Port | Meaning::Cpus | Meaning::Memory | Meaning::Disk);
        if is_number && values::is_scientific(text) {
            return Err("is in scientific notation, which drops digits; write the number out".into());
        }
        let not_a_size =
            |unit| format!("must be a whole number of {unit}, or a size such as 64 GB or 1.92 TB");
        match key.meaning {
            Meaning::Name => {
                check_name("node", text).map_err(|error| error.to_string())?;
                self.name = Some(text.into());
            }
            Meaning::Uuid => {
                self.id =
                    Some(text.parse().map_err(|_| "this is not a UUID")?).filter(|id: &Uuid| !id.is_nil())
            }
            Meaning::Driver => self.driver = bmc::driver_named(text),
            Meaning::Address => self.bmc.address = Some(text.into()),
            Meaning::Port => {
                let port = values::whole_number(text).and_then(|port| u16::try_from(port).ok());
                self.bmc.port =
                    Some(port.filter(|port| *port > 0).ok_or("must be a number from 1 to 65535")?);
            }
            Meaning::System => self.bmc.system = Some(text.into()),
            Meaning::User => self.bmc.user = Some(text.into()),
            Meaning::Cpus => {
                self.set(("properties", "cpus"), values::whole_number(text).ok_or("must be a whole number")?)
            }
            Meaning::Memory => {
                let mib = values::size(text, key.unit.unwrap_or(1), 1).ok_or_else(|| not_a_size("MiB"))?;
                if record.is_row && key.unit.is_none() && mib <= LITTLE_MEMORY {
                    notes.warn(
                        record.span,
                        "memory is counted in MiB; for GiB, head the column \"Memory (GB)\"".into(),
                    );
                }
                self.set(("properties", "memory_mb"), mib);
            }
            Meaning::Disk => {
                let gib =
                    values::size(text, key.unit.unwrap_or(1024), 1024).ok_or_else(|| not_a_size("GiB"))?;
                self.set(("properties", "local_gb"), gib);
            }
            Meaning::Capability(name) => self.capabilities.insert(0, (name.into(), text.into())),
            Meaning::Text(path) => self.set(path, text),
            _ => {}
        }
        Ok(())
    }

    fn set(&mut self, (section, key): Path, value: impl Into<Value>) {
        self.settings.push((section, key.into(), value.into()));
    }

    fn take_password(&mut self, password: &str, record: &Record, notes: &mut Notes) {
        let doubt = if password != password.trim() {
            Some("the password begins or ends with a space, which is kept")
        } else {
            (record.is_row && values::is_scientific(password)).then_some(
                "a spreadsheet seems to have turned the password into a number; format the column as text",
            )
        };
        if let Some(doubt) = doubt {
            notes.warn(record.span, about(self.name.as_deref(), doubt));
        }
        self.bmc.password = Some(password.into());
    }

    fn take_section(&mut self, section: &'static str, mapping: &Node) -> Result<(), String> {
        for field in
            mapping.as_map().ok_or("must be a mapping")?.iter().filter(|field| is_given(&field.value))
        {
            let key = if section == "driver_info" { field.key.to_lowercase() } else { field.key.to_string() };
            if (section, key.as_str()) == ("properties", "capabilities") {
                self.take_capabilities(&field.value)?;
            } else {
                self.settings.push((section, key, values::as_written(&field.value)));
            }
        }
        Ok(())
    }

    fn take_capabilities(&mut self, value: &Node) -> Result<(), String> {
        if let Some(fields) = value.as_map() {
            for field in fields {
                self.capabilities.push((field.key.to_string(), text(&field.value)?.into()));
            }
            return Ok(());
        }
        for pair in text(value)?.split(',').filter(|pair| !pair.trim().is_empty()) {
            let (name, value) =
                pair.split_once(':').ok_or("write capabilities as NAME:VALUE, with commas between them")?;
            self.capabilities.push((name.trim().into(), value.trim().into()));
        }
        Ok(())
    }

    /// `written` is where `ports` stands in the file, which may be as JSON in a cell.
    fn take_ports(&mut self, ports: &Node, written: &Node, notes: &mut Notes) {
        for port in items(ports).iter().filter(|port| is_given(port)) {
            let span = if written.text().is_some() { written.span() } else { port.span() };
            if let Err(why) = self.take_port(port, notes.line(span)) {
                notes.problem(span, about(self.name.as_deref(), why));
            }
        }
    }

    fn take_port(&mut self, port: &Node, line: usize) -> Result<(), String> {
        let option = |key| get(port, key).and_then(Node::text).filter(|text| !text.is_empty());
        let flag = |text| parse_flag(text).ok_or("pxe_enabled must be true or false");
        let pxe_enabled = option("pxe_enabled").map(flag).transpose()?;
        let wire = option("physical_network");
        wire.map(|name| check_name("physical network", name))
            .transpose()
            .map_err(|error| error.to_string())?;
        let macs = option("address").or(option("mac")).or(port.text()).ok_or("a port needs an address")?;
        for mac in values::macs(macs)? {
            if [[0; 6], [0xff; 6]].contains(&mac.0) {
                return Err(format!("no NIC has the MAC {mac}; leave the MAC out if it is not known"));
            }
            // A MAC may be listed again, with more to say.
            let port = ListedPort { line, mac, pxe_enabled, physical_network: wire.map(str::to_owned) };
            match self.ports.iter_mut().find(|other| other.mac == mac) {
                Some(other) if pxe_enabled.is_some() || wire.is_some() => *other = port,
                Some(_) => {}
                None => self.ports.push(port),
            }
        }
        Ok(())
    }
}
