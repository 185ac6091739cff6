//! Time-ordered 63-bit IDs: a zero bit, 41 bits of milliseconds since an epoch, 10 bits of machine
//! and 12 of sequence.
//!
//! ```
//! use linkraft_core::{snowflake::{self, Generator, Parts}, time::Time};
//!
//! let epoch = snowflake::default_epoch();
//! let mut ids = Generator::new(epoch, 7)?;
//! let (first, second) = (ids.next(Time::now())?, ids.next(Time::now())?);
//! assert!(first < second);
//! assert_eq!(Parts::of(first, epoch).machine, 7);
//! # Ok::<(), snowflake::Error>(())
//! ```

use serde::Serialize;

use crate::time::Time;

const SEQUENCE_BITS: u32 = 12;
const MACHINE_BITS: u32 = 10;
const TIME_BITS: u32 = 41;

pub const MACHINES: u16 = 1 << MACHINE_BITS;
/// How many IDs there are.
pub const SPACE: u128 = 1 << (TIME_BITS + MACHINE_BITS + SEQUENCE_BITS);
/// How long after its epoch a generator runs out: about 69 years.
pub const LIFETIME_MILLIS: i64 = 1 << TIME_BITS;

/// 2026-01-01, because 41 bits from 1970 would end in 2039.
pub fn default_epoch() -> Time {
    Time::from_millis(1_767_225_600_000)
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("machine id {0} does not fit in 10 bits")]
    Machine(u16),
    #[error("the 41 bits of time since the epoch {0} are used up")]
    Exhausted(Time),
}

/// Makes IDs that only ever rise, whatever the clock does.
///
/// When the clock steps back it counts on from its last ID, and when a millisecond's 4,096
/// sequence numbers are used up it borrows the next millisecond. Two generators that run at once
/// need different machine ids.
#[derive(Clone, Debug)]
pub struct Generator {
    epoch: Time,
    machine: u16,
    /// The time and sequence of the next ID, as one number.
    next_tick: u64,
}

impl Generator {
    pub fn new(epoch: Time, machine: u16) -> Result<Self, Error> {
        if machine >= MACHINES {
            return Err(Error::Machine(machine));
        }
        Ok(Self { epoch, machine, next_tick: 0 })
    }

    pub fn machine(&self) -> u16 {
        self.machine
    }

    pub fn next(&mut self, now: Time) -> Result<u64, Error> {
        let millis = (now.millis() - self.epoch.millis()).clamp(0, LIFETIME_MILLIS) as u64;
        let tick = self.next_tick.max(millis << SEQUENCE_BITS);
        let (millis, sequence) = (tick >> SEQUENCE_BITS, tick % (1 << SEQUENCE_BITS));
        if millis >> TIME_BITS != 0 {
            return Err(Error::Exhausted(self.epoch));
        }
        self.next_tick = tick + 1;
        Ok((millis << MACHINE_BITS | u64::from(self.machine)) << SEQUENCE_BITS | sequence)
    }
}

/// What an ID tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Parts {
    pub time: Time,
    pub machine: u16,
    pub sequence: u16,
}

impl Parts {
    pub fn of(id: u64, epoch: Time) -> Self {
        Self {
            time: Time::from_millis(epoch.millis() + (id >> (MACHINE_BITS + SEQUENCE_BITS)) as i64),
            machine: (id >> SEQUENCE_BITS) as u16 % MACHINES,
            sequence: id as u16 % (1 << SEQUENCE_BITS),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_epoch(millis: i64) -> Time {
        Time::from_millis(default_epoch().millis() + millis)
    }

    #[test]
    fn an_id_holds_its_time_machine_and_sequence() {
        assert_eq!(default_epoch().to_string(), "2026-01-01T00:00:00Z");
        let mut ids = Generator::new(default_epoch(), 1023).unwrap();
        ids.next(after_epoch(5)).unwrap();
        let id = ids.next(after_epoch(5)).unwrap();
        assert_eq!(id, 5 << 22 | 1023 << 12 | 1);
        let parts = Parts { time: after_epoch(5), machine: 1023, sequence: 1 };
        assert_eq!(Parts::of(id, default_epoch()), parts);
    }

    #[test]
    fn ids_rise_through_a_full_sequence_and_a_clock_that_steps_back() {
        let mut ids = Generator::new(default_epoch(), 3).unwrap();
        let clock = [9000; 10_000].into_iter().chain([10, -5000, 9001, 20_000]);
        let made: Vec<u64> = clock.map(|millis| ids.next(after_epoch(millis)).unwrap()).collect();
        assert!(made.windows(2).all(|pair| pair[0] < pair[1]));
        assert!(made.iter().all(|&id| Parts::of(id, default_epoch()).machine == 3));
    }

    #[test]
    fn the_limits_of_machine_and_time_are_errors() {
        assert_eq!(Generator::new(default_epoch(), 1024).unwrap_err(), Error::Machine(1024));
        let mut ids = Generator::new(default_epoch(), 0).unwrap();
        assert!(ids.next(after_epoch(LIFETIME_MILLIS)).is_err());
        assert!(ids.next(after_epoch(LIFETIME_MILLIS - 1)).is_ok());
    }
}
