//! The server, the command line and the lab together.
#![cfg(test)]

mod api;
mod metadata;
mod nodes;
mod qemu;
mod refusals;
mod stacks;

use undercroft_tests::{Site, project};

/// Puts the demo's templates in the site's directory, with `edit` applied to their text.
fn write_overcloud(site: &Site, edit: impl Fn(String) -> String) {
    for file in ["overcloud.yaml", "compute.yaml"] {
        site.write(
            file,
            edit(std::fs::read_to_string(project(&format!("config/overcloud/{file}"))).unwrap()),
        );
    }
}

#[track_caller]
fn assert_all_free(site: &Site) {
    for node in site.json("node list").as_array().unwrap() {
        assert_eq!(node["provision_state"], "available", "{node}");
        assert_eq!(node["power_state"], "power off");
        assert!(
            node["instance_uuid"].is_null() && node["driver_internal_info"]["stack_id"].is_null(),
            "{node}"
        );
    }
    assert_eq!(site.column("network list", "reserved"), [serde_json::json!([])]);
    assert_eq!(site.json("stack list"), serde_json::json!([]));
}

/// Whether the disk has neither a partition table nor a backup of one.
fn is_blank(site: &Site, node: &str) -> bool {
    use std::os::unix::fs::FileExt;
    let disk = std::fs::File::open(site.path(&format!("lab/disks/{node}.img"))).unwrap();
    [0, disk.metadata().unwrap().len() - 4096].into_iter().all(|offset| {
        let mut end = [1; 4096];
        disk.read_exact_at(&mut end, offset).unwrap();
        end == [0; 4096]
    })
}
