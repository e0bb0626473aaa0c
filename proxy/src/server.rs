//! Takes connections, and decides for each request whether it is answered here or passed on.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::Proxy;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustls::{ServerConnection, StreamOwned};

use crate::authority::Authority;
use crate::exchange::{Exchange, refuse};
use crate::library::{Library, Problem};
use crate::message::{Headers, Request, write_head};
use crate::serving;
use crate::upstream::{self, Duplex, Upstream};
use crate::url::{Origin, Url};

const MOST_CONNECTIONS: usize = 512;
const IDLE: Duration = Duration::from_secs(600);
const ESTABLISHED: &str = "HTTP/1.1 200 Connection established";
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;

/// What a server needs to answer requests itself.
pub struct Answering {
    pub library: Arc<Library>,
    pub authority: Authority,
    /// Separated by commas. They and all names under them are passed on.
    pub live_hosts: String,
}

/// Says whether the client on this port of the loopback address may use the proxy.
type Admits = Box<dyn Fn(u16) -> bool + Send + Sync>;

struct Shared {
    upstream: Upstream,
    answering: Option<Answering>,
    admits: Admits,
}

/// Dropping it closes the port.
pub struct Server {
    closed_to_stop: Option<PipeWriter>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// Without `answering`, every request is passed on.
    pub fn start(
        listener: TcpListener,
        upstream: Upstream,
        answering: Option<Answering>,
        admits: Admits,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let (stop, closed_to_stop) = io::pipe()?;
        let shared = Arc::new(Shared { upstream, answering, admits });
        let thread = thread::Builder::new().spawn(move || accept(&listener, &stop, &shared))?;
        Ok(Self { closed_to_stop: Some(closed_to_stop), thread: Some(thread) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.closed_to_stop = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn accept(listener: &TcpListener, stop: &PipeReader, shared: &Arc<Shared>) {
    loop {
        let mut polled =
            [stop.as_fd(), listener.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let _ = poll(&mut polled, PollTimeout::NONE);
        if polled[0].any() == Some(true) {
            return;
        }
        // Further clients wait in the kernel's queue.
        let has_room = Arc::strong_count(shared) <= MOST_CONNECTIONS;
        let Some(Ok((socket, peer))) = has_room.then(|| listener.accept()) else {
            thread::sleep(Duration::from_millis(10));
            continue;
        };
        if (shared.admits)(peer.port()) {
            let shared = shared.clone();
            // A client that hangs up has its own error to report.
            let _ = thread::Builder::new().spawn(move || _ = shared.serve(&socket));
        }
    }
}

impl Shared {
    fn answering(&self, origin: &Origin) -> Option<&Answering> {
        self.answering.as_ref().filter(|answering| !is_live(&answering.live_hosts, origin))
    }

    fn serve(&self, socket: &TcpStream) -> Result<()> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(IDLE))?;
        let mut client = BufReader::new(socket);
        while let Some(request) = self.noted(Request::read(&mut client))? {
            if request.method == "CONNECT" {
                return self.tunnel(client, self.noted(Origin::of_tunnel(&request.target))?);
            }
            let url = self.noted(Url::parse(&request.target, None))?;
            let Some(answering) = self.answering(&url.origin) else {
                return match self.upstream.send_plain(&request.method, &url, &request.headers) {
                    Ok(server) if !url.origin.is_secure => Ok(upstream::join(client, &server)?),
                    _ => Ok(refuse(client.get_mut(), 502, "Bad Gateway")?),
                };
            };
            if !answering.answer(&mut client, request, url)? {
                break;
            }
        }
        Ok(())
    }

    fn tunnel(&self, mut client: BufReader<&TcpStream>, origin: Origin) -> Result<()> {
        let mut socket = *client.get_ref();
        let Some(answering) = self.answering(&origin) else {
            let Ok(server) = self.upstream.tunnel(&origin) else {
                return Ok(refuse(&mut socket, 502, "Bad Gateway")?);
            };
            write_head(&mut socket, ESTABLISHED, &Headers::default())?;
            return Ok(upstream::join(client, &server)?);
        };
        write_head(&mut socket, ESTABLISHED, &Headers::default())?;
        let Some(&first) = client.fill_buf()?.first() else { return Ok(()) };
        // Some clients ask for a tunnel for http:// too.
        if first != TLS_HANDSHAKE {
            return self.serve_inside(
                &mut client,
                &Origin { is_secure: false, ..origin },
                answering,
            );
        }
        if !answering.authority.covers(origin.bare_host()) {
            answering.library.note(Problem::NotRecorded(format!("{origin}/")));
            return Ok(());
        }
        let mut session =
            ServerConnection::new(answering.authority.server_config(origin.bare_host())?)?;
        let mut early = client.buffer();
        while !early.is_empty() {
            session.read_tls(&mut early)?;
        }
        let mut secured = StreamOwned::new(session, socket);
        answering.library.in_handshake(|| {
            let begun = secured.conn.process_new_packets().map_err(io::Error::other);
            begun.and_then(|_| secured.read(&mut [])).inspect_err(|error| {
                // A client that only hangs up has asked for nothing.
                if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) {
                    answering.library.note(Problem::Distrusted(origin.to_string()));
                }
            })
        })?;
        let mut client = BufReader::new(secured);
        // An error must leave the connection without its orderly end, or it could pass for a whole reply.
        self.serve_inside(&mut client, &origin, answering)?;
        let mut secured = client.into_inner();
        secured.conn.send_close_notify();
        Ok(io::Write::flush(&mut secured)?)
    }

    fn serve_inside(
        &self,
        client: &mut BufReader<impl Duplex>,
        origin: &Origin,
        answering: &Answering,
    ) -> Result<()> {
        while let Some(request) = self.noted(Request::read(client))? {
            let url = self.noted(Url::parse(&request.target, Some(origin)))?;
            if !answering.answer(client, request, url)? {
                break;
            }
        }
        Ok(())
    }

    /// A request that cannot be read may have been for something that the step needs.
    fn noted<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| {
            if let Some(answering) = &self.answering {
                answering.library.note(Problem::Unreadable(format!("{error:#}")));
            }
        })
    }
}

impl Answering {
    /// Returns whether the connection can take another request.
    fn answer(
        &self,
        client: &mut BufReader<impl Duplex>,
        request: Request,
        url: Url,
    ) -> Result<bool> {
        let is_live = |origin: &Origin| is_live(&self.live_hosts, origin);
        serving::answer(
            Exchange { library: &self.library, is_live: &is_live, request, url },
            client,
        )
    }
}

fn is_live(live_hosts: &str, origin: &Origin) -> bool {
    Proxy { url: String::new(), no_proxy: live_hosts.to_owned() }.exempts(&origin.host)
}
