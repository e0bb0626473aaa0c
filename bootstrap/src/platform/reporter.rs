//! Tells the outside how a run is going, through guest attributes and Cloud Logging.

use std::sync::Arc;

use bootpack_bundle::report::Report;

use super::cloud_logging::{LogReporter, RunOrigin};
use super::guest_attributes::AttributeReporter;
use super::interface::Platform;

/// Dropping it ends the reports without a final one.
pub struct Reporter {
    attributes: AttributeReporter,
    log: LogReporter,
}

impl Reporter {
    /// `snapshot` gives the report as it stands, and `attribute` names its guest attribute.
    pub fn start(
        platform: Arc<dyn Platform>,
        attribute: String,
        origin: RunOrigin,
        snapshot: impl Fn() -> Report + Send + Sync + 'static,
    ) -> Self {
        let snapshot = Arc::new(snapshot);
        Self {
            attributes: AttributeReporter::start(platform.clone(), attribute, snapshot.clone()),
            log: LogReporter::start(platform, origin, snapshot),
        }
    }

    /// Sends the final state to both at once.
    pub fn finish(self) {
        let final_entry = self.log.finish();
        self.attributes.finish();
        final_entry.inspect(|entry| entry.wait());
    }
}
