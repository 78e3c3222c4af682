//! Counts of what a run did.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

#[derive(Default)]
pub(crate) struct Tally(Mutex<BTreeMap<&'static str, usize>>);

impl Tally {
    pub(crate) fn add(&self, what: &'static str, count: usize) {
        *self.0.lock().unwrap().entry(what).or_default() += count;
    }

    pub(crate) fn absorb(&self, other: &Self) {
        other.0.lock().unwrap().iter().for_each(|(what, count)| self.add(what, *count));
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.0.lock().unwrap();
        out.write_str(
            &Vec::from_iter(counts.iter().map(|(what, count)| format!("{count} {what}"))).join(", "),
        )
    }
}
