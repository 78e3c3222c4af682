//! Keeps one IPMI session for a BMC: logs in, paces and repeats requests, renews and closes.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use undercroft_ipmi::{BootFlags, Code, Request, power_is_on};
use undercroft_model::BmcAccess;

use super::link::{Connection, Reply};
use super::login::Dialer;
use super::{SharedTracer, patience, silent, unreachable};
use crate::error::Fault;
use crate::pace::Pace;
use crate::{Fence, Options};

/// BMCs forget a session after about a minute of silence, and then ignore its packets.
const IDLE_LIMIT: Duration = Duration::from_secs(45);

pub(super) struct Client {
    pub dialer: Dialer,
    pub options: Options,
    pub connection: Option<Connection>,
    next_command: Instant,
    tracer: SharedTracer,
}

impl Client {
    pub(super) fn new(access: BmcAccess, options: Options, tracer: SharedTracer, fence: Fence) -> Self {
        let dialer = Dialer::new(access, options.timeout, tracer.clone(), fence);
        Self { dialer, options, connection: None, next_command: Instant::now(), tracer }
    }

    /// The data of the reply.
    pub(super) async fn ask(&mut self, request: Request) -> Result<Vec<u8>, Fault> {
        self.try_ask(request).await?.map_err(|code| self.refusal(request, code))
    }

    pub(super) async fn read<T>(
        &mut self,
        request: Request,
        parse: fn(&[u8]) -> Option<T>,
    ) -> Result<T, Fault> {
        parse(&self.ask(request).await?).ok_or_else(|| too_short(request))
    }

    /// For a request that we can do without: `None` if the BMC lacks it, or keeps it from this user.
    pub(super) async fn ask_optional(&mut self, request: Request) -> Result<Option<Vec<u8>>, Fault> {
        match self.try_ask(request).await? {
            Err(code) if code.is_busy() => Err(self.refusal(request, code)),
            reply => Ok(reply.ok()),
        }
    }

    /// One deadline covers logging in, retransmission and a busy BMC.
    pub(super) async fn try_ask(&mut self, request: Request) -> Result<Reply, Fault> {
        // Records and readings come by the hundred, which no gap would let finish.
        let bulk =
            matches!(request, Request::Sdr { .. } | Request::SensorReading { .. } | Request::SelEntry(_));
        let turn = |client: &Self| if bulk { Instant::now() } else { client.next_command };
        wait_until(turn(self)).await;
        let deadline = Instant::now() + self.options.timeout;
        // A sensor on a dead bus times out for ever, and must not hold up the others.
        let mut pace = Pace::retrying(match request {
            Request::SensorReading { .. } => Instant::now() + self.options.timeout / 10,
            _ => deadline,
        });
        loop {
            let reply = self.ask_in_any_session(request, deadline).await;
            self.next_command = Instant::now() + self.options.command_gap;
            if !(is_busy(&reply) && turn(self) < deadline && pace.wait().await) {
                return reply;
            }
            wait_until(turn(self)).await;
        }
    }

    /// For what concerns only the present session. `None` if there is none, or if it has just proved dead.
    pub(super) async fn ask_without_login(&mut self, request: Request) -> Option<Reply> {
        let deadline = Instant::now() + self.options.timeout * 2 / 5;
        let mut pace = Pace::retrying(deadline);
        loop {
            let reply = self.exchange(request, deadline).await.ok()??;
            if !(reply.as_ref().is_err_and(|code| code.is_busy()) && pace.wait().await) {
                return Some(reply);
            }
        }
    }

    pub(super) async fn close(&mut self) {
        if let Some(id) = self.connection.as_ref().map(Connection::id) {
            let _ = self.exchange(Request::CloseSession(id), Instant::now() + self.options.timeout / 5).await;
            self.connection = None;
        }
    }

    pub(super) fn refusal(&self, request: Request, code: Code) -> Fault {
        let passing = code.is_busy() || (code == Code::WRONG_STATE && matches!(request, Request::Control(_)));
        let (request, why) = (request.to_string(), code.to_string());
        match code {
            Code::NO_PRIVILEGE => {
                self.forbidden(format!("{request} at privilege {}", self.dialer.access.ipmi.privilege))
            }
            _ if passing => Fault::Busy { request, why },
            _ => Fault::Refused { request, why },
        }
    }

    fn forbidden(&self, why: String) -> Fault {
        Fault::Forbidden { user: self.dialer.access.user.clone(), why }
    }

    async fn ask_in_any_session(&mut self, request: Request, deadline: Instant) -> Result<Reply, Fault> {
        let timeout = self.options.timeout;
        self.connection.take_if(|old| old.last_answer.elapsed() >= IDLE_LIMIT);
        // Silence may only mean that the BMC has forgotten this session, so keep time for a new one.
        if let Some(reply) = self.exchange(request, patience(timeout, deadline)).await? {
            return Ok(reply);
        }
        let mut new = self.dialer.open(deadline).await?;
        let raise = Request::SetPrivilege(self.dialer.access.ipmi.privilege as u8);
        match traced(&self.tracer, &mut new, raise, deadline).await?.ok_or_else(|| silent(timeout))? {
            Ok(_) => self.connection = Some(new),
            Err(code) if code.is_busy() => return Ok(Err(code)),
            Err(code) => return Err(self.forbidden(code.to_string())),
        }
        self.exchange(request, deadline).await?.ok_or_else(|| silent(timeout))
    }

    /// A session that does not answer is given up. One whose caller stops waiting is kept.
    async fn exchange(&mut self, request: Request, deadline: Instant) -> Result<Option<Reply>, Fault> {
        let Some(connection) = &mut self.connection else { return Ok(None) };
        let answer = traced(&self.tracer, connection, request, deadline).await;
        if !matches!(answer, Ok(Some(_))) {
            self.connection = None;
        }
        answer
    }
}

async fn traced(
    tracer: &SharedTracer,
    connection: &mut Connection,
    request: Request,
    deadline: Instant,
) -> Result<Option<Reply>, Fault> {
    let answer = connection.ask(request, deadline).await;
    let outcome = match &answer {
        Ok(Some(Ok(data))) => describe(request, data).unwrap_or_else(|| "ok".into()),
        Ok(Some(Err(code))) => code.to_string(),
        Ok(None) => "no answer".into(),
        Err(error) => error.to_string(),
    };
    // An attached console asks this again and again, to keep the session alive.
    if request != Request::ConsoleHolder {
        tracer.lock().record(format!("IPMI {request}: {outcome}"), matches!(answer, Ok(Some(Ok(_)))));
    }
    answer.map_err(unreachable)
}

/// Spares a time that has passed the timer's rounding up to the next millisecond.
async fn wait_until(time: Instant) {
    if Instant::now() < time {
        sleep_until(time).await;
    }
}

fn is_busy(reply: &Result<Reply, Fault>) -> bool {
    matches!(reply, Ok(Err(code)) if code.is_busy())
}

pub(super) fn too_short(request: Request) -> Fault {
    Fault::Garbled { request: request.to_string(), why: "it is too short".into() }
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
