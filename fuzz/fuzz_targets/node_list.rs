//! Node lists in every shape, and the small languages in which an operator describes nodes and disks.
#![no_main]

use serde_json::{Value, from_value, json};
use undercroft_inventory::{Hints, NodeList, Rule, export_nodes};
use undercroft_model::import::{Action, Format};
use undercroft_model::{BmcUrl, Disk, Hint};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    import(file);
    if let Ok(value) = serde_json::from_slice(file) {
        hints(value);
    }
    if let Some(url) = str::from_utf8(file).ok().and_then(|text| text.parse::<BmcUrl>().ok()) {
        assert_eq!(url.to_string().parse().ok(), Some(url));
    }
});

/// Importing an export changes nothing.
fn import(file: &[u8]) {
    let first = NodeList::read(file).compare(&[], false, Default::default());
    if !first.report.problems.is_empty() || first.nodes.is_empty() {
        return;
    }
    for format in [Format::Json, Format::Yaml, Format::Csv] {
        let export = export_nodes(&first.nodes, format).expect("nodes can be written");
        let again = NodeList::read(export.as_bytes()).compare(&first.nodes, false, Default::default()).report;
        let kept = again.nodes.iter().filter(|node| node.action == Action::Keep).count();
        assert!(again.problems.is_empty() && kept == first.nodes.len(), "{export}\n{again:#?}");
    }
}

fn hints(value: Value) {
    let Value::Object(entries) = &value else { return };
    let _ = Hints::parse(entries);
    let disk = json!({
        "name": "/dev/sda", "bytes": 1u64 << 40, "sector_size": 512, "rotational": true, "model": "Ünit 7",
        "serial": "S1", "wwn": "0x600508b1001c0123456789abcdef0123", "hctl": "0:0:0:0",
    });
    let disk: Disk = from_value(disk).expect("a disk");
    for hint in Hint::parse_all(&entries.clone().into_iter().collect()).unwrap_or_default() {
        hint.matches(&disk);
    }
    let _ = from_value::<Rule>(value);
}
