//! Whole DHCP exchanges for 10,000 reserved MACs, as `perfdhcp` relays them.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;
use undercroft_tests::{Ran, Site};

use crate::measure::Target::AtLeast;
use crate::measure::{Daemon, RUNS, cpu_seconds, judge, medians, show};
use crate::network::{Clients, NODES, SERVER, address, booting_site, mac};

const SECONDS: u32 = 2;
/// The rate doubles from here for as long as a server keeps up. One that is flooded drops half of each exchange.
const FIRST_RATE: f64 = 500.0;

pub(crate) fn run() {
    let clients = Clients::cable();
    let mut site = booting_site();
    configure_peers(&site);
    let peer = |command: &mut Command| {
        let mut daemon = Daemon::start(command);
        sleep(Duration::from_secs(3));
        fastest(&clients, daemon.pid())
    };
    let [ours, our_cpu, kea, kea_cpu, dnsmasq, dnsmasq_cpu] = medians(RUNS, || {
        site.restart();
        let ours = fastest(&clients, site.server_pid());
        site.stop();
        let mut kea = site.program("kea-dhcp4");
        kea.args(["-c", "kea.json"]).env("KEA_PIDFILE_DIR", ".").env("KEA_LOCKFILE_DIR", ".");
        let (kea, dnsmasq) = (peer(&mut kea), peer(site.program("dnsmasq").arg("--conf-file=dnsmasq.conf")));
        [ours, kea, dnsmasq].concat().try_into().unwrap()
    });
    for (name, rate, cpu) in
        [("Undercroft", ours, our_cpu), ("Kea", kea, kea_cpu), ("dnsmasq", dnsmasq, dnsmasq_cpu)]
    {
        show(&format!("{name}: exchanges"), rate, "a second");
        show(&format!("{name}: processor time for each"), cpu * 1e6, "µs");
    }
    judge("rate, to Kea's", ours / kea, "times", AtLeast(2.0));
    judge("Kea's processor time, to ours", kea_cpu / our_cpu, "times", AtLeast(2.0));
    show("rate, to dnsmasq's", ours / dnsmasq, "times");
}

/// The highest rate that was reached, and the processor seconds for each exchange at that rate.
fn fastest(clients: &Clients, server: u32) -> [f64; 2] {
    let mut best = [0.0; 2];
    for offered in (0..10).map(|doublings| FIRST_RATE * f64::from(1 << doublings)) {
        let arguments =
            format!("-4 -l client -R {NODES} -b mac={} -r {offered} -p {SECONDS} {SERVER}", mac(0));
        let before = cpu_seconds(server);
        let report = Ran::from(clients.command("perfdhcp").args(arguments.split(' ')));
        let rate = report.stdout.lines().find_map(|line| line.strip_prefix("Rate: ")?.split(' ').next());
        let rate: f64 = rate.unwrap_or_else(|| panic!("{report:?}")).parse().unwrap();
        // Whatever the server stores after answering counts too.
        sleep(Duration::from_secs(1));
        if rate > best[0] {
            best = [rate, (cpu_seconds(server) - before) / rate / f64::from(SECONDS)];
        }
        if rate < offered * 0.8 {
            break;
        }
    }
    assert!(best[0] > 0.0, "a server answered nothing");
    best
}

fn configure_peers(site: &Site) {
    let reservation = |index| json!({"hw-address": mac(index), "ip-address": address(index).to_string()});
    let kea = json!({"Dhcp4": {
        "interfaces-config": {"interfaces": ["ctlplane"], "dhcp-socket-type": "udp"},
        "lease-database": {"type": "memfile", "name": site.path("kea.leases")},
        "host-reservation-identifiers": ["hw-address"],
        "subnet4": [{"id": 1, "subnet": "198.18.0.0/16", "reservations": Vec::from_iter((0..NODES).map(reservation))}],
        "loggers": [{"name": "kea-dhcp4", "severity": "WARN"}],
    }});
    site.write("kea.json", kea.to_string());
    let hosts =
        String::from_iter((0..NODES).map(|index| format!("dhcp-host={},{}\n", mac(index), address(index))));
    let settings = format!(
        "keep-in-foreground\nuser=root\npid-file=\nport=0\ninterface=ctlplane\nbind-interfaces\nquiet-dhcp\nno-ping\n\
         dhcp-range=198.18.0.0,static,255.255.0.0\ndhcp-lease-max=20000\ndhcp-leasefile={}\n",
        site.path("dnsmasq.leases").display()
    );
    site.write("dnsmasq.conf", settings + &hosts);
}
