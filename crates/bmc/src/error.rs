//! What can go wrong with a BMC, worded for the operator.

use std::time::Duration;

use undercroft_ipmi::BadCredentials;
use undercroft_model::{BmcUrl, BootDevice, Cause, Fingerprint, IpmiPrivilege};

use crate::Fenced;

/// Displays as a whole message: which BMC, what was seen, and what to do.
#[derive(Debug, thiserror::Error)]
#[error("BMC {url} {fault}")]
pub struct BmcError {
    url: BmcUrl,
    fault: Fault,
}

impl BmcError {
    /// Whether the same call may succeed later with nothing changed on our side.
    pub fn is_transient(&self) -> bool {
        self.fault.is_transient()
    }

    pub fn cause(&self) -> Cause {
        match self.fault {
            Fault::Silent(_) | Fault::Unreachable(_) | Fault::NoIpmi(_) => Cause::BmcSilent,
            Fault::LoginRefused { .. }
            | Fault::LoginIgnored(_)
            | Fault::LowPrivilege { .. }
            | Fault::Forbidden { .. }
            | Fault::Credentials(_) => Cause::LoginRefused,
            Fault::OverrideIgnored(..) => Cause::OverrideIgnored,
            _ => Cause::BmcFailed,
        }
    }

    /// Whether the BMC lacks what was asked of it.
    pub fn is_unsupported(&self) -> bool {
        matches!(self.fault, Fault::Unsupported(_))
    }

    /// Whether another client has the console.
    pub fn is_console_held(&self) -> bool {
        matches!(self.fault, Fault::ConsoleHeld)
    }

    /// The pinned fingerprint and the one shown instead, if that is what went wrong.
    pub fn changed_certificate(&self) -> Option<(Fingerprint, Fingerprint)> {
        match self.fault {
            Fault::CertificateChanged { pinned, seen } => Some((pinned, seen)),
            _ => None,
        }
    }
}

/// Each message continues "BMC <url> ...".
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(
        "did not answer within {0:?}; check its address, the network, and that this protocol is enabled on it"
    )]
    Silent(Duration),
    #[error("did not answer ({0}); check its address, the network, and that this protocol is enabled on it")]
    Unreachable(String),
    #[error(
        "did not answer {0}; check its address and the network; newer firmware often has IPMI over LAN turned \
         off, so turn it on, or use Redfish"
    )]
    NoIpmi(String),
    #[error("has no free session; close its other clients, or wait {0:?} for idle ones to expire")]
    Crowded(Duration),
    #[error("has given its console to another client; close that one, or take the console by force")]
    ConsoleHeld,
    #[error("ended the console; another client may have taken it, or the power may have gone off")]
    ConsoleEnded,
    #[error(
        "grants user {user:?} privilege {granted} but not {asked}; raise it on the BMC, or ask for less with \
         --privilege (for a node, ipmi_priv_level in its driver_info); power and boot control need operator"
    )]
    LowPrivilege { user: String, asked: IpmiPrivilege, granted: IpmiPrivilege },
    #[error("refused the login of user {user:?} ({why}); check the user name and password")]
    LoginRefused { user: String, why: String },
    #[error(
        "offered a session but ignored user {0:?}, as some BMCs do for an unknown user; check the user name"
    )]
    LoginIgnored(String),
    #[error("does not let user {user:?} do this ({why}); give the account the administrator role")]
    Forbidden { user: String, why: String },
    #[error("cannot be logged in to: {0}; set a shorter one on the BMC, or use Redfish")]
    Credentials(#[from] BadCredentials),
    #[error("opened no session with cipher suite {suites}: {why}; check its IPMI settings, or use Redfish")]
    NoSuite { suites: String, why: String },
    #[error(
        "has a TLS certificate that is not trusted ({why}), so no password was sent; if the BMC's own pages show \
         this SHA-256 fingerprint, accept it with --fingerprint {seen} (for a node, redfish_fingerprint in its \
         driver_info); or name its authority with --ca-file, or skip the check with --insecure (for a node, \
         redfish_verify_ca: a path, or false)"
    )]
    Untrusted { why: String, seen: Fingerprint },
    #[error(
        "has changed its TLS certificate, so no password was sent: {pinned} is pinned, but it showed {seen}; if \
         the BMC was reset or its certificate renewed, pin the new one with --fingerprint (for a node, \
         redfish_fingerprint in its driver_info)"
    )]
    CertificateChanged { pinned: Fingerprint, seen: Fingerprint },
    #[error("cannot have its certificate checked: {0}")]
    Unverifiable(String),
    #[error(
        "could not agree on TLS ({0}); it must offer TLS 1.2 or later, or for plain HTTP write redfish+http://"
    )]
    Tls(String),
    #[error("has several systems; add one of these paths to its URL: {}", .0.join(", "))]
    SeveralSystems(Vec<String>),
    #[error("refused {request}: {why}")]
    Refused { request: String, why: String },
    #[error("could not serve {request} just now: {why}; try again later, and restart the BMC if this lasts")]
    Busy { request: String, why: String },
    #[error("does not support {0}")]
    Unsupported(String),
    #[error("gave an unusable answer to {request}: {why}")]
    Garbled { request: String, why: String },
    #[error(
        "ignored the boot override: it accepted boot device {0} but did not report it back within {1:?}; check \
         that its firmware settings allow a boot override"
    )]
    OverrideIgnored(BootDevice, Duration),
    #[error("was asked no more, since this server has lost its lease; check that it reaches the database")]
    Fenced(#[from] Fenced),
    #[error("{0}")]
    Unconfirmed(String),
}

impl Fault {
    pub(crate) fn at(self, url: &BmcUrl) -> BmcError {
        BmcError { url: url.clone(), fault: self }
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Silent(_)
                | Self::Unreachable(_)
                | Self::NoIpmi(_)
                | Self::Crowded(_)
                | Self::LoginIgnored(_)
                | Self::Busy { .. }
                | Self::OverrideIgnored(..)
                | Self::Unconfirmed(_)
        )
    }
}

/// A BMC's own words, made fit for one line of a terminal or a log.
pub(crate) fn one_line(text: &str) -> String {
    text.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(300).collect()
}
