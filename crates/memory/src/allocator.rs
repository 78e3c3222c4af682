//! The system's allocator, with a count for each thread.
#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    // Being constant and without a destructor, it allocates nothing itself.
    static HELD: Cell<i64> = const { Cell::new(0) };
}

/// What this thread has allocated, less what it has freed.
pub(crate) fn held() -> i64 {
    HELD.get()
}

/// What glibc's `malloc` takes for a block.
fn cost(size: usize) -> i64 {
    (size + 8).next_multiple_of(16).max(32) as i64
}

fn count(bytes: i64) {
    HELD.set(HELD.get().wrapping_add(bytes));
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to `System` unchanged, and counting neither allocates nor panics.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(cost(layout.size()));
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(cost(layout.size()));
        // SAFETY: as in `alloc`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(cost(size).wrapping_sub(cost(layout.size())));
        // SAFETY: as in `alloc`, and the block came from `System`.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(cost(layout.size()).wrapping_neg());
        // SAFETY: as in `realloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Gives freed memory back to the system. glibc would keep it for the thread that used it, while the next large
/// request grows another thread's heap.
pub fn release() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks the heaps that it visits.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Call it when a server starts. glibc would keep up to 64 MiB at the top of each thread's heap, where [`release`]
/// does not reach.
pub fn keep_heaps_small() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and only sets limits.
    unsafe {
        // Above an image's chunk, so that those are not mapped one by one.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
        // Small blocks that are merged only later join the top without shrinking it.
        libc::mallopt(libc::M_MXFAST, 0);
    }
}
