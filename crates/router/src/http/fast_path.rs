//! Answering plain visits without building hyper's request and response, which cost a redirect
//! more than finding its link does.
//!
//! Only a keep-alive HTTP/1.1 `GET` of a code, with no body, is taken. At the first request that is
//! anything else, the connection goes to hyper for good, with the bytes that were not used. So
//! every hard part of HTTP, and every malformed request, is hyper's alone.

use std::cell::RefCell;
use std::io;
use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use http_body_util::BodyExt;
use hyper::StatusCode;
use linkraft_core::code;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use super::stream::{ClientStream, Transport};
use super::visit_headers::{Added, RequestLine, VisitHeaders};
use super::{host, pages};
use crate::metrics::{Metrics, Route};
use crate::redirect::{Answer, Method, Redirect, Redirector, Visit};

const HEAD_BYTES: usize = 4096;
const HEADERS: usize = 48;
const DATE_REFRESH: Duration = Duration::from_millis(250);

enum Parsed<'a> {
    /// A visit that this path takes, and the length of its request in bytes.
    Plain(Visit<'a>, usize),
    Incomplete,
    Other,
}

fn parse(input: &[u8], peer: IpAddr) -> Parsed<'_> {
    let (mut head, mut headers) =
        (httparse::Request::new(&mut []), [MaybeUninit::uninit(); HEADERS]);
    match head.parse_with_uninit_headers(input, &mut headers) {
        Ok(httparse::Status::Complete(length)) => {
            plain_visit(&head, peer).map_or(Parsed::Other, |visit| Parsed::Plain(visit, length))
        }
        Ok(httparse::Status::Partial) if input.len() < HEAD_BYTES => Parsed::Incomplete,
        _ => Parsed::Other,
    }
}

/// Whether a header announces a body, or asks for something to be done with the connection.
fn needs_hyper(header: &httparse::Header<'_>) -> bool {
    let is = |name: &str| header.name.eq_ignore_ascii_case(name);
    (is("connection") && !header.value.eq_ignore_ascii_case(b"keep-alive"))
        || is("content-length")
        || is("transfer-encoding")
        || is("expect")
        || is("upgrade")
}

fn plain_visit<'a>(head: &httparse::Request<'_, 'a>, peer: IpAddr) -> Option<Visit<'a>> {
    let is_ordinary = |byte: u8| byte.is_ascii_graphic() && !b"#\"<>`".contains(&byte);
    let target = head.path?.strip_prefix('/').filter(|target| target.bytes().all(is_ordinary))?;
    let (path, query) =
        target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
    if head.method != Some("GET") || head.version != Some(1) || code::is_reserved(path) {
        return None;
    }
    let mut headers = VisitHeaders::default();
    for header in head.headers.iter() {
        match headers.add(header.name, header.value) {
            Added::First => {}
            Added::Unrelated if !needs_hyper(header) => {}
            Added::Unrelated | Added::Repeated => return None,
        }
    }
    let host = headers.host().filter(|host| host::is_valid(host.as_bytes()))?;
    Some(headers.into_visit(RequestLine { method: Method::Get, host, path, query }, peer))
}

fn write_status(out: &mut Vec<u8>, status: StatusCode, now: Instant) {
    thread_local!(static DATE: RefCell<Option<(Instant, String)>> = const { RefCell::new(None) });
    DATE.with_borrow_mut(|date| {
        date.take_if(|(at, _)| now.duration_since(*at) > DATE_REFRESH);
        let (_, date) =
            date.get_or_insert_with(|| (now, httpdate::fmt_http_date(SystemTime::now())));
        for part in [
            "HTTP/1.1 ",
            status.as_str(),
            " ",
            status.canonical_reason().unwrap_or_default(),
            "\r\ndate: ",
            date,
        ] {
            out.extend_from_slice(part.as_bytes());
        }
    });
}

fn write_redirect(out: &mut Vec<u8>, redirect: &Redirect, now: Instant) -> StatusCode {
    write_status(out, redirect.status, now);
    let (location, cache_control) = (redirect.location.as_bytes(), pages::cache_control(redirect));
    for part in [
        b"\r\nlocation: ",
        location,
        b"\r\ncache-control: ",
        cache_control.as_bytes(),
        b"\r\ncontent-length: 0\r\n\r\n",
    ] {
        out.extend_from_slice(part);
    }
    redirect.status
}

async fn write_answer(
    out: &mut Vec<u8>,
    answer: Answer,
    wants_html: bool,
) -> io::Result<StatusCode> {
    let (head, body) = pages::respond(answer, wants_html).into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    write_status(out, head.status, Instant::now());
    for (name, value) in &head.headers {
        out.extend([b"\r\n", name.as_str().as_bytes(), b": ", value.as_bytes()].concat());
    }
    out.extend([format!("\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(), &body].concat());
    Ok(head.status)
}

/// Gives the bytes that hyper is to start with, or `None` where the connection has ended.
pub async fn serve(
    stream: &mut ClientStream<'_, impl Transport>,
    peer: IpAddr,
    redirector: &Redirector,
    metrics: &Metrics,
) -> io::Result<Option<Vec<u8>>> {
    let activity = stream.activity;
    let (mut input, mut output) = (Vec::with_capacity(HEAD_BYTES), Vec::new());
    loop {
        let parsed = if input.is_empty() { Parsed::Incomplete } else { parse(&input, peer) };
        let (visit, length) = match parsed {
            Parsed::Plain(visit, length) => (visit, length),
            Parsed::Other => return Ok(Some(input)),
            Parsed::Incomplete => {
                let is_between_requests = input.is_empty();
                tokio::select! {
                    biased;
                    count = stream.read_buf(&mut input) => if count? == 0 { return Ok(None) },
                    () = activity.asked_to_finish(), if is_between_requests => return Ok(None),
                }
                continue;
            }
        };
        // When the server is stopping, hyper answers, because it tells the client that the
        // connection is closing.
        if activity.should_finish() {
            return Ok(Some(input));
        }
        let started = Instant::now();
        let status = match redirector.answer_from_cache(&visit, started) {
            Some(redirect) => write_redirect(&mut output, &redirect, started),
            None => match stream.answering(Box::pin(redirector.answer(&visit))).await? {
                Answer::Redirect(redirect) => {
                    write_redirect(&mut output, &redirect, Instant::now())
                }
                other => Box::pin(write_answer(&mut output, other, visit.wants_html())).await?,
            },
        };
        metrics.count_request(Route::Redirect, status, started.elapsed());
        input.drain(..length);
        stream.write_all(&output).await?;
        stream.flush().await?;
        output.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

    #[test]
    fn a_plain_visit_is_taken_up_to_its_end() {
        let first = "GET /abc?x=1?2 HTTP/1.1\r\nHOST: s.example\r\nConnection: Keep-Alive\r\nReferer: r\r\n\r\n";
        let input = format!("{first}GET /next");
        let Parsed::Plain(visit, bytes) = parse(input.as_bytes(), PEER) else {
            panic!("not taken")
        };
        assert_eq!(
            (visit.host, visit.path, visit.query, visit.referrer),
            ("s.example", "abc", Some("x=1?2"), &b"r"[..])
        );
        assert_eq!(bytes, first.len());
        assert!(matches!(parse(&input.as_bytes()[bytes..], PEER), Parsed::Incomplete));
    }

    #[test]
    fn anything_with_a_body_or_out_of_the_ordinary_is_left_to_hyper() {
        let long = format!("GET /a HTTP/1.1\r\nHost: s\r\nCookie: {}", "x".repeat(HEAD_BYTES));
        assert!(matches!(parse(long.as_bytes(), PEER), Parsed::Other));
        for (line, header) in [
            ("HEAD /a HTTP/1.1", "A: b"),
            ("GET /a HTTP/1.0", "A: b"),
            ("GET http://t/a HTTP/1.1", "A: b"),
            ("GET /a#b HTTP/1.1", "A: b"),
            ("GET /é HTTP/1.1", "A: b"),
            ("GET /api/v1/links HTTP/1.1", "A: b"),
            ("GET /a HTTP/1.1", "Host: t"),
            ("GET /a HTTP/1.1", "Connection: close"),
            ("GET /a HTTP/1.1", "Content-Length: 0"),
            ("GET /a HTTP/1.1", "transfer-ENCODING: chunked"),
            ("GET /a HTTP/1.1", "Content-Length : 5"),
        ] {
            assert!(
                matches!(
                    parse(format!("{line}\r\nHost: s\r\n{header}\r\n\r\n").as_bytes(), PEER),
                    Parsed::Other
                ),
                "{line} {header}"
            );
        }
    }
}
