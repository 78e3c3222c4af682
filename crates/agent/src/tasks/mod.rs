//! Carries out an order, and tells the server how it goes.

mod deploy;
mod failure;
mod wipe;

use std::path::Path;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use undercroft_disk::Device;
use undercroft_model::agent::{Order, Part, Report, Status, Task, Then};
use undercroft_model::{Digest, Disk, Hardware};
use uuid::Uuid;

use self::deploy::Written;
use self::failure::Failure;
use crate::server::Server;
use crate::{Error, Machine, lldp};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const SCAN_INTERVAL: Duration = Duration::from_millis(250);

/// A root image that the last task has written early, and that nothing has touched since.
#[derive(PartialEq)]
pub(crate) struct HeadStart {
    disk: Disk,
    image: Digest,
}

struct Job<'a> {
    server: &'a Server,
    machine: &'a Machine,
    order: Uuid,
    /// As the server last heard of them.
    disks: Vec<Disk>,
    /// When the waiting for late disks ends.
    deadline: Instant,
}

/// Returns the order's outcome, which the caller reports.
pub(crate) async fn carry_out(
    server: &Server,
    machine: &Machine,
    order: &Order,
    head_start: &mut Option<HeadStart>,
) -> Status {
    let (disks, deadline) = (machine.hardware.disks.clone(), Instant::now() + machine.patience);
    let mut job = Job { server, machine, order: order.id, disks, deadline };
    job.send_log().await;
    let (found, mut starts) = (head_start.take(), false);
    let result = match &order.task {
        Task::Inspect => job.inspect().await,
        Task::Deploy(deploy) => match job.deploy(deploy, found).await {
            Ok(Written { message, disk, image_bytes }) => {
                starts = order.then == Then::Kexec && job.load_system(&disk, image_bytes).await;
                *head_start = (deploy.part == Part::Early).then_some(HeadStart { disk, image: deploy.image });
                Ok(message)
            }
            Err(failure) => Err(failure),
        },
        Task::Wipe(wipe) => job.wipe(wipe).await,
    };
    job.send_log().await;
    match result {
        Ok(message) => {
            server.say(&message);
            if starts { Status::Starting { message } } else { Status::Done { message } }
        }
        Err(failure) => {
            server.say(&format!("failed: {failure}"));
            Status::Failed { message: failure.to_string(), fault: failure.fault(), cause: failure.cause() }
        }
    }
}

impl Job<'_> {
    async fn inspect(&self) -> Result<String, Failure> {
        let Machine { hardware, inspection_time, owns_network, scan, .. } = self.machine;
        let nics = if *owns_network {
            self.step(format!("waiting {} s for LLDP and late disks", inspection_time.as_secs())).await?;
            lldp::listen(*inspection_time).await
        } else {
            sleep(*inspection_time).await;
            hardware.nics.clone()
        };
        let (disks, neighbours) = (scan(), nics.iter().filter(|nic| nic.neighbour.is_some()).count());
        let summary = format!(
            "found {} disk(s), {} NIC(s) and {neighbours} LLDP neighbour(s)",
            disks.len(),
            nics.len()
        );
        self.report(Status::Inspected { hardware: Box::new(Hardware { nics, disks, ..hardware.clone() }) })
            .await?;
        Ok(summary)
    }

    /// Whether it could. A refusal needs no handling here, since the next report meets it too.
    async fn load_system(&self, disk: &Disk, image_bytes: u64) -> bool {
        let loaded = (self.machine.load_system)(disk, image_bytes);
        let message = match &loaded {
            Ok(system) => format!("loaded {system}"),
            Err(why) => format!("the machine will be rebooted instead of a kexec: {why}"),
        };
        let _ = self.step(message).await;
        loaded.is_ok()
    }

    /// Decides from the disks that are there now, and again while a late one may make the difference.
    async fn decide<T>(&mut self, decide: impl Fn(&[Disk]) -> Result<T, Failure>) -> Result<T, Failure> {
        let mut told = false;
        loop {
            self.look_again().await?;
            let left = self.deadline.saturating_duration_since(Instant::now());
            match if self.disks.is_empty() { Err(Failure::NoDisks) } else { decide(&self.disks) } {
                Err(failure) if failure.lacks_a_disk() && !left.is_zero() => {}
                decision => return decision,
            }
            if !std::mem::replace(&mut told, true) {
                self.step(format!("waiting up to {:.0} s for a late disk", left.as_secs_f32())).await?;
            }
            sleep(SCAN_INTERVAL).await;
        }
    }

    async fn look_again(&mut self) -> Result<(), Error> {
        let disks = (self.machine.scan)();
        for disk in without(&self.disks, &disks) {
            self.step(format!("a disk has gone: {disk}")).await?;
        }
        for disk in without(&disks, &self.disks) {
            self.step(format!("a disk has appeared: {disk}")).await?;
        }
        if disks != self.disks {
            self.disks.clone_from(&disks);
            let hardware = Box::new(Hardware { disks, ..self.machine.hardware.clone() });
            self.report(Status::Inspected { hardware }).await?;
        }
        Ok(())
    }

    /// Gives the work up if the server refuses a report, which means that it no longer wants this order.
    async fn with_progress<T>(
        &self,
        done: impl Fn() -> u64,
        total: u64,
        work: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let reports = async {
            loop {
                sleep(PROGRESS_INTERVAL).await;
                let status = Status::Progress { done: done(), total };
                self.server.report_once(&Report { order: self.order, status }).await?;
            }
        };
        tokio::select! {
            result = work => Ok(result),
            refusal = reports => refusal,
        }
    }

    /// A refusal needs no handling here, since the next report meets it too.
    async fn send_log(&self) {
        let lines = (self.machine.log)();
        if !lines.is_empty() {
            let _ = self.report(Status::Log { lines }).await;
        }
    }

    /// Waits until the server has it, so that the timeline names a disk before that disk is touched.
    async fn step(&self, message: String) -> Result<(), Error> {
        self.server.say(&message);
        self.report(Status::Step { message }).await
    }

    async fn report(&self, status: Status) -> Result<(), Error> {
        self.server.report(&Report { order: self.order, status }).await
    }
}

fn open(disk: &Disk) -> Result<Device, undercroft_disk::Error> {
    Device::open(Path::new(&disk.name), disk.sector_size)
}

fn without(disks: &[Disk], others: &[Disk]) -> Vec<Disk> {
    disks.iter().filter(|disk| !others.contains(disk)).cloned().collect()
}

fn names<'a>(disks: impl IntoIterator<Item = &'a Disk>) -> String {
    Vec::from_iter(disks.into_iter().map(|disk| disk.name.as_str())).join(", ")
}
