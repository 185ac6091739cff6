//! Timed redirects, with every destination checked.

use std::rc::Rc;

use anyhow::{Result, ensure};

use crate::http::{self, Connection};
use crate::links::Links;
use crate::pace::{Outcome, Pace};
use crate::summary::Summary;
use crate::{Endpoint, visitors};

pub async fn run(endpoint: &Endpoint, links: Rc<Links>, pace: &Pace) -> Result<Summary> {
    let callers = http::sockets(endpoint, pace.connections).await?.into_iter().map(|socket| {
        let (mut connection, links) = (Connection::new(socket), links.clone());
        async move |number| {
            let (code, url) = links.draw(number)?;
            let request = ["GET /", code, visitors::request_tail(number)].concat();
            let answer = connection.exchange(&request).await?;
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
