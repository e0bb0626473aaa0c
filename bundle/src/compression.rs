//! How the blobs of a packed tree are compressed.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

/// A decoder holds at most 2 to the power of this many bytes, whatever its input asks for.
const LARGEST_WINDOW_LOG: u32 = 23;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    /// What bootpack wrote up to 0.2.
    #[default]
    Gzip,
    Zstd,
}

impl Compression {
    /// The output can be of any length, so the caller takes only as much as it expects.
    pub fn decoder<'a>(self, stored: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        match self {
            Self::Gzip => Ok(Box::new(flate2::read::GzDecoder::new(stored))),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::new(stored)?;
                decoder.window_log_max(LARGEST_WINDOW_LOG)?;
                Ok(Box::new(decoder))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_stream_that_asks_for_a_larger_window_is_refused() {
        for (window_log, is_read) in [(LARGEST_WINDOW_LOG, true), (LARGEST_WINDOW_LOG + 1, false)] {
            let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
            encoder.window_log(window_log).unwrap();
            encoder.write_all(&[7; 1 << 20]).unwrap();
            let stored = encoder.finish().unwrap();
            let mut decoder = Compression::Zstd.decoder(&stored[..]).unwrap();
            assert_eq!(io::copy(&mut decoder, &mut io::sink()).is_ok(), is_read);
        }
    }
}
