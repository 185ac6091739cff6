//! A contact with a shard's leader that an earlier run of this process had.
//!
//! Only the wall clock can tell how old it is. That clock is believed as little as possible: once it
//! has read earlier than the contact at start-up the contact is void, and setting it back afterwards
//! makes the contact no younger.

use std::time::Duration;

use linkraft_core::time::Time;
use linkraft_schema::contacts::Contact;
use tokio::time::Instant;

#[derive(Clone)]
pub struct Inherited {
    pub contact: Contact,
    started: Instant,
    age_at_start: Duration,
}

fn age(contact: &Contact, wall: Time) -> Option<Duration> {
    u64::try_from(wall.micros() - contact.at.micros()).ok().map(Duration::from_micros)
}

impl Inherited {
    pub fn new(contact: Contact, wall: Time, now: Instant) -> Option<Self> {
        Some(Self { age_at_start: age(&contact, wall)?, contact, started: now })
    }

    /// Whether both clocks say that the contact is younger than `limit`.
    pub fn is_within(&self, limit: Duration, wall: Time, now: Instant) -> bool {
        self.age_at_start + now.saturating_duration_since(self.started) < limit
            && age(&self.contact, wall).is_some_and(|age| age < limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_contact_is_as_old_as_the_less_favourable_clock_says() {
        let (wall, start) = (|secs: i64| Time::from_millis(secs * 1000), Instant::now());
        let contact = Contact { at: wall(1000), ..Contact::default() };
        assert!(Inherited::new(contact.clone(), wall(999), start).is_none());

        let inherited = Inherited::new(contact, wall(1030), start).unwrap();
        let holds = |(clock, uptime)| {
            let now = start + Duration::from_secs(uptime);
            inherited.is_within(Duration::from_secs(60), wall(clock), now)
        };
        assert_eq!([(1030, 0), (1059, 29)].map(holds), [true; 2]);
        assert_eq!([(1060, 30), (1010, 30), (5000, 1), (999, 1)].map(holds), [false; 4]);
    }
}
