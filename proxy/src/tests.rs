//! What the proxy reads from clients and servers.

use std::io::{self, Read};

use anyhow::{Context, Result};

use crate::git;
use crate::message::{Body, Request, Response, Slice};
use crate::url::{Origin, Url};

fn body(message: &[u8]) -> Result<Vec<u8>> {
    let mut input = message;
    let request = Request::read(&mut input)?.context("there is no request")?;
    let mut bytes = Vec::new();
    Body::new(input, &request.headers)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

const CHUNKED: &[u8] =
    b"POST /r HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n2;x\r\nde\r\n0\r\n\r\n";
const MEASURED: &[u8] = b"POST http://x.test/r?a=1 HTTP/1.1\r\nContent-Length: 5\r\n\r\nabcde";

#[test]
fn a_body_that_is_cut_off_anywhere_is_never_taken_for_whole() {
    for message in [CHUNKED, MEASURED] {
        assert_eq!(body(message).unwrap(), b"abcde");
        for length in 0..message.len() {
            assert!(body(&message[..length]).map_or(true, |found| found == b"abcde"), "{length}");
        }
    }
}

#[test]
fn an_endless_head_is_refused() {
    let mut endless = io::BufReader::new(b"GET / HTTP/1.1\r\nA: ".chain(io::repeat(b'a')));
    assert!(Request::read(&mut endless).unwrap_err().to_string().contains("over 64 KiB"));
}

#[test]
fn ranges_are_cut_to_the_body() {
    for (range, expected) in [
        ("bytes=2-4", Slice::Part(2..5)),
        ("bytes=2-", Slice::Part(2..10)),
        ("bytes=-3", Slice::Part(7..10)),
        ("bytes=-30", Slice::Part(0..10)),
        ("bytes=8-18446744073709551615", Slice::Part(8..10)),
        ("bytes=10-", Slice::BeyondTheEnd),
        ("bytes=0-1,4-5", Slice::Whole),
        ("bytes=5-2", Slice::Whole),
    ] {
        assert_eq!(Slice::of(Some(range), 10), expected, "{range}");
    }
}

/// `BOOTPACK_FUZZ_ROUNDS` makes it run for longer.
#[test]
fn mutated_messages_panic_nothing_and_yield_no_more_than_they_hold() {
    let rounds = std::env::var("BOOTPACK_FUZZ_ROUNDS").map_or(3000, |text| text.parse().unwrap());
    let seeds: [&[u8]; 5] = [
        CHUNKED,
        MEASURED,
        b"GET https://u:p@[::1]:8/t/0123456789abcdef/%41?token=1 HTTP/1.0\r\nRange: bytes=1-5\r\n\r\n",
        b"CONNECT x.test:443 HTTP/1.1\r\n\r\n0032want 0123456789012345678901234567890123456789\n",
        b"HTTP/1.1 302 Found\r\nLocation: /a?b\r\nContent-Length: 0\r\n\r\n",
    ];
    let pieces: [&[u8]; 8] =
        [b"\r\n", b"ffffffffffffffff", b"18446744073709551615", b"-", b"%", b"\xc3", b":", b"?"];
    let mut random = fastrand::Rng::with_seed(27);
    for _ in 0..rounds {
        let mut message = random.choice(seeds).unwrap().to_vec();
        for _ in 0..random.usize(1..5) {
            let start = random.usize(..=message.len());
            let end = (start + random.usize(..4)).min(message.len());
            let byte = [random.u8(..)];
            let piece = if random.bool() { random.choice(pieces).unwrap() } else { &byte };
            message.splice(start..end, piece.iter().copied());
        }
        assert!(body(&message).unwrap_or_default().len() <= message.len());
        assert!(git::wants(&message).len() * 40 <= message.len());
        let _ = Response::read(&mut &message[..]);
        let Ok(Some(request)) = Request::read(&mut &message[..]) else { continue };
        if let Slice::Part(part) = Slice::of(request.headers.get("range"), 4) {
            assert!(part.start < part.end && part.end <= 4);
        }
        let _ = Origin::of_tunnel(&request.target);
        if let Ok(url) = Url::parse(&request.target, None) {
            assert!(!url.key("", &str::to_owned).text.contains(['?', '\n']), "{url}");
        }
    }
}
