//! Runs the agent's loop against a mock server, with files for disks.
#![cfg(test)]

mod cleaning;
mod mock;
mod real_disks;
mod rebuild;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::http::StatusCode;
use mock::Script;
use tokio::sync::mpsc;
use undercroft_agent::{Error, Machine};
use undercroft_image::ChunkStore;
use undercroft_model::agent::{BootParams, Deploy, LogLine, Order, Status, Task, Then, Wipe};
use undercroft_model::{Digest, Disk, Hardware};
use uuid::Uuid;

const DISK_BYTES: usize = 20 << 20;

struct Bench {
    dir: tempfile::TempDir,
    store: ChunkStore,
    image: Digest,
    script: Arc<Mutex<Script>>,
}

impl Bench {
    fn new() -> Self {
        Self::with_image("sgdisk -n1:2048:+4M image; seq 100000 | dd of=image bs=1M seek=2 conv=notrunc")
    }

    fn with_image(script: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        sh(dir.path(), &format!("truncate -s 6M image; {script}"));
        for disk in ["a", "b"] {
            fs::write(dir.path().join(disk), vec![0xa5; DISK_BYTES]).unwrap();
        }
        let store = ChunkStore::open(&dir.path().join("store")).unwrap();
        let image = store.import(&dir.path().join("image")).unwrap().digest;
        Self { dir, store, image, script: Arc::default() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    fn deploy(&self, epoch: i64, serial: &str) -> Order {
        Order { id: Uuid::new_v4(), epoch, task: Task::Deploy(self.task(serial)), then: Then::Wait }
    }

    fn task(&self, serial: &str) -> Deploy {
        let root_device = BTreeMap::from([("serial".into(), serial.into())]);
        let config_drive = BTreeMap::from([("openstack/latest/user_data".into(), "hello".into())]);
        Deploy { root_device, config_drive, ..Deploy::of(self.image) }
    }

    fn serve(&self, owns_key: bool) -> BootParams {
        mock::serve(self.script.clone(), self.store.clone(), owns_key)
    }

    fn disks(&self) -> [Disk; 2] {
        ["a", "b"].map(|name| Disk {
            name: self.path(name).display().to_string(),
            bytes: DISK_BYTES as u64,
            serial: Some(name.into()),
            ..Disk::default()
        })
    }

    fn machine(&self) -> Machine {
        machine_with(&self.disks())
    }

    /// Serves the orders, and returns the reports as lines.
    async fn run(&self, orders: impl IntoIterator<Item = Order>) -> Vec<String> {
        self.run_on(self.machine(), orders).await
    }

    async fn run_on(&self, machine: Machine, orders: impl IntoIterator<Item = Order>) -> Vec<String> {
        self.script().orders.extend(orders);
        // Spawned as a simulated machine would be, which needs the future to be `Send`.
        let end = tokio::spawn(undercroft_agent::run(self.serve(true), machine)).await.unwrap();
        assert!(matches!(end, Ok(Then::Wait)), "{end:?}");
        self.reports()
    }

    /// A machine that has `counts` disks: at registration, and then at each scan.
    fn changing(&self, counts: &[usize], patience: Duration) -> Machine {
        let (all, later) = (self.disks(), Mutex::new(Vec::from(&counts[1..]).into_iter()));
        let machine = machine_with(&all[..counts[0]]);
        machine.with_scan(move || all[..later.lock().unwrap().next().unwrap()].to_vec(), patience)
    }

    async fn run_with_disks(&self, order: Order, counts: &[usize]) -> Vec<String> {
        self.run_on(self.changing(counts, Duration::ZERO), [order]).await
    }

    fn reports(&self) -> Vec<String> {
        let reports = std::mem::take(&mut self.script().reports);
        let line = |status| match status {
            Status::Step { message } => format!("step {message}"),
            Status::Done { message } => format!("done {message}"),
            Status::Failed { message, fault: None, .. } => format!("failed {message}"),
            Status::Failed { message, fault: Some(fault), .. } => format!("{fault} fault {message}"),
            Status::Log { lines } => format!("log {}", lines[0].text),
            _ => unreachable!("the mock keeps these apart"),
        };
        let dir = format!("{}/", self.dir.path().display());
        reports.into_iter().map(|report| line(report.status).replace(&dir, "")).collect()
    }

    fn untouched(&self, disk: &str) -> bool {
        fs::read(self.path(disk)).unwrap() == vec![0xa5; DISK_BYTES]
    }
}

fn wipe(epoch: i64) -> Order {
    Order { id: Uuid::new_v4(), epoch, task: Task::Wipe(Wipe::default()), then: Then::Wait }
}

fn order(task: Task) -> [Order; 1] {
    [Order { task, ..wipe(1) }]
}

fn machine_with(disks: &[Disk]) -> Machine {
    Machine::new(
        Hardware { disks: disks.to_vec(), ..Hardware::default() },
        Arc::new(|line| println!("{line}")),
    )
}

fn sh(dir: &Path, script: &str) {
    let script = format!("PATH=$PATH:/usr/sbin:/sbin; {script}");
    let output = Command::new("sh").args(["-ec", &script]).current_dir(dir).output().unwrap();
    assert!(output.status.success(), "needs gdisk, dosfstools and mtools: {output:?}");
}

#[tokio::test]
async fn an_order_is_carried_out_once_and_an_older_one_never() {
    let bench = Bench::new();
    bench.script().register_faults.extend([StatusCode::NOT_FOUND, StatusCode::SERVICE_UNAVAILABLE]);
    let order = bench.deploy(2, "b");
    let reports = bench.run([order.clone(), Order { epoch: 3, ..order }, wipe(2)]).await;

    let chose = "step chose b (20 MiB, not rotational, serial b): it alone matches the root device hints serial=\"b\"";
    let done = "done wrote 6 MiB and the config drive to b";
    assert_eq!(reports, [chose, done, done]);
    assert!(bench.untouched("a"));
    let (disk, image) = (fs::read(bench.path("b")).unwrap(), fs::read(bench.path("image")).unwrap());
    assert!(disk[1 << 20..6 << 20] == image[1 << 20..]);
    assert_eq!(
        undercroft_disk::read_config_drive(&bench.path("b")).unwrap()["openstack/latest/user_data"],
        "hello"
    );

    let registrations = &bench.script().registrations;
    assert_eq!(registrations.len(), 3);
    assert!(
        registrations
            .iter()
            .all(|(peer, r)| peer.ip() == mock::NODE && r.boot_id == registrations[0].1.boot_id)
    );
}

#[tokio::test]
async fn a_corrupt_chunk_fails_the_deploy_and_leaves_no_table() {
    let bench = Bench::new();
    let digest = Digest::of(&fs::read(bench.path("image")).unwrap()[2 << 20..3 << 20]);
    fs::write(bench.store.chunk_path(digest), zstd::bulk::compress(&vec![1; 1 << 20], 1).unwrap()).unwrap();
    let reports = bench.run([bench.deploy(1, "a")]).await;
    assert!(reports[1].starts_with(&format!("failed cannot fetch chunk {digest}")), "{reports:?}");
    assert_eq!(fs::read(bench.path("a")).unwrap()[..4096], [0; 4096]);
}

#[tokio::test]
async fn a_bad_hint_a_changed_manifest_or_a_withdrawn_order_writes_nothing() {
    let bench = Bench::new();
    let reports = bench.run([bench.deploy(1, "c")]).await;
    assert!(reports[0].starts_with("disk fault") && reports[0].contains("serial b"), "{reports:?}");

    bench.script().refuse_reports = true;
    let reports = bench.run([bench.deploy(1, "a")]).await;
    assert!(reports[1].contains("status 409"), "{reports:?}");
    bench.script().refuse_reports = false;

    let path = bench.store.manifest_path(bench.image);
    fs::write(&path, fs::read_to_string(&path).unwrap() + " ").unwrap();
    let reports = bench.run([bench.deploy(1, "a")]).await;
    assert!(reports[0].contains("does not match its hash"), "{reports:?}");
    assert!(bench.untouched("a") && bench.untouched("b"));
}

#[tokio::test]
async fn a_wipe_goes_on_past_a_broken_disk_and_then_fails() {
    let bench = Bench::new();
    assert_eq!(bench.run([wipe(1)]).await[2], "done wiped the metadata of a, b");

    fs::remove_file(bench.path("a")).unwrap();
    fs::write(bench.path("b"), vec![0xa5; DISK_BYTES]).unwrap();
    let reports = bench.run([wipe(1)]).await;
    assert!(reports[1].starts_with("disk fault not every disk was wiped: cannot open a"), "{reports:?}");
    assert_eq!(fs::read(bench.path("b")).unwrap()[..4096], [0; 4096]);
}

#[tokio::test]
async fn a_hinted_disk_that_is_late_is_waited_for() {
    let bench = Bench::new();
    let reports =
        bench.run_on(bench.changing(&[1, 1, 2], Duration::from_secs(60)), [bench.deploy(1, "b")]).await;
    assert!(reports[0].starts_with("step waiting up to "), "{reports:?}");
    assert!(reports[1].starts_with("step a disk has appeared: b "), "{reports:?}");
    assert_eq!(reports[3], "done wrote 6 MiB and the config drive to b");
    assert_eq!(bench.script().inspections[0].disks, bench.disks());
}

#[tokio::test]
async fn an_inspection_sends_the_log_and_the_late_disks_and_the_machine_leaves() {
    let bench = Bench::new();
    let lines = Mutex::new(vec![LogLine { warning: true, text: "kernel: odd".into() }]);
    let machine =
        bench.changing(&[1, 2], Duration::ZERO).with_log(move || std::mem::take(&mut lines.lock().unwrap()));
    bench.script().orders.push_back(Order { task: Task::Inspect, then: Then::Reboot, ..wipe(1) });
    assert_eq!(undercroft_agent::run(bench.serve(true), machine).await.unwrap(), Then::Reboot);
    assert_eq!(
        bench.reports(),
        ["log kernel: odd", "done found 2 disk(s), 0 NIC(s) and 0 LLDP neighbour(s)"]
    );
    assert_eq!(bench.script().inspections[0].disks, bench.disks());
    assert!(bench.untouched("a") && bench.untouched("b"));
}

#[tokio::test]
async fn a_wipe_takes_in_a_late_disk_and_fails_for_one_that_has_gone() {
    let bench = Bench::new();
    let reports = bench.run_with_disks(wipe(1), &[2, 1, 1]).await;
    assert_eq!(reports[2], "disk fault not every disk was wiped: b has gone");
    assert!(bench.untouched("b"));

    let reports = bench.run_with_disks(wipe(1), &[1, 1, 2, 2]).await;
    assert!(reports[1].starts_with("step a disk has appeared: b "), "{reports:?}");
    assert_eq!(reports[3], "done wiped the metadata of a, b");
    assert!(!bench.untouched("b"));
}

#[tokio::test]
async fn a_refused_registration_is_final() {
    let bench = Bench::new();
    bench.script().register_faults.push_back(StatusCode::CONFLICT);
    let error = undercroft_agent::run(bench.serve(true), bench.machine()).await.unwrap_err();
    assert!(error.to_string().contains("409: not this node"), "{error}");
}

#[tokio::test]
async fn a_server_with_another_certificate_is_told_nothing() {
    let bench = Bench::new();
    let params = BootParams { pin: Digest::of(b"another"), ..bench.serve(true) };
    assert!(matches!(undercroft_agent::run(params, bench.machine()).await, Err(Error::WrongCertificate)));
    assert!(bench.script().registrations.is_empty());
}

#[tokio::test]
async fn the_right_certificate_without_its_key_is_told_nothing() {
    let bench = Bench::new();
    let (sender, mut lines) = mpsc::unbounded_channel();
    let console = Arc::new(move |line: &str| drop(sender.send(line.to_owned())));
    let agent =
        tokio::spawn(undercroft_agent::run(bench.serve(false), Machine::new(Hardware::default(), console)));
    let mut log = String::new();
    while !log.contains("trying again") {
        log += &lines.recv().await.unwrap();
    }
    agent.abort();
    assert!(log.contains("BadSignature"), "{log}");
    assert!(bench.script().registrations.is_empty());
}

#[tokio::test]
async fn a_discovered_machine_restarts_after_a_refusal_or_a_panic_too() {
    let bench = Bench::new();
    bench.script().refuse_reports = true;
    let failing = bench.machine().with_log(|| vec![LogLine { warning: true, text: "odd".into() }]);
    for machine in [failing, bench.machine().with_scan(|| panic!("broken scan"), Duration::ZERO)] {
        bench.script().orders.push_back(Order { task: Task::Inspect, then: Then::Reboot, ..wipe(1) });
        assert_eq!(undercroft_agent::run(bench.serve(true), machine).await.unwrap(), Then::Reboot);
    }
}
