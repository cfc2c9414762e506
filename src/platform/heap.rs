//! Makes glibc's allocator give memory back. Other allocators are left as they are.
//!
//! Left to itself it makes eight heaps for each core, and each comes to keep up to 64 MiB that was
//! freed long ago. With these settings a large block has a mapping of its own, which goes when it
//! is freed.

/// Before any thread starts.
#[allow(unsafe_code)]
pub fn bound() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        let heaps = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
        // SAFETY: these only set three numbers, under the allocator's own lock.
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, heaps as libc::c_int);
            libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
        }
    }
}
