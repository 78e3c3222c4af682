//! Keeps one IPMI session alive: logs in, chooses the cipher suite, renews and closes.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::net::lookup_host;
use tokio::time::{Instant, timeout_at};
use undercroft_ipmi::{
    BootFlags, Code, Credentials, Login, LoginError, Progress, Request, Status, Suite, power_is_on,
};
use undercroft_model::BmcAccess;

use super::link::{Connection, Link};
use crate::error::Fault;
use crate::pace::Pace;
use crate::trace::Tracer;

/// BMCs forget a session after about a minute of silence, and then ignore its packets.
const IDLE_LIMIT: Duration = Duration::from_secs(45);

pub(super) struct Client {
    access: BmcAccess,
    timeout: Duration,
    /// The suite that last worked, to try first.
    suite: Suite,
    connection: Option<Connection>,
    pub tracer: Tracer,
}

/// How one attempt to log in ended.
enum Attempt {
    Open(Box<Connection>),
    Failed(LoginError),
    Silent { after_user_name: bool },
}

impl Client {
    pub(super) fn new(access: BmcAccess, timeout: Duration) -> Self {
        Self { access, timeout, suite: Suite::Sha256, connection: None, tracer: Tracer::default() }
    }

    pub(super) fn suite(&self) -> Suite {
        self.suite
    }

    /// The data of the reply. One deadline covers logging in, retransmission and a busy BMC.
    pub(super) async fn ask(&mut self, request: Request) -> Result<Vec<u8>, Fault> {
        let deadline = Instant::now() + self.timeout;
        let mut pace = Pace::retrying(deadline);
        loop {
            match self.ask_in_session(request, deadline).await? {
                Ok(data) => return Ok(data),
                Err(code) if code.is_busy() && pace.wait().await => {}
                Err(code) => return Err(refusal(request, code)),
            }
        }
    }

    pub(super) async fn close(&mut self) {
        if let Some(mut connection) = self.connection.take() {
            let (request, deadline) = (connection.closing(), Instant::now() + self.timeout / 5);
            let _ = self.exchange(&mut connection, request, deadline).await;
        }
    }

    async fn ask_in_session(
        &mut self,
        request: Request,
        deadline: Instant,
    ) -> Result<Result<Vec<u8>, Code>, Fault> {
        // Silence may only mean that the BMC has forgotten this session, so keep time for a new one.
        if let Some(mut old) = self.connection.take().filter(|old| old.last_answer.elapsed() < IDLE_LIMIT)
            && let Some(answer) = self.exchange(&mut old, request, self.patience(deadline)).await?
        {
            self.connection = Some(old);
            return Ok(answer);
        }
        let mut new = self.log_in(deadline).await?;
        let answer = self.exchange(&mut new, request, deadline).await?.ok_or(Fault::Silent(self.timeout))?;
        self.connection = Some(new);
        Ok(answer)
    }

    /// When to stop waiting for one answer and try another way.
    fn patience(&self, deadline: Instant) -> Instant {
        deadline.min(Instant::now() + self.timeout * 2 / 5)
    }

    async fn exchange(
        &mut self,
        connection: &mut Connection,
        request: Request,
        deadline: Instant,
    ) -> Result<Option<Result<Vec<u8>, Code>>, Fault> {
        let answer = connection.ask(request, deadline).await;
        let outcome = match &answer {
            Ok(Some(Ok(data))) => describe(request, data).unwrap_or_else(|| "ok".into()),
            Ok(Some(Err(code))) => code.to_string(),
            Ok(None) => "no answer".into(),
            Err(error) => error.to_string(),
        };
        self.tracer.record(format!("IPMI {request}: {outcome}"), matches!(answer, Ok(Some(Ok(_)))));
        answer.map_err(unreachable)
    }

    async fn log_in(&mut self, deadline: Instant) -> Result<Connection, Fault> {
        let mut connection = self.open_with_any_suite(deadline).await?;
        match self.exchange(&mut connection, Request::ADMINISTRATOR, deadline).await? {
            Some(Ok(_)) => Ok(connection),
            Some(Err(code)) if code.is_busy() => Err(refusal(Request::ADMINISTRATOR, code)),
            Some(Err(code)) => {
                Err(Fault::Forbidden { user: self.access.user.clone(), why: code.to_string() })
            }
            None => Err(Fault::Silent(self.timeout)),
        }
    }

    /// A BMC that lacks a suite may refuse it at any step, with any status, or by silence. So a refused suite
    /// is dropped, an unanswered one goes to the back, and only a clear verdict on the user ends the search.
    async fn open_with_any_suite(&mut self, deadline: Instant) -> Result<Connection, Fault> {
        let credentials = Credentials::new(&self.access.user, self.access.password.expose_secret())?;
        let address = self.resolve(deadline).await?;
        let mut suites = VecDeque::from(Suite::ALL);
        suites.make_contiguous().sort_by_key(|suite| *suite != self.suite);
        let (mut silence, mut earlier) = (Fault::Silent(self.timeout), None);
        while let Some(suite) = suites.pop_front().filter(|_| Instant::now() < deadline) {
            let mut login = Login::new(credentials.clone(), suite);
            let attempt = self.attempt(address, &mut login, deadline).await;
            self.record_attempt(login.suite(), &attempt);
            match attempt.map_err(unreachable)? {
                Attempt::Open(connection) => {
                    self.suite = login.suite();
                    return Ok(*connection);
                }
                Attempt::Failed(error) => {
                    // "No such suite" must not hide what the BMC said under the suite that it has.
                    let refusal = match (earlier.take(), login_fault(error, &self.access.user)) {
                        (Some(earlier @ Fault::Forbidden { .. }), Fault::NoSuite(_)) => earlier,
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

    async fn attempt(
        &self,
        address: SocketAddr,
        login: &mut Login,
        deadline: Instant,
    ) -> io::Result<Attempt> {
        let link = Link::connect(address, self.timeout / 10).await?;
        loop {
            match link.ask(login, self.patience(deadline)).await? {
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

    fn record_attempt(&mut self, suite: Suite, attempt: &io::Result<Attempt>) {
        let outcome = match attempt {
            Ok(Attempt::Open(_)) => "ok".into(),
            Ok(Attempt::Failed(error)) => error.to_string(),
            Ok(Attempt::Silent { .. }) => "no answer".into(),
            Err(error) => error.to_string(),
        };
        self.tracer
            .record(format!("IPMI login with {suite}: {outcome}"), matches!(attempt, Ok(Attempt::Open(_))));
    }

    /// Prefers IPv4, since many BMCs that have both kinds of address serve IPMI only there.
    async fn resolve(&self, deadline: Instant) -> Result<SocketAddr, Fault> {
        let name = format!("{}:{}", self.access.url.host, self.access.url.port);
        let found = timeout_at(deadline, lookup_host(name)).await.ok().transpose().map_err(unreachable)?;
        found
            .and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6))
            .ok_or_else(|| Fault::Unreachable("its name was not resolved in time".into()))
    }
}

fn may_be_the_suite(error: LoginError) -> bool {
    !matches!(
        error,
        LoginError::WrongPassword | LoginError::Refused(Status::UNKNOWN_USER | Status::NO_RESOURCES)
    )
}

fn login_fault(error: LoginError, user: &str) -> Fault {
    let (user, why) = (user.to_owned(), error.to_string());
    match error {
        LoginError::WrongPassword | LoginError::Refused(Status::UNKNOWN_USER) => {
            Fault::LoginRefused { user, why }
        }
        LoginError::Refused(Status::INVALID_ROLE | Status::UNAUTHORIZED_ROLE) => {
            Fault::Forbidden { user, why }
        }
        LoginError::Refused(Status::NO_RESOURCES | Status::INVALID_SESSION) => {
            Fault::Busy { request: "a login".into(), why }
        }
        _ => Fault::NoSuite(why),
    }
}

fn refusal(request: Request, code: Code) -> Fault {
    let passing = code.is_busy() || (code == Code::WRONG_STATE && matches!(request, Request::Control(_)));
    let (request, why) = (request.to_string(), code.to_string());
    if passing { Fault::Busy { request, why } } else { Fault::Refused { request, why } }
}

fn unreachable(error: io::Error) -> Fault {
    Fault::Unreachable(error.to_string())
}

/// What a reply says, for the trace.
fn describe(request: Request, data: &[u8]) -> Option<String> {
    match request {
        Request::ChassisStatus => {
            power_is_on(data).map(|on| if on { "power on" } else { "power off" }.into())
        }
        Request::BootFlags => BootFlags::from_reply(data).map(|flags| flags.to_string()),
        _ => None,
    }
}
