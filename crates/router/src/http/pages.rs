//! Answers to visitors, as HTTP responses. No page holds anything that a user wrote.

use axum::body::Body;
use hyper::header::{ALLOW, CACHE_CONTROL, HeaderValue, LOCATION, RETRY_AFTER};
use hyper::{Response, StatusCode};
use linkraft_schema::link::Ended;

use super::response::{bytes, text};
use crate::redirect::{Answer, Redirect};

const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

/// A form with no `action` posts to the page's own URL, query and all. A second press would make the
/// browser drop the first answer, and with it the only visit, so the script ignores one for a while.
const CONFIRM_FORM: &str = "<form method=\"post\" \
    onsubmit='if(Date.now()-this.sent<10000)return false;this.sent=Date.now()'>\
    <button style='font:inherit;padding:.6rem 1.6rem;cursor:pointer'>Continue</button></form>";

/// `more` is markup to put after the advice.
fn html(status: StatusCode, heading: &str, advice: &str, more: &str) -> Response<Body> {
    let html = format!(
        "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\
         <meta name=color-scheme content='light dark'><meta name=robots content=noindex>\
         <meta name=referrer content=no-referrer><title>{heading}</title>\
         <body style='font:1.1rem/1.5 system-ui;max-width:30rem;margin:20vh auto;padding:0 1.5rem'><h1>{heading}</h1><p>{advice}</p>{more}\n"
    );
    bytes(status, "text/html; charset=utf-8", html)
}

fn page(
    status: StatusCode,
    wants_html: bool,
    heading: &'static str,
    advice: &'static str,
) -> Response<Body> {
    if wants_html {
        html(status, heading, advice, "")
    } else {
        text(status, &format!("{heading}. {advice}"))
    }
}

/// The answer for a reserved path outside the API.
pub fn fixed_page(path: &str, wants_html: bool) -> Response<Body> {
    match path {
        "" => page(
            StatusCode::OK,
            wants_html,
            "Short links",
            "A link here has a code after the slash.",
        ),
        // Crawlers and link previews have to be free to follow links.
        "robots.txt" => text(StatusCode::OK, "User-agent: *\nDisallow: /api/\nDisallow: /-/"),
        _ => text(StatusCode::NOT_FOUND, "Not found"),
    }
}

pub fn cache_control(redirect: &Redirect) -> HeaderValue {
    let allowed =
        redirect.max_age_secs.and_then(|secs| format!("private, max-age={secs}").try_into().ok());
    allowed.unwrap_or(NO_STORE)
}

pub fn respond(answer: Answer, wants_html: bool) -> Response<Body> {
    let page = |status, heading, advice| page(status, wants_html, heading, advice);
    let retry_after = |mut response: Response<Body>, secs: u32| {
        response.headers_mut().insert(RETRY_AFTER, secs.into());
        response
    };
    match answer {
        Answer::Redirect(redirect) => {
            let Ok(location) = HeaderValue::from_str(&redirect.location) else {
                return respond(Answer::Unavailable, wants_html);
            };
            let mut response = Response::new(Body::empty());
            *response.status_mut() = redirect.status;
            response.headers_mut().insert(LOCATION, location);
            response.headers_mut().insert(CACHE_CONTROL, cache_control(&redirect));
            response
        }
        Answer::Withheld => {
            page(StatusCode::OK, "A link with limited visits", "Open it in a browser to follow it.")
        }
        Answer::NotFound => {
            page(StatusCode::NOT_FOUND, "No such link", "Check the address for a typing mistake.")
        }
        Answer::Confirm => html(
            StatusCode::OK,
            "Open this link",
            "Press the button to go on. Nothing is opened or used up until you do.",
            CONFIRM_FORM,
        ),
        // A 503 would do for the browser too, but a proxy would take the server for failing.
        Answer::PrefetchRefused => page(
            StatusCode::FORBIDDEN,
            "This link cannot be loaded in advance",
            "Open it to follow it.",
        ),
        Answer::MethodNotAllowed => {
            let mut response = page(
                StatusCode::METHOD_NOT_ALLOWED,
                "This address answers GET and HEAD",
                "To follow a link, open it again. The API is under /api/v1.",
            );
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            response
        }
        Answer::Gone(Ended::UsedUp) => page(
            StatusCode::GONE,
            "This link is used up",
            "It has been opened as many times as its owner allowed. Ask them for a new one.",
        ),
        Answer::Gone(Ended::Expired) => {
            page(StatusCode::GONE, "This link has expired", "Its owner set it to stop by now.")
        }
        Answer::Gone(Ended::TurnedOff) => {
            page(StatusCode::GONE, "This link is gone", "Its owner has turned it off.")
        }
        Answer::OverBudget { retry_after_secs } => retry_after(
            page(
                StatusCode::TOO_MANY_REQUESTS,
                "Too many unknown links",
                "Wait a minute, then try again.",
            ),
            retry_after_secs,
        ),
        Answer::Unavailable => retry_after(
            page(
                StatusCode::SERVICE_UNAVAILABLE,
                "This link cannot be looked up just now",
                "Try again in a moment.",
            ),
            1,
        ),
    }
}
