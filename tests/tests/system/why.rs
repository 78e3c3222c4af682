//! Each way in which a boot can stop is provoked, and named.

use std::thread;

use undercroft_tests::{Site, eventually};

use crate::template;

/// Checks `node why`, and returns its sentence.
#[track_caller]
fn diagnosed(site: &Site, node: &str, cause: &str, words: &str) -> String {
    let found = site.json(&format!("node why {node}"));
    assert!(found["verdict"] == "stopped" && found["cause"] == cause, "{found:#}");
    let printed = site.run(&format!("node why {node}")).succeeded().stdout;
    assert!(printed.contains(words) && found["advice"].is_string(), "{printed}");
    printed.trim_end().strip_prefix(&format!("{node}: ")).unwrap().to_owned()
}

#[test]
fn a_failed_deploy_says_where_the_machine_stopped() {
    let cases = [
        ("dead-bmc", "bmc_silent", "did not answer"),
        ("drops-boot-override", "override_ignored", "ignored the boot override"),
        ("login-refused", "login_refused", "refused the login of user \"admin\""),
        ("no-link", "no_dhcp", "the machine was powered on, but no DHCP request came from 52:54:00:1a:00:03"),
        ("other-nic", "unknown_mac", "from the MAC 52:54:00:1c:00:04, which is not enrolled to boot"),
        ("pxe-ignores-offers", "offer_not_taken", "the machine was offered an address, but never took it"),
        ("loader-hangs", "no_script", "the machine fetched the boot loader, but never asked for its script"),
        ("kernel-hangs", "no_agent", "the machine fetched the kernel and the ramdisk, but no agent called"),
        ("no-disk", "no_disk", "the agent has no disk to use: the agent found no disks"),
        ("disk-write-error", "write_failed", "writing to the disk failed"),
    ];
    let timeouts = ["boot_timeout=20", "boot_attempts=1", "bmc_timeout=2", "power_timeout=4"];
    let timeouts = timeouts.map(|setting| format!("--set conductor.{setting}")).join(" ");
    let site = &Site::lab(&format!("--machines sim --nodes {} {timeouts}", cases.len()));
    assert_eq!(site.json("node why node0")["verdict"], "fine");
    thread::scope(|scope| {
        for (index, (fault, cause, words)) in cases.into_iter().enumerate() {
            scope.spawn(move || {
                let node = format!("node{index}");
                site.run(&format!("lab fault {node} {fault} --dir lab")).succeeded();
                let deploy = site.run(&format!("node deploy {node} --image overcloud-compute --yes"));
                deploy.failed_saying(&[&diagnosed(site, &node, cause, words)]);
            });
        }
    });
}

#[test]
fn a_failed_stack_says_how_far_its_system_came() {
    let faults = "--fault node0:guest-no-network --fault node1:guest-no-signal";
    let site = &Site::lab(&format!("--machines sim --nodes 2 {faults}"));
    let cases = [
        ("no_metadata", "the machine was written and powered on, but never fetched its metadata"),
        ("no_signal", "the system fetched its metadata, but never signalled"),
    ];
    for stack in ["s0", "s1"] {
        site.run(&format!("stack create {stack} {} -P SignalTimeout=15", template("computes.yaml")))
            .succeeded();
    }
    eventually("the wait is explained before it fails", || {
        site.json("node why node1")["cause"] == "no_signal"
    });
    for (index, (cause, words)) in cases.into_iter().enumerate() {
        let waited = site.run(&format!("stack wait s{index}"));
        waited.failed_saying(&["timed out", &diagnosed(site, &format!("node{index}"), cause, words)]);
    }
}

#[test]
fn a_timeline_shows_where_the_time_went_and_a_machine_that_boots_its_disk_is_caught() {
    let site =
        Site::lab("--machines sim --nodes 1 --set conductor.boot_timeout=15 --set conductor.boot_attempts=1");
    site.run(&format!("stack create s {} --wait", template("computes.yaml"))).succeeded();
    site.run("node why node0").succeeded().stdout.find("is deployed, and has signalled").unwrap();
    let operations = site.json("node timeline node0 --phases");
    let deploy = operations.as_array().unwrap().last().unwrap();
    assert_eq!([&deploy["name"], &deploy["outcome"]], ["deploy", "done"]);
    let shown = site.run("node timeline node0").succeeded().stdout;
    for phase in ["power on", "DHCP", "kernel download", "agent's work", "system boot", "configuration"] {
        assert!(deploy["phases"].as_array().unwrap().iter().any(|it| it["name"] == phase), "{deploy:#}");
        assert!(shown.contains(&format!("\n  {phase} ")), "{shown}");
    }

    site.run("lab fault node0 no-netboot --dir lab").succeeded();
    let rebuild = site.run("stack update s -P Image=overcloud-control --yes --wait");
    let words = "the machine ignored its boot override, and started the system on its disk";
    rebuild.failed_saying(&[&diagnosed(&site, "node0", "override_ignored", words)]);
    site.run("stack update s -P Image=overcloud-compute --wait").succeeded();
    assert_eq!(site.json("node show node0")["power_state"], "power on", "going back needs no erasure");
}
