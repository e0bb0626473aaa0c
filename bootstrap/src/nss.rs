//! Keeps a static glibc from loading name-service modules.

use std::ffi::{c_char, c_int};

#[cfg(target_env = "gnu")]
unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// A module that nsswitch.conf names (`sss`, `resolve`, `myhostname`) would bring the machine's
/// own libc into this process, and crash it. Call this before any thread starts.
pub fn use_built_in_services() {
    #[cfg(target_env = "gnu")]
    for (database, services) in
        [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files")]
    {
        // SAFETY: both are static C strings, and no other thread is looking anything up.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
