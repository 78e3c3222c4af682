//! What a loader starts: a kernel, its initrd and its command line. The only text in it that a user wrote is
//! `kernel_args`, which is checked here.

use std::net::SocketAddrV4;

use undercroft_model::agent::{BootParams, VISIT_ARG};
use undercroft_model::boot_files::{INITRAMFS, KERNEL};
use undercroft_model::{MacAddr, NextBoot, hostname};

use crate::setup::{RESCUE_INITRD, RESCUE_KERNEL};
use crate::{Config, Error, Host};

/// What our own arguments leave of x86's 2,048 bytes, with a margin.
const ARGS_ROOM: usize = 1600;

#[derive(Debug)]
pub(crate) struct Linux {
    /// For the timeline.
    pub(crate) title: &'static str,
    pub(crate) kernel: &'static str,
    pub(crate) initrd: &'static str,
    /// One word in each.
    pub(crate) args: Vec<String>,
}

impl Linux {
    /// What the node was ordered to boot, if that is one of our systems. `mac` is the interface to use.
    pub(crate) fn ordered(config: &Config, host: &Host, mac: Option<MacAddr>) -> Option<Self> {
        let address = host.address?;
        let segment = config.network.segment_of(address)?;
        match host.boot {
            NextBoot::Nothing | NextBoot::Disk => None,
            NextBoot::Agent => {
                let params = BootParams {
                    mac: mac.unwrap_or(MacAddr([0; 6])),
                    address: segment.with_prefix(address),
                    gateway: segment.gateway,
                    mtu: config.network.mtu,
                    http: config.http(),
                    tls: SocketAddrV4::new(config.address, config.tls_port),
                    pin: config.pin,
                };
                let mut args: Vec<String> = params.to_cmdline().split(' ').map(String::from).collect();
                args.extend(host.unclaimed.then(|| VISIT_ARG.into()));
                args.extend_from_slice(&config.kernel_args);
                Some(Self { title: "the agent", kernel: KERNEL, initrd: INITRAMFS, args })
            }
            // The kernel's own syntax, which dracut and initramfs-tools read too.
            NextBoot::Rescue => {
                let gateway = segment.gateway.map(|gateway| gateway.to_string()).unwrap_or_default();
                let name = host.hostname.as_deref().map(hostname).unwrap_or_default();
                let mut args =
                    vec![format!("ip={address}::{gateway}:{}:{name}::none", segment.cidr.netmask())];
                args.extend(mac.map(|mac| format!("BOOTIF=01-{}", dashed(mac))));
                args.extend_from_slice(&config.setup.rescue.as_ref()?.kernel_args);
                Some(Self { title: "the rescue system", kernel: RESCUE_KERNEL, initrd: RESCUE_INITRD, args })
            }
        }
    }
}

pub(crate) fn dashed(mac: MacAddr) -> String {
    mac.to_string().replace(':', "-")
}

/// iPXE has no quoting, so an argument that it would interpret is refused. What passes is plain text
/// between GRUB's single quotes, and on ISOLINUX's line.
pub(crate) fn check_args(args: &[String]) -> Result<(), Error> {
    if let Some((arg, why)) = args.iter().find_map(|arg| Some((arg.clone(), fault(arg)?))) {
        return Err(Error::KernelArg { arg, why });
    }
    match args.join(" ").len() {
        bytes if bytes > ARGS_ROOM => Err(Error::KernelArgsTooLong { bytes, room: ARGS_ROOM }),
        _ => Ok(()),
    }
}

fn fault(arg: &str) -> Option<&'static str> {
    if arg.is_empty() || !arg.bytes().all(|byte| byte.is_ascii_graphic()) {
        Some("is not one word of printable ASCII; give each argument as a string of its own")
    } else if arg.starts_with(['#', '|', '&', ';']) || arg.contains(['\\', '"', '\'']) || arg.contains("${") {
        Some("would be read as iPXE syntax; leave out quotes, \\, ${ and a leading #, |, & or ;")
    } else if arg.starts_with("undercroft.inspect_seconds=") {
        None
    } else if arg.starts_with("undercroft.") || arg.starts_with("initrd=") {
        Some("is set by the server; remove it")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rescue;
    use crate::testing::{MAC, RACKED, config, host};

    #[test]
    fn a_node_in_a_rack_gets_that_racks_prefix_and_gateway() {
        let (mut config, racked) = (config(), |boot| Host { address: Some(RACKED), ..host(boot) });
        let agent = Linux::ordered(&config, &racked(NextBoot::Agent), Some(MAC)).unwrap();
        let params = BootParams::from_cmdline(&agent.args.join(" ")).unwrap();
        assert_eq!(params.address.to_string(), "198.18.2.10/25");
        assert_eq!(params.gateway, "198.18.2.1".parse().ok());

        config.setup.rescue =
            Some(Rescue { kernel: "k".into(), initrd: "i".into(), kernel_args: vec!["a".into()] });
        assert_eq!(
            Linux::ordered(&config, &racked(NextBoot::Rescue), Some(MAC)).unwrap().args,
            ["ip=198.18.2.10::198.18.2.1:255.255.255.128:node-0::none", "BOOTIF=01-02-00-00-00-00-01", "a"]
        );
    }

    #[test]
    fn only_an_unclaimed_machine_is_told_that_it_is_being_visited() {
        for unclaimed in [false, true] {
            let host = Host { unclaimed, ..host(NextBoot::Agent) };
            let args = Linux::ordered(&config(), &host, Some(MAC)).unwrap().args;
            assert_eq!(args.contains(&VISIT_ARG.into()), unclaimed);
            BootParams::from_cmdline(&args.join(" ")).unwrap();
        }
    }

    #[test]
    fn real_kernel_arguments_pass() {
        let args = ["console=ttyS0,115200n8", "memmap=1G$4G", "acpi_osi=!", "pci=a@0:1.0;b", "--"];
        check_args(&args.map(String::from)).unwrap();
        check_args(&["undercroft.inspect_seconds=90".into()]).unwrap();
    }

    #[test]
    fn no_argument_can_become_a_command_or_a_setting() {
        let syntax = ["", "a\nshell", "a\r", "a b", "||", "&&", ";", "#", "a=${ip}", "a\\", "a=\"b", "é"];
        for arg in syntax.into_iter().chain(["undercroft.pin=0", "initrd=other"]) {
            let refusal = check_args(&["quiet".into(), arg.into()]).unwrap_err().to_string();
            assert!(refusal.contains(&format!("{arg:?}")), "{refusal}");
        }
        assert!(matches!(check_args(&["a".repeat(2000)]), Err(Error::KernelArgsTooLong { .. })));
    }
}
