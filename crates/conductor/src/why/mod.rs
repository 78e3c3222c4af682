//! Reads a node's timeline to say where it stopped, and where its time went.

mod phases;
mod stall;
#[cfg(test)]
mod tests;
mod trail;
mod verdict;

use jiff::Timestamp;
use undercroft_model::{Diagnosis, Node, Timing};
use undercroft_store::Reader;
use uuid::Uuid;

pub(crate) use self::stall::Stranger;
pub use self::stall::{Duties, Stall};
pub use self::trail::Trail;
use self::verdict::Evidence;
use crate::{Conductor, Error, identity};

impl Trail {
    /// Events that are still queued are not seen.
    pub async fn read(reader: &mut Reader, node: Uuid) -> Result<Self, undercroft_store::Error> {
        Ok(Self::of(reader.latest_operations(node, 1).await?))
    }
}

impl Conductor {
    pub async fn why(&self, node: &Node, duties: Duties) -> Result<Diagnosis, Error> {
        let trail = self.trail(node).await?;
        let (stranger, activity) = (self.stranger(node, &trail), self.activity(node.id));
        let (patience, now) = (self.settings.boot_timeout, Timestamp::now());
        let absence = self.absence(&mut self.store.read().await?, node).await?;
        Ok(Evidence { node, absence, trail, stranger, activity, duties, patience, now }.diagnose())
    }

    /// The node's last operations, oldest first.
    pub async fn timings(&self, node: Uuid) -> Result<Vec<Timing>, Error> {
        const OPERATIONS: u32 = 20;
        self.flush_events().await;
        let events = self.store.read().await?.latest_operations(node, OPERATIONS).await?;
        Ok(phases::timings(&events, Timestamp::now()))
    }

    /// Why a machine that we powered on has not come. Hold no store session meanwhile.
    pub(crate) async fn boot_stall(&self, node: &Node) -> Result<Stall, Error> {
        let trail = self.trail(node).await?.furthest();
        Ok(trail.boot_stall(node, self.stranger(node, &trail)))
    }

    async fn trail(&self, node: &Node) -> Result<Trail, Error> {
        self.flush_events().await;
        Ok(Trail::read(&mut self.store.read().await?, node.id).await?)
    }

    fn stranger(&self, node: &Node, trail: &Trail) -> Option<Stranger> {
        self.roster.strangers.lock().suspect(&identity::best(node), trail.ordered_at?)
    }
}
