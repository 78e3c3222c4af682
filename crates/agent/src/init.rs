//! The agent as PID 1.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use undercroft_model::agent::BootParams;

use crate::error::{Doing, Error};
use crate::system::{self, say};
use crate::{Machine, hardware};

const DISK_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the list of disks must stay the same before the agent registers.
const DISK_SETTLE: Duration = Duration::from_secs(1);

/// All of the `undercroft-agent` binary. As PID 1 it never exits, since the kernel would panic and scroll
/// the reason off the console. As any other process it refuses to run, since it erases disks.
pub fn pid1() -> ! {
    if std::process::id() != 1 {
        eprintln!("undercroft-agent runs only as a ramdisk's init; `undercroft ramdisk build` packs it");
        std::process::exit(2);
    }
    // A panic has printed its own message.
    if let Ok(Err(error)) = std::panic::catch_unwind(start) {
        say(&error.to_string());
    }
    say("the agent has stopped; this machine waits to be restarted");
    loop {
        std::thread::park();
    }
}

fn start() -> Result<(), Error> {
    say(concat!("agent ", env!("CARGO_PKG_VERSION"), " is starting"));
    system::mount_pseudo_filesystems()?;
    let cmdline = std::fs::read_to_string("/proc/cmdline").doing("read /proc/cmdline")?;
    let params = BootParams::from_cmdline(&cmdline).doing("start")?;
    system::load_modules()?;
    // Hashing, decompression and writing happen on the blocking pool, so one thread does for the rest.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing("start")?;
    runtime.block_on(async {
        let network = system::configure_network(params.mac, params.address, params.gateway, params.mtu);
        tokio::join!(network, wait_for_disks()).0?;
        say(&format!("{} has the address {}", params.mac, params.address));
        let machine = Machine { hardware: hardware::inspect(), console: Arc::new(say) };
        crate::run_scanning(params, machine, || hardware::disks(Path::new("/sys"))).await
    })
}

async fn wait_for_disks() {
    let (mut count, mut since) = (0, Instant::now());
    let settled = system::wait_for(DISK_TIMEOUT, || {
        let now = hardware::disks(Path::new("/sys")).len();
        if now != count {
            (count, since) = (now, Instant::now());
        }
        (count > 0 && since.elapsed() >= DISK_SETTLE).then_some(())
    });
    if settled.await.is_none() {
        say("found no disk; the ramdisk may lack the controller's driver");
    }
}
