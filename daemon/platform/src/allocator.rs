//! Tunes the glibc allocator, which otherwise retains the memory that a scan has freed.

/// Limits the allocator to its first arena, the only one that it can shrink. Call this before any thread starts.
#[allow(unsafe_code)]
pub fn configure_allocator() {
    // SAFETY: `mallopt` takes no pointers.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // A large buffer is reused, and not mapped and faulted in again for each file.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 8 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
    }
}

/// Returns free heap pages to the operating system.
#[allow(unsafe_code)]
pub fn release_free_memory() {
    // SAFETY: `malloc_trim` takes no pointers, and locks the allocator itself.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0)
    };
}
