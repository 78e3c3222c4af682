//! Opening a session: finds the BMC, chooses the cipher suite, and leaves a crowded BMC alone.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::net::lookup_host;
use tokio::time::{Instant, timeout_at};
use undercroft_ipmi::{Credentials, Login, LoginError, Progress, Status, Suite};
use undercroft_model::BmcAccess;

use super::link::{Connection, Link};
use super::{SharedTracer, patience, silent, unreachable};
use crate::Fence;
use crate::error::Fault;

/// Longer than the minute after which BMCs free idle sessions, which each attempt of ours would add to.
const CROWDED_PAUSE: Duration = Duration::from_secs(65);

pub(super) struct Dialer {
    pub access: BmcAccess,
    /// The suite that last worked, to try first.
    pub suite: Suite,
    pub fence: Fence,
    timeout: Duration,
    crowded_until: Instant,
    tracer: SharedTracer,
}

/// How one attempt to log in ended.
enum Attempt {
    Open(Box<Connection>),
    Failed(LoginError),
    Silent { after_user_name: bool },
}

impl Dialer {
    pub(super) fn new(access: BmcAccess, timeout: Duration, tracer: SharedTracer, fence: Fence) -> Self {
        Self { access, suite: Suite::Sha256, fence, timeout, crowded_until: Instant::now(), tracer }
    }

    /// A BMC that lacks a suite may refuse it at any step, with any status, or by silence. So a refused suite
    /// is dropped, an unanswered one goes to the back, and only a clear verdict on the user ends the search.
    pub(super) async fn open(&mut self, deadline: Instant) -> Result<Connection, Fault> {
        if Instant::now() < self.crowded_until {
            return Err(Fault::Crowded(CROWDED_PAUSE));
        }
        let credentials = Credentials::new(&self.access.user, self.access.password.expose_secret())?;
        let address = self.resolve(deadline).await?;
        let mut suites: VecDeque<Suite> =
            Suite::ALL.into_iter().filter(|suite| self.allows(*suite)).collect();
        suites.make_contiguous().sort_by_key(|suite| *suite != self.suite);
        let (mut silence, mut earlier) = (silent(self.timeout), None);
        while let Some(suite) = suites.pop_front().filter(|_| Instant::now() < deadline) {
            let mut login = Login::new(credentials.clone(), suite, self.access.ipmi.privilege as u8);
            let attempt = self.attempt(address, &mut login, deadline).await;
            self.record_attempt(login.suite(), &attempt);
            match attempt.map_err(unreachable)? {
                Attempt::Open(connection) => {
                    self.suite = login.suite();
                    return Ok(*connection);
                }
                Attempt::Failed(LoginError::Refused(status)) if status.is_crowded() => {
                    self.crowded_until = Instant::now() + CROWDED_PAUSE;
                    return Err(Fault::Crowded(CROWDED_PAUSE));
                }
                Attempt::Failed(error) => {
                    // "No such suite" must not hide what the BMC said under the suite that it has.
                    let refusal = match (earlier.take(), login_fault(error, &self.access)) {
                        (Some(earlier @ Fault::Forbidden { .. }), Fault::NoSuite { .. }) => earlier,
                        (_, latest) => latest,
                    };
                    if suites.is_empty() || !may_be_the_suite(error) {
                        return Err(refusal);
                    }
                    earlier = Some(refusal);
                }
                Attempt::Silent { after_user_name } => {
                    suites.push_back(suite);
                    if after_user_name {
                        silence = Fault::LoginIgnored(self.access.user.clone());
                    }
                }
            }
        }
        Err(silence)
    }

    fn allows(&self, suite: Suite) -> bool {
        self.access.ipmi.cipher_suite.is_none_or(|pinned| pinned == suite.number())
    }

    async fn attempt(
        &self,
        address: SocketAddr,
        login: &mut Login,
        deadline: Instant,
    ) -> io::Result<Attempt> {
        let mut link = Link::connect(address, self.timeout / 10, self.fence.clone()).await?;
        loop {
            match link.ask(login, patience(self.timeout, deadline)).await? {
                Some(Ok(_)) if login.suite() == Suite::Sha1 && !self.allows(Suite::Sha1) => {
                    link.farewell(&login.abandon());
                    return Ok(Attempt::Failed(LoginError::WeakSuite));
                }
                Some(Ok(Progress::Continue)) => {}
                Some(Ok(Progress::Open(session))) => {
                    return Ok(Attempt::Open(Box::new(Connection::new(link, session))));
                }
                Some(Err(error)) => {
                    if error == LoginError::WrongPassword {
                        link.farewell(&login.abandon());
                    }
                    return Ok(Attempt::Failed(error));
                }
                None => return Ok(Attempt::Silent { after_user_name: login.awaits_challenge() }),
            }
        }
    }

    fn record_attempt(&self, suite: Suite, attempt: &io::Result<Attempt>) {
        let outcome = match attempt {
            Ok(Attempt::Open(_)) => "ok".into(),
            Ok(Attempt::Failed(error)) => error.to_string(),
            Ok(Attempt::Silent { .. }) => "no answer".into(),
            Err(error) => error.to_string(),
        };
        self.tracer
            .lock()
            .record(format!("IPMI login with {suite}: {outcome}"), matches!(attempt, Ok(Attempt::Open(_))));
    }

    /// Prefers IPv4, since many BMCs that have both kinds of address serve IPMI only there.
    async fn resolve(&self, deadline: Instant) -> Result<SocketAddr, Fault> {
        let name = format!("{}:{}", self.access.url.host, self.access.url.port);
        let found = timeout_at(deadline, lookup_host(name)).await.ok().transpose();
        found
            .map_err(|error| Fault::Unreachable(error.to_string()))?
            .and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6))
            .ok_or_else(|| Fault::Unreachable("its name was not resolved in time".into()))
    }
}

fn may_be_the_suite(error: LoginError) -> bool {
    !matches!(error, LoginError::WrongPassword | LoginError::Refused(Status::UNKNOWN_USER))
}

fn login_fault(error: LoginError, access: &BmcAccess) -> Fault {
    let (user, why) = (access.user.clone(), error.to_string());
    match error {
        LoginError::WrongPassword | LoginError::Refused(Status::UNKNOWN_USER) => {
            Fault::LoginRefused { user, why }
        }
        LoginError::Refused(Status::INVALID_ROLE | Status::UNAUTHORIZED_ROLE) => {
            Fault::Forbidden { user, why }
        }
        LoginError::Refused(Status::INVALID_SESSION) => Fault::Busy { request: "a login".into(), why },
        _ => {
            let suites = access
                .ipmi
                .cipher_suite
                .map_or("17 or 3".into(), |pinned| format!("{pinned}, which is pinned"));
            Fault::NoSuite { suites, why }
        }
    }
}
