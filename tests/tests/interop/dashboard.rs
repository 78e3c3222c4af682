//! The dashboard in Chromium. The steps are in `crates/web/browser/visit.js`.

use undercroft_tests::{Ran, Site, binary, project};

#[test]
#[ignore = "run by cargo xtask interop"]
fn an_admin_follows_a_deploy_and_acts_on_nodes() {
    // The first fault fails a node. The second keeps the stack in progress until the visitor mends it.
    let site = Site::lab("--machines sim --nodes 6 --fault node0:no-disk --fault node1:guest-no-signal");
    let mut visit = site.program("node");
    Ran::from(visit.arg(project("crates/web/browser/visit.js")).env("UNDERCROFT_BINARY", binary()))
        .succeeded();
    assert_eq!(["node2", "node4"].map(|node| site.is_blank(node)), [false, true]);
}
