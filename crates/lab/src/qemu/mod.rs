//! Virtual machines. Each boot is one QEMU process, so that a reboot takes its boot order afresh.

mod arguments;
mod switch;

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use undercroft_model::BootMode;

use self::arguments::{arguments, ovmf};
use crate::console::Console;
use crate::machine::{Boot, Ending, Machine};
use crate::options::Accel;
use crate::programs;

/// QEMU sends its serial port's output a byte at a time; this long is gathered into one piece.
const GATHER: Duration = Duration::from_millis(5);

pub(crate) struct Qemu {
    program: PathBuf,
    kvm: bool,
}

/// Fails if this computer cannot run QEMU machines, before any time is spent on their boot files.
pub(crate) fn check_host() -> Result<()> {
    open_device("/dev/net/tun").context(
        "qemu machines need tap devices; run as root, get access to /dev/net/tun, or use --machines sim. \
         Opening it gave",
    )
}

fn open_device(path: &str) -> std::io::Result<()> {
    File::options().read(true).write(true).open(path).map(drop)
}

/// Inside some virtual machines `/dev/kvm` opens without these flags, and a guest then hangs for ever.
fn offers_virtualisation(cpuinfo: &str) -> bool {
    let flags = cpuinfo.lines().filter(|line| line.starts_with("flags"));
    flags.flat_map(str::split_whitespace).any(|flag| flag == "vmx" || flag == "svm")
}

impl Qemu {
    pub(crate) fn new(accel: Accel) -> Result<Self> {
        let kvm = match accel {
            Accel::Tcg => false,
            Accel::Kvm => {
                open_device("/dev/kvm").context("cannot open /dev/kvm; use --accel tcg to emulate")?;
                true
            }
            Accel::Auto => {
                fs::read_to_string("/proc/cpuinfo").is_ok_and(|cpuinfo| offers_virtualisation(&cpuinfo))
                    && open_device("/dev/kvm").is_ok()
            }
        };
        if !kvm {
            crate::say("machines run under emulation, without KVM, so each boot takes a while");
        }
        Ok(Self { program: programs::find("qemu-system-x86_64")?, kvm })
    }

    /// Returns once the process is gone, and with it any write to the disk.
    pub(crate) async fn run(&self, machine: &Machine, boot: &Boot) -> Result<Ending> {
        if boot.firmware == BootMode::Uefi && !machine.nvram.exists() {
            let (_, variables) = ovmf(machine.node.spec.secure_boot);
            fs::copy(variables, &machine.nvram).with_context(|| format!("cannot copy {variables}"))?;
        }
        let serial =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot make a serial port")?;
        let mut command = Command::new(&self.program);
        command.args(arguments(machine, boot, self.kvm, serial.local_addr()?.port())).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(File::options().append(true).open(machine.console.file())?);
        programs::die_with_us(command.as_std_mut(), Signal::KILL);
        let mut child = command.spawn().context("cannot start QEMU")?;

        let switch = tokio::spawn(switch::announce(machine.node.name.clone()));
        let cable = tokio::spawn(share(serial, machine.console.clone()));
        let ending = boot.cut.run_until_cancelled(monitor(&mut child, boot)).await;
        cable.abort();
        switch.abort();
        if ending.is_none() {
            child.start_kill()?;
        }
        let status = child.wait().await?;
        match ending {
            None => Ok(Ending::Cut),
            Some(Some(ending)) => Ok(ending),
            Some(None) => {
                let log = fs::read(machine.console.file())?;
                let log = String::from_utf8_lossy(&log);
                bail!("QEMU ended ({status}) after: {:?}", log.lines().next_back().unwrap_or_default())
            }
        }
    }
}

/// Joins the guest's serial port to its BMC. QEMU writes the console's file itself.
async fn share(port: TcpListener, console: Console) -> std::io::Result<()> {
    let (mut guest, _) = port.accept().await?;
    let mut buffer = [0; 4096];
    loop {
        tokio::select! {
            length = guest.read(&mut buffer) => match length? {
                0 => return Ok(()),
                length => console.show(&buffer[..length]),
            },
            keys = console.typed() => guest.write_all(&keys).await?,
        }
        tokio::time::sleep(GATHER).await;
    }
}

/// Speaks QMP until the guest stops. `None` means that QEMU went away for another reason.
async fn monitor(child: &mut Child, boot: &Boot) -> Option<Ending> {
    let mut events = BufReader::new(child.stdout.as_mut()?).lines();
    let commands = child.stdin.as_mut()?;
    commands.write_all(b"{\"execute\":\"qmp_capabilities\"}\n").await.ok()?;
    loop {
        tokio::select! {
            biased;
            line = events.next_line() => {
                if let Some(ending) = ending(&line.ok()??) {
                    return Some(ending);
                }
            }
            () = boot.button.notified() => {
                commands.write_all(b"{\"execute\":\"system_powerdown\"}\n").await.ok()?;
            }
        }
    }
}

fn ending(qmp_line: &str) -> Option<Ending> {
    let message: Value = serde_json::from_str(qmp_line).ok()?;
    match (message["event"].as_str()?, message["data"]["reason"].as_str()?) {
        ("SHUTDOWN", "guest-reset") => Some(Ending::Reboot),
        ("SHUTDOWN", "guest-shutdown") => Some(Ending::ShutDown),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kvm_needs_the_processors_flag() {
        assert!(offers_virtualisation("processor\t: 0\nflags\t\t: fpu vmx sse2\n"));
        assert!(!offers_virtualisation("model name\t: svm\nflags\t\t: fpu svm_lock hypervisor\n"));
    }

    #[test]
    fn a_reboot_is_told_from_a_shutdown() {
        let event = |reason| format!(r#"{{"event":"SHUTDOWN","data":{{"guest":true,"reason":"{reason}"}}}}"#);
        assert!(matches!(ending(&event("guest-reset")), Some(Ending::Reboot)));
        assert!(matches!(ending(&event("guest-shutdown")), Some(Ending::ShutDown)));
        assert!(ending(&event("host-signal")).is_none() && ending(r#"{"return":{}}"#).is_none());
    }
}
