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

struct Job<'a> {
    server: &'a Server,
    disks: &'a [Disk],
    order: Uuid,
}

/// Returns the order's outcome, which the caller reports.
pub(crate) async fn carry_out(server: &Server, disks: &[Disk], order: &Order) -> Status {
    let job = Job { server, disks, order: order.id };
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
        let (disk, reason) = choose(self.disks, hints, total + CONFIG_DRIVE_ROOM)?;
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

    /// One broken disk does not leave the others unwiped.
    async fn wipe(&self) -> Result<String, Failure> {
        if self.disks.is_empty() {
            return Err(Failure::NothingToWipe);
        }
        let mut failures = Vec::new();
        for disk in self.disks {
            self.step(format!("wiping the metadata of {}", describe(disk))).await?;
            let wipe = async { Device::open(Path::new(&disk.name), disk.sector_size)?.wipe_metadata().await };
            failures.extend(wipe.await.err().map(|error| error.to_string()));
        }
        if !failures.is_empty() {
            return Err(Failure::Wipe(failures));
        }
        let names: Vec<_> = self.disks.iter().map(|disk| disk.name.as_str()).collect();
        Ok(format!("wiped the metadata of {}", names.join(", ")))
    }

    /// Waits until the server has it, so that the timeline names a disk before that disk is touched.
    async fn step(&self, message: String) -> Result<(), crate::Error> {
        self.server.say(&message);
        self.server.report(&Report { order: self.order, status: Status::Step { message } }).await
    }
}
