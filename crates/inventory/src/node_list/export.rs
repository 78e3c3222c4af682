//! Writes the enrolled nodes as a list that imports again. It holds no secrets.

use serde_json::{Map, Value, json};
use undercroft_model::import::Format;
use undercroft_model::{Driver, Node, Port};

use super::cell;
use super::changes::holds_secret;
use super::keys;
use super::merge::bmc_url;

/// Properties that get a column of their own.
const PROPERTIES: [&str; 5] = ["cpus", "memory_mb", "local_gb", "cpu_arch", "capabilities"];
/// The columns of every CSV file. Those for other settings follow where a node has them.
const COLUMNS: [&str; 12] = [
    "name",
    "uuid",
    "driver",
    "bmc_address",
    "bmc_user",
    "macs",
    "cpus",
    "memory_mb",
    "local_gb",
    "cpu_arch",
    "capabilities",
    "resource_class",
];

/// JSON and YAML have the shape that `baremetal create` reads.
pub fn export_nodes(nodes: &[Node], format: Format) -> Result<String, csv::Error> {
    let document = || json!({"nodes": Vec::from_iter(nodes.iter().map(entry))});
    match format {
        Format::Json => Ok(escape_for_yaml(&format!("{:#}\n", document()))),
        Format::Yaml => Ok(undercroft_yaml::to_yaml(&document())),
        Format::Csv => sheet(&Vec::from_iter(nodes.iter().map(row))),
    }
}

/// JSON may hold these as they are, but it is read back as YAML, which takes them for controls or line breaks.
fn escape_for_yaml(json: &str) -> String {
    let escape = |c| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        c => c.to_string(),
    };
    json.chars().map(escape).collect()
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

fn entry(node: &Node) -> Map<String, Value> {
    let mut entry = Map::from_iter([("name".into(), Value::Null), ("uuid".into(), json!(node.id))]);
    let mut settings = node.settings.clone();
    // Ironic's API stores any text here, and an import takes only pairs.
    let pairs =
        Vec::from_iter(settings.properties.capability_pairs().map(|(name, value)| format!("{name}:{value}")));
    settings.properties.capabilities = Some(pairs.join(",")).filter(|all| !all.is_empty());
    if let Value::Object(settings) = json!(settings) {
        // This leaves out what belongs to a deploy rather than to the machine.
        entry.extend(settings.into_iter().filter(|(key, _)| keys::read(key).is_some()));
    }
    for section in entry.values_mut().filter_map(Value::as_object_mut) {
        section.retain(|key, value| !holds_secret(key, value));
    }
    entry.insert("ports".into(), node.ports.iter().map(port).collect());
    entry.retain(|_, value| !is_empty(value));
    entry
}

fn is_plain(port: &Port) -> bool {
    port.pxe_enabled && port.physical_network.is_none()
}

fn port(port: &Port) -> Value {
    let mut shown = json!({"address": port.mac, "pxe_enabled": port.pxe_enabled});
    if let Some(wire) = &port.physical_network {
        shown["physical_network"] = wire.as_str().into();
    }
    shown
}

/// The usual values get columns, and the rest stay JSON in the column of their section.
fn row(node: &Node) -> Map<String, Value> {
    let mut row = entry(node);
    let mut take = |section: &str, key: &str| row.get_mut(section)?.as_object_mut()?.shift_remove(key);
    let mut columns = Vec::from_iter(PROPERTIES.map(|key| (key, take("properties", key))));
    if let Some(url) = bmc_url(&node.settings) {
        let driver = node.settings.driver;
        for key in ["address", if driver == Driver::Ipmi { "port" } else { "system_id" }] {
            take("driver_info", &format!("{driver}_{key}"));
        }
        columns.push(("bmc_address", Some(url.to_string().into())));
        columns.push(("bmc_user", take("driver_info", &format!("{driver}_username"))));
    }
    let macs = Vec::from_iter(node.ports.iter().map(|port| port.mac.to_string()));
    columns.push(("macs", Some(macs.join(" ").into())));
    columns.push(("ports", Some(node.ports.iter().filter(|port| !is_plain(port)).map(port).collect())));
    let traits = Vec::from_iter(node.settings.traits.iter().map(String::as_str));
    columns.push(("traits", (!traits.is_empty()).then(|| traits.join(" ").into())));
    row.extend(columns.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    row.retain(|_, value| !is_empty(value));
    row
}

fn sheet(rows: &[Map<String, Value>]) -> Result<String, csv::Error> {
    let mut columns = Vec::from(COLUMNS);
    for key in rows.iter().flat_map(Map::keys) {
        if !columns.contains(&key.as_str()) {
            columns.push(key);
        }
    }
    let mut bytes = Vec::new();
    // Quotes keep a cell whole in a spreadsheet that expects semicolons or tabs.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(&mut bytes);
    writer.write_record(&columns)?;
    for row in rows {
        writer.write_record(columns.iter().map(|column| match row.get(*column) {
            None => String::new(),
            Some(Value::String(text)) if ["uuid", "macs"].contains(column) => text.clone(),
            Some(Value::String(text)) => cell::guard(text),
            Some(value) => value.to_string(),
        }))?;
    }
    writer.flush()?;
    drop(writer);
    // Without the mark, Excel does not take the file for UTF-8.
    let mark = if bytes.is_ascii() { "" } else { "\u{feff}" };
    Ok(format!("{mark}{}", String::from_utf8_lossy(&bytes)))
}
