//! Waiting between attempts.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const LONGEST_GAP: Duration = Duration::from_secs(2);

/// Gaps that double, up to a deadline.
pub(crate) struct Pace {
    gap: Duration,
    deadline: Instant,
}

impl Pace {
    /// For reading a state back. A simulated machine changes in milliseconds, a real one in seconds.
    pub(crate) fn polling(limit: Duration) -> Self {
        Self { gap: Duration::from_millis(10), deadline: Instant::now() + limit }
    }

    /// For a BMC that is struggling.
    pub(crate) fn retrying(deadline: Instant) -> Self {
        Self { gap: Duration::from_millis(250), deadline }
    }

    /// Waits for the next attempt, or returns false if that would come after the deadline.
    pub(crate) async fn wait(&mut self) -> bool {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left <= self.gap {
            return false;
        }
        sleep_until(Instant::now() + self.gap).await;
        self.gap = (self.gap * 2).min(LONGEST_GAP);
        true
    }

    /// Like [`Self::wait`], but with one last attempt at the deadline itself.
    pub(crate) async fn wait_to_the_end(&mut self) -> bool {
        if Instant::now() >= self.deadline {
            return false;
        }
        if !self.wait().await {
            sleep_until(self.deadline).await;
        }
        true
    }
}
