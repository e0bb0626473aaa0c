//! A web server on loopback, from which an author downloads. It also answers as a proxy.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use bootpack_bundle::Digest;

#[derive(Default)]
struct State {
    files: HashMap<String, Vec<u8>>,
    redirects: HashMap<String, String>,
    /// How many bytes of the next bodies are sent before the connection closes.
    cuts: Vec<usize>,
    /// Whole replies for the next requests, whatever those ask for.
    scripted: VecDeque<Vec<u8>>,
    requests: Vec<String>,
    is_off: bool,
}

pub struct Upstream {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Upstream {
    pub fn start() -> Self {
        crate::tools::require_isolation();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let this = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = this.state.clone();
        thread::spawn(move || {
            let connections = listener.incoming().flatten();
            for connection in connections.take_while(|_| !state.lock().unwrap().is_off) {
                let _ = answer(&connection, &state);
            }
        });
        this
    }

    /// `path` starts with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Returns the URL. For a request through the proxy, `path` is the whole URL.
    pub fn put(&self, path: &str, bytes: impl AsRef<[u8]>) -> String {
        self.state().files.insert(path.to_owned(), bytes.as_ref().to_vec());
        self.url(path)
    }

    pub fn redirect(&self, path: &str, to: &str) -> String {
        self.state().redirects.insert(path.to_owned(), to.to_owned());
        self.url(path)
    }

    pub fn cut_next_replies_after(&self, bytes: &[usize]) {
        self.state().cuts = bytes.iter().rev().copied().collect();
    }

    /// `head` is the status and any lines of headers. The connection's end is the body's.
    pub fn answer_next_with(&self, head: &str, body: impl AsRef<[u8]>) {
        let head = format!("HTTP/1.1 {}\r\nConnection: close\r\n\r\n", head.replace('\n', "\r\n"));
        self.state().scripted.push_back([head.as_bytes(), body.as_ref()].concat());
    }

    /// The paths that were asked for since the last call, each with its range and cookie if any.
    pub fn take_requests(&self) -> Vec<String> {
        let mut requests = std::mem::take(&mut self.state().requests);
        // Several downloads run at once.
        requests.sort();
        requests
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.state().is_off = true;
        // Wakes the server, which then closes its port.
        while TcpStream::connect(self.address).is_ok() {}
    }
}

fn answer(mut connection: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let lines = BufReader::new(connection).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let header = |wanted: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    };
    let mut state = state.lock().unwrap();
    let logged = [Some(path), header("range"), header("cookie")];
    state.requests.push(logged.into_iter().flatten().collect::<Vec<_>>().join(" "));
    if let Some(reply) = state.scripted.pop_front() {
        return connection.write_all(&reply);
    }
    let cut = state.cuts.pop().unwrap_or(usize::MAX);
    let (status, body) = match (state.redirects.get(path), state.files.get(path)) {
        (Some(to), _) => (format!("302 Found\r\nLocation: {to}"), &[][..]),
        (None, None) => ("404 Not Found".to_owned(), &[][..]),
        (None, Some(file)) => {
            let (tag, size) = (format!("\"{}\"", Digest::of(file).short()), file.len());
            let range = header("range").filter(|_| header("if-range").is_none_or(|it| it == tag));
            let start =
                range.and_then(|it| it.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok());
            match start {
                None => (format!("200 OK\r\nETag: {tag}"), &file[..]),
                Some(start) if start >= size => ("416 Range Not Satisfiable".to_owned(), &[][..]),
                Some(start) => {
                    let range = format!("Content-Range: bytes {start}-{}/{size}", size - 1);
                    (format!("206 Partial Content\r\nETag: {tag}\r\n{range}"), &file[start..])
                }
            }
        }
    };
    write!(
        connection,
        "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    )?;
    connection.write_all(&body[..cut.min(body.len())])
}
