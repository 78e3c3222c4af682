//! One queue and one session for each BMC, however many nodes it has.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{OwnedMappedMutexGuard, OwnedMutexGuard};
use tokio::time::Instant;
use undercroft_bmc::{Bmc, Options, Trace};
use undercroft_model::{BmcAccess, BmcUrl};
use undercroft_store::Term;

use super::{Trouble, fence};
use crate::Settings;

const LEAST_PAUSE: Duration = Duration::from_millis(20);
const CLOSING_TIME: Duration = Duration::from_secs(2);

/// Tokio's mutex is fair, so it is the queue.
type Queue = Arc<tokio::sync::Mutex<Option<Link>>>;

/// Outlasts its sessions, since the client remembers what the BMC accepts and when it may be asked again.
pub(super) struct Link {
    bmc: Bmc,
    access: BmcAccess,
    term: Term,
    trace: Arc<Mutex<Option<Trace>>>,
    /// When the last turn ended; `None` while there is no session.
    used: Option<Instant>,
    /// Each clone keeps the session open.
    holds: Arc<()>,
    watched: bool,
}

impl Link {
    fn new(access: BmcAccess, options: Options, term: Term) -> Self {
        let trace = Arc::<Mutex<Option<Trace>>>::default();
        let current = trace.clone();
        let forward = move |exchange| current.lock().iter().for_each(|trace| trace(Clone::clone(&exchange)));
        let bmc = Bmc::fenced(access.clone(), options, fence(&term)).with_trace(Arc::new(forward));
        Self { bmc, access, term, trace, used: None, holds: Arc::default(), watched: false }
    }

    fn is_held(&self) -> bool {
        Arc::strong_count(&self.holds) > 1
    }

    async fn close(&mut self) {
        if self.used.is_some() {
            self.bmc.close().await;
            self.used = None;
        }
    }
}

pub(crate) struct Queues {
    options: Options,
    idle: Duration,
    queues: Mutex<HashMap<(String, u16), Queue>>,
}

/// The head of a queue.
pub(super) struct Place(OwnedMutexGuard<Option<Link>>);

/// The use of a BMC. However it ends, the session is closed once it has been idle.
pub(super) struct Turn {
    link: OwnedMappedMutexGuard<Option<Link>, Link>,
    logs_in: bool,
}

impl Queues {
    pub(crate) fn new(settings: &Settings) -> Self {
        let (timeout, power_timeout) = (settings.bmc_timeout, settings.power_timeout);
        let options = Options { timeout, power_timeout, command_gap: settings.bmc_gap };
        Self { options, idle: settings.bmc_idle, queues: Mutex::default() }
    }

    pub(super) async fn wait_for(&self, url: &BmcUrl) -> Place {
        let queue = self.queues.lock().entry((url.host.clone(), url.port)).or_default().clone();
        Place(queue.lock_owned().await)
    }

    /// Another system, login or term than the last turn's gets a new session, once the old one is closed.
    pub(super) async fn begin(
        &self,
        Place(mut place): Place,
        access: BmcAccess,
        term: &Term,
        trace: Option<Trace>,
    ) -> Turn {
        let mut watched = false;
        if let Some(mut other) = place.take_if(|link| link.access != access || link.term != *term) {
            watched = other.watched;
            other.close().await;
        }
        let queue = OwnedMutexGuard::mutex(&place).clone();
        let new = || Link { watched, ..Link::new(access, self.options, term.clone()) };
        let mut link = OwnedMutexGuard::map(place, |link| link.get_or_insert_with(new));
        if !std::mem::replace(&mut link.watched, true) {
            tokio::spawn(close_when_idle(queue, self.idle));
        }
        *link.trace.lock() = trace;
        Turn { logs_in: link.used.replace(Instant::now()).is_none(), link }
    }

    pub(super) async fn close_all(&self) {
        let queues = Vec::from_iter(self.queues.lock().values().cloned());
        let close = |queue: Queue| async move {
            if let Some(link) = &mut *queue.lock().await {
                link.close().await;
            }
        };
        let all = futures_util::stream::iter(queues).for_each_concurrent(None, close);
        // Dead BMCs must not keep the server from stopping.
        let _ = tokio::time::timeout(CLOSING_TIME, all).await;
    }
}

async fn close_when_idle(queue: Queue, idle: Duration) {
    let mut pause = idle;
    loop {
        tokio::time::sleep(pause.max(LEAST_PAUSE)).await;
        let mut place = queue.lock().await;
        let Some(link) = &mut *place else { return };
        pause = link.used.map_or(Duration::ZERO, |used| idle.saturating_sub(used.elapsed()));
        if link.is_held() {
            pause = idle;
        } else if pause.is_zero() {
            link.close().await;
            link.watched = false;
            return;
        }
    }
}

impl Turn {
    pub(super) fn bmc(&mut self) -> &mut Bmc {
        &mut self.link.bmc
    }

    /// Keeps the session open for as long as the value lives.
    pub(super) fn hold(&self) -> Arc<()> {
        self.link.holds.clone()
    }

    /// Passes `result` on. After trouble that may lie with the session, the next turn gets a new one.
    pub(super) async fn end<T>(mut self, result: Result<T, Trouble>) -> Result<T, Trouble> {
        if result.as_ref().is_err_and(Trouble::is_transient) && !self.link.is_held() {
            self.link.close().await;
        }
        result
    }

    /// For a turn that no other is likely to follow: leaves no session that was not there before.
    pub(super) async fn leave(mut self) {
        if self.logs_in {
            self.link.close().await;
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *self.link.trace.lock() = None;
        self.link.used = self.link.used.map(|_| Instant::now());
    }
}
