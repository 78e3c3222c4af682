//! The table `[retention]`.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retention {
    pub(crate) event_days: Days,
    pub(crate) stack_event_days: Days,
    pub(crate) console_days: Days,
    pub(crate) audit_days: Days,
    pub(crate) collect_images: bool,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            event_days: Days(90),
            stack_event_days: Days(365),
            console_days: Days(30),
            audit_days: Days(730),
            collect_images: true,
        }
    }
}

/// 0 is for ever.
#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct Days(u16);

impl Days {
    /// What is older than this has expired.
    pub(crate) fn cutoff(self, now: Timestamp) -> Option<Timestamp> {
        now.checked_sub(SignedDuration::from_hours(24 * i64::from(self.0))).ok().filter(|_| self.0 > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_days_means_for_ever() {
        let day = |number: i64| Timestamp::from_second(number * 86_400).unwrap();
        assert_eq!([0, 3].map(|days| Days(days).cutoff(day(10))), [None, Some(day(7))]);
    }
}
