//! The agent as PID 1.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::mount::{MountFlags, mount};
use rustix::system::{RebootCommand, reboot};
use undercroft_model::agent::{BootParams, Then, VISIT_ARG};
use undercroft_model::{BootMode, Disk};

use crate::error::{Doing, Error};
use crate::log::{self, say};
use crate::{Machine, disks, hardware, kexec, network, system};

const DISK_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the list of disks must stay the same before the agent registers.
const DISK_SETTLE: Duration = Duration::from_secs(1);
/// Switches announce themselves every 30 s.
const INSPECTION_SECONDS: u16 = 35;
/// Long enough to read the reason on the console.
const PAUSE_BEFORE_RESTART: Duration = Duration::from_secs(60);
/// The agent would otherwise wait for ever for a server that went away before giving its order.
const LONGEST_VISIT: Duration = Duration::from_secs(30 * 60);
const EFI_VARIABLES: &str = "/sys/firmware/efi/efivars";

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
    if is_visit() {
        restart_after(PAUSE_BEFORE_RESTART);
    }
    say("the agent has stopped; this machine waits to be restarted");
    loop {
        std::thread::park();
    }
}

fn is_visit() -> bool {
    std::fs::read_to_string("/proc/cmdline")
        .is_ok_and(|line| line.split_whitespace().any(|word| word == VISIT_ARG))
}

fn restart_after(pause: Duration) {
    say(&format!("this machine may be somebody's server, so it restarts within {} s", pause.as_secs()));
    std::thread::sleep(pause);
    if let Err(error) = reboot(RebootCommand::Restart) {
        say(&format!("cannot restart: {error}"));
    }
}

fn start() -> Result<(), Error> {
    say(concat!("agent ", env!("CARGO_PKG_VERSION"), " is starting"));
    system::mount_pseudo_filesystems()?;
    let cmdline = std::fs::read_to_string("/proc/cmdline").doing("read /proc/cmdline")?;
    let params = BootParams::from_cmdline(&cmdline).doing("start")?;
    if is_visit() {
        let limit = LONGEST_VISIT + inspection_time(&cmdline);
        std::thread::spawn(move || restart_after(limit));
    }
    std::thread::spawn(log::follow_kernel);
    system::load_modules()?;
    // Hashing, decompression and writing happen on the blocking pool, so one thread does for the rest.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing("start")?;
    let then = runtime.block_on(async {
        let mac = tokio::join!(network::connect(&params), wait_for_disks()).0?;
        say(&format!("{mac} has the address {}", params.address));
        crate::run(BootParams { mac, ..params }, this_machine(&cmdline)).await
    })?;
    match then {
        Then::Wait | Then::StandBy => Ok(()),
        Then::Kexec => reboot(RebootCommand::Kexec).doing("start the new system"),
        Then::PowerOff => reboot(RebootCommand::PowerOff).doing("power off"),
        Then::Reboot => reboot(RebootCommand::Restart).doing("restart"),
    }
}

fn inspection_time(cmdline: &str) -> Duration {
    let mut words = cmdline.split_whitespace();
    let seconds = words.find_map(|word| word.strip_prefix("undercroft.inspect_seconds=")?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(INSPECTION_SECONDS).into())
}

fn this_machine(cmdline: &str) -> Machine {
    let machine = Machine::new(hardware::inspect(), Arc::new(say))
        .with_scan(scan, DISK_TIMEOUT)
        .with_log(log::take)
        .with_kexec(|disk, bytes| kexec::load(disk, bytes).map_err(|error| error.to_string()));
    let machine = Machine { inspection_time: inspection_time(cmdline), owns_network: true, ..machine };
    if machine.hardware.boot_mode == BootMode::Bios {
        return machine;
    }
    if let Err(error) = mount("efivarfs", EFI_VARIABLES, "efivarfs", MountFlags::NOSUID, None) {
        log::warn(&format!("cannot reach the UEFI variables: {error}"));
    }
    machine.with_efi_variables(EFI_VARIABLES.into())
}

fn scan() -> Vec<Disk> {
    disks::scan(Path::new("/sys"), Path::new("/dev"))
}

async fn wait_for_disks() {
    let (mut count, mut since) = (0, Instant::now());
    let settled = system::wait_for(DISK_TIMEOUT, || {
        let now = scan().len();
        if now != count {
            (count, since) = (now, Instant::now());
        }
        (count > 0 && since.elapsed() >= DISK_SETTLE).then_some(())
    });
    if settled.await.is_none() {
        log::warn("found no disk; the ramdisk may lack the controller's driver");
    }
}
