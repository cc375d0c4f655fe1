//! Keeps a static binary from loading the host's name service modules.

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// A static glibc still follows /etc/nsswitch.conf, and loads modules such as systemd's or mDNS. They bring the
/// host's libc with them, which can crash the process. `files` and `dns` are built in since glibc 2.34.
/// Call it before any thread starts.
pub fn use_built_in_services() {
    let files = [c"passwd", c"group", c"initgroups"].map(|database| (database, c"files"));
    for (database, services) in [(c"hosts", c"files dns")].into_iter().chain(files) {
        // SAFETY: both are C strings, and no other thread is looking anything up.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
