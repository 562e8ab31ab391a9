//! Starts loading memory into the cache ahead of its use. A player's state is touched once or twice a tick, so it is
//! always cold by then, and waiting for it line by line is most of what a tick costs.

const LINE_BYTES: usize = 64;

/// Where a value was. It may outlive the value, since it is never read through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    start: usize,
    end: usize,
}

impl Extent {
    /// The bytes of a value, without what it points to.
    #[inline]
    pub fn of<T: ?Sized>(value: &T) -> Self {
        let start = std::ptr::from_ref(value).addr();
        Self { start, end: start + size_of_val(value) }
    }

    /// The room for `count` values from `start` on, such as a vector's spare capacity.
    #[inline]
    pub fn at<T>(start: *const T, count: usize) -> Self {
        Self { start: start.addr(), end: start.addr() + count * size_of::<T>() }
    }

    /// Asks for each of its cache lines, without waiting for any.
    #[inline]
    pub fn prefetch(self) {
        let mut line = self.start - self.start % LINE_BYTES;
        while line < self.end {
            prefetch_line(line);
            line += LINE_BYTES;
        }
    }
}

/// Asks for a value's cache lines, without waiting for any.
#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    Extent::of(value).prefetch();
}

/// Asks for the line that cloning an `Arc` writes to. Its counts lie just before its value.
#[inline]
pub fn prefetch_count<T>(shared: &std::sync::Arc<T>) {
    prefetch_line(std::sync::Arc::as_ptr(shared).addr() - 2 * size_of::<usize>());
}

/// Asks for the line that a queue's next item will be written to, unless it wraps.
#[inline]
pub fn prefetch_back<T>(queue: &std::collections::VecDeque<T>) {
    let (front, back) = queue.as_slices();
    prefetch_line(if back.is_empty() { front } else { back }.as_ptr_range().end.addr());
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn prefetch_line(address: usize) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
    // SAFETY: every x86-64 has SSE, and a prefetch neither faults nor changes anything that a program can see.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address)) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch_line(_: usize) {}
