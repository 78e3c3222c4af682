//! A deploy whose server is killed at the two worst moments. The interop suite kills it at every step.

use undercroft_tests::{DEPLOY, Ran, Site, eventually};

#[test]
fn a_killed_server_neither_starts_an_image_over_nor_reboots_the_new_system() {
    let mut site = Site::with_own_server(1, "");
    site.forget_history("node0");
    site.single_step("node0");
    let deploy = site.spawn("node deploy node0 --image large --yes");

    site.step_to("node0", "image:");
    site.kill();
    site.release("node0", "held");
    eventually("the agent misses the server", || site.console("node0").contains("; trying again"));
    site.start();

    site.step_to("node0", "boot from disk");
    site.step_to("node0", "power on");
    site.kill();
    site.release("node0", "bmc-held");
    site.assert_runs_large_image("node0");
    site.start();

    Ran::after(deploy).succeeded();
    assert_eq!(site.history("node0"), DEPLOY);
    assert_eq!(
        site.commands("node0"),
        ["boot from pxe", "power on", "power off", "boot from disk", "power on"]
    );
    site.assert_fetched_once("node0");
}
