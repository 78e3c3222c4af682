//! Updates that give running servers another image.

use std::os::unix::fs::FileExt;

use serde_json::json;
use undercroft_tests::{Site, eventually};

use crate::{NO_NODES, create_computes, erased, planned};

const UPDATE: &str = "stack update s --yes --wait";

#[test]
fn a_rebuild_keeps_each_node_and_address_and_a_repeated_update_takes_up_a_failed_one() {
    let site = Site::lab("--machines sim --nodes 3");
    let nodes = create_computes(&site, 3, "");
    let hosts = || Vec::from_iter(nodes.iter().map(|node| site.host(node)));
    let (first_hosts, before) = (hosts(), site.switchings());

    site.add_image("overcloud-compute", "");
    assert_eq!(erased(&site.json("stack plan s")), NO_NODES, "servers are pinned to the old content");

    site.add_image("v2", "");
    let plan = site.json("stack plan s -P Image=v2");
    let entry = planned(&plan, "NovaCompute1");
    assert_eq!((&entry["action"], &entry["causes"]), (&json!("rebuild"), &json!(["image"])));
    assert_eq!(erased(&plan), nodes);

    site.run("lab fault node1 no-disk --dir lab").succeeded();
    site.run(&format!("{UPDATE} -P Image=v2")).failed_saying(&["UPDATE_FAILED", "NovaCompute1", "node1"]);
    assert_eq!(site.switched_since(&before), ["node0", "node1"]);

    let halfway = site.switchings();
    site.run("lab fault node1 no-disk --clear --dir lab").succeeded();
    assert_eq!(site.json(UPDATE)["stack_status"], "UPDATE_COMPLETE");
    assert_eq!(site.switched_since(&halfway), ["node1", "node2"]);
    assert!(nodes.iter().all(|node| site.booted(node) == "v2"));
    assert_eq!(hosts(), first_hosts);
}

#[test]
fn a_rebuild_that_cannot_reach_its_bmc_leaves_the_old_system_in_place() {
    let site = Site::lab("--machines sim --nodes 1 --bmc redfish");
    create_computes(&site, 1, "");
    let before = site.switchings();
    site.run("lab fault node0 dead-bmc --dir lab").succeeded();
    site.run(&format!("{UPDATE} -P Image=overcloud-control")).failed_saying(&["UPDATE_FAILED", "BMC"]);
    let node = site.json("node show node0");
    assert_eq!(
        [&node["provision_state"], &node["instance_info"]["image_source"]],
        ["active", "overcloud-compute"]
    );
    assert_eq!(erased(&site.json("stack plan s")), ["node0"]);

    assert_eq!(erased(&site.json("stack plan s -P Image=overcloud-compute")), NO_NODES);
    site.run(&format!("{UPDATE} -P Image=overcloud-compute")).failed_saying(&["its node may be off"]);
    site.run("lab fault node0 dead-bmc --clear --dir lab").succeeded();
    site.run(UPDATE).succeeded();
    assert_eq!(site.json("node why node0")["verdict"], "fine");
    assert_eq!(site.switched_since(&before), NO_NODES);
}

#[test]
fn an_image_that_does_not_boot_takes_down_no_more_than_may_be_unavailable() {
    let site = Site::lab("--machines sim --nodes 3");
    let nodes = create_computes(&site, 3, "");
    site.add_image("broken", "--unbootable");
    for (options, hit) in [("", &nodes[..1]), ("--max-unavailable 2", &nodes[..2])] {
        let before = site.switchings();
        site.run(&format!("{UPDATE} -P Image=broken --life-timeout 1 {options}"))
            .failed_saying(&["UPDATE_FAILED", "life"]);
        assert_eq!(site.switched_since(&before), hit);
        assert!(site.column("node list", "maintenance").iter().all(|maintenance| maintenance == false));

        site.run(&format!("{UPDATE} -P Image=overcloud-compute --life-timeout 600 {options}")).succeeded();
        assert_eq!(site.switched_since(&before), hit, "going back touches only what the roll did");
        assert!(nodes.iter().all(|node| site.booted(node) == "overcloud-compute"));
    }
}

#[test]
fn one_spare_is_enough_to_replace_several_servers() {
    let site = Site::lab("--machines sim --nodes 4");
    let old = create_computes(&site, 3, "-P Policy=REPLACE");
    site.add_image("v2", "");

    let before = site.switchings();
    site.run("node set node3 --maintenance true").succeeded();
    site.run(&format!("{UPDATE} -P Image=v2")).failed_saying(&["passed over node3: in maintenance"]);
    assert_eq!(site.switched_since(&before), NO_NODES);
    site.run("node set node3 --maintenance false").succeeded();

    let plan = site.json("stack plan s -P Image=v2");
    assert_eq!(erased(&plan), old);
    site.run(&format!("{UPDATE} -P Image=v2")).succeeded();
    let servers = site.servers("s");
    for ((server, node), old) in servers.iter().zip(&old) {
        let entry = planned(&plan, server);
        assert_eq!((&entry["action"], &entry["server"]["node"]), (&json!("replace"), &json!(node)));
        assert_ne!(node, old);
        assert_eq!(site.booted(node), "v2");
        eventually("it is told its new address", || site.metadata(node)["address"] == site.host(node).1);
    }
    let spares = Vec::from_iter(old.iter().filter(|old| servers.values().all(|node| node != *old)));
    assert!(matches!(spares[..], [spare] if site.is_blank(spare)), "{spares:?}");
    site.delete_cleanly("s", &[]);
}

#[test]
fn the_ephemeral_partition_survives_only_a_rebuild_that_preserves_it() {
    const DATA: [u8; 8] = *b"precious";
    let site = Site::lab("--machines sim --nodes 1 --disk 2");
    site.run("flavor create roomy --ephemeral-gb 1").succeeded();
    create_computes(&site, 1, "-P Flavor=roomy -P Policy=REBUILD_PRESERVE_EPHEMERAL");
    let ephemeral =
        || site.partitions("node0").into_iter().find(|extent| extent.end - extent.start == 1 << 30);
    let extent = ephemeral().unwrap();
    let ends = [extent.start, extent.end - 8];
    for offset in ends {
        site.disk("node0").write_all_at(&DATA, offset).unwrap();
    }
    let data = || ends.map(|offset| site.read_disk("node0", offset));

    site.add_image("larger", "--size 16");
    site.run(&format!("{UPDATE} -P Image=larger")).succeeded();
    assert_eq!(
        (site.booted("node0").as_str(), ephemeral(), data()),
        ("larger", Some(extent.clone()), [DATA; 2])
    );

    let before = site.switchings();
    site.add_image("overlapping", &format!("--size {}", (extent.start >> 20) + 1));
    site.run(&format!("{UPDATE} -P Image=overlapping")).failed_saying(&["NovaCompute0", "ephemeral"]);
    assert_eq!((site.switched_since(&before), data()), (vec![], [DATA; 2]));

    site.run(&format!("{UPDATE} -P Image=overcloud-compute -P Policy=REBUILD")).succeeded();
    assert_ne!(site.read_disk("node0", ephemeral().unwrap().start), DATA);
}
