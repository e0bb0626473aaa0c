//! Stable codes for the errors that users see. `docs/reference/errors.md` lists them all.
//!
//! A message may be reworded in any release. Its code never changes, so scripts can match on it.

use std::fmt;

/// One kind of error.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ErrorCode {
    /// Lower-case words joined by hyphens.
    pub name: &'static str,
    /// What went wrong and what to do about it, for the page that lists the codes.
    pub meaning: &'static str,
}

/// Declares each code as a constant, and `ALL` as the list of them.
#[macro_export]
macro_rules! error_codes {
    ($($constant:ident = $name:literal: $meaning:literal;)*) => {
        $(
            #[doc = $meaning]
            pub const $constant: &$crate::errors::ErrorCode =
                &$crate::errors::ErrorCode { name: $name, meaning: $meaning };
        )*
        pub const ALL: &[&$crate::errors::ErrorCode] = &[$($constant),*];
    };
}

/// A message and its code. It displays as the message alone.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct CodedError {
    code: &'static ErrorCode,
    message: String,
}

impl ErrorCode {
    /// A new error of this kind.
    pub fn error(&'static self, message: impl fmt::Display) -> anyhow::Error {
        CodedError { code: self, message: message.to_string() }.into()
    }

    /// Adds `message` in front of `error`. A code that the error already has is kept, because the
    /// code that is nearest to the cause says the most.
    pub fn wrap(&'static self, error: anyhow::Error, message: impl fmt::Display) -> anyhow::Error {
        let code = Self::of(&error).unwrap_or(self);
        error.context(CodedError { code, message: message.to_string() })
    }

    /// The code that `error` carries, if any.
    pub fn of(error: &anyhow::Error) -> Option<&'static Self> {
        error.downcast_ref::<CodedError>().map(|coded| coded.code)
    }

    /// A message as users see it: `the bucket is locked [name-locked]`.
    pub fn label(&self, message: impl fmt::Display) -> String {
        format!("{message} [{}]", self.name)
    }
}

/// Like [`anyhow::Context`], and it also gives the error a code unless it has one.
pub trait WithCode<T> {
    fn with_code<M: fmt::Display>(
        self,
        code: &'static ErrorCode,
        message: impl FnOnce() -> M,
    ) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> WithCode<T> for Result<T, E> {
    fn with_code<M: fmt::Display>(
        self,
        code: &'static ErrorCode,
        message: impl FnOnce() -> M,
    ) -> anyhow::Result<T> {
        self.map_err(|error| code.wrap(error.into(), message()))
    }
}

impl<T> WithCode<T> for Option<T> {
    fn with_code<M: fmt::Display>(
        self,
        code: &'static ErrorCode,
        message: impl FnOnce() -> M,
    ) -> anyhow::Result<T> {
        self.ok_or_else(|| code.error(message()))
    }
}

/// Like [`anyhow::bail!`], with a code first.
#[macro_export]
macro_rules! bail_with {
    ($code:expr, $($message:tt)+) => {
        return Err($code.error(format_args!($($message)+)))
    };
}

/// Like [`anyhow::ensure!`], with a code after the condition.
#[macro_export]
macro_rules! ensure_with {
    ($condition:expr, $code:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::bail_with!($code, $($message)+);
        }
    };
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    error_codes! {
        INNER = "inner": "The cause.";
        OUTER = "outer": "What was being done.";
    }

    #[test]
    fn the_code_nearest_to_the_cause_is_kept_and_stays_out_of_the_message() {
        let failed = Err::<(), _>(INNER.error("full")).context("cannot write");
        let error = failed.with_code(OUTER, || "step failed").unwrap_err();
        assert_eq!(ErrorCode::of(&error), Some(INNER));
        assert_eq!(format!("{error:#}"), "step failed: cannot write: full");
        assert_eq!(ALL, [INNER, OUTER]);
    }

    #[test]
    fn an_error_without_a_code_gains_one_and_keeps_its_type() {
        let error = "x".parse::<u8>().with_code(OUTER, || "no number").unwrap_err();
        assert_eq!(ErrorCode::of(&error), Some(OUTER));
        assert!(error.is::<std::num::ParseIntError>());
    }
}
