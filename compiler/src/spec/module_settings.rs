//! The settings that the Terraform module hands over as JSON. Their lines mean nothing to the
//! author, so problems are reported without line numbers.

use std::env;

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_bundle::errors::WithCode;

use super::codes;
use super::model::{Spec, TaskDownloads};
use super::read::json;
use super::report::{Report, Severity};
use super::validate::{Dialect, Purpose, Validator};

/// An `Err` lists the errors, so the report holds only warnings.
pub fn check_module_settings(settings: &str, downloads: TaskDownloads) -> Result<Report> {
    let (mut report, _) = read(settings, Purpose::Check, Some(downloads))?;
    // This is advice, which would otherwise come back at every plan.
    report.drop_warnings(codes::UNPINNED_DOWNLOAD);
    Ok(report)
}

pub fn load_module_settings(settings: &str) -> Result<Spec> {
    Ok(read(settings, Purpose::Build, None)?.1)
}

fn read(text: &str, purpose: Purpose, downloads: Option<TaskDownloads>) -> Result<(Report, Spec)> {
    let mut report = Report::default();
    let span = report.add_source("settings", text);
    let settings =
        json::parse(text, span, &mut report).map_err(|error| error.code.error(error.message))?;
    let folder = env::current_dir()
        .with_code(codes::UNREADABLE_SPEC, || "cannot find the working folder")?;
    let dialect = Dialect::Spec;
    let mut validator = Validator { report: &mut report, folder: &folder, purpose, dialect };
    let spec = validator.spec(&settings);
    if let Some(downloads) = downloads {
        validator.check_downloads_of_tasks(&settings, &spec, downloads);
        validator.check_recordings(&settings, &spec);
    }
    let errors = report.summary(Severity::Error);
    ensure_with!(
        errors.is_empty(),
        codes::INVALID_SPEC,
        "the module's settings are not valid:\n\n{errors}"
    );
    Ok((report, spec))
}
