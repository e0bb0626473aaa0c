//! Reads compressed streams that follow each other, and may be followed by zeros.
//!
//! bsdtar fills up what it writes to a pipe with zeros. A decoder of several streams takes those
//! for a broken stream, and its error cannot be told from that of a wrong checksum.

use std::io::{self, BufRead, Read};

pub struct PaddedStreams<File, Decoder> {
    /// `None` at the end.
    decoder: Option<Decoder>,
    open: fn(File) -> io::Result<Decoder>,
    close: fn(Decoder) -> File,
}

impl<File, Decoder> PaddedStreams<File, Decoder> {
    /// `open` gives a decoder that stops after one stream.
    pub fn new(
        file: File,
        open: fn(File) -> io::Result<Decoder>,
        close: fn(Decoder) -> File,
    ) -> io::Result<Self> {
        Ok(Self { decoder: Some(open(file)?), open, close })
    }
}

impl<File: BufRead, Decoder: Read> Read for PaddedStreams<File, Decoder> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let count = decoder.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            if let Some(mut file) = self.decoder.take().map(self.close) {
                match file.fill_buf()?.first() {
                    None | Some(0) => check_zeros(file)?,
                    Some(_) => self.decoder = Some((self.open)(file)?),
                }
            }
        }
        Ok(0)
    }
}

fn check_zeros(file: impl BufRead) -> io::Result<()> {
    for byte in file.bytes() {
        if byte? != 0 {
            return Err(io::Error::other("it has other data after its end"));
        }
    }
    Ok(())
}
