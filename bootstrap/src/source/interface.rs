//! What a run asks of the place that holds its bundle.

use std::io::Read;

use crate::net::Fault;

pub const MISSING: &str = "it is missing; publish the bundle again";

/// Object names are those of `bundle::layout`. Nothing that a source returns is verified yet.
pub trait Source: Send + Sync {
    /// One try. `range` is the first and the last byte that are wanted.
    fn open(&self, object: &str, range: Option<(u64, u64)>) -> Result<Opened, Fault>;

    fn url(&self, object: &str) -> String;

    /// The start of an error's message, such as "cannot read URL".
    fn cannot_read(&self, object: &str) -> String;

    /// What to do about an object that is not as it was signed.
    fn cure_for_change(&self, _object: &str) -> &'static str {
        "publish the bundle again, and find out who changed it"
    }
}

pub struct Opened {
    /// It starts at the range's first byte, and may go on past its last.
    pub reader: Box<dyn Read>,
    /// Of the whole object, where that is known.
    pub size: Option<u64>,
}
