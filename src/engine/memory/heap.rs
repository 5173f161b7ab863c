//! How much the process has allocated. Lance has no limit on memory, and tells nobody what it uses,
//! so the allocator counts.
#![expect(unsafe_code, reason = "an allocator has no safe interface")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Only their sum means anything. There are several, so that threads seldom share one.
static COUNTS: [Count; 31] = [const { Count(AtomicIsize::new(0)) }; 31];

#[repr(align(128))]
struct Count(AtomicIsize);

struct Counting;

#[inline]
fn count(change: isize) {
    // Each thread's stack lies apart from the others'.
    let thread = (&raw const change).addr() >> 21;
    COUNTS[thread % COUNTS.len()].0.fetch_add(change, Relaxed);
}

#[inline]
fn counted(block: *mut u8, change: isize) -> *mut u8 {
    if !block.is_null() {
        count(change);
    }
    block
}

// SAFETY: each call goes to `System` unchanged, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        counted(unsafe { System.alloc(layout) }, layout.size() as isize)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        counted(unsafe { System.alloc_zeroed(layout) }, layout.size() as isize)
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let change = size as isize - layout.size() as isize;
        counted(unsafe { System.realloc(block, layout, size) }, change)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { System.dealloc(block, layout) }
    }
}

pub(super) fn in_use() -> u64 {
    let counts = COUNTS.iter().map(|count| count.0.load(Relaxed));
    counts.fold(0, isize::wrapping_add).try_into().unwrap_or(0)
}
