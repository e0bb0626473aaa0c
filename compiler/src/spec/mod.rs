//! Reading and validating what authors write.

mod model;

pub use model::*;
