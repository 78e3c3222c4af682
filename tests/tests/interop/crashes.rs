//! The server is killed with SIGKILL, and the work is judged by what the machines went through.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use undercroft_tests::{CLEANING, DEPLOY, Ran, Site, eventually};

use crate::create_computes;

const NETBOOT_STEPS: [&str; 8] = [
    "boot from pxe",
    "power on",
    "firmware: before DHCP",
    "firmware: before the loader",
    "firmware: before iPXE's DHCP",
    "firmware: before the boot script",
    "undercroft: found",
    "undercroft: registered",
];
const DEPLOY_STEPS: [&str; 6] = [
    "undercroft: chose",
    "image:",
    "undercroft: wrote",
    "power off",
    "boot from disk",
    "undercroft-demo: booted",
];
const CLEANING_STEPS: [&str; 3] = ["undercroft: wiping", "undercroft: wiped", "power off"];
const NODES: [&str; 3] = ["node0", "node1", "node2"];

fn state(site: &Site, node: &str) -> String {
    site.api("GET", &format!("/v1/nodes/{node}"), Value::Null).1["provision_state"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// Whether the stack's operation is over, which it must be in success. A deleted stack is not listed.
fn is_settled(site: &Site) -> bool {
    let stacks = site.json("stack list");
    let status = stacks[0]["stack_status"].as_str().unwrap_or_default();
    assert!(!status.ends_with("FAILED"), "{stacks:#}");
    !status.ends_with("IN_PROGRESS")
}

/// Kills the server at once and then at each step of each machine, until `done`. Gives those steps.
fn kill_at_every_step(site: &mut Site, done: impl Fn(&Site) -> bool) -> Vec<String> {
    let (mut steps, mut commands) = (Vec::new(), HashSet::new());
    site.kill();
    site.start();
    eventually("the work is done", || {
        let (over, mut held) = (done(site), false);
        for node in NODES {
            if let Some(command) = site.held(node, "bmc-held") {
                held = true;
                // The repeated step must get further.
                let is_new = commands.insert((node, command.clone(), site.switchings()[node]));
                if is_new {
                    site.kill();
                }
                site.release(node, "bmc-held");
                if is_new {
                    site.start();
                    steps.push(command);
                }
            }
            if let Some(step) = site.held(node, "held") {
                held = true;
                steps.extend(kill_at(site, node, &step).then_some(step));
            }
        }
        over && !held
    });
    println!("killed {} times", steps.len() + 1);
    steps
}

/// Whether it was the moment for that.
fn kill_at(site: &mut Site, node: &str, step: &str) -> bool {
    if step.ends_with(" again") {
        site.release(node, "held");
        return false;
    }
    // Until the server has recorded the power-on, this would be the same moment as that command's.
    let of_agent = step.starts_with("undercroft: ") || step.starts_with("image: ");
    if !of_agent && ["deploying", "cleaning"].contains(&&*state(site, node)) {
        return false;
    }
    site.kill();
    if step.starts_with("firmware: ") {
        // Firmware does not wait for a server, so no kill may come before its next stop.
        site.start();
        site.release(node, "held");
        eventually("the machine stops again", || site.held(node, "held").is_some());
    } else {
        site.release(node, "held");
        site.start();
    }
    true
}

#[track_caller]
fn assert_covers(steps: &[String], own: &[&str]) {
    for opening in NETBOOT_STEPS.iter().chain(own) {
        assert!(steps.iter().any(|step| step.starts_with(opening)), "no kill at {opening:?} in {steps:#?}");
    }
}

fn last_write(site: &Site, node: &str) -> SystemTime {
    site.disk(node).metadata().unwrap().modified().unwrap()
}

/// Runs `work`, after which each machine must have been through just what `expected` has for it.
#[track_caller]
fn expecting<T>(site: &mut Site, expected: [&[&str]; 3], work: impl FnOnce(&mut Site) -> T) -> T {
    let before =
        NODES.map(|node| (site.history(node).len(), site.commands(node).len(), last_write(site, node)));
    let outcome = work(site);
    for ((node, expected), (events, commands, written)) in NODES.into_iter().zip(expected).zip(before) {
        assert_eq!(last_write(site, node) == written, expected.is_empty(), "the disk of {node}");
        let history = site.history(node)[events..].join(", ");
        if !site.path(&format!("lab/faults/{node}.single-step")).exists() {
            // A kill that is not aimed may cost a boot, in which nothing is written.
            let history = if expected.is_empty() { history } else { history.replace("netboot, off, ", "") };
            assert_eq!(history, expected.join(", "), "{node}");
            continue;
        }
        assert_eq!(history, expected.join(", "), "{node}");
        let needed = expected.iter().flat_map(|event| match *event {
            "netboot" => &["boot from pxe", "power on"][..],
            "disk boot" => &["boot from disk", "power on"],
            "off" => &["power off"],
            _ => &[],
        });
        assert_eq!(site.commands(node)[commands..], Vec::from_iter(needed.copied()), "{node}");
    }
    outcome
}

/// Each server runs on a node of its own, and the addresses that they took are all that is reserved.
#[track_caller]
fn assert_holdings(site: &Site, nodes: &[&str]) {
    assert_eq!(Vec::from_iter(site.servers("s").into_values()), nodes);
    let taken = BTreeSet::from_iter(nodes.iter().map(|node| site.host(node).1));
    let reserved: Vec<String> =
        serde_json::from_value(site.json("network list")[0]["reserved"].take()).unwrap();
    assert_eq!((taken.len(), reserved.len()), (nodes.len(), nodes.len()));
    assert_eq!(taken, BTreeSet::from_iter(reserved));
    for node in NODES {
        assert_eq!(state(site, node), if nodes.contains(&node) { "active" } else { "available" });
    }
}

fn after_off(events: &[&'static str]) -> Vec<&'static str> {
    [&["off"], events].concat()
}

#[test]
#[ignore = "slow"]
fn full_a_node_is_deployed_and_cleaned_with_a_kill_at_every_step() {
    let mut site = Site::with_own_server(3, "");
    site.run("node deploy node2 --image small --yes").succeeded();
    site.hear("node2", "nothing to poll");
    NODES.iter().for_each(|node| site.single_step(node));
    let ask = |site: &Site, node: &str, target: &str| {
        let path = format!("/v1/nodes/{node}/states/provision");
        assert_eq!(site.api("PUT", &path, json!({"target": target})).0, 202);
    };

    // One has IPMI, and the other Redfish.
    for (index, node) in NODES.into_iter().take(2).enumerate() {
        let only = |events| std::array::from_fn(|other| if other == index { events } else { &[][..] });
        let image = json!([{"op": "add", "path": "/instance_info/image_source", "value": "large"}]);
        assert_eq!(site.api("PATCH", &format!("/v1/nodes/{node}"), image).0, 200);
        let steps = expecting(&mut site, only(&DEPLOY), |site| {
            ask(site, node, "active");
            kill_at_every_step(site, |site| site.this_boot(node).contains("nothing to poll"))
        });
        assert_covers(&steps, &DEPLOY_STEPS);
        assert_eq!(state(&site, node), "active");
        site.assert_runs_large_image(node);
        site.assert_fetched_once(node);

        let cleaning = after_off(&CLEANING);
        let only = std::array::from_fn(|other| if other == index { &cleaning[..] } else { &[] });
        let steps = expecting(&mut site, only, |site| {
            ask(site, node, "deleted");
            kill_at_every_step(site, |site| state(site, node) == "available")
        });
        assert_covers(&steps, &CLEANING_STEPS);
        assert!(site.is_blank(node));
    }
    assert_eq!(site.json("network list")[0]["reserved"], json!([site.host("node2").1]));
}

/// Creates a stack, grows it, rolls it to another image, shrinks it and deletes it. `finish` sees each through.
fn live_a_stacks_life(site: &mut Site, mut finish: impl FnMut(&mut Site)) {
    let (rebuild, cleaning) = (after_off(&DEPLOY), after_off(&CLEANING));
    let mut change = |site: &mut Site, command: &str, expected: [&[&str]; 3]| {
        expecting(site, expected, |site| {
            site.run(command).succeeded();
            finish(site);
        });
    };
    change(site, &create_computes(1, "large"), [&DEPLOY, &[], &[]]);
    assert_holdings(site, &NODES[..1]);
    site.assert_runs_large_image("node0");
    change(site, "stack update s --scale NovaCompute=3", [&[], &DEPLOY, &DEPLOY]);
    assert_holdings(site, &NODES);
    change(site, "stack update s --scale NovaCompute=2 --yes", [&[], &[], &cleaning]);
    assert_holdings(site, &NODES[..2]);
    change(site, "stack update s -P Image=small --yes", [&rebuild, &rebuild, &[]]);
    assert_holdings(site, &NODES[..2]);
    assert_eq!([site.booted("node0"), site.booted("node1")], ["small"; 2]);
    change(site, "stack delete s --yes", [&cleaning, &cleaning, &[]]);
    site.assert_all_free(&[]);
    assert!(NODES.iter().all(|node| site.is_blank(node)));
}

#[test]
#[ignore = "slow"]
fn full_a_stack_is_created_updated_and_deleted_with_a_kill_at_every_step() {
    let mut site = Site::with_own_server(3, "");
    NODES.iter().for_each(|node| site.single_step(node));
    let mut steps = Vec::new();
    live_a_stacks_life(&mut site, |site| steps.extend(kill_at_every_step(site, is_settled)));
    assert_covers(&steps, &[&DEPLOY_STEPS[..], &CLEANING_STEPS, &["undercroft-demo: metadata"]].concat());
}

/// These kills also land where no machine can see: within a commit, or between one and its answer.
#[test]
#[ignore = "slow"]
fn full_kills_at_any_moment_lose_no_acknowledged_write() {
    const MOST_PER_OPERATION: usize = 30;
    let mut site = Site::with_own_server(3, "[conductor]\nboot_timeout = 30");
    let (mut kills, mut acknowledged) = (0_u64, Vec::new());
    live_a_stacks_life(&mut site, |site| {
        for _ in 0..MOST_PER_OPERATION {
            kills += 1;
            std::thread::sleep(Duration::from_millis(kills * 37 % 200));
            let flavors = [0, 1, 2].map(|index| format!("f{kills}-{index}"));
            let mut writers = flavors.map(|name| (site.spawn(&format!("flavor create {name}")), name));
            // The kill follows the first answer closely, and may find the others under way.
            assert!(writers[0].0.wait().unwrap().success());
            site.kill();
            for (writer, name) in writers {
                acknowledged.extend((Ran::after(writer).code == Some(0)).then_some(json!(name)));
            }
            site.start();
            if is_settled(site) {
                break;
            }
        }
        eventually("the work is done", || is_settled(site));
    });
    let stored = site.column("flavor list", "name");
    println!("killed {kills} times; {} writes acknowledged, {} stored", acknowledged.len(), stored.len() - 1);
    assert!(acknowledged.iter().all(|name| stored.contains(name)));
}

#[test]
#[ignore = "slow"]
fn a_boot_that_finds_no_server_is_not_held_against_the_node() {
    let mut site = Site::with_own_server(1, "[conductor]\nboot_timeout = 20\nboot_attempts = 1");
    site.run(&format!("{} --wait", create_computes(1, "small"))).succeeded();
    site.forget_history("node0");
    site.single_step("node0");
    site.run("stack update s -P Image=large --yes").succeeded();
    site.step_to("node0", "firmware: before the boot script");
    site.kill();
    site.run_freely("node0");
    assert_eq!(site.booted("node0"), "small", "the firmware goes on to the disk");
    site.start();

    site.run("stack wait s").succeeded();
    assert_eq!(site.history("node0"), [&["off", "netboot", "off"][..], &DEPLOY].concat());
    site.assert_runs_large_image("node0");
}

#[test]
#[ignore = "slow"]
fn full_an_outage_may_be_longer_than_every_timeout() {
    let mut site =
        Site::with_own_server(3, "[conductor]\nboot_timeout = 60\nboot_attempts = 1\nagent_timeout = 60");
    for node in NODES {
        site.forget_history(node);
        site.single_step(node);
    }
    site.run(&format!("{} -P SignalTimeout=60", create_computes(3, "large"))).succeeded();
    std::thread::scope(|scope| {
        for (node, step) in NODES.into_iter().zip(["undercroft: found", "image:", "undercroft-demo: booted"])
        {
            let site = &site;
            scope.spawn(move || site.step_to(node, step));
        }
    });
    site.step_to("node2", "undercroft-demo: metadata");
    eventually("its clock runs", || state(&site, "node2") == "active");
    site.kill();
    NODES.iter().for_each(|node| site.run_freely(node));
    std::thread::sleep(Duration::from_secs(120));
    site.start();

    site.run("stack wait s").succeeded();
    for node in NODES {
        assert_eq!(site.history(node), DEPLOY, "{node}");
        site.assert_runs_large_image(node);
    }
    site.assert_fetched_once("node1");
    assert_holdings(&site, &NODES);
}

#[test]
#[ignore = "slow"]
fn the_warning_of_a_machine_that_may_still_run_outlives_a_kill() {
    let mut site = Site::with_own_server(3, "[conductor]\nbmc_timeout = 2");
    site.run(&format!("{} --wait", create_computes(2, "small"))).succeeded();
    site.run("lab fault node1 dead-bmc --dir lab").succeeded();
    site.single_step("node2");
    site.run("stack replace s NovaCompute1 --yes").succeeded();
    site.step_to("node2", "undercroft: chose");
    site.kill();
    site.run_freely("node2");
    site.start();
    let stack = site.json("stack wait s");
    assert!(
        stack["stack_status_reason"].as_str().unwrap().contains("node1 could not be powered off"),
        "{stack}"
    );
}
