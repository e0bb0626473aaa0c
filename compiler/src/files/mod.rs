//! Reading, making and removing files on the author's machine, safely.

mod bounded;
mod interrupt;
mod mounts;
mod temporary;

pub use bounded::{KEY_FILE_BYTES, read_file, read_stream};
pub use interrupt::OnInterrupt;
pub use mounts::Mounts;
pub use temporary::{TemporaryFile, TemporaryFolder, replace_file};
