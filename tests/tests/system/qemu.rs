//! Real firmware, kernels and disks.

use undercroft_tests::{Site, check_overcloud};

#[test]
fn a_bios_and_a_uefi_machine_boot_the_overcloud_from_their_disks() {
    let site = Site::lab("--machines qemu --nodes 2");
    crate::write_overcloud(&site, |text| text);
    let stack = site.json("stack create overcloud -t overcloud.yaml --wait --timeout 12");
    check_overcloud(&stack, &site.path("lab"), 1, "/controller");

    let mut boots: Vec<(String, bool)> = ["node0", "node1"]
        .map(|node| {
            let mode = site.json(&format!("node show {node}"))["boot_mode"].as_str().unwrap().to_owned();
            (mode, site.column(&format!("node timeline {node}"), "kind").contains(&"tftp".into()))
        })
        .into();
    boots.sort();
    assert_eq!(
        boots,
        [("bios".into(), false), ("uefi".into(), true)],
        "only QEMU's BIOS ROM is iPXE already"
    );
}
