//! Stopping: operators' requests get a moment to finish, and nothing is waited for beyond that.

use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use undercroft_conductor::Conductor;

const FOR_REQUESTS: Duration = Duration::from_secs(3);
/// A database that is away must not keep the server from stopping.
const FOR_EVENTS: Duration = Duration::from_secs(1);
/// For work that blocks a thread, such as an image's import. Cutting it short loses nothing that was acknowledged.
pub(super) const FOR_THREADS: Duration = Duration::from_millis(500);

/// The operators' requests under way. Nodes repeat theirs.
#[derive(Default)]
pub(super) struct Drain(TaskTracker);

impl Drain {
    pub(super) fn track(&self, router: Router) -> Router {
        let requests = self.0.clone();
        router.layer(from_fn(move |request: Request, next: Next| requests.track_future(next.run(request))))
    }

    pub(super) async fn finish(self, conductor: &Conductor) {
        self.0.close();
        let (answered, ()) = tokio::join!(timeout(FOR_REQUESTS, self.0.wait()), conductor.close_sessions());
        if answered.is_err() {
            tracing::warn!("{} request(s) were cut short", self.0.len());
        }
        if timeout(FOR_EVENTS, conductor.flush_events()).await.is_err() {
            tracing::warn!("the last timeline events were not stored");
        }
    }
}
