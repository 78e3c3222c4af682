//! Everything that talks to a BMC. It all takes its turn in that BMC's queue.

mod boot;
mod console;
mod power_sync;
mod queue;
mod recording;
mod steps;
mod trust;
mod vigil;

use std::sync::Arc;

use undercroft_bmc::{BmcError, Exchange, Fence, Fenced, Trace};
use undercroft_model::{BmcAccess, Cause, Event, EventKind, LogEntry, Node, Sensor, Severity};
use undercroft_store::Term;

pub(crate) use self::console::Lines;
pub use self::console::{ConsoleInput, ConsoleOutput};
pub(crate) use self::queue::Queues;
use self::queue::Turn;
pub(crate) use self::recording::{Recording, Tapes};
pub(crate) use self::steps::Learned;
pub(crate) use self::vigil::Vigil;
use crate::{Conductor, Error};

const LOG_ENTRIES: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Trouble {
    #[error(transparent)]
    Bmc(#[from] BmcError),
    #[error(transparent)]
    Store(#[from] undercroft_store::Error),
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    WrongMachine(String),
    /// Another server could do it.
    #[error("{0}")]
    Elsewhere(String),
}

impl From<Fenced> for Trouble {
    fn from(why: Fenced) -> Self {
        Self::Elsewhere(format!("the request was {why}; try again, or ask another server"))
    }
}

impl Trouble {
    fn is_transient(&self) -> bool {
        match self {
            Self::Bmc(error) => error.is_transient(),
            Self::Store(_) => true,
            Self::Refused(_) | Self::WrongMachine(_) | Self::Elsewhere(_) => false,
        }
    }

    fn cause(&self) -> Option<Cause> {
        match self {
            Self::Bmc(error) => Some(error.cause()),
            Self::WrongMachine(_) => Some(Cause::WrongMachine),
            Self::Store(_) | Self::Refused(_) | Self::Elsewhere(_) => None,
        }
    }
}

impl From<Trouble> for Error {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Bmc(error) if error.is_unsupported() => Self::Refused(error.to_string()),
            Trouble::Bmc(error) => Self::Bmc(error.to_string()),
            Trouble::Store(error) => Self::Store(error),
            Trouble::Refused(why) | Trouble::WrongMachine(why) => Self::Refused(why),
            Trouble::Elsewhere(why) => Self::Busy(why),
        }
    }
}

fn fence(term: &Term) -> Fence {
    let term = term.clone();
    Fence::new(move || term.holds())
}

fn access(node: &Node) -> Result<BmcAccess, String> {
    let missing = || format!("node {} has no BMC address", node.label());
    node.settings.bmc().map_err(|error| error.to_string())?.ok_or_else(missing)
}

impl Conductor {
    pub async fn sensors(&self, node: &Node) -> Result<Vec<Sensor>, Error> {
        let mut turn = self.turn(node, None).await?;
        let sensors = turn.bmc().sensors().await;
        Ok(turn.end(sensors.map_err(Trouble::Bmc)).await?)
    }

    /// The newest entries, oldest first.
    pub async fn event_log(&self, node: &Node) -> Result<Vec<LogEntry>, Error> {
        let mut turn = self.turn(node, None).await?;
        let entries = turn.bmc().events(LOG_ENTRIES).await;
        Ok(turn.end(entries.map_err(Trouble::Bmc)).await?)
    }

    /// Logs out of every BMC that is not in use. For when the server stops.
    pub async fn close_sessions(&self) {
        self.queues.close_all().await;
    }

    /// For a request that is no operation, and so may come to any server.
    async fn turn(&self, node: &Node, trace: Option<Trace>) -> Result<Turn, Trouble> {
        self.require_reach(node).await?;
        self.turn_in(&self.store.term(), node, trace).await
    }

    /// Waits for the node's BMC to be free, which hears nothing once `term` is over. Hold no store session
    /// meanwhile.
    async fn turn_in(&self, term: &Term, node: &Node, trace: Option<Trace>) -> Result<Turn, Trouble> {
        let mut access = access(node).map_err(Trouble::Refused)?;
        let place = self.queues.wait_for(&access.url).await;
        if !term.holds() {
            return Err(Fenced.into());
        }
        if node.settings.driver_info.awaits_pin(node.settings.driver) {
            access = fence(term).pass(self.pin(node, &access.url)).await??;
        }
        Ok(self.queues.begin(place, access, term, trace).await)
    }

    /// Puts each exchange on the node's timeline.
    fn trace(&self, node: &Node) -> Trace {
        let (id, events) = (node.id, self.events());
        Arc::new(move |Exchange { summary, ok }| {
            let severity = if ok { Severity::Info } else { Severity::Warning };
            events.record(Event::now(Some(id), EventKind::Bmc, summary).with_severity(severity));
        })
    }
}
