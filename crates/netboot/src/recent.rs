//! A memory of who was seen lately, bounded whatever the network sends.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

const CAPACITY: usize = 16_384;

pub(crate) struct Recent<K> {
    window: Duration,
    seen: HashMap<K, Instant>,
    swept: Option<Instant>,
}

impl<K: Eq + Hash> Recent<K> {
    pub(crate) fn new(window: Duration) -> Self {
        Self { window, seen: HashMap::new(), swept: None }
    }

    /// Notes `key`, unless there is no room for it.
    pub(crate) fn insert(&mut self, key: K, now: Instant) -> bool {
        // Sweeping once a window keeps the cost of a packet constant during a flood.
        if self.swept.is_none_or(|swept| now.duration_since(swept) >= self.window) {
            self.seen.retain(|_, at| now.duration_since(*at) < self.window);
            self.swept = Some(now);
        }
        let fits = self.seen.len() < CAPACITY || self.seen.contains_key(&key);
        if fits {
            self.seen.insert(key, now);
        }
        fits
    }

    /// When `key` was last noted, if that is within the window.
    pub(crate) fn last(&self, key: &K, now: Instant) -> Option<Instant> {
        self.seen.get(key).copied().filter(|at| now.duration_since(*at) < self.window)
    }

    /// True at most once a window for each key.
    pub(crate) fn admit(&mut self, key: K, now: Instant) -> bool {
        self.last(&key, now).is_none() && self.insert(key, now)
    }

    pub(crate) fn remove(&mut self, key: &K) {
        self.seen.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Duration = Duration::from_secs(60);

    #[test]
    fn each_key_is_admitted_once_a_window() {
        let (mut recent, start) = (Recent::new(WINDOW), Instant::now());
        assert!(recent.admit('a', start));
        assert!(!recent.admit('a', start + WINDOW / 2));
        assert!(recent.admit('b', start + WINDOW / 2));
        assert!(recent.admit('a', start + WINDOW));
    }

    #[test]
    fn a_flood_fills_it_only_for_a_while() {
        let (mut recent, start) = (Recent::new(WINDOW), Instant::now());
        assert_eq!((0..3 * CAPACITY).filter(|key| recent.admit(*key, start)).count(), CAPACITY);
        assert!(recent.admit(usize::MAX, start + WINDOW));
        assert_eq!(recent.seen.len(), 1);
    }
}
