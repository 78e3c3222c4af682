//! The lab's own network. The namespace has no name, so the kernel removes it, devices and all, with its
//! last process.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, move_into_link_name_space};

use crate::addresses::{BRIDGE, BRIDGE_MAC, NETWORK, PREFIX, RACK, RACK_NETWORK, ROUTER, SERVER};
use crate::directory::{Directory, Published};
use crate::options::{Machines, Options};
use crate::programs;
use crate::rack::Node;

const NOT_ALLOWED: &str = "cannot make a network namespace for the lab. Run it as root (in a container, a \
    privileged one), or allow user namespaces: see the sysctls user.max_user_namespaces, \
    kernel.unprivileged_userns_clone and kernel.apparmor_restrict_unprivileged_userns";

pub(super) fn enter() -> Result<()> {
    match unshare(UnshareFlags::NEWNET) {
        Err(Errno::PERM) => enter_as_user(),
        other => other.map_err(Into::into),
    }
    .context(NOT_ALLOWED)
}

/// Becomes the new user namespace's root, so that the programs we start keep their rights in it.
fn enter_as_user() -> Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNET)?;
    fs::write("/proc/self/uid_map", format!("0 {user} 1"))?;
    fs::write("/proc/self/setgroups", "deny")?;
    Ok(fs::write("/proc/self/gid_map", format!("0 {group} 1"))?)
}

#[allow(unsafe_code)]
fn unshare(flags: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: only `FILES` is unsafe to unshare, and no caller passes it.
    unsafe { rustix::thread::unshare_unsafe(flags) }
}

fn own(kind: &str) -> io::Result<u64> {
    Ok(fs::metadata(format!("/proc/self/ns/{kind}"))?.ino())
}

/// Does `work` in a new namespace, which lasts as long as a process that it starts, and gives it the path of
/// the lab's. The process must have one thread, and must give up after a failure.
pub(super) fn in_another<T>(work: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let lab = File::open("/proc/self/ns/net")?;
    unshare(UnshareFlags::NEWNET)?;
    let outcome = work(&format!("/proc/{}/fd/{}", std::process::id(), lab.as_raw_fd()));
    move_into_link_name_space(lab.as_fd(), None)?;
    outcome
}

pub(super) fn whereabouts(options: &Options) -> io::Result<Published> {
    Ok(Published { pid: std::process::id(), namespace: own("net")?, options: options.clone() })
}

/// Moves this process, which must have one thread, into the network of the lab that runs in `dir`.
pub fn join(dir: &Path) -> Result<()> {
    let (_, Published { pid, namespace, .. }) = Directory::running(dir)?;
    let attempt = || {
        let open = |kind| File::open(format!("/proc/{pid}/ns/{kind}"));
        let (user, net) = (open("user")?, open("net")?);
        ensure!(net.metadata()?.ino() == namespace, "it runs in another container");
        if user.metadata()?.ino() != own("user")? {
            move_into_link_name_space(user.as_fd(), None)?;
        }
        Ok(move_into_link_name_space(net.as_fd(), None)?)
    };
    attempt().with_context(|| format!("cannot enter the network of the lab in {}", dir.display()))
}

pub(super) fn build_network(machines: Machines, nodes: &[Node]) -> Result<()> {
    let ipv6 = Path::new("/proc/sys/net/ipv6/conf/default/disable_ipv6");
    let ipv6 = fs::read_to_string(ipv6).is_ok_and(|disabled| disabled.trim() == "0");
    ip(&commands(machines, nodes, ipv6)).context("cannot make the lab's bridge and taps")
}

pub(super) fn ip(commands: &[String]) -> Result<()> {
    let mut script = tempfile::NamedTempFile::new()?;
    script.write_all(commands.join("\n").as_bytes())?;
    programs::run(Command::new(programs::find("ip")?).arg("-batch").arg(script.path()))
}

fn commands(machines: Machines, nodes: &[Node], ipv6: bool) -> Vec<String> {
    let mut commands = vec![
        "link set lo up".to_owned(),
        // Without an address of its own, a bridge changes it as ports come and go.
        format!("link add {BRIDGE} address {BRIDGE_MAC} type bridge mcast_snooping 0"),
        format!("address add {SERVER}/{PREFIX} dev {BRIDGE}"),
        format!("link set {BRIDGE} up"),
    ];
    if ipv6 {
        // The server's router advertisements need a source before the first machine asks for one.
        commands.push(format!("address add fe80::1/64 dev {BRIDGE} nodad"));
    }
    if nodes.iter().any(|node| node.spec.relayed) {
        commands.push(format!("link add {RACK} up type bridge mcast_snooping 0"));
        commands.push(format!("route add {RACK_NETWORK} via {ROUTER}"));
    }
    match machines {
        // Every address is ours, so that a sim machine can bind its lease, and needs no neighbour entry.
        Machines::Sim => commands.push(format!("route add local {NETWORK} dev {BRIDGE} src {SERVER}")),
        Machines::Qemu => commands.extend(nodes.iter().flat_map(|Node { name, spec, .. }| {
            let bridge = if spec.relayed { RACK } else { BRIDGE };
            [format!("tuntap add {name} mode tap"), format!("link set {name} master {bridge} up")]
        })),
    }
    commands
}
