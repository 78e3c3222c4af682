//! Planning and deploying other people's templates on simulated machines.

use std::fs::File;
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use undercroft_tests::{Ran, Site, project};

use crate::http::Api;
use crate::measure::Target::{AtLeast, AtMost};
use crate::measure::{RUNS, cpu_seconds, judge, medians, megabytes, percentile, seconds, sh, show};
use crate::{corpus, python_peer};

const OVERCLOUD: [&str; 3] = ["overcloud-source.yaml", "swift-source.yaml", "ssl-source.yaml"];
/// A twentieth of a real machine's times: 180 s of firmware, 30 s for a kernel, and 120 s for an image of 1.5 MiB.
const PACE: &str = "post=9,startup=1.5,link=256";
const NOISE: u64 = 1536 << 10;

fn lab(computes: usize) -> Site {
    Site::lab(&format!("--machines sim --nodes {}", computes + 1))
}

/// Runs a command on TripleO's overcloud, whose files each follow `flag`.
fn on_overcloud(site: &Site, command: &str, flag: &str, computes: usize) -> Ran {
    let files = OVERCLOUD.map(|file| format!("{flag} {file}")).join(" ");
    let mut command = site.command(&format!("{command} {files} --scale NovaCompute={computes}"));
    Ran::from(command.current_dir(corpus("templates/scaled-control"))).succeeded()
}

pub(crate) fn plan() {
    let (small, large) = (lab(1000), lab(10_000));
    small.write("merged.yaml", on_overcloud(&small, "template merge", "", 1000).stdout);
    let plan = |site, computes| seconds(|| on_overcloud(site, "stack plan s", "-t", computes));
    let [heat, thousand, ten_thousand] = medians(RUNS, || {
        let mut parse = small.program(python_peer("python"));
        let parsed = Ran::from(parse.args([&project("tests/benches/peers/heat_parse.py"), "merged.yaml"]));
        [parsed.succeeded().stdout.trim().parse().unwrap(), plan(&small, 1000), plan(&large, 10_000)]
    });
    show("Heat parses the merged template of 1,000", heat, "s");
    show("Undercroft merges, checks and plans 1,000", thousand, "s");
    show("and 10,000", ten_thousand, "s");
    judge("Heat's time, to ours", heat / thousand, "times", AtLeast(10.0));
    judge("10,000, to 1,000", ten_thousand / thousand, "times", AtMost(12.0));
}

/// The first size is run three times, and any other once.
pub(crate) fn deploy(sizes: &[usize]) {
    let mut first = None;
    for &computes in sizes {
        let [time, cpu, memory, slow] =
            medians(if first.is_none() { RUNS } else { 1 }, || deploy_once(computes));
        let machines = format!("{} machines", computes + 1);
        match *first.get_or_insert((computes, time)) {
            (size, _) if size == computes => judge(&machines, time, "s", AtMost(60.0)),
            (size, base) => {
                show(&machines, time, "s");
                judge(&format!("  to {}", size + 1), time / base, "times", AtMost(12.0));
            }
        }
        show("  the server's processor time", cpu, "s");
        judge("  the server's peak memory", memory, "MB", AtMost(1000.0));
        judge("  API reads meanwhile, at the 99th percentile", slow * 1e3, "ms", AtMost(100.0));
    }
}

fn deploy_once(computes: usize) -> [f64; 4] {
    let (site, done) = (lab(computes), AtomicBool::new(false));
    let server =
        sh(&format!("pgrep --full '[s]erve --config {}'", site.path("lab").display())).parse().unwrap();
    let (api, before) = (Api::new(&site.url, &site.token), cpu_seconds(server));
    let read = || {
        sleep(Duration::from_millis(50));
        let node = format!("/v1/nodes/node{}", fastrand::usize(..=computes));
        let path =
            fastrand::choice([&node, &node, "/v1/nodes?limit=50", "/orchestration/v1/admin/stacks"]).unwrap();
        (!done.load(Ordering::Relaxed)).then(|| seconds(|| api.get(path)))
    };
    let (time, reads) = scope(|scope| {
        let reads = scope.spawn(|| Vec::from_iter(std::iter::from_fn(read)));
        let time = scope
            .spawn(|| seconds(|| on_overcloud(&site, "stack create s --wait --timeout 60", "-t", computes)))
            .join();
        done.store(true, Ordering::Relaxed);
        (time.unwrap(), reads.join().unwrap())
    });
    [time, cpu_seconds(server) - before, megabytes(server, "status", "VmHWM:"), percentile(reads, 0.99)]
}

/// Once each, since the machines' fixed times leave little to vary.
pub(crate) fn chain() {
    let create = |write_early: bool| {
        let options = format!("--machine all:{PACE} --set stacks.write_early={write_early}");
        let site = Site::lab(&format!("--machines sim --nodes 17 --disk 12 {options}"));
        let dir = corpus("templates/mcp-k8s");
        site.supply_what_mcp_names(&dir, |name| {
            site.run(&format!("lab image {name} {name}.img --machines sim")).succeeded();
            let mut image = File::options().append(true).open(site.path(&format!("{name}.img"))).unwrap();
            std::io::copy(&mut File::open("/dev/urandom").unwrap().take(NOISE), &mut image).unwrap();
            site.run(&format!("image import {name} {name}.img")).succeeded();
        });
        let sources = "-t heat-cicd-k8s-genie/underlay.hot -e _heat_environments/eu-cloud.env";
        let mut create =
            site.command(&format!("stack create s --wait {sources} -P env_name=genie -P mcp_version=2019"));
        seconds(|| Ran::from(create.current_dir(dir)).succeeded())
    };
    let (early, in_order) = (create(true), create(false));
    show("mcp-k8s, written early", early, "s");
    show("written in dependency order", in_order, "s");
    judge("ratio", early / in_order, "times", AtMost(0.5));
}
