//! Finds the nodes in JSON and YAML: TripleO's list, Bifrost's inventory, and `baremetal create`'s file.

use undercroft_memory::has_room;
use undercroft_yaml::{Node, Span};

use super::notes::Notes;
use super::{Field, Record, keys};

/// Bifrost's names for two of Ironic's properties.
const BIFROST_PROPERTIES: [(&str, &str); 2] = [("ram", "memory_mb"), ("disk_size", "local_gb")];

/// `None` if the text is not meant as JSON or YAML.
pub(super) fn records(text: &str, notes: &mut Notes) -> Option<Vec<Record>> {
    let (root, repeats) = match undercroft_yaml::parse_with_repeats(text) {
        Ok(parsed) => Some(parsed).filter(|(root, _)| root.depth() > 1 || is_meant_as_document(text))?,
        Err(error) => {
            let message =
                format!("this is not valid JSON or YAML at column {}: {}", error.column, error.message);
            return is_meant_as_document(text).then(|| {
                notes.problem(error.span, message);
                Vec::new()
            });
        }
    };
    // A forgotten dash joins two nodes, and the second would take the place of the first.
    for repeat in repeats.iter().filter(|repeat| !keys::is_comment(&repeat.key)) {
        let key = keys::shown(&repeat.key);
        notes.problem(repeat.key_span, format!("the key {key} is given twice; does a new node begin here?"));
    }
    Some(nodes_in(&root, notes))
}

/// Whether it opens with a bracket, or most of its lines are `key: value`. YAML takes a CSV file for one string.
fn is_meant_as_document(text: &str) -> bool {
    let lines =
        text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let is_yaml = |line: &&str| {
        let first = line.split_whitespace().next().unwrap_or_default();
        first == "-" || first == "---" || (first.ends_with(':') && !first.contains([',', ';']))
    };
    lines.clone().next().is_some_and(|line| line.starts_with(['{', '[']))
        || lines.clone().filter(is_yaml).count() * 2 > lines.count()
}

fn nodes_in(root: &Node, notes: &mut Notes) -> Vec<Record> {
    if root.as_list().is_some() {
        return listed(root, notes);
    }
    let (chassis, nodes) = (get(root, "chassis"), get(root, "nodes"));
    if chassis.is_none() && nodes.is_none() {
        return keyed(root, notes);
    }
    let mut records = Vec::new();
    for chassis in chassis.map_or(&[][..], items) {
        notes.warn(chassis.span(), "a chassis is not created; its nodes are enrolled without it".into());
        records.extend(get(chassis, "nodes").map(|nodes| listed(nodes, notes)).unwrap_or_default());
    }
    match nodes {
        Some(nodes) if nodes.as_map().is_some() => records.extend(keyed(nodes, notes)),
        Some(nodes) => records.extend(listed(nodes, notes)),
        None => {}
    }
    for stray in ["ports", "portgroups"].into_iter().filter_map(|key| root.entry(key)) {
        notes.problem(stray.key_span, format!("{} must be listed under their nodes", stray.key));
    }
    records
}

fn listed(list: &Node, notes: &mut Notes) -> Vec<Record> {
    let record = |node: &Node| {
        let Some(fields) = node.as_map() else {
            notes.problem(node.span(), format!("a node must be a mapping, not {}", node.describe()));
            return None;
        };
        let fields = if get(node, "nics").is_some() { from_bifrost(fields) } else { fields.to_vec() };
        Some(Record { span: node.span(), fields, is_row: false })
    };
    items(list).iter().take_while(|_| has_room(0)).filter_map(record).collect()
}

/// Bifrost's inventory has each node under its name.
fn keyed(root: &Node, notes: &mut Notes) -> Vec<Record> {
    let hosts = root.as_map().unwrap_or_default();
    let is_node =
        |host: &Field| ["driver", "driver_info", "pm_addr"].iter().any(|key| get(&host.value, key).is_some());
    if !hosts.iter().any(is_node) {
        let expected =
            "no nodes were found; expected a list of nodes, alone or under `nodes`, or Bifrost's inventory";
        notes.problem(root.span(), expected);
        return Vec::new();
    }
    let record = |host: &Field| {
        let Some(fields) = host.value.as_map() else {
            notes.warn(host.key_span, format!("the key {} is ignored", keys::shown(&host.key)));
            return None;
        };
        let mut fields = from_bifrost(fields);
        if get(&host.value, "name").is_none() {
            fields.push(field("name", Node::string(host.key.clone(), host.key_span), host.key_span));
        }
        Some(Record { span: host.key_span, fields, is_row: false })
    };
    hosts.iter().take_while(|_| has_room(0)).filter_map(record).collect()
}

/// The same fields as Ironic has them. Older inventories divide `driver_info` into `power` and others.
fn from_bifrost(fields: &[Field]) -> Vec<Field> {
    let flattened = |part: &Field| part.value.as_map().map_or_else(|| vec![part.clone()], <[Field]>::to_vec);
    let renamed = |property: &Field| {
        let ours = BIFROST_PROPERTIES.iter().find(|(theirs, _)| property.key.eq_ignore_ascii_case(theirs));
        ours.map_or_else(
            || property.clone(),
            |(_, key)| field(key, property.value.clone(), property.key_span),
        )
    };
    let convert = |given: &Field| match (given.key.to_lowercase().as_str(), given.value.as_map()) {
        ("driver_info", Some(parts)) => {
            given.with_value(Node::map(parts.iter().flat_map(flattened), given.value.span()))
        }
        ("properties", Some(all)) => given.with_value(Node::map(all.iter().map(renamed), given.value.span())),
        _ => given.clone(),
    };
    fields.iter().map(convert).collect()
}

pub(super) fn field(key: &str, value: Node, key_span: Span) -> Field {
    Field { key: key.into(), key_span, value }
}

/// A mapping's value for `key` in any letter case, unless that is null.
pub(super) fn get<'a>(mapping: &'a Node, key: &str) -> Option<&'a Node> {
    let found = mapping.as_map()?.iter().find(|field| field.key.eq_ignore_ascii_case(key))?;
    Some(&found.value).filter(|value| !value.is_null())
}

/// A single value stands for a list of one.
pub(super) fn items(value: &Node) -> &[Node] {
    value.as_list().unwrap_or(std::slice::from_ref(value))
}
