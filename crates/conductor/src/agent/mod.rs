//! The server's side of the agent's protocol, and the token that binds its calls to one boot.

mod orders;
mod registration;
mod reports;
pub(crate) mod standby;

use std::time::Duration;

use subtle::ConstantTimeEq;
use undercroft_store::{Lease, Operation, Reader};
use uuid::Uuid;

use crate::job::{Agent, Boot, Job};
use crate::{Conductor, Error};

/// How long a call is held when there is nothing to do.
const LONG_POLL: Duration = Duration::from_secs(20);

/// An agent whose token was checked.
struct Caller {
    lease: Lease,
    job: Job,
    boot: Boot,
    agent: Agent,
}

impl Conductor {
    /// Derived rather than stored, so that a repeated registration gets the same one.
    fn token(&self, node: Uuid, order: Uuid, boot_id: Uuid) -> String {
        format!("{node}.{}", self.store.sign(&format!("agent {order} {boot_id}")))
    }

    async fn authenticate(&self, reader: &mut Reader, token: &str) -> Result<Caller, Error> {
        let node =
            token.split_once('.').and_then(|(node, _)| node.parse().ok()).ok_or(Error::Unauthorized)?;
        // The id may be a stack's, whose operation is no job.
        let operation = match reader.operation::<Job>(node).await {
            Err(undercroft_store::Error::Damaged(_)) => None,
            operation => operation?,
        };
        let caller = operation.and_then(|Operation { lease, progress: job }| {
            let boot = job.boot.clone()?;
            let agent = boot.agent?;
            let genuine = self.token(node, boot.order, agent.boot_id).as_bytes().ct_eq(token.as_bytes());
            bool::from(genuine).then_some(Caller { lease, job, boot, agent })
        });
        caller.ok_or(Error::Unauthorized)
    }
}
