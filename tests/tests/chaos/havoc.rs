//! Breaks servers and BMCs, mends them again, and keeps the advertised address on a server that is ready.

use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{Scope, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::Signal;
use undercroft_tests::{Cluster, eventually};

use crate::tally::Tally;
use crate::{SERVERS, machines};

/// After this long without a heartbeat, a server's work may be another's.
const LEASE: Duration = Duration::from_secs(10);
/// A BMC that is dead for longer than a step's three tries fails its node, as it should.
const BMC_FAULT_MS: std::ops::Range<u64> = 500..3500;
const BMC_FAULTS: [&str; 7] = [
    "dead-bmc",
    "ipmi-lossy",
    "ipmi-busy",
    "ipmi-strict-power",
    "redfish-flaky",
    "redfish-power-conflict",
    "redfish-tasks",
];

#[derive(Clone, Copy, Debug)]
enum Injury {
    Kill,
    Pause,
    /// Nothing passes the server's port.
    Partition,
    /// It still reaches the BMCs, the machines and its clients.
    DatabasePartition,
}

pub(crate) struct Havoc<'a> {
    cluster: &'a Cluster,
    tally: &'a Tally,
    /// Never empty, since there is one thread fewer to break servers than there are servers.
    sound: Mutex<Vec<usize>>,
    ended: AtomicBool,
    began: Instant,
}

impl<'a> Havoc<'a> {
    pub(crate) fn new(cluster: &'a Cluster, tally: &'a Tally) -> Self {
        let sound = Mutex::new((0..SERVERS).collect());
        Self { cluster, tally, sound, ended: false.into(), began: Instant::now() }
    }

    /// Its threads mend what they broke, and stop after [`Self::end`].
    pub(crate) fn start<'s>(&'s self, scope: &'s Scope<'s, '_>, rng: &mut Rng) {
        for (thread, mut rng) in (1..SERVERS).map(|thread| (thread, rng.fork())) {
            scope.spawn(move || {
                // Every run tests the lease, while the first deploys are under way.
                if thread == 1 {
                    self.injure(Injury::DatabasePartition, LEASE * 2, &mut rng);
                }
                self.repeat(|| self.break_a_server(&mut rng));
            });
        }
        let (mut rng, mut holder) = (rng.fork(), 0);
        scope.spawn(move || self.repeat(|| self.break_bmcs(&mut rng)));
        scope.spawn(move || self.repeat(|| self.keep_address(&mut holder)));
    }

    pub(crate) fn end(&self) {
        self.ended.store(true, Ordering::Relaxed);
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Relaxed)
    }

    pub(crate) fn a_sound_server(&self) -> usize {
        *fastrand::choice(&*self.sound.lock().unwrap()).unwrap()
    }

    fn repeat(&self, mut work: impl FnMut()) {
        while !self.has_ended() {
            work();
        }
    }

    /// Does what keepalived would.
    fn keep_address(&self, holder: &mut usize) {
        sleep(Duration::from_secs(1));
        if !self.cluster.is_ready(*holder) {
            *holder = self.a_sound_server();
            self.cluster.float_to(*holder);
            self.tally.add("moves of the address", 1);
        }
    }

    fn break_a_server(&self, rng: &mut Rng) {
        let injury =
            rng.choice([Injury::Kill, Injury::Pause, Injury::Partition, Injury::DatabasePartition]).unwrap();
        // Some end within the lease, and some well after it.
        let lasting = Duration::from_millis(rng.u64(1000..20_000));
        self.injure(injury, lasting, rng);
    }

    /// Waits a while, strikes a sound server, and returns when that is ready again.
    fn injure(&self, injury: Injury, lasting: Duration, rng: &mut Rng) {
        sleep(Duration::from_millis(rng.u64(2000..14_000)));
        let host = {
            let mut sound = self.sound.lock().unwrap();
            // How many numbers a shuffle draws depends on timing.
            rng.fork().shuffle(&mut sound);
            sound.pop().unwrap()
        };
        let (cluster, name) = (self.cluster, &self.cluster.hosts[host].name);
        assert!(cluster.is_running(host), "{name} has ended by itself");
        println!("  {:5.1} s: {injury:?} of {name} for {lasting:.1?}", self.began.elapsed().as_secs_f32());

        let mut stale = 0;
        match injury {
            Injury::Kill => {
                self.tally.add("kills", 1);
                cluster.signal(host, Signal::KILL);
                sleep(lasting);
                cluster.start_server(host);
            }
            Injury::Pause => {
                self.tally.add("pauses", 1);
                cluster.signal(host, Signal::STOP);
                sleep(lasting);
                cluster.signal(host, Signal::CONT);
            }
            Injury::Partition => {
                self.tally.add("partitions", 1);
                stale = self.partition(name, ["", ""], lasting);
            }
            Injury::DatabasePartition => {
                self.tally.add("partitions from the database", 1);
                stale = self.partition(name, ["tcp dport 5432", "tcp sport 5432"], lasting);
            }
        }
        assert_eq!(stale, 0, "{name} sent packets to BMCs after its lease had run out");
        eventually(&format!("{name} is ready again"), || {
            assert!(cluster.is_running(host), "{name} has ended by itself");
            cluster.is_ready(host)
        });
        self.sound.lock().unwrap().push(host);
    }

    /// Drops the matching packets from and to a server. Counts those with data that it sends to a BMC after its lease.
    fn partition(&self, name: &str, [from, to]: [&str; 2], lasting: Duration) -> u64 {
        let nft = |command: String| self.cluster.nft(&command);
        nft(format!(
            "table bridge {name} {{ counter stale {{}}; \
             chain sent {{ type filter hook prerouting priority 0; iifname {name} {from} drop; }}; \
             chain received {{ type filter hook postrouting priority 0; oifname {name} {to} drop; }}; }}"
        ));
        sleep(lasting.min(LEASE));
        for data in ["meta l4proto udp", "tcp flags & psh == psh"].iter().filter(|_| lasting > LEASE) {
            nft(format!(
                "insert rule bridge {name} sent iifname {name} ip daddr 127.0.0.1 {data} counter name stale"
            ));
        }
        sleep(lasting.saturating_sub(LEASE));
        let counted = nft(format!("list counter bridge {name} stale")).json();
        nft(format!("delete table bridge {name}"));
        counted["nftables"][1]["counter"]["packets"].as_u64().unwrap()
    }

    /// A tenth of them at once.
    fn break_bmcs(&self, rng: &mut Rng) {
        let site = &self.cluster.site;
        let listed: serde_json::Value = serde_json::from_str(&site.read("lab/instackenv.json")).unwrap();
        let mut files = Vec::new();
        for (node, entry) in machines().zip(listed["nodes"].as_array().unwrap()) {
            let protocol = entry["pm_type"].as_str().unwrap();
            let fitting =
                BMC_FAULTS.iter().filter(|fault| fault.starts_with(protocol) || fault.ends_with("bmc"));
            let fault = rng.choice(Vec::from_iter(fitting)).unwrap();
            files.extend((rng.u8(..10) == 0).then(|| site.path(&format!("lab/faults/{node}.{fault}"))));
        }
        self.tally.add("BMC faults", files.len());
        files.iter().for_each(|file| fs::write(file, "").unwrap());
        sleep(Duration::from_millis(rng.u64(BMC_FAULT_MS)));
        files.iter().for_each(|file| fs::remove_file(file).unwrap());
        // So that one BMC's faults do not run together.
        sleep(Duration::from_millis(BMC_FAULT_MS.end));
    }
}
