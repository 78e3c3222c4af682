//! Measures and bounds the memory that reading an input takes.
//!
//! A template's text says little about its cost: two bytes of it can become three hundred, and be copied for
//! each member of a group. So the allocator counts what each thread holds, and code that expands an input runs
//! [`within`] an allowance and asks [`has_room`] as it goes. No allocation ever fails.

mod allocator;
mod json;

use std::cell::Cell;

use allocator::held;
pub use allocator::{keep_heaps_small, release};
pub use json::{json_bytes, json_depth};

/// For one stack or one node list. The rest of 512 MB is for the process, the request and the last step.
pub const ALLOWANCE_MIB: usize = 336;

thread_local! {
    /// The most that this thread may hold.
    static CEILING: Cell<i64> = const { Cell::new(UNBOUNDED) };
}

const UNBOUNDED: i64 = i64::MAX;
const EXHAUSTED: i64 = i64::MIN;

/// A moment in one thread's work. It must not be kept across an `await`.
#[derive(Clone, Copy, Debug)]
pub struct Mark(i64);

impl Mark {
    pub fn now() -> Self {
        Self(held())
    }

    /// How many bytes more the thread holds than it did then.
    pub fn growth(self) -> usize {
        usize::try_from(held() - self.0).unwrap_or(0)
    }
}

/// Runs `work` with the allowance, less what earlier work on the same input has `taken`.
pub fn within<T>(taken: usize, work: impl FnOnce() -> T) -> T {
    struct Restore(i64);
    impl Drop for Restore {
        fn drop(&mut self) {
            CEILING.set(self.0);
        }
    }
    let left = (ALLOWANCE_MIB << 20).saturating_sub(taken);
    let _outer = Restore(CEILING.replace(held().saturating_add_unsigned(left as u64)));
    work()
}

/// Whether `bytes` more fit the allowance. After one no, the answer stays no, so that the work unwinds quickly.
pub fn has_room(bytes: usize) -> bool {
    let fits = held().saturating_add_unsigned(bytes as u64) <= CEILING.get();
    if !fits {
        CEILING.set(EXHAUSTED);
    }
    fits
}

/// Makes something that the input is not to blame for.
pub fn uncounted<T>(make: impl FnOnce() -> T) -> T {
    let began = Mark::now();
    let made = make();
    if CEILING.get() != EXHAUSTED {
        CEILING.set(CEILING.get().saturating_add_unsigned(began.growth() as u64));
    }
    made
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mib(count: usize) -> Vec<u8> {
        std::hint::black_box(Vec::with_capacity(count << 20))
    }

    #[test]
    fn what_is_held_counts_and_a_refusal_lasts_until_the_work_ends() {
        within((ALLOWANCE_MIB - 10) << 20, || {
            drop(mib(8));
            let (mut held, _exempt) = (mib(4), uncounted(|| mib(20)));
            let _of_another_thread = std::thread::spawn(|| mib(20)).join().unwrap();
            assert!(has_room(5 << 20));
            held.reserve_exact(6 << 20);
            assert!(!has_room(5 << 20));
            drop(held);
            assert!(!has_room(0));
        });
        assert!(has_room(usize::MAX));
    }
}
