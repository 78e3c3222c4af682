//! Where a job waits for its turn: to occupy a machine, and to power one on.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep_until};
use undercroft_model::{Event, EventKind, EventSink, Mark};
use undercroft_store::Lease;

use crate::worker::load;
use crate::{Conductor, Error};

/// Commits wake a queued job, and thousands may be queued. It is read again at its turn in any case.
const SAFETY_NET: Duration = Duration::from_secs(600);

impl Conductor {
    /// `None` if the job has ended meanwhile.
    pub(crate) async fn await_permit(&self, lease: Lease) -> Result<Option<SemaphorePermit<'_>>, Error> {
        if let Ok(permit) = self.boots.try_acquire() {
            return Ok(Some(permit));
        }
        self.note_queued(lease, "boots_at_once");
        let (mut changes, mut permit) = (self.store.watch(lease.subject), pin!(self.boots.acquire()));
        // Boxed, since each queued job would hold its memory.
        while Box::pin(self.stays_queued(lease)).await? {
            tokio::select! {
                permit = &mut permit => return Ok(permit.ok()),
                () = changes.changed(SAFETY_NET) => {}
            }
        }
        Ok(None)
    }

    /// Returns whether the job has its turn to power on. One that will not use it leaves it to the next.
    pub(crate) async fn stagger(&self, lease: Lease) -> Result<bool, Error> {
        if !self.next_power_on.try_lock().is_ok_and(|next| *next <= Instant::now()) {
            self.note_queued(lease, "power_on_gap_ms");
        }
        let mut next = self.next_power_on.lock().await;
        sleep_until(*next).await;
        let found = load(&mut self.store.read().await?, lease).await?;
        let stands = found.is_some_and(|(node, job)| !job.yields_to_maintenance(&node));
        if stands {
            *next = Instant::now() + self.settings.power_on_gap;
        }
        Ok(stands)
    }

    /// Ends a job whose node has been put in maintenance.
    async fn stays_queued(&self, lease: Lease) -> Result<bool, Error> {
        loop {
            let Some((node, job)) = load(&mut self.store.read().await?, lease).await? else {
                return Ok(false);
            };
            if !job.yields_to_maintenance(&node) {
                return Ok(true);
            }
            self.stop_for_maintenance(lease).await?;
        }
    }

    fn note_queued(&self, lease: Lease, setting: &str) {
        let event =
            Event::now(Some(lease.subject), EventKind::Step, format!("waiting for its turn ({setting})"));
        self.tracker.record(event.with_mark(Mark::Queued));
        self.tracker.set(lease.subject, "waiting for its turn", None);
    }
}
