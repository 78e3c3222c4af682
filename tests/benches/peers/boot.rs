//! From power-on until a BIOS machine under QEMU has its kernel.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use undercroft_tests::{Site, eventually};

use crate::measure::Target::AtLeast;
use crate::measure::{Daemon, RUNS, judge, medians, sh_in, show};

const LAB: &str = "--nodes 1 --firmware bios --bmc ipmi";
/// A reservation, the loader for firmware that is not iPXE, and the script for iPXE.
const DNSMASQ: &str = "--conf-file=/dev/null --keep-in-foreground --pid-file= --port=0 --leasefile-ro \
    --interface=ctlplane --bind-interfaces --dhcp-range=198.18.0.0,static,255.255.0.0 --dhcp-match=set:ipxe,175 \
    --enable-tftp --dhcp-boot=tag:!ipxe,undionly.kpxe --dhcp-boot=tag:ipxe,http://198.18.0.1:8080/boot.ipxe";

pub(crate) fn run() {
    let [ours, theirs] = medians(RUNS, || [ours(), theirs()]);
    show("Undercroft", ours, "s");
    show("dnsmasq and nginx", theirs, "s");
    judge("ratio", theirs / ours, "times", AtLeast(5.0));
}

fn powered_on(site: &Site) -> Timestamp {
    for _ in 0..60_000 {
        if site.console("node0").contains("[lab] power on") {
            return Timestamp::now();
        }
        sleep(Duration::from_millis(2));
    }
    panic!("the machine stays off");
}

fn ours() -> f64 {
    let site = Site::lab(LAB);
    let mut deploy = site.spawn("node deploy node0 --image overcloud-compute --yes");
    let (began, mut fetched) = (powered_on(&site), None);
    eventually("it has the kernel", || {
        // Looking often would slow the machine down.
        sleep(Duration::from_secs(5));
        let events = site.json("node timeline node0");
        let event = events.as_array().unwrap().iter().find(|event| event["mark"] == "kernel");
        fetched = event.map(|event| event["at"].as_str().unwrap().parse::<Timestamp>().unwrap());
        fetched.is_some()
    });
    deploy.kill().and_then(|()| deploy.wait()).unwrap();
    fetched.unwrap().duration_since(began).as_secs_f64()
}

fn theirs() -> f64 {
    let site = Site::rack(LAB);
    site.run("ramdisk build --data-dir data").succeeded();
    site.write("data/boot/boot.ipxe", "#!ipxe\nkernel vmlinuz\ninitrd initramfs\nboot\n");
    let listed: Value = serde_json::from_str(&site.read("lab/instackenv.json")).unwrap();
    let (node, dir) = (&listed["nodes"][0], site.path("data/boot"));
    let mut dnsmasq = site.program("dnsmasq");
    dnsmasq
        .args(DNSMASQ.split_whitespace())
        .arg(format!("--dhcp-host={},198.18.0.10", node["mac"][0].as_str().unwrap()));
    let _servers = (
        Daemon::start(dnsmasq.arg("--user=root").arg("--tftp-root").arg(&dir)),
        nginx(&site, "198.18.0.1:8080", "data/boot"),
    );

    let ipmitool = format!(
        "ipmitool -I lanplus -C 17 -H 127.0.0.1 -p {} -U admin -P {}",
        node["pm_port"], node["pm_password"]
    );
    sh_in(&site, &format!("{ipmitool} chassis bootdev pxe"));
    let _on = Daemon::start(site.program("sh").args(["-c", &format!("{ipmitool} power on")]));
    let (began, mut fetched) = (powered_on(&site), None);
    eventually("it has the kernel", || {
        fetched = site
            .read("access.log")
            .lines()
            .find_map(|line| line.strip_suffix(" /vmlinuz")?.parse::<f64>().ok());
        fetched.is_some()
    });
    fetched.unwrap() - began.as_millisecond() as f64 / 1e3
}

/// Serves a folder of the site's, and logs when each answer has been sent.
pub(crate) fn nginx(site: &Site, listen: &str, root: &str) -> Daemon {
    // Its own folders exist only where it is installed.
    let kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let folders = kinds.map(|kind| format!("{kind}_temp_path nginx.tmp;")).join(" ");
    let config = format!(
        "daemon off; user root; pid nginx.pid; error_log stderr; worker_processes auto; events {{}}\n\
         http {{ log_format sent '$msec $uri'; access_log access.log sent; sendfile on; {folders} \
         server {{ listen {listen}; root {root}; }} }}"
    );
    fs::write(site.path("nginx.conf"), config).unwrap();
    let mut server = Daemon::start(site.program("nginx").args(["-c", "nginx.conf", "-p"]).arg(site.path("")));
    eventually("nginx runs", || site.read("nginx.pid").trim() == server.pid().to_string());
    server
}
