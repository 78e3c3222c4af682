//! The ways in which the virtual Redfish BMC can misbehave, each as some real one does.

use strum::{Display, EnumIter, EnumMessage, EnumString, IntoStaticStr};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Display,
    EnumString,
    EnumIter,
    EnumMessage,
    IntoStaticStr,
)]
pub enum RedfishFault {
    /// Refuses a change without If-Match
    #[strum(serialize = "redfish-needs-etag")]
    NeedsEtag,
    /// Gives a weak ETag, and takes it back only without its W/
    #[strum(serialize = "redfish-weak-etag")]
    WeakEtag,
    /// Refuses every If-Match, its own ETag included
    #[strum(serialize = "redfish-rejects-etag")]
    RejectsEtag,
    /// Takes the boot override only on the Settings resource
    #[strum(serialize = "redfish-boot-in-settings")]
    BootInSettings,
    /// Has a Settings resource that does not take the boot override
    #[strum(serialize = "redfish-bare-settings")]
    BareSettings,
    /// Refuses a boot override that leaves out the target, the duration or the mode
    #[strum(serialize = "redfish-full-boot-patch")]
    FullBootPatch,
    /// Refuses a boot override that names the mode
    #[strum(serialize = "redfish-read-only-mode")]
    ReadOnlyMode,
    /// Overrides the boot device for one boot only
    #[strum(serialize = "redfish-once-only")]
    OnceOnly,
    /// Lists its reset types only in ActionInfo, and has ForceOn but not On
    #[strum(serialize = "redfish-action-info")]
    ActionInfo,
    /// Lists no allowed values anywhere
    #[strum(serialize = "redfish-no-allowed-values")]
    NoAllowedValues,
    /// Answers each power request with 409 the first time
    #[strum(serialize = "redfish-power-conflict")]
    PowerConflict,
    /// Accepts a restart and does nothing
    #[strum(serialize = "redfish-fake-restart")]
    FakeRestart,
    /// Refuses a boot override for 2 seconds after power-on, as during the self-test
    #[strum(serialize = "redfish-locked-in-post")]
    LockedInPost,
    /// Has 2 sessions, which never expire, and no Basic authentication
    #[strum(serialize = "redfish-few-sessions")]
    FewSessions,
    /// Has only Basic authentication
    #[strum(serialize = "redfish-no-sessions")]
    NoSessions,
    /// Lists a GPU board before the host
    #[strum(serialize = "redfish-gpu-board")]
    GpuBoard,
    /// Lists another host before this one
    #[strum(serialize = "redfish-two-hosts")]
    TwoHosts,
    /// Is a Supermicro that lists Cd and UsbCd, and boots virtual media only as UsbCd
    #[strum(serialize = "redfish-usb-cd")]
    UsbCd,
    /// Keeps its drives under the manager: a floppy, one that refuses, and one for DVDs only
    #[strum(serialize = "redfish-odd-slots")]
    OddSlots,
    /// Has no media actions, and takes media by PATCH
    #[strum(serialize = "redfish-media-by-patch")]
    MediaByPatch,
    /// Refuses Inserted, WriteProtected and a URL with a query; needs TransferProtocolType, and a body to eject
    #[strum(serialize = "redfish-fussy-media")]
    FussyMedia,
    /// Reports media as inserted for half a second after an eject, and then answers one insert with 500
    #[strum(serialize = "redfish-slow-eject")]
    SlowEject,
    /// Answers 503 to every eject for 3 seconds from the first
    #[strum(serialize = "redfish-busy-eject")]
    BusyEject,
    /// Answers changes with 202 and a task, which is not found at first
    #[strum(serialize = "redfish-tasks")]
    Tasks,
    /// Answers changes with 202 and a task that fails
    #[strum(serialize = "redfish-failing-tasks")]
    FailingTasks,
    /// Answers every third read with 503, and a power request with 500 after carrying it out
    #[strum(serialize = "redfish-flaky")]
    Flaky,
    /// Lists the link to the BMC, blank addresses and repeats among the NICs
    #[strum(serialize = "redfish-bad-nics")]
    BadNics,
    /// Lists no NICs
    #[strum(serialize = "redfish-no-nics")]
    NoNics,
    /// Has only Thermal and Power, which came before Sensors
    #[strum(serialize = "redfish-old-sensors")]
    OldSensors,
    /// Shows another TLS certificate
    #[strum(serialize = "redfish-new-certificate")]
    NewCertificate,
}
