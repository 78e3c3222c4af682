//! How long a server may act on the leases that it holds.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

/// Others end a server's term once its heartbeat is this old, by the database's clock.
pub(crate) const LEASE: Duration = Duration::from_secs(10);
/// The server itself stops sooner, which leaves time for a request in flight to land.
const TRUST: Duration = Duration::from_secs(8);

/// An unbroken run of one server's heartbeats. Leases belong to a term, and a term that has ended never
/// resumes, since its work may have been taken over.
#[derive(Clone, Debug)]
pub struct Term {
    pub(crate) id: Uuid,
    /// `None` where no other server could take over.
    deadline: Arc<watch::Sender<Option<Instant>>>,
}

impl Default for Term {
    /// One that is over.
    fn default() -> Self {
        Self { id: Uuid::nil(), deadline: Arc::new(watch::Sender::new(Some(Instant::now()))) }
    }
}

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Term {
    /// `asked` is as for [`Self::extend`], or `None` for a term that lasts until it is ended.
    pub(crate) fn new(asked: Option<Instant>) -> Self {
        Self { id: Uuid::new_v4(), deadline: Arc::new(watch::Sender::new(asked.map(|asked| asked + TRUST))) }
    }

    /// The lease check. Nothing is sent to a BMC unless this is true.
    pub fn holds(&self) -> bool {
        self.deadline.borrow().is_none_or(|deadline| Instant::now() < deadline)
    }

    /// Call it when a heartbeat has been answered. `asked` is from before that was sent.
    pub(crate) fn extend(&self, asked: Instant) {
        self.deadline
            .send_modify(|deadline| *deadline = deadline.map(|old| renewed(old, asked, Instant::now())));
    }

    pub(crate) fn end(&self) {
        self.deadline.send_replace(Some(Instant::now()));
    }

    pub async fn ended(&self) {
        let mut deadlines = self.deadline.subscribe();
        while self.holds() {
            let deadline = *deadlines.borrow_and_update();
            tokio::select! {
                _ = deadlines.changed() => {}
                () = sleep_until(deadline.unwrap_or_else(|| Instant::now() + LEASE)) => {}
            }
        }
    }
}

/// No delay on a heartbeat's way can lengthen a term. An answer that comes after the deadline is void, since
/// others may have seen the old heartbeat expire.
fn renewed(deadline: Instant, asked: Instant, answered: Instant) -> Instant {
    if answered < deadline { asked + TRUST } else { deadline }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heartbeat_counts_from_when_it_was_sent_and_only_if_it_is_answered_in_time() {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        for (asked, answered, deadline) in [(1, 1, 9), (1, 7, 9), (7, 8, 8), (7, 60, 8), (60, 60, 8)] {
            assert_eq!(renewed(at(8), at(asked), at(answered)), at(deadline), "{asked} {answered}");
        }
        assert!(TRUST < LEASE);
    }

    #[tokio::test]
    async fn a_term_that_has_run_out_or_was_ended_never_resumes() {
        let (paused, sole) = (Term::new(Some(Instant::now() - TRUST)), Term::new(None));
        assert!(sole.holds());
        tokio::join!(sole.ended(), async { sole.end() });
        for term in [paused, sole, Term::default()] {
            term.ended().await;
            term.extend(Instant::now());
            assert!(!term.holds());
        }
    }
}
