//! Signs that a system which was started by kexec is up.

use std::net::IpAddr;
use std::time::Duration;

use tokio::net::TcpStream;
use undercroft_model::Node;
use undercroft_store::Operation;
use uuid::Uuid;

use crate::job::Job;
use crate::{Conductor, Error};

/// How long a probe waits for an answer, and before the next one.
pub(crate) const PROBE_TIME: Duration = Duration::from_secs(1);

impl Conductor {
    /// For a call that only an installed system makes, whether or not it is granted.
    pub async fn heard_system(&self, from: IpAddr) -> Result<(), Error> {
        let Some(node) = self.roster.starting_at(from) else { return Ok(()) };
        let job = self.store.read().await?.operation::<Job>(node).await?;
        if job.is_some_and(|job| job.progress.awaits_system()) { self.saw_system(node).await } else { Ok(()) }
    }

    /// The agent has no listener, so whatever accepts a connection is the new system.
    pub(crate) async fn probe_system(&self, node: &Node) -> Result<(), Error> {
        let Some(address) = node.address else { return Ok(()) };
        let connecting = TcpStream::connect((address, self.settings.kexec_probe_port));
        match tokio::time::timeout(PROBE_TIME, connecting).await {
            Ok(Ok(_)) => self.saw_system(node.id).await,
            _ => Ok(()),
        }
    }

    async fn saw_system(&self, node: Uuid) -> Result<(), Error> {
        let mut writer = self.store.write().await?;
        let job = writer.operation::<Job>(node).await?.filter(|job| job.progress.awaits_system());
        let Some(Operation { lease, progress: mut job }) = job else { return Ok(()) };
        job.has_system = true;
        writer.save_operation(lease, &job).await?;
        Ok(writer.commit().await?)
    }
}
