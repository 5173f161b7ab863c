//! The parts of large files pass through the same few buffers. A new one costs a page fault for
//! every 4 KiB, and what the allocator keeps of the old ones would count against the bound.

use bytes::Bytes;
use parking_lot::Mutex;

/// Smaller ones are the allocator's business.
const LEAST_KEPT_BYTES: usize = 1 << 20;

static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

pub(super) struct Buffer(pub(super) Vec<u8>);

impl Buffer {
    /// Empty, with room for `length` bytes. A spare one of another size makes way for it, so that
    /// those in use and those that are spare never take more than those in use once did.
    pub(super) fn new(length: u64) -> Self {
        let (length, mut freed) = (length as usize, 0);
        while freed < length
            && length >= LEAST_KEPT_BYTES / 16
            && let Some(spare) = { SPARE.lock().pop() }
        {
            if spare.capacity() == length {
                return Self(spare);
            }
            freed += spare.capacity();
        }
        Self(Vec::with_capacity(length))
    }

    pub(super) fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.0.capacity() >= LEAST_KEPT_BYTES {
            self.0.clear();
            SPARE.lock().push(std::mem::take(&mut self.0));
        }
    }
}
