//! Timed redirects, with every destination checked.

use std::rc::Rc;

use anyhow::{Result, ensure};

use crate::Target;
use crate::http::{self, Connection};
use crate::links::Links;
use crate::pace::{Outcome, Pace};

/// wrk sends the same headers, from the same file.
const HEADERS: &str = include_str!("visitor.headers");

/// What follows the code in a visitor's request.
pub fn request_tail() -> String {
    format!(" HTTP/1.1\r\n{}\r\n", HEADERS.replace('\n', "\r\n"))
}

pub async fn run(target: &Target, links: Links, pace: &Pace) -> Result<()> {
    let links = Rc::new(links);
    let callers = http::sockets(target, pace.connections).await?.into_iter().map(|socket| {
        let (mut connection, links, tail) =
            (Connection::new(socket), links.clone(), request_tail());
        async move |number| {
            let (code, url) = links.draw(number)?;
            let answer = connection.exchange(&["GET /", code, &tail].concat()).await?;
            ensure!(
                answer.status >= 500 || (answer.status == 302 && answer.location == url.as_bytes()),
                "/{code} answered {} {}, not {url}",
                answer.status,
                String::from_utf8_lossy(answer.location)
            );
            Ok(Outcome::of_one(answer.status == 302))
        }
    });
    pace.run(callers).await
}
