//! Uploading an object with Google's client, which resumes large ones.

use std::io::{self, Read, Seek as _, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use google_cloud_gax::exponential_backoff::ExponentialBackoffBuilder;
use google_cloud_gax::retry_policy::RetryPolicyExt;
use google_cloud_storage::client::Storage;
use google_cloud_storage::retry_policy::RetryableErrors;
use google_cloud_storage::streaming_source::{Seek, SizeHint, StreamingSource};
use indicatif::ProgressBar;
use tokio::sync::OnceCell;

use super::checksums::Checksums;
use super::client::Client;
use super::error::{ApiError, Stalled, status_of};
use super::objects::describe;
use super::retry::retry;
use super::settings::{endpoint, retry_limit, stall_limit};
use crate::codes;

const PIECE_BYTES: u64 = 256 << 10;
const RESUMABLE_FROM_BYTES: usize = 8 << 20;

pub trait ReadSeek: Read + io::Seek + Send + Sync {}

impl<T: Read + io::Seek + Send + Sync> ReadSeek for T {}

#[derive(Clone)]
pub struct Upload<'a> {
    /// Opens the bytes anew for each attempt.
    pub open: &'a (dyn Fn() -> Result<Box<dyn ReadSeek>> + Sync),
    /// Which of them make up the object.
    pub range: Range<u64>,
    /// The server refuses bytes that do not match them.
    pub checksums: &'a Checksums,
    pub content_type: &'a str,
    pub cache_control: Option<&'a str>,
    /// The generation to replace; 0 for none.
    pub replaces: u64,
    pub progress: &'a ProgressBar,
}

/// Returns false when the generation to replace was not the one there.
pub fn upload(bucket: &str, name: &str, upload: &Upload) -> Result<bool> {
    let google = Client::get()?;
    let sent = retry(|| google.runtime.block_on(attempt(google, bucket, name, upload)));
    was_first(sent, bucket, name, upload.replaces)
}

/// Turns the error of a write that lost a race into `false`.
pub(super) fn was_first(sent: Result<()>, bucket: &str, name: &str, replaces: u64) -> Result<bool> {
    // Organization policies refuse with 412 too, so only another generation shows a lost race.
    let present = || anyhow::Ok(describe(bucket, name)?.map_or(0, |object| object.generation));
    match sent {
        Err(error) if status_of(&error) == Some(412) && present()? != replaces => Ok(false),
        sent => sent.map(|()| true),
    }
}

async fn attempt(google: &Client, bucket: &str, name: &str, upload: &Upload<'_>) -> Result<()> {
    static CLIENT: OnceCell<Storage> = OnceCell::const_new();
    let client = CLIENT.get_or_try_init(|| connect(google)).await?;
    let activity = Arc::new(Mutex::new(Activity { last_read: Instant::now(), failure: None }));
    let Range { start, end } = upload.range;
    let mut reader = (upload.open)()?;
    reader.seek(SeekFrom::Start(start))?;
    let payload = Payload {
        reader,
        start,
        offset: 0,
        size: end - start,
        progress: upload.progress.clone(),
        activity: activity.clone(),
    };
    let mut request = client
        .write_object(format!("projects/_/buckets/{bucket}"), name, payload)
        .set_if_generation_match(upload.replaces as i64)
        .set_content_type(upload.content_type)
        .with_known_crc32c(upload.checksums.crc32c(start..end));
    if let Some(md5) = upload.checksums.md5.filter(|_| end - start == upload.checksums.size) {
        request = request.with_known_md5_hash(md5);
    }
    if let Some(cache_control) = upload.cache_control {
        request = request.set_cache_control(cache_control);
    }
    tokio::select! {
        sent = Box::pin(request.send_unbuffered()) => sent.map(drop).map_err(translate),
        error = watch(&activity) => Err(error),
    }
}

async fn connect(google: &Client) -> Result<Storage> {
    let backoff = ExponentialBackoffBuilder::new()
        .with_initial_delay(Duration::from_millis(100))
        .with_maximum_delay(Duration::from_secs(16));
    // The client's time limit would count a long transfer against it, so bound attempts instead:
    // about one for each five seconds that retries may take.
    let attempts = 4 + retry_limit().as_secs().min(3600) as u32 / 5;
    let builder = Storage::builder()
        .with_endpoint(endpoint("storage"))
        .with_credentials(google.login.clone())
        .with_resumable_upload_threshold(RESUMABLE_FROM_BYTES)
        .with_retry_policy(RetryableErrors.with_attempt_limit(attempts))
        .with_backoff_policy(backoff.build()?);
    Ok(builder.build().await?)
}

fn translate(error: google_cloud_storage::Error) -> anyhow::Error {
    match (error.http_status_code(), error.status()) {
        (Some(status), Some(details)) => {
            ApiError { status, reason: String::new(), message: details.message.clone() }.into()
        }
        (Some(status), None) => {
            ApiError::new(status, error.http_payload().map_or(&[], |body| &body[..])).into()
        }
        // Only the root cause: the URL of an upload session is a credential.
        _ => codes::GOOGLE_UNAVAILABLE.error(anyhow::Error::new(error).root_cause()),
    }
}

/// How the reading of the source is going. Google's client does not notice a stalled upload, and
/// would retry a source that cannot be read as if the network had failed.
struct Activity {
    last_read: Instant,
    failure: Option<io::Error>,
}

async fn watch(activity: &Mutex<Activity>) -> anyhow::Error {
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let mut activity = activity.lock().expect("no holder of the lock panics");
        if let Some(failure) = activity.failure.take() {
            return failure.into();
        }
        if activity.last_read.elapsed() > stall_limit() {
            return Stalled.into();
        }
    }
}

struct Payload {
    reader: Box<dyn ReadSeek>,
    /// Where in the reader the object starts.
    start: u64,
    offset: u64,
    size: u64,
    progress: ProgressBar,
    activity: Arc<Mutex<Activity>>,
}

impl StreamingSource for Payload {
    type Error = io::Error;

    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        let mut piece = vec![0; PIECE_BYTES.min(self.size - self.offset) as usize];
        let read = self.reader.read_exact(&mut piece);
        let mut activity = self.activity.lock().expect("no holder of the lock panics");
        activity.last_read = Instant::now();
        if let Err(error) = read {
            return Some(Err(activity.failure.insert(error).kind().into()));
        }
        self.offset += piece.len() as u64;
        self.progress.inc(piece.len() as u64);
        (!piece.is_empty()).then(|| Ok(piece.into()))
    }

    async fn size_hint(&self) -> io::Result<SizeHint> {
        Ok(SizeHint::with_exact(self.size))
    }
}

impl Seek for Payload {
    type Error = io::Error;

    async fn seek(&mut self, offset: u64) -> io::Result<()> {
        let offset = offset.min(self.size);
        self.reader.seek(SeekFrom::Start(self.start + offset))?;
        self.progress.dec(self.offset);
        self.progress.inc(offset);
        self.offset = offset;
        Ok(())
    }
}
