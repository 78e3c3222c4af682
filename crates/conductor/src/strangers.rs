//! The MACs that ask to boot and are no node's. One may be a node that boots from another NIC.

use std::collections::VecDeque;

use jiff::Timestamp;
use undercroft_model::{Identity, MacAddr};

use crate::why::Stranger;

const REMEMBERED: usize = 256;

/// The one that asked last comes last.
#[derive(Default)]
pub(crate) struct Strangers(VecDeque<(MacAddr, Identity, Timestamp)>);

impl Strangers {
    pub(crate) fn saw(&mut self, mac: MacAddr, identity: Identity, now: Timestamp) {
        self.0.retain(|(known, ..)| *known != mac);
        if self.0.len() == REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back((mac, identity, now));
    }

    /// The likeliest to be `machine`, of those that have asked since then.
    pub(crate) fn suspect(&self, machine: &Identity, since: Timestamp) -> Option<Stranger> {
        let recent = self.0.iter().filter(|(.., at)| *at >= since);
        let possible = recent.filter_map(|(mac, identity, _)| match identity.same_uuid(machine) {
            Some(false) => None,
            same => Some(Stranger { mac: *mac, proven: same.is_some() }),
        });
        possible.max_by_key(|stranger| stranger.proven)
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    #[test]
    fn a_stranger_is_suspected_unless_it_came_too_early_or_is_another_machine() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mac = |last: u8| format!("52:54:00:00:00:{last:02x}").parse::<MacAddr>().unwrap();
        let [ours, other] = [(); 2].map(|()| Identity::genuine(None, Some(Uuid::new_v4())));
        let mut strangers = Strangers::default();
        strangers.saw(mac(1), ours.clone(), at(1));
        strangers.saw(mac(2), Identity::default(), at(2));
        strangers.saw(mac(3), other, at(3));
        let suspects = [1, 2, 3].map(|since| strangers.suspect(&ours, at(since)));
        let stranger = |last, proven| Some(Stranger { mac: mac(last), proven });
        assert_eq!(suspects, [stranger(1, true), stranger(2, false), None]);
    }
}
