//! iPXE scripts. The only text in them that a user wrote is `kernel_args`, which is checked here.

use std::net::{Ipv4Addr, SocketAddrV4};

use ipnet::Ipv4Net;
use undercroft_model::MacAddr;
use undercroft_model::agent::BootParams;

use crate::files::{INITRAMFS, KERNEL};
use crate::{Config, Error};

/// What our own arguments leave of x86's 2,048 bytes, with a margin.
const KERNEL_ARGS_ROOM: usize = 1600;

/// UEFI firmware tries its next boot entry only after a failure; after a plain `exit` it opens its menu.
pub(crate) const DISK: &str = "\
#!ipxe
echo Undercroft: booting from the disk
iseq ${platform} efi && exit 1 ||
sanboot --no-describe --drive 0x80 ||
exit
";

pub(crate) fn url(config: &Config, mac: MacAddr) -> String {
    config.url(&format!("script/{}", mac.to_string().replace(':', "-")))
}

/// Boots the ramdisk. It retries until the node is powered off, since giving up would start whatever is
/// on the disk. Under UEFI the kernel finds its initramfs only by the name in `initrd=`.
pub(crate) fn agent(config: &Config, mac: MacAddr, address: Ipv4Addr) -> String {
    let params = BootParams {
        mac,
        address: Ipv4Net::new_assert(address, config.network.cidr.prefix_len()),
        gateway: config.network.gateway,
        mtu: config.network.mtu,
        http: config.http(),
        tls: SocketAddrV4::new(config.address, config.tls_port),
        pin: config.pin,
    };
    let ours = [format!("initrd={INITRAMFS}"), params.to_cmdline()];
    let cmdline = [&ours[..], &config.kernel_args].concat().join(" ");
    let (kernel, initramfs) = (config.url(KERNEL), config.url(INITRAMFS));
    format!(
        "\
#!ipxe
:fetch
imgfree
kernel --timeout 60000 {kernel} {cmdline} || goto retry
initrd --timeout 60000 {initramfs} || goto retry
boot || goto retry
:retry
echo Undercroft: trying again in 5 seconds
sleep 5
goto fetch
"
    )
}

/// iPXE has no quoting, so an argument that it would interpret is refused.
pub(crate) fn check_kernel_args(args: &[String]) -> Result<(), Error> {
    if let Some((arg, why)) = args.iter().find_map(|arg| Some((arg.clone(), fault(arg)?))) {
        return Err(Error::KernelArg { arg, why });
    }
    match args.join(" ").len() {
        bytes if bytes > KERNEL_ARGS_ROOM => Err(Error::KernelArgsTooLong { bytes, room: KERNEL_ARGS_ROOM }),
        _ => Ok(()),
    }
}

fn fault(arg: &str) -> Option<&'static str> {
    if arg.is_empty() || !arg.bytes().all(|byte| byte.is_ascii_graphic()) {
        Some("is not one word of printable ASCII; give each argument as a string of its own")
    } else if arg.starts_with(['#', '|', '&', ';']) || arg.contains(['\\', '"', '\'']) || arg.contains("${") {
        Some("would be read as iPXE syntax; leave out quotes, \\, ${ and a leading #, |, & or ;")
    } else if arg.starts_with("undercroft.") || arg.starts_with("initrd=") {
        Some("is set by the server; remove it")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{MAC, NODE, config};

    #[test]
    fn the_agent_can_read_its_kernel_line() {
        let config = Config { kernel_args: vec!["console=ttyS0".into(), "quiet".into()], ..config() };
        let script = agent(&config, MAC, NODE);
        let line = script.lines().find(|line| line.starts_with("kernel ")).unwrap();
        assert!(line.contains(" http://198.18.0.1:8080/boot/vmlinuz initrd=initramfs "), "{line}");
        assert!(line.ends_with(" console=ttyS0 quiet || goto retry"), "{line}");
        let params = BootParams::from_cmdline(line).unwrap();
        assert_eq!((params.mac, params.pin), (MAC, config.pin));
        assert_eq!(params.address.to_string(), "198.18.0.10/24");
        assert_eq!(params.tls.to_string(), "198.18.0.1:8443");
    }

    #[test]
    fn real_kernel_arguments_pass() {
        let args = ["console=ttyS0,115200n8", "memmap=1G$4G", "acpi_osi=!", "pci=a@0:1.0;b", "--"];
        check_kernel_args(&args.map(String::from)).unwrap();
    }

    #[test]
    fn no_argument_can_become_a_command_or_a_setting() {
        let syntax = ["", "a\nshell", "a\r", "a b", "||", "&&", ";", "#", "a=${ip}", "a\\", "a=\"b", "é"];
        for arg in syntax.into_iter().chain(["undercroft.pin=0", "initrd=other"]) {
            let refusal = check_kernel_args(&["quiet".into(), arg.into()]).unwrap_err().to_string();
            assert!(refusal.contains(&format!("{arg:?}")), "{refusal}");
        }
        assert!(matches!(check_kernel_args(&["a".repeat(2000)]), Err(Error::KernelArgsTooLong { .. })));
    }
}
