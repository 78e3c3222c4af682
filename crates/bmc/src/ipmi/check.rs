//! What an IPMI BMC supports and what is wrong with it, found by reading only.

use undercroft_ipmi::{DeviceId, Request, power_is_on};
use undercroft_model::{Identity, IpmiPrivilege, PowerState};
use uuid::Uuid;

use super::Ipmi;
use super::client::Client;
use crate::capability::Describe;
use crate::error::Fault;
use crate::{Feature, Report, SystemReport};

const CONTROL: [Feature; 2] = [Feature::Power, Feature::SoftOff];
const BOOT: [Feature; 3] = [Feature::PxeBoot, Feature::DiskBoot, Feature::PersistentBoot];

/// What the BMC said, where it said anything.
struct Survey {
    privilege: IpmiPrivilege,
    device: Option<DeviceId>,
    guid: Option<Uuid>,
    boot_flags: bool,
    console_enabled: Option<bool>,
    suite_0: bool,
    log_is_full: bool,
}

impl Describe for Ipmi {
    async fn report(&mut self) -> Result<Report, Fault> {
        let client = &mut *self.client.lock().await;
        let on = match client.read(Request::ChassisStatus, power_is_on).await {
            Err(fault @ Fault::Forbidden { .. }) => {
                return Err(self.lower_privilege(client).await.unwrap_or(fault));
            }
            outcome => outcome?,
        };
        let survey = Survey::take(client).await?;
        Ok(Report {
            protocol: format!("IPMI 2.0, {}", client.dialer.suite),
            firmware: survey
                .device
                .as_ref()
                .map(|id| format!("{}.{:02}", id.major_fw_revision, id.minor_fw_revision)),
            certificate: None,
            systems: vec![SystemReport {
                id: "chassis".into(),
                power_state: Some(if on { PowerState::On } else { PowerState::Off }),
                manufacturer: None,
                model: None,
                identity: Identity::genuine(None, survey.guid),
                supports: survey.features(),
            }],
            problems: survey.problems(),
        })
    }

    async fn identity(&mut self) -> Result<Identity, Fault> {
        Ok(Identity::genuine(None, guid(&mut *self.client.lock().await).await?))
    }
}

impl Ipmi {
    /// Names the highest level that the account does have.
    async fn lower_privilege(&self, refused: &Client) -> Option<Fault> {
        let mut access = refused.dialer.access.clone();
        let asked = access.ipmi.privilege;
        for granted in [IpmiPrivilege::Operator, IpmiPrivilege::User]
            .into_iter()
            .filter(|level| (*level as u8) < asked as u8)
        {
            access.ipmi.privilege = granted;
            let fence = refused.dialer.fence.clone();
            let mut client = Client::new(access.clone(), refused.options, self.tracer.clone(), fence);
            let works = client.ask(Request::ChassisStatus).await.is_ok();
            client.close().await;
            if works {
                return Some(Fault::LowPrivilege { user: access.user, asked, granted });
            }
        }
        None
    }
}

/// Reads the GUID in SMBIOS byte order, which most vendors use although IPMI specifies another.
async fn guid(client: &mut Client) -> Result<Option<Uuid>, Fault> {
    Ok(client.ask_optional(Request::SystemGuid).await?.and_then(|bytes| Uuid::from_slice_le(&bytes).ok()))
}

impl Survey {
    async fn take(client: &mut Client) -> Result<Self, Fault> {
        let mut ask = async |request| client.ask_optional(request).await;
        let suites = ask(Request::SuiteList).await?.zip(ask(Request::SuitePrivileges).await?);
        let overflowed = |info: Vec<u8>| info.get(13).is_some_and(|flags| flags & 0x80 != 0);
        Ok(Self {
            device: ask(Request::DeviceId).await?.and_then(|reply| DeviceId::from_data(&reply)),
            boot_flags: ask(Request::BootFlags).await?.is_some(),
            console_enabled: ask(Request::ConsoleEnabled)
                .await?
                .and_then(|reply| Some(reply.get(1)? & 1 != 0)),
            suite_0: suites.is_some_and(|(list, privileges)| suite_0_is_enabled(&list, &privileges)),
            log_is_full: ask(Request::SelInfo).await?.is_some_and(overflowed),
            guid: guid(client).await?,
            privilege: client.dialer.access.ipmi.privilege,
        })
    }

    fn may_control(&self) -> bool {
        self.privilege != IpmiPrivilege::User
    }

    fn features(&self) -> Vec<Feature> {
        let device = self.device.as_ref();
        let groups: [(bool, &[Feature]); 5] = [
            (self.may_control(), &CONTROL),
            (self.may_control() && self.boot_flags, &BOOT),
            (device.is_some_and(|id| id.sdr_repository_support), &[Feature::Sensors]),
            (device.is_some_and(|id| id.sel_device_support), &[Feature::EventLog]),
            (self.console_enabled == Some(true), &[Feature::Console]),
        ];
        groups
            .into_iter()
            .filter(|(offered, _)| *offered)
            .flat_map(|(_, features)| features)
            .copied()
            .collect()
    }

    fn problems(&self) -> Vec<String> {
        let genuine = Identity::genuine(None, self.guid).uuid.is_some();
        let all = [
            (
                self.suite_0,
                "cipher suite 0 is enabled, so anybody who knows a user name can control this machine without a password; disable it in the BMC's LAN settings",
            ),
            (
                !self.may_control(),
                "privilege user cannot change the power or the boot device; use operator or administrator",
            ),
            (
                self.may_control() && !self.boot_flags,
                "it does not report its boot device, so a change of boot device cannot be confirmed; use Redfish",
            ),
            (
                self.console_enabled == Some(false),
                "serial-over-LAN is turned off, so there is no console; enable it on the BMC",
            ),
            (
                self.console_enabled.is_none(),
                "it does not report serial-over-LAN, so there may be no console",
            ),
            (self.guid.is_none(), "it gives no system GUID, so it cannot confirm which machine has booted"),
            (
                self.guid.is_some() && !genuine,
                "its system GUID is a placeholder that many machines share, so it cannot confirm which machine has booted",
            ),
            (self.log_is_full, "its event log is full and has dropped events; clear it on the BMC"),
        ];
        all.into_iter().filter(|(applies, _)| *applies).map(|(_, problem)| problem.into()).collect()
    }
}

/// Both replies start with a revision and a reserved byte. Then each listed suite has half a byte of privilege.
fn suite_0_is_enabled(list: &[u8], privileges: &[u8]) -> bool {
    let mut suites = list.get(2..).unwrap_or_default();
    // Zeros at the end are padding.
    while let [rest @ .., 0] = suites {
        suites = rest;
    }
    let levels = privileges.iter().skip(2).flat_map(|byte| [byte & 0x0f, byte >> 4]);
    suites.iter().zip(levels).any(|(suite, level)| *suite == 0 && level != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suite_0_counts_only_when_listed_with_a_privilege() {
        assert!(suite_0_is_enabled(&[0x11, 0, 3, 0, 17], &[0x11, 0, 0x44, 0x04]));
        assert!(!suite_0_is_enabled(&[0x11, 0, 0, 3, 17], &[0x11, 0, 0x40, 0x04]));
        assert!(!suite_0_is_enabled(&[0x11, 0, 3, 17, 0, 0], &[0x11, 0, 0x44, 0x44]));
        assert!(!suite_0_is_enabled(&[], &[]));
    }
}
