//! What a node's events show of its latest operation. No IO.

use jiff::Timestamp;
use undercroft_model::{Cause, Event, EventKind, Mark, Severity};

#[derive(Clone, Debug, Default)]
pub struct Trail {
    /// When the latest boot from the network was ordered.
    pub(super) ordered_at: Option<Timestamp>,
    /// The furthest milestone since then, and when it was reached.
    pub(super) reached: Option<(Mark, Timestamp)>,
    /// The last thing that went wrong in an exchange with the machine, since that milestone.
    pub(super) snag: Option<String>,
    /// Whether something that does not boot from the network has asked for an address since that order.
    pub(super) system_dhcp: bool,
    /// Whether an installed system has polled or signalled since that order.
    pub(super) system_ran: bool,
    /// The boot that came furthest, of those before this one.
    earlier: Option<Box<Trail>>,
    /// Whether the operation has come to booting the disk.
    pub(super) booted_disk: bool,
    pub(super) polled: bool,
    pub(super) signalled: bool,
    /// The last event that has a cause.
    pub(super) failure: Option<(Cause, String)>,
    /// What the operation failed with.
    pub(super) ending: Option<Event>,
}

impl Trail {
    pub(crate) fn of(events: impl IntoIterator<Item = Event>) -> Self {
        let mut trail = Self::default();
        events.into_iter().for_each(|event| trail.follow(event));
        trail
    }

    /// The trail of the operation's most telling boot.
    pub(super) fn furthest(mut self) -> Self {
        let telling =
            |trail: &Self| (trail.reached.map(|(mark, _)| mark), trail.system_ran, trail.snag.is_some());
        match self.earlier.take() {
            Some(earlier) if earlier.ordered_at.is_some() && telling(&earlier) > telling(&self) => *earlier,
            _ => self,
        }
    }

    fn follow(&mut self, event: Event) {
        use EventKind::*;
        match event.mark {
            Some(Mark::Netbooting) => {
                let earlier = Some(Box::new(std::mem::take(self).furthest()));
                *self = Self { ordered_at: Some(event.at), earlier, ..Self::default() };
            }
            Some(Mark::BootingDisk | Mark::StartingSystem) => {
                (self.booted_disk, self.polled, self.signalled, self.snag) = (true, false, false, None)
            }
            Some(Mark::SystemDhcp) => self.system_dhcp = true,
            Some(Mark::Failed) => self.ending = Some(event.clone()),
            Some(mark) if mark.is_milestone() && self.reached.is_none_or(|(last, _)| last < mark) => {
                self.reached = Some((mark, event.at));
                // The machine's first request can come before the BMC confirms the power.
                self.snag.take_if(|_| mark != Mark::PoweredOn);
            }
            _ => {}
        }
        self.system_ran |= matches!(event.kind, Metadata | Signal);
        match (event.kind, event.severity) {
            (Metadata, Severity::Info) => (self.polled, self.snag) = (true, None),
            (Signal, Severity::Info) => (self.signalled, self.failure) = (true, None),

            (
                DhcpOffer | DhcpAck | DhcpNak | DhcpIgnored | Tftp | BootScript | BootFile | Metadata
                | Signal,
                Severity::Warning | Severity::Error,
            ) => self.snag = Some(event.message.clone()),
            _ => {}
        }
        if let Some(cause) = event.cause {
            self.failure = Some((cause, event.message));
        }
    }
}
