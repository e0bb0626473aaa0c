//! Makes a panic an error like any other, which is cleaned up after and recorded.

use std::panic::{AssertUnwindSafe, catch_unwind, set_hook};
use std::sync::Mutex;

use anyhow::Result;
use bootpack_bundle::locked;
use bootpack_runners::codes::VM_BUG;

/// A panic in a scoped thread causes a second one in its parent. The first says where the bug is.
static FIRST_PANIC: Mutex<Option<String>> = Mutex::new(None);

/// Only the hook is told where a panic happened.
pub fn note_locations() {
    set_hook(Box::new(|panic| {
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        let text = format!("{place}: {}", panic.payload_as_str().unwrap_or("no message"));
        locked(&FIRST_PANIC).get_or_insert(text);
    }));
}

pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let text = locked(&FIRST_PANIC).take();
        Err(VM_BUG.error(format!("this is a bug in bootpack-vm{}", text.unwrap_or_default())))
    })
}

/// Lets the tests of a debug build cause a panic at a named place.
#[track_caller]
pub fn if_asked(place: &str) {
    if cfg!(debug_assertions)
        && std::env::var("BOOTPACK_TEST_PANIC").is_ok_and(|asked| asked == place)
    {
        panic!("a test asked for this");
    }
}
