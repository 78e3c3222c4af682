//! The ways of booting that a site offers, and the files that each needs. Files are opened when they are
//! asked for, so the boot directory may be filled while the server runs.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use serde::Deserialize;
use undercroft_model::boot_files::{self, GRUB_CD, GRUB_NET, INITRAMFS, ISOLINUX, KERNEL, LDLINUX, SHIM};
use undercroft_model::{BootInterface, NextBoot};
use uuid::Uuid;

/// The names under which the operator's two files are served.
pub(crate) const RESCUE_KERNEL: &str = "rescue-kernel";
pub(crate) const RESCUE_INITRD: &str = "rescue-initrd";

#[derive(Clone, Debug)]
pub struct Setup {
    pub boot_dir: PathBuf,
    pub dhcp: DhcpMode,
    /// Where BMCs fetch virtual media.
    pub media: Option<SocketAddr>,
    pub rescue: Option<Rescue>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DhcpMode {
    #[default]
    Full,
    /// Another server gives out addresses, and we add only what to boot.
    Proxy,
    /// Neither DHCP nor TFTP.
    Off,
}

/// The operator's rescue system.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rescue {
    pub kernel: PathBuf,
    pub initrd: PathBuf,
    #[serde(default)]
    pub kernel_args: Vec<String>,
}

impl Setup {
    /// Full DHCP, without virtual media or a rescue system.
    pub fn new(boot_dir: PathBuf) -> Self {
        Self { boot_dir, dhcp: DhcpMode::Full, media: None, rescue: None }
    }

    /// Says why the server cannot boot such a node, if it cannot. An empty file counts as missing.
    pub fn check(&self, interface: BootInterface, secure_boot: bool, boot: NextBoot) -> Result<(), String> {
        let virtual_media = interface == BootInterface::RedfishVirtualMedia;
        if virtual_media && self.media.is_none() {
            return Err("its configuration names no address for virtual media; add [virtual_media]".into());
        }
        if !virtual_media && self.dhcp == DhcpMode::Off {
            return Err("its DHCP is off; set the node's boot_interface to redfish-virtual-media".into());
        }
        if secure_boot && interface == BootInterface::Ipxe && self.dhcp == DhcpMode::Proxy {
            return Err("its DHCP is a proxy, which the signed GRUB of Secure Boot ignores; set the node's \
                        boot_interface to http-ipxe or redfish-virtual-media"
                .into());
        }
        let lacks = |name: &&str| !self.path(name).metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
        let mut needed = loaders(interface, secure_boot).to_vec();
        if boot != NextBoot::Rescue {
            needed.extend([KERNEL, INITRAMFS]);
        } else if self.rescue.is_none() {
            return Err("its configuration names no rescue system; add [rescue]".into());
        } else if let Some(name) = [RESCUE_KERNEL, RESCUE_INITRD].into_iter().find(lacks) {
            return Err(format!("{} is missing or empty; check [rescue]", self.path(name).display()));
        }
        needed.retain(lacks);
        if needed.is_empty() {
            return Ok(());
        }
        Err(format!("it lacks {}; run `undercroft ramdisk build`", needed.join(", ")))
    }

    /// The way of booting that the site cannot do without.
    pub fn usual_interface(&self) -> BootInterface {
        match self.dhcp {
            DhcpMode::Off => BootInterface::RedfishVirtualMedia,
            DhcpMode::Full | DhcpMode::Proxy => BootInterface::Ipxe,
        }
    }

    /// What a BMC is told to insert. Some accept only a plain path that ends in `.iso`.
    pub fn media_url(&self, token: Uuid) -> Option<String> {
        self.media.map(|address| format!("http://{address}/media/{}.iso", token.simple()))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        match (name, &self.rescue) {
            (RESCUE_KERNEL, Some(rescue)) => rescue.kernel.clone(),
            (RESCUE_INITRD, Some(rescue)) => rescue.initrd.clone(),
            _ => self.boot_dir.join(name),
        }
    }

    /// The timeline's line for a file that could not be read.
    pub(crate) fn unreadable(&self, name: &str, error: &io::Error) -> String {
        let remedy = if is_rescue(name) { "check [rescue]" } else { "run `undercroft ramdisk build`" };
        format!("cannot read {}: {error}; {remedy}", self.path(name).display())
    }
}

pub(crate) fn is_rescue(name: &str) -> bool {
    [RESCUE_KERNEL, RESCUE_INITRD].contains(&name)
}

fn loaders(interface: BootInterface, secure_boot: bool) -> &'static [&'static str] {
    match (interface, secure_boot) {
        (BootInterface::Ipxe, false) => &[boot_files::BIOS_LOADER, boot_files::UEFI_LOADER],
        (BootInterface::Ipxe, true) => &[SHIM, GRUB_NET],
        (BootInterface::HttpIpxe, false) => &[boot_files::UEFI_LOADER],
        (BootInterface::HttpIpxe, true) | (BootInterface::RedfishVirtualMedia, _) => {
            &[SHIM, GRUB_CD, ISOLINUX, LDLINUX]
        }
    }
}

#[cfg(test)]
mod tests {
    use BootInterface::{HttpIpxe, Ipxe, RedfishVirtualMedia};

    use super::*;

    #[test]
    fn each_way_of_booting_needs_only_its_own_files_and_settings() {
        let dir = tempfile::tempdir().unwrap();
        let put = |name: &str, content: &str| std::fs::write(dir.path().join(name), content).unwrap();
        boot_files::ALL.iter().for_each(|name| put(name, "stand-in"));
        put(SHIM, "");
        let plain = Setup::new(dir.path().into());
        assert_eq!(plain.check(Ipxe, false, NextBoot::Agent), Ok(()));
        assert_eq!(plain.check(HttpIpxe, false, NextBoot::Agent), Ok(()));

        let (kernel, initrd) = (dir.path().join(KERNEL), dir.path().join("absent"));
        let rescue = Some(Rescue { kernel, initrd, kernel_args: vec![] });
        let media = Setup { dhcp: DhcpMode::Off, media: "127.0.0.1:1".parse().ok(), rescue, ..plain.clone() };
        let proxy = Setup { dhcp: DhcpMode::Proxy, ..plain.clone() };
        assert_eq!(proxy.check(Ipxe, false, NextBoot::Agent), Ok(()));
        for (setup, interface, secure_boot, boot, why) in [
            (&proxy, Ipxe, true, NextBoot::Agent, "is a proxy"),
            (&proxy, HttpIpxe, true, NextBoot::Agent, "it lacks"),
            (&plain, Ipxe, true, NextBoot::Agent, "lacks shimx64.efi, grubx64.efi;"),
            (&plain, RedfishVirtualMedia, false, NextBoot::Agent, "add [virtual_media]"),
            (&plain, Ipxe, false, NextBoot::Rescue, "add [rescue]"),
            (&media, Ipxe, false, NextBoot::Agent, "DHCP is off"),
            (&media, RedfishVirtualMedia, false, NextBoot::Agent, "gcdx64.efi, isolinux.bin, ldlinux.c32;"),
            (&media, RedfishVirtualMedia, false, NextBoot::Rescue, "absent is missing"),
        ] {
            let refusal = setup.check(interface, secure_boot, boot).unwrap_err();
            assert!(refusal.contains(why), "{refusal}");
        }
    }
}
