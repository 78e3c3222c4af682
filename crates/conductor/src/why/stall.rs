//! The sentences for a machine that has gone quiet. No IO.

use undercroft_model::{Cause, MacAddr, Mark, Node};

use super::Trail;

const ALLOW_NETBOOT: &str =
    "check that its firmware allows a network boot in the boot mode that the node has";

/// Where a machine has got to, and what to check if it stays there.
pub struct Stall {
    pub(crate) cause: Cause,
    pub(super) what: String,
    pub(super) advice: String,
}

impl std::fmt::Display for Stall {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}; {}", self.what, self.advice)
    }
}

/// A MAC that no node boots from, whose firmware asked for an address during the node's boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stranger {
    pub(crate) mac: MacAddr,
    /// Whether it gave the node's UUID. Otherwise nothing rules it out.
    pub(crate) proven: bool,
}

/// What a stack has told a deployed system to do.
#[derive(Clone, Copy, Default)]
pub struct Duties {
    pub polls: bool,
    /// Whether a wait condition lacks a signal that it may send.
    pub signals: bool,
    /// Whether the stack has stopped waiting.
    pub overdue: bool,
}

impl Trail {
    /// Why no agent or rescue system has come.
    pub(crate) fn boot_stall(&self, node: &Node, stranger: Option<Stranger>) -> Stall {
        let (cause, what, advice) = match self.reached.map_or(Mark::PoweredOn, |(mark, _)| mark) {
            Mark::Directed => (
                Cause::OfferNotTaken,
                "the machine was told what to boot, but never came back with an address",
                "check that the site's DHCP server gives it one, and that UDP ports 4011 and 69 are open here",
            ),
            Mark::Offered => (
                Cause::OfferNotTaken,
                "the machine was offered an address, but never took it",
                "check that no other DHCP server answers, and that the switch or relay lets our replies through",
            ),
            Mark::Leased => (
                Cause::NoLoader,
                "the machine took its address, but never fetched the boot loader",
                "check that no firewall blocks TFTP and HTTP to this server, and the MTU on the way",
            ),
            Mark::Loader => (
                Cause::NoScript,
                "the machine fetched the boot loader, but never asked for its script",
                "check its console: the loader may not suit its NIC, or Secure Boot may have refused it",
            ),
            Mark::Script => (
                Cause::NoKernel,
                "the machine fetched its boot script, but not the kernel",
                "check the boot files with `undercroft doctor`, and the MTU on the way",
            ),
            Mark::Kernel => (
                Cause::NoAgent,
                "the machine fetched the kernel, but not the ramdisk",
                "check the boot files with `undercroft doctor`, and its console",
            ),
            Mark::Ramdisk => (
                Cause::NoAgent,
                "the machine fetched the kernel and the ramdisk, but no agent called",
                "check its console for a panic or a missing NIC driver or firmware, and that it can reach the \
                 server's TLS port",
            ),
            Mark::Iso if !self.system_ran => (
                Cause::NoAgent,
                "the ISO was read, but no agent called",
                "check on its console that it boots from the ISO, and that its NIC is cabled to ctlplane",
            ),
            _ => return self.unheard(node, stranger),
        };
        self.stall(cause, what, advice)
    }

    /// No firmware has been answered.
    fn unheard(&self, node: &Node, stranger: Option<Stranger>) -> Stall {
        let macs = Vec::from_iter(node.boot_macs().map(|mac| mac.to_string())).join(" or ");
        let macs = if macs.is_empty() { "it".into() } else { macs };
        let add = |mac| format!("`undercroft node set {} --add-mac {mac}`", node.label());
        match stranger {
            Some(Stranger { mac, proven: true }) => self.stall(
                Cause::UnknownMac,
                &format!(
                    "the machine asked for an address from the MAC {mac}, which is not enrolled to boot"
                ),
                &format!("enrol it with {}, or make the firmware boot from {macs}", add(mac)),
            ),
            _ if self.system_ran => self.stall(
                Cause::OverrideIgnored,
                "the machine ignored its boot override, and started the system on its disk",
                ALLOW_NETBOOT,
            ),
            _ if node.media.is_some() => self.stall(
                Cause::NoIso,
                "the machine was powered on, but its BMC never read the ISO",
                "check that the BMC can reach the address on which virtual media is served",
            ),
            _ if self.system_dhcp => self.stall(
                Cause::OverrideIgnored,
                "the machine seems to have ignored its boot override: it asked for an address, but for nothing to boot",
                ALLOW_NETBOOT,
            ),
            _ if self.snag.is_some() => self.stall(
                Cause::DhcpUnanswered,
                "the machine asked for an address, but could not be served",
                "check the node's rack and boot mode",
            ),
            Some(Stranger { mac, .. }) => self.stall(
                Cause::UnknownMac,
                &format!("no DHCP request came from {macs}, but one came from {mac}, which is not enrolled"),
                &format!("if that is this machine, enrol it with {}", add(mac)),
            ),
            None => self.stall(
                Cause::NoDhcp,
                &format!("the machine was powered on, but no DHCP request came from {macs}"),
                "check its cable and its switch port's VLAN, and that its firmware boots from that NIC",
            ),
        }
    }

    /// Which of its duties a deployed system has not done.
    pub fn system_stall(&self, duties: Duties) -> Option<Stall> {
        const LOG: &str = "check the log of os-collect-config or cloud-init on the node";
        Some(match &self.failure {
            Some((Cause::SignalledFailure, message)) if duties.signals => Stall {
                cause: Cause::SignalledFailure,
                what: format!("the system {message}"),
                advice: LOG.into(),
            },
            _ if self.signalled || !self.booted_disk => return None,
            _ if duties.polls && !self.polled => self.stall(
                Cause::NoMetadata,
                "the machine was written and powered on, but never fetched its metadata",
                "check on its console that the image boots, takes its address from the config drive, and runs \
                 os-collect-config",
            ),
            _ if !duties.signals => return None,
            _ if self.polled => {
                self.stall(Cause::NoSignal, "the system fetched its metadata, but never signalled", LOG)
            }
            _ => self.stall(
                Cause::NoSignal,
                "the machine was written and powered on, but never signalled",
                "check on its console that the image boots and runs its user data",
            ),
        })
    }

    /// A snag's own advice, if it has any, is more to the point than the stage's.
    fn stall(&self, cause: Cause, what: &str, advice: &str) -> Stall {
        let Some(snag) = &self.snag else { return Stall { cause, what: what.into(), advice: advice.into() } };
        let (snag, advice) = snag.split_once("; ").unwrap_or((snag, advice));
        Stall { cause, what: format!("{what} ({snag})"), advice: advice.into() }
    }
}
