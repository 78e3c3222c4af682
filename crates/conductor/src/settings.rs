//! The conductor's settings.

use std::net::Ipv4Addr;
use std::time::Duration;

use undercroft_image::{AllowList, ChunkStore};
use undercroft_inventory::Rule;
use undercroft_model::{BootInterface, Erase, NextBoot, Node};
use undercroft_netboot::Setup;

#[derive(Clone, Debug)]
pub struct Settings {
    /// `None` when this server has no provisioning interface.
    pub boot: Option<Setup>,
    /// The server's own, on ctlplane.
    pub address: Option<Ipv4Addr>,
    /// Where images that are given by URL are imported.
    pub chunks: Option<ChunkStore>,
    /// Where those images, and lists of their checksums, may come from.
    pub image_urls: AllowList,
    /// From power-on to the agent's first call.
    pub boot_timeout: Duration,
    pub boot_attempts: u32,
    /// From the agent's first call to the end of its work, or of a full erase's silence.
    pub agent_timeout: Duration,
    /// For nodes that do not say.
    pub erase: Erase,
    /// The longest that a full erase may take.
    pub erase_timeout: Duration,
    pub bmc_timeout: Duration,
    /// The least time between two commands to one BMC.
    pub bmc_gap: Duration,
    /// How long an unused session is kept.
    pub bmc_idle: Duration,
    pub power_timeout: Duration,
    /// How long a system whose data is kept gets to shut down, before its power is cut.
    pub soft_off_timeout: Duration,
    /// Zero turns the power sync off.
    pub power_sync_interval: Duration,
    pub record_console: bool,
    /// How long an agent stays up after an inspection or a cleaning. Zero powers its machine off.
    pub standby: Duration,
    pub standby_after_undeploy: bool,
    /// From a kexec to the system's first sign of life.
    pub kexec_timeout: Duration,
    pub kexec_probe_port: u16,
    /// The least time between two power-ons.
    pub power_on_gap: Duration,
    /// How many operations that boot a node may be under way. The others wait before they touch theirs.
    pub boots_at_once: usize,
    pub discovery: bool,
    /// How many discovered nodes may be waiting for a BMC address.
    pub discovery_limit: usize,
    pub rules: Vec<Rule>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            boot: None,
            address: None,
            chunks: None,
            image_urls: AllowList::default(),
            // A large server's POST can take 15 minutes.
            boot_timeout: Duration::from_secs(20 * 60),
            boot_attempts: 2,
            agent_timeout: Duration::from_secs(60 * 60),
            erase: Erase::Metadata,
            // Overwriting 20 TB at 150 MB/s takes 37 hours.
            erase_timeout: Duration::from_secs(48 * 60 * 60),
            bmc_timeout: Duration::from_secs(10),
            bmc_gap: Duration::ZERO,
            bmc_idle: Duration::from_secs(5),
            power_timeout: Duration::from_secs(120),
            soft_off_timeout: Duration::from_secs(60),
            power_sync_interval: Duration::from_secs(60),
            record_console: true,
            standby: Duration::from_secs(10 * 60),
            standby_after_undeploy: false,
            // A first boot may relabel or grow its file systems before it starts the network.
            kexec_timeout: Duration::from_secs(10 * 60),
            kexec_probe_port: 22,
            power_on_gap: Duration::ZERO,
            // Each has up to a dozen connections.
            boots_at_once: 1000,
            discovery: false,
            discovery_limit: 100,
            rules: Vec::new(),
        }
    }
}

impl Settings {
    pub(crate) fn boot_interface(&self, node: &Node) -> BootInterface {
        node.settings.boot_interface.or(self.boot.as_ref().map(Setup::usual_interface)).unwrap_or_default()
    }

    /// What is erased before the node becomes available.
    pub(crate) fn automatic_erase(&self, node: &Node) -> Option<Erase> {
        node.settings.cleans().then(|| node.settings.properties.erase.unwrap_or(self.erase))
    }

    /// Why this server cannot boot the node that way, if it cannot.
    pub(crate) fn check_boot(&self, node: &Node, boot: NextBoot) -> Result<(), String> {
        self.setup()?.check(self.boot_interface(node), node.settings.properties.secure_boot(), boot)
    }

    pub(crate) fn setup(&self) -> Result<&Setup, &'static str> {
        self.boot
            .as_ref()
            .ok_or("its configuration names no provisioning interface; add a [ctlplane] section")
    }
}
