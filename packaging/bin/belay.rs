fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if std::env::var_os("HOME").is_none_or(|home| home.is_empty()) {
        look_up_users_in_files_only();
    }
    belay_client::main()
}

/// Restricts user lookups to `/etc/passwd`.
///
/// Without `HOME`, the home directory is looked up, and a static glibc crashes if that loads an NSS module.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn look_up_users_in_files_only() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    // SAFETY: both strings are NUL-terminated, and no other thread exists yet.
    unsafe { __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr()) };
}
