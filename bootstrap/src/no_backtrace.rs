//! Takes backtraces out of the shipped executable, which has no symbols to show in one.

use std::ffi::{c_int, c_void};

const END_OF_STACK: c_int = 5;

/// Replaces libgcc's walk of the stack with one that finds no frame. Link-time optimisation then
/// drops the standard library's DWARF reader, and nothing is left that reads the unwind tables.
// SAFETY: the signature is libgcc's, every caller copes with an empty stack, and build.rs lets
// the linker prefer this definition.
#[unsafe(no_mangle)]
extern "C" fn _Unwind_Backtrace(_visit: *const c_void, _state: *mut c_void) -> c_int {
    END_OF_STACK
}
