//! What can go wrong with a BMC, worded for the operator.

use std::time::Duration;

use undercroft_ipmi::BadCredentials;
use undercroft_model::BmcUrl;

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
    #[error("opened no session with cipher suite 17 or 3: {0}; check its IPMI settings, or use Redfish")]
    NoSuite(String),
    #[error(
        "has a TLS certificate that is not trusted ({0}); add its authority to this machine's trust store, or \
         skip the check with --insecure (for a node, redfish_verify_ca: false in its driver_info)"
    )]
    Untrusted(String),
    #[error(
        "could not agree on TLS ({0}); it must offer TLS 1.2 or later, or for plain HTTP write redfish+http://"
    )]
    Tls(String),
    #[error("has several systems; add one of these paths to its URL: {}", .0.join(", "))]
    SeveralSystems(Vec<String>),
    #[error("refused {request}: {why}")]
    Refused { request: String, why: String },
    #[error("could not serve {request} just now: {why}")]
    Busy { request: String, why: String },
    #[error("does not support {0}")]
    Unsupported(String),
    #[error("gave an unusable answer to {request}: {why}")]
    Garbled { request: String, why: String },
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
                | Self::LoginIgnored(_)
                | Self::Busy { .. }
                | Self::Unconfirmed(_)
        )
    }
}

/// A BMC's own words, made fit for one line of a terminal or a log.
pub(crate) fn one_line(text: &str) -> String {
    text.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(300).collect()
}
