//! Accepting connections, and routing and logging their requests.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::thread;

use nix::libc::linger;
use nix::sys::socket::{Shutdown, setsockopt, shutdown, sockopt};

use super::faults::{self, Effect};
use super::http::{Body, Request};
use super::log::{Logged, Service};
use super::reply::{Outcome, Reply};
use super::{Shared, World, buckets, compute, kms, logging, metadata, objects, secrets, uploads};

impl World {
    fn admit(&mut self, request: &Logged) -> Vec<Effect> {
        self.in_flight += 1;
        self.most_in_flight = self.most_in_flight.max(self.in_flight);
        faults::effects_on(&mut self.faults, request)
    }

    fn record(&mut self, request: Logged) {
        self.in_flight -= 1;
        self.log.push(request);
    }
}

/// Serves every API on the listener, with `vm` as the metadata server's instance.
pub(super) fn spawn(world: &Shared, listener: TcpListener, vm: usize) {
    world.lock().listeners.push(listener.try_clone().expect("a free file descriptor"));
    let world = world.clone();
    thread::spawn(move || {
        loop {
            match listener.accept() {
                Ok((stream, _)) => {
                    let world = world.clone();
                    thread::spawn(move || serve_connection(&world, &stream, vm));
                }
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
                Err(_) => thread::yield_now(),
            }
        }
    });
}

/// Wakes the thread in `accept`, even when the listener is in another network namespace.
pub(super) fn stop(listener: &TcpListener) {
    let _ = shutdown(listener.as_raw_fd(), Shutdown::Both);
}

fn serve_connection(world: &Shared, mut stream: &TcpStream, vm: usize) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    while let Some(mut request) = Request::read_head(&mut reader, stream.local_addr()?)? {
        if world.lock().listeners.is_empty() {
            break;
        }
        if request.header("expect").is_some() {
            stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let mut entry = Logged {
            service: Service::of(&request.path),
            method: request.method.clone(),
            path: request.path.clone(),
            query: request.query.clone(),
            range: request.header("range").map(str::to_owned),
            json: None,
            status: 0,
            request_bytes: 0,
            reply_bytes: 0,
            reply_json: None,
        };
        let effects = world.lock().admit(&entry);
        let mut body = Body::new(&request, &mut reader);
        let reply = answer(world, &mut request, &mut body, &effects, vm);
        entry.request_bytes = body.received;
        entry.json = serde_json::from_slice(&request.body).ok();
        if let Some(reply) = &reply {
            (entry.status, entry.reply_bytes) = (reply.status, reply.size());
            entry.reply_json = reply.json.clone();
        }
        world.lock().record(entry);
        match reply {
            Some(reply) => reply.send(stream, &effects)?,
            None if effects.contains(&Effect::Hang) => {
                return io::copy(&mut stream, &mut io::sink()).map(drop);
            }
            None => {
                return Ok(setsockopt(
                    stream,
                    sockopt::Linger,
                    &linger { l_onoff: 1, l_linger: 0 },
                )?);
            }
        }
        if request.header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close")) {
            break;
        }
    }
    Ok(())
}

fn answer(
    world: &Shared,
    request: &mut Request,
    body: &mut Body<impl io::BufRead>,
    effects: &[Effect],
    vm: usize,
) -> Option<Reply> {
    let (service, mut injected) = (Service::of(&request.path), None);
    for effect in effects {
        match effect {
            Effect::Latency(delay) => thread::sleep(*delay),
            Effect::Wait(gate) => gate.pass(),
            Effect::Status(status) if service == Service::Metadata => {
                injected = Some(Reply::injected_in_metadata(*status));
            }
            Effect::Refuse(refusal) => injected = Some(refusal.reply()),
            Effect::Status(status) => injected = Some(Reply::injected(*status)),
            Effect::CutUploadAfter(bytes) => body.cut_after = Some(*bytes),
            Effect::IgnoreRange => request.remove_header("range"),
            Effect::Reset | Effect::Hang => return None,
            _ => {}
        }
    }
    let is_upload = request.path.contains("/upload/storage/");
    if !is_upload {
        body.read_to_end(&mut request.body).ok()?;
    }
    let outcome = match injected {
        Some(reply) => Err(reply),
        None if is_upload => uploads::serve(world, request, body),
        None => {
            let blocks_for = compute::time_to_block(&world.lock(), request);
            thread::sleep(blocks_for);
            route(world, request, vm)
        }
    };
    io::copy(body, &mut io::sink()).ok()?;
    let is_media = request.method == "GET" && request.param("alt") == Some("media");
    let reply = outcome.unwrap_or_else(|it| if is_media { it.into_media_error() } else { it });
    let reply = match service {
        Service::Metadata => reply.with("Metadata-Flavor", "Google"),
        _ => reply,
    };
    (!effects.contains(&Effect::LoseReply)).then_some(reply)
}

fn route(world: &Shared, request: &Request, vm: usize) -> Outcome {
    let segments = request.segments();
    let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
    let world = &mut *world.lock();
    match (Service::of(&request.path), segments.strip_prefix(&["download"]).unwrap_or(&segments)) {
        (Service::Metadata, _) => metadata::serve(world, request, vm),
        (_, ["token"]) => world.redeem(request),
        (_, ["v1", "projects", "-", "serviceAccounts", call]) => world.impersonate(request, call),
        (Service::Kms, _) => kms::serve(world, request),
        (Service::Logging, ["v2", call]) => logging::serve(world, request, call),
        (_, ["compute", "v1", rest @ ..]) => compute::serve(world, request, rest),
        (Service::SecretManager, ["v1", rest @ ..]) => secrets::serve(world, request, rest),
        (_, ["storage", "v1", "b", bucket, "o", rest @ ..]) => {
            objects::serve(world, request, bucket, rest)
        }
        (_, ["storage", "v1", "b", rest @ ..]) => buckets::serve(world, request, rest),
        _ => Err(Reply::not_found(&request.path)),
    }
}
