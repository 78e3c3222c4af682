//! Watches the power of a machine whose agent is at work, since an agent that loses it can tell nobody.

use std::time::{Duration, Instant};

use undercroft_model::{Node, PowerState};
use undercroft_store::Term;

use crate::{Conductor, Settings};

pub(crate) struct Vigil {
    gap: Duration,
    looked: Instant,
    was_off: bool,
}

impl Vigil {
    pub(crate) fn start(settings: &Settings) -> Self {
        let gap = Some(settings.power_sync_interval).filter(|gap| !gap.is_zero()).unwrap_or(Duration::MAX);
        Self { gap, looked: Instant::now(), was_off: false }
    }

    /// Between two readings.
    pub(crate) fn gap(&self) -> Duration {
        self.gap
    }

    /// Takes a reading if one is due. It needs two in a row, so that a BMC's slip cuts no erase short.
    pub(crate) async fn finds_power_lost(&mut self, conductor: &Conductor, term: &Term, node: &Node) -> bool {
        if self.looked.elapsed() < self.gap {
            return false;
        }
        let reading = conductor.read_power(term, node).await;
        self.looked = Instant::now();
        // Trying a wrong password again and again would lock the account.
        if reading.as_ref().is_err_and(|trouble| !trouble.is_transient()) {
            self.gap = Duration::MAX;
        }
        let is_off = matches!(reading, Ok(PowerState::Off));
        std::mem::replace(&mut self.was_off, is_off) && is_off
    }
}
