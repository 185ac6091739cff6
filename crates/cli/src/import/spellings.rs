//! Keeping a code as it was spelled where a link here has that very spelling.
//!
//! A code from a shortener that ignores case is imported in lower case. But an exact spelling wins
//! a visit, so a link `Sale` that is here already would get the visitors of the old `/Sale`. Sent
//! as spelled, such a row is found to be that same link, or is reported as taken.

use std::thread;

use linkraft_client::blocking::Client;
use linkraft_client::{Cause, Created, Error, NewLink};

/// How many look-ups one batch has under way.
const LOOK_UPS: usize = 8;

/// A link to make, and its code as it was spelled, if a link may have that.
pub type Outgoing = (NewLink, Option<String>);

/// Imports the links, with one result for each.
pub fn import(client: &Client, mut links: Vec<Outgoing>) -> Vec<Result<Created, Error>> {
    let count = links.len();
    let mut doubtful: Vec<_> = links.iter_mut().filter(|(_, spelled)| spelled.is_some()).collect();
    let share = doubtful.len().div_ceil(LOOK_UPS).max(1);
    let settled = thread::scope(|scope| {
        let look_ups = doubtful.chunks_mut(share).map(|links| {
            scope.spawn(|| links.iter_mut().try_for_each(|outgoing| settle(client, outgoing)))
        });
        let running: Vec<_> = look_ups.collect();
        running.into_iter().try_for_each(|look_up| {
            look_up.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    });
    match settled {
        Ok(()) => client.import_many(links.into_iter().map(|(link, _)| link)),
        Err(error) => vec![Err(error); count],
    }
}

fn settle(client: &Client, (link, spelled): &mut Outgoing) -> Result<(), Error> {
    let (Some(domain), Some(code)) = (&link.domain, &spelled) else { return Ok(()) };
    let is_taken = match client.in_domain(domain).get(code) {
        Ok(found) => found.code == *code,
        Err(error) if error.is(Cause::Deleted) => true,
        // A code that cannot be looked up cannot be a link's either.
        Err(Error::Refused(problem)) if !matches!(problem.status, 401 | 403) => false,
        Err(error) => return Err(error),
    };
    if is_taken {
        link.code = spelled.take();
    }
    Ok(())
}
