//! Decompresses an archive on another core, while its files are being hashed.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{self, Receiver};
use std::thread;

const PIECE_BYTES: u64 = 256 << 10;
const PIECES_AHEAD: usize = 16;

pub struct ReadAhead {
    pieces: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl ReadAhead {
    /// The thread ends with the stream, at its first error, or soon after this is dropped.
    pub fn start(mut stream: impl Read + Send + 'static) -> Self {
        let (sender, pieces) = mpsc::sync_channel(PIECES_AHEAD);
        thread::spawn(move || {
            loop {
                let mut piece = Vec::with_capacity(PIECE_BYTES as usize);
                let read = stream.by_ref().take(PIECE_BYTES).read_to_end(&mut piece);
                if !piece.is_empty() && sender.send(Ok(piece)).is_err() {
                    return;
                }
                match read {
                    Ok(1..) => {}
                    Ok(0) => return,
                    Err(error) => return drop(sender.send(Err(error))),
                }
            }
        });
        Self { pieces, current: Cursor::default() }
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64
            && let Ok(piece) = self.pieces.recv()
        {
            self.current = Cursor::new(piece?);
        }
        self.current.read(buffer)
    }
}
