//! Carries out a deploy or a wipe, and tells the server how it goes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::Value;
use undercroft_disk::{CONFIG_DRIVE_ROOM, Device, Manifest};
use undercroft_model::agent::{Order, Report, Status, Task};
use undercroft_model::{Digest, Disk};
use uuid::Uuid;

use crate::choose::{Refusal, choose, describe};
use crate::server::Server;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Server(#[from] crate::Error),
    #[error(transparent)]
    Choice(#[from] Refusal),
    #[error(transparent)]
    Disk(#[from] undercroft_disk::Error),
    #[error("found no disk to wipe; the ramdisk may lack the controller's driver")]
    NothingToWipe,
    #[error("not every disk was wiped: {}", .0.join("; "))]
    Wipe(Vec<String>),
}

type Scan<'a> = &'a (dyn Fn() -> Vec<Disk> + Sync);

struct Job<'a> {
    server: &'a Server,
    registered: &'a [Disk],
    scan: Scan<'a>,
    order: Uuid,
}

/// Returns the order's outcome, which the caller reports.
pub(crate) async fn carry_out(server: &Server, registered: &[Disk], scan: Scan<'_>, order: &Order) -> Status {
    let job = Job { server, registered, scan, order: order.id };
    let result = match &order.task {
        Task::Deploy { image, root_device, config_drive } => {
            job.deploy(*image, root_device, config_drive).await
        }
        Task::WipeMetadata => job.wipe().await,
    };
    match result {
        Ok(message) => {
            server.say(&message);
            Status::Done { message }
        }
        Err(failure) => {
            server.say(&format!("failed: {failure}"));
            Status::Failed { message: failure.to_string() }
        }
    }
}

impl Job<'_> {
    async fn deploy(
        &self,
        image: Digest,
        hints: &BTreeMap<String, Value>,
        config_drive: &BTreeMap<String, String>,
    ) -> Result<String, Failure> {
        let manifest = Manifest::fetch(self.server, image).await?;
        let total = manifest.bytes();
        let disks = self.look_again(self.registered).await?;
        let (disk, reason) = choose(&disks, hints, total + CONFIG_DRIVE_ROOM)?;
        self.step(format!("chose {}: {reason}", describe(disk))).await?;

        let done = AtomicU64::new(0);
        let device = Device::open(Path::new(&disk.name), disk.sector_size)?;
        let progress = |bytes| done.store(bytes, Ordering::Relaxed);
        tokio::select! {
            result = device.write_image(&manifest, self.server, config_drive, progress) => result?,
            refusal = self.report_progress(&done, total) => return Err(refusal.into()),
        }
        Ok(format!("wrote {} MiB and the config drive to {}", total.div_ceil(1 << 20), disk.name))
    }

    /// Ends only when the server refuses a report, which means that it no longer wants this order.
    async fn report_progress(&self, done: &AtomicU64, total: u64) -> crate::Error {
        loop {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            let status = Status::Progress { done: done.load(Ordering::Relaxed), total };
            if let Err(refusal) = self.server.report_once(&Report { order: self.order, status }).await {
                return refusal;
            }
        }
    }

    /// One broken disk does not leave the others unwiped. It ends when a scan shows no disk that is still to do.
    async fn wipe(&self) -> Result<String, Failure> {
        let (mut tried, mut failures) = (Vec::new(), Vec::new());
        let mut present = self.look_again(self.registered).await?;
        while present.iter().any(|disk| !tried.contains(disk)) {
            for disk in without(&present, &tried) {
                self.step(format!("wiping the metadata of {}", describe(&disk))).await?;
                let wipe =
                    async { Device::open(Path::new(&disk.name), disk.sector_size)?.wipe_metadata().await };
                failures.extend(wipe.await.err().map(|error| error.to_string()));
                tried.push(disk);
            }
            present = self.look_again(&present).await?;
        }
        failures
            .extend(without(self.registered, &tried).iter().map(|disk| format!("{} has gone", disk.name)));
        if !failures.is_empty() {
            return Err(Failure::Wipe(failures));
        }
        if tried.is_empty() {
            return Err(Failure::NothingToWipe);
        }
        let names: Vec<_> = tried.iter().map(|disk| disk.name.as_str()).collect();
        Ok(format!("wiped the metadata of {}", names.join(", ")))
    }

    /// The disks that are there now. The timeline is told how they differ from those `known`.
    async fn look_again(&self, known: &[Disk]) -> Result<Vec<Disk>, crate::Error> {
        let present = (self.scan)();
        for disk in without(known, &present) {
            self.step(format!("a disk has gone: {}", describe(&disk))).await?;
        }
        for disk in without(&present, known) {
            self.step(format!("a disk has appeared: {}", describe(&disk))).await?;
        }
        Ok(present)
    }

    /// Waits until the server has it, so that the timeline names a disk before that disk is touched.
    async fn step(&self, message: String) -> Result<(), crate::Error> {
        self.server.say(&message);
        self.server.report(&Report { order: self.order, status: Status::Step { message } }).await
    }
}

fn without(disks: &[Disk], others: &[Disk]) -> Vec<Disk> {
    disks.iter().filter(|disk| !others.contains(disk)).cloned().collect()
}
