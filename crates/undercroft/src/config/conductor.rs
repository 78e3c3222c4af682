//! The sections `[conductor]` and `[inspection]`.

use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use undercroft_conductor::Settings;
use undercroft_image::AllowList;
use undercroft_inventory::Rule;
use undercroft_model::Erase;

use super::seconds;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Conductor {
    boot_timeout: Option<NonZeroU32>,
    boot_attempts: Option<NonZeroU32>,
    agent_timeout: Option<NonZeroU32>,
    bmc_timeout: Option<NonZeroU32>,
    bmc_gap_ms: Option<u16>,
    power_timeout: Option<NonZeroU32>,
    soft_off_timeout: Option<NonZeroU32>,
    power_sync_interval: Option<u32>,
    erase: Option<Erase>,
    erase_timeout: Option<NonZeroU32>,
    record_console: Option<bool>,
    standby: Option<u32>,
    standby_after_undeploy: Option<bool>,
    kexec_timeout: Option<NonZeroU32>,
    kexec_probe_port: Option<NonZeroU16>,
    power_on_gap_ms: Option<u32>,
    boots_at_once: Option<NonZeroU16>,
    #[serde(default, deserialize_with = "allow_list")]
    image_urls: AllowList,
}

fn allow_list<'de, D: Deserializer<'de>>(from: D) -> Result<AllowList, D::Error> {
    AllowList::parse(&Vec::<String>::deserialize(from)?).map_err(D::Error::custom)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Inspection {
    discovery: bool,
    discovery_limit: Option<usize>,
    rules: Vec<Rule>,
}

impl Conductor {
    /// All but how nodes are booted.
    pub(super) fn settings(&self, inspection: &Inspection) -> Settings {
        let usual = Settings::default();
        Settings {
            boot_timeout: seconds(self.boot_timeout, usual.boot_timeout),
            boot_attempts: self.boot_attempts.map_or(usual.boot_attempts, NonZeroU32::get),
            agent_timeout: seconds(self.agent_timeout, usual.agent_timeout),
            bmc_timeout: seconds(self.bmc_timeout, usual.bmc_timeout),
            bmc_gap: self.bmc_gap_ms.map_or(usual.bmc_gap, |given| Duration::from_millis(given.into())),
            power_timeout: seconds(self.power_timeout, usual.power_timeout),
            soft_off_timeout: seconds(self.soft_off_timeout, usual.soft_off_timeout),
            power_sync_interval: (self.power_sync_interval)
                .map_or(usual.power_sync_interval, |given| Duration::from_secs(given.into())),
            erase: self.erase.unwrap_or(usual.erase),
            erase_timeout: seconds(self.erase_timeout, usual.erase_timeout),
            record_console: self.record_console.unwrap_or(usual.record_console),
            standby: self.standby.map_or(usual.standby, |given| Duration::from_secs(given.into())),
            standby_after_undeploy: self.standby_after_undeploy.unwrap_or(usual.standby_after_undeploy),
            kexec_timeout: seconds(self.kexec_timeout, usual.kexec_timeout),
            kexec_probe_port: self.kexec_probe_port.map_or(usual.kexec_probe_port, NonZeroU16::get),
            power_on_gap: (self.power_on_gap_ms)
                .map_or(usual.power_on_gap, |given| Duration::from_millis(given.into())),
            boots_at_once: self.boots_at_once.map_or(usual.boots_at_once, |given| given.get().into()),
            image_urls: self.image_urls.clone(),
            discovery: inspection.discovery,
            discovery_limit: inspection.discovery_limit.unwrap_or(usual.discovery_limit),
            rules: inspection.rules.clone(),
            ..usual
        }
    }
}
