//! A mirror of Debian's archive, with the delay and the rate that the bucket has.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use bootpack_tests::rig::Container;
use bootpack_tests::tools;
use percent_encoding::percent_decode_str;

use crate::lab::{DELAY, RATE};

/// Not 127.0.0.1, which is never recorded.
const ADDRESS: &str = "127.0.0.3:8000";
const PIECE_BYTES: usize = 256 << 10;

/// Serves until the benchmark ends.
pub fn start() {
    let listener = TcpListener::bind(ADDRESS).unwrap();
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            thread::spawn(move || serve(connection));
        }
    });
}

pub fn serve_to(guest: &Container) {
    let sources = format!(
        "deb http://{ADDRESS}/debian bookworm main\n\
         deb http://{ADDRESS}/debian-security bookworm-security main\n"
    );
    guest.write("/etc/apt/sources.list", sources);
    // The mirror has no recommended packages, and its copy of the security index expires in a week.
    let settings = "APT::Install-Recommends false;\nAcquire::Check-Valid-Until false;\n";
    guest.write("/etc/apt/apt.conf.d/bench", settings);
}

/// The delay counts from each request's arrival, so that apt gains from asking ahead as it would
/// over a distance.
fn serve(mut connection: TcpStream) -> io::Result<()> {
    let (sender, requests) = mpsc::channel();
    let lines = BufReader::new(connection.try_clone()?).lines().map_while(Result::ok);
    thread::spawn(move || {
        let path_of =
            |line: String| Some(line.strip_prefix("GET /")?.split(' ').next()?.to_owned());
        lines.filter_map(path_of).try_for_each(|path| sender.send((path, Instant::now())))
    });
    connection.set_nodelay(true)?;
    for (path, arrived) in requests {
        let path = percent_decode_str(&path).decode_utf8_lossy();
        let file = fs::read(tools::cache().join("bench/debian").join(&*path));
        let status = if file.is_ok() { "200 OK" } else { "404 Not Found" };
        let body = file.unwrap_or_default();
        thread::sleep(DELAY.saturating_sub(arrived.elapsed()));
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len());
        connection.write_all(head.as_bytes())?;
        let started = Instant::now();
        let mut sent = 0;
        for piece in body.chunks(PIECE_BYTES) {
            sent += piece.len();
            let due = Duration::from_secs_f64(sent as f64 / RATE as f64);
            thread::sleep(due.saturating_sub(started.elapsed()));
            connection.write_all(piece)?;
        }
    }
    Ok(())
}
