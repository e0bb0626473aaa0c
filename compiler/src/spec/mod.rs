//! Reading and validating what authors write.
//!
//! Every format becomes one tree of located values (`value`), which `validate` turns into a
//! [`Spec`], collecting all problems in a [`Report`].

mod expand;
mod keys;
mod limits;
mod load;
mod model;
mod read;
mod report;
mod validate;
mod value;
mod words;

pub use load::{Checked, SpecArgs, SpecChoices};
pub use model::*;
pub use report::{Report, Severity};
