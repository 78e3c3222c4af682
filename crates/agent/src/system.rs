//! The chores of any PID 1 that starts from one of our initramfs archives.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ipnet::Ipv4Net;
use rtnetlink::{LinkUnspec, RouteMessageBuilder};
use rustix::io::Errno;
use rustix::mount::{MountFlags, mount};
use undercroft_model::MacAddr;

use crate::error::{Doing, Error};
use crate::hardware::{self, attribute, entries};
use crate::modules::{self, Module};

const INTERFACE_TIMEOUT: Duration = Duration::from_secs(60);
const CARRIER_TIMEOUT: Duration = Duration::from_secs(30);

/// Mounts `/proc`, `/sys` and `/dev`.
pub fn mount_pseudo_filesystems() -> Result<(), Error> {
    for (kind, target) in [("proc", "/proc"), ("sysfs", "/sys"), ("devtmpfs", "/dev")] {
        fs::create_dir_all(target).doing(format_args!("create {target}"))?;
        mount(kind, target, kind, MountFlags::NOSUID, None).doing(format_args!("mount {target}"))?;
    }
    Ok(())
}

/// Loads the initramfs's modules: drivers of PCI and virtio devices if such a device is present, and all
/// others. A module that fails is named on the console, since the machine may do without it. Needs `/sys`.
pub fn load_modules() -> Result<(), Error> {
    let index = fs::read(modules::INDEX).doing("read the list of modules")?;
    let mut waiting: Vec<Module> = serde_json::from_slice(&index).doing("read the list of modules")?;
    let mut tried = BTreeSet::new();
    // A driver can reveal more devices, as virtio_pci does.
    loop {
        let present = modaliases();
        let needed: Vec<_> = waiting.extract_if(.., |module| module.is_needed(&present)).collect();
        if needed.is_empty() {
            return Ok(());
        }
        for file in needed.into_iter().flat_map(|module| module.files) {
            if tried.insert(file.clone())
                && let Err(error) = load(&file)
            {
                say(&format!("cannot load {file}: {error}"));
            }
        }
    }
}

fn modaliases() -> Vec<String> {
    ["/sys/bus/pci/devices", "/sys/bus/virtio/devices"]
        .into_iter()
        .flat_map(|bus| entries(Path::new(bus)))
        .filter_map(|(_, device)| attribute(&device, "modalias"))
        .collect()
}

fn load(file: &str) -> io::Result<()> {
    match rustix::system::finit_module(File::open(Path::new(modules::DIRECTORY).join(file))?, c"", 0) {
        // ENODEV: an accelerated checksum that this CPU lacks. Its generic twin is carried too.
        Ok(()) | Err(Errno::EXIST | Errno::NODEV) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Waits for the interface with this MAC, gives it a static address, and waits a while for its link.
pub async fn configure_network(
    mac: MacAddr,
    address: Ipv4Net,
    gateway: Option<Ipv4Addr>,
    mtu: u16,
) -> Result<(), Error> {
    let (dir, index) = wait_for(INTERFACE_TIMEOUT, || interface(mac)).await.ok_or(Error::NoInterface(mac))?;
    let (connection, netlink, _) = rtnetlink::new_connection().doing("open a netlink socket")?;
    tokio::spawn(connection);

    let link = LinkUnspec::new_with_index(index).mtu(mtu.into()).up().build();
    netlink.link().set(link).execute().await.doing(format_args!("bring up {mac} with MTU {mtu}"))?;
    let request = netlink.address().add(index, address.addr().into(), address.prefix_len());
    request.execute().await.doing(format_args!("give {mac} the address {address}"))?;
    if let Some(gateway) = gateway {
        let route = RouteMessageBuilder::<Ipv4Addr>::new().gateway(gateway).output_interface(index).build();
        netlink.route().add(route).execute().await.doing(format_args!("route through {gateway}"))?;
    }
    if wait_for(CARRIER_TIMEOUT, || attribute(&dir, "carrier").filter(|up| up == "1")).await.is_none() {
        say(&format!("{mac} has no link yet; check its cable and its switch port"));
    }
    Ok(())
}

fn interface(mac: MacAddr) -> Option<(PathBuf, u32)> {
    let nic = hardware::nics(Path::new("/sys")).into_iter().find(|nic| nic.mac == mac)?;
    let dir = Path::new("/sys/class/net").join(nic.name);
    let index = attribute(&dir, "ifindex")?.parse().ok()?;
    Some((dir, index))
}

pub(crate) async fn wait_for<T>(timeout: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = look();
        if found.is_some() || start.elapsed() > timeout {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Writes a line to the console. Unlike `println!`, it survives a machine that has none.
pub(crate) fn say(line: &str) {
    let _ = io::stdout().write_all(format!("undercroft: {line}\n").as_bytes());
}
