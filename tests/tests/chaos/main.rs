//! Three servers are killed, paused and cut off at random while they install 200 machines, which are then asked what
//! they went through. A seed fixes the stacks' lives and the faults, but not where a fault finds the work.
#![cfg(test)]

mod havoc;
mod ledger;
mod life;
mod operator;
mod tally;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::thread;
use std::time::Instant;

use fastrand::Rng;
use serde_json::json;
use undercroft_tests::{Cluster, Ran};

use self::havoc::Havoc;
use self::ledger::Ledger;
use self::life::{IMAGES, Life, Shape};
use self::operator::Operator;
use self::tally::Tally;

const NODES: usize = 200;
const SERVERS: usize = 3;
const STACKS: usize = 4;
/// The most servers in a stack, unless the run is a full one.
const FEW: usize = 10;
/// The servers of one more stack, which only runs throughout.
const BYSTANDERS: usize = 8;
/// A sim machine boots in a second, so one that lost its boot to a fault need not be given minutes.
const SETTINGS: &str = "conductor = { boot_timeout = 45, boot_attempts = 6, power_sync_interval = 10 }";

fn machines() -> impl Iterator<Item = String> {
    (0..NODES).map(|index| format!("node{index}"))
}

#[test]
#[ignore = "run it with `cargo xtask chaos`"]
fn the_machines_go_through_what_was_asked_and_nothing_else() {
    let seeds = std::env::var("UNDERCROFT_SEEDS").unwrap_or_default();
    let seeds = Some(seeds.as_str()).filter(|seeds| !seeds.is_empty()).unwrap_or("1");
    let (totals, mut failed) = (Tally::default(), Vec::new());
    for seed in seeds.split(' ').map(|seed| seed.parse::<u64>().unwrap()) {
        let (began, tally) = (Instant::now(), Tally::default());
        let cluster = Cluster::start(&format!("--nodes {NODES}"), SETTINGS, &["['']"; SERVERS]);
        if catch_unwind(AssertUnwindSafe(|| run(&cluster, seed, &tally))).is_err() {
            keep_logs(&cluster, seed);
            failed.push(seed);
        }
        println!("seed {seed}, {} s: {tally}", began.elapsed().as_secs());
        totals.absorb(&tally);
    }
    println!("in all: {totals}");
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

fn run(cluster: &Cluster, seed: u64, tally: &Tally) {
    let began = Instant::now();
    prepare(cluster);
    println!("seed {seed}: the nodes are available after {} s", began.elapsed().as_secs());
    let mut rng = Rng::with_seed(seed);
    let most =
        if std::env::var_os("UNDERCROFT_FULL").is_some() { (NODES - BYSTANDERS) / STACKS } else { FEW };
    let mut lives = Vec::from_iter((0..STACKS).map(|index| Life::draw(format!("s{index}"), most, &mut rng)));
    let havoc = Havoc::new(cluster, tally);
    let operator = Operator { cluster, havoc: &havoc, tally };

    let still = Life { stack: "still".into(), shapes: vec![Shape { servers: BYSTANDERS, image: IMAGES[0] }] };
    operator.take_shape(&still, 0);

    let acknowledged = thread::scope(|scope| {
        havoc.start(scope, &mut rng);
        let writer = scope.spawn(|| operator.keep_writing());
        let living = Vec::from_iter(lives.iter().map(|life| scope.spawn(|| operator.live(life))));
        let failures = living.into_iter().filter_map(|thread| thread.join().err()).count();
        havoc.end();
        assert_eq!(failures, 0, "not every stack lived its life");
        writer.join().unwrap()
    });

    operator.delete(&still);
    lives.push(still);
    judge_machines(cluster, &lives, tally);
    for host in 0..SERVERS {
        judge_records(cluster, host, &acknowledged);
    }
}

/// Available nodes, whose consoles are empty, and the images.
fn prepare(cluster: &Cluster) {
    // The disks are new, and need no cleaning yet.
    let list = cluster.site.read("lab/instackenv.json");
    cluster.site.write("nodes.json", list.replace(r#""name":"#, r#""automated_clean": false, "name":"#));
    cluster.run(0, "node import nodes.json --provide --yes").succeeded();
    cluster.run(1, "node set --all --automated-clean true").succeeded();
    for image in IMAGES {
        cluster.site.run(&format!("lab image {image} {image}.img --machines sim")).succeeded();
        cluster.run(0, &format!("image import {image} {image}.img")).succeeded();
    }
    machines().for_each(|node| cluster.site.forget_history(&node));
}

/// Each server of each stack had one machine, which was written once for each of its images, and then wiped.
fn judge_machines(cluster: &Cluster, lives: &[Life], tally: &Tally) {
    let mut found = Vec::new();
    for node in machines() {
        let ledger = Ledger::of(&cluster.site, &node);
        assert!(ledger.current.is_none() && !ledger.is_on, "{node} was not wiped and left off: {ledger:?}");
        assert!(ledger.lost_boots == 0 || !ledger.ended.is_empty(), "{node} was booted for nobody");
        assert!(cluster.site.is_blank(&node), "the disk of {node} is not blank");
        tally.add("images written", ledger.ended.iter().map(|tenancy| tenancy.images.len()).sum());
        tally.add("wipes", ledger.ended.len());
        tally.add("boots lost", ledger.lost_boots);
        found.extend(ledger.ended);
    }
    let mut missing = Vec::from_iter(lives.iter().flat_map(Life::tenancies));
    found.retain(|one| missing.iter().position(|asked| asked == one).map(|at| missing.remove(at)).is_none());
    assert!(found.is_empty() && missing.is_empty(), "never asked for: {found:#?}\nnever done: {missing:#?}");
}

/// Nothing is still held, and nothing that was acknowledged is missing.
fn judge_records(cluster: &Cluster, host: usize, flavors: &[String]) {
    for node in cluster.json(host, "node list").as_array().unwrap() {
        assert!(node["provision_state"] == "available" && node["maintenance"] == false, "{node}");
        assert!(node["instance_uuid"].is_null(), "{node}");
    }
    assert_eq!(cluster.json(host, "network list")[0]["reserved"], json!([]), "addresses have leaked");
    assert_eq!(cluster.json(host, "stack list"), json!([]));
    let stored = cluster.json(host, "flavor list");
    for name in flavors {
        assert!(stored.as_array().unwrap().iter().any(|flavor| flavor["name"] == **name), "{name} was lost");
    }
}

fn keep_logs(cluster: &Cluster, seed: u64) {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("chaos-{seed}"));
    let _ = std::fs::remove_dir_all(&dir);
    std::fs::create_dir_all(&dir).unwrap();
    let logs = cluster.hosts.iter().map(|host| format!("{}.log", host.name));
    Ran::from(cluster.site.program("cp").args(["-r", "lab/consoles"]).args(logs).arg(&dir)).succeeded();
    println!("the consoles and the servers' logs are in {}", dir.display());
}
