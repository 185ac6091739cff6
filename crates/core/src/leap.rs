//! How far counters move on after a restore.
//!
//! The cluster that was backed up went on counting, and so may another that was restored from the
//! same file. Neither can be asked. So a restore skips a *margin*, which is a floor plus a rate
//! times the backup's age, and then a random *stretch*, which keeps two restores apart. All three
//! are shares of the code space, so a small space loses no more of itself than a large one.

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// The floor is this part of the space.
const FLOOR_PARTS: u128 = 256;
/// A space so small that its floor would be below this has a larger part as its floor.
const LEAST_FLOOR: u128 = 10_000;
const SMALL_FLOOR_PARTS: u128 = 32;
/// The rate is the one that would fill the space in this many days.
const DAYS_TO_FILL: u128 = 3650;
/// The longest stretch is this part of the space.
const STRETCH_PARTS: u128 = 64;
const DAY_SECS: u128 = 24 * 60 * 60;

/// What one restore found and drew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leap {
    /// The backup's age when it was restored.
    pub age_secs: u64,
    /// Its share of the longest stretch, in units of 2⁻³².
    pub stretch: u32,
}

/// The counter values that are skipped in one domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Skip {
    /// No code is given out again if at most this many were counted since the backup.
    pub margin: u64,
    pub stretch: u64,
}

impl Leap {
    /// For a backup of the time `taken_at` that is restored now.
    pub fn draw(taken_at: Time) -> Self {
        let age_millis = Time::now().millis().saturating_sub(taken_at.millis());
        Self { age_secs: age_millis.max(0).unsigned_abs().div_ceil(1000), stretch: rand::random() }
    }
}

/// A counter has 64 bits, however many codes there are.
fn countable(space: u128) -> u128 {
    space.min(u64::MAX.into())
}

/// The part of the margin that even the newest backup gets.
pub fn floor(space: u128) -> u64 {
    let space = countable(space);
    (space / FLOOR_PARTS).max(LEAST_FLOOR.min(space / SMALL_FLOOR_PARTS)) as u64
}

/// What each day of a backup's age adds to the margin.
pub fn per_day(space: u128) -> u64 {
    countable(space).div_ceil(DAYS_TO_FILL) as u64
}

impl Skip {
    /// What `leaps` together skip of a counter that stands at `from`. The margin takes at most half
    /// of what is left and the stretch less than a quarter, so the domain can always go on.
    pub fn of(leaps: &[Leap], space: u128, from: u64) -> Self {
        let left = countable(space).saturating_sub(from.into());
        let (mut margin, mut stretch) = (0_u128, 0_u128);
        for leap in leaps {
            let aged = (u128::from(per_day(space)) * u128::from(leap.age_secs)).div_ceil(DAY_SECS);
            margin = margin.saturating_add(u128::from(floor(space)) + aged);
            stretch += (countable(space) / STRETCH_PARTS * u128::from(leap.stretch)) >> u32::BITS;
        }
        Self { margin: margin.min(left / 2) as u64, stretch: (stretch % (left / 4).max(1)) as u64 }
    }

    pub fn values(self) -> u64 {
        self.margin + self.stretch
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRINT: u128 = 33_554_432;
    const COUNTER: u128 = 3_521_614_606_208;

    fn aged(days: u64, stretch: u32) -> Leap {
        Leap { age_secs: days * DAY_SECS as u64, stretch }
    }

    #[test]
    fn the_margin_is_the_documented_floor_and_rate() {
        assert_eq!((floor(PRINT), per_day(PRINT)), (131_072, 9_193));
        assert_eq!((floor(COUNTER), per_day(COUNTER)), (13_756_307_055, 964_825_920));
        assert_eq!(floor(32 * 32 * 32), 1024);
        assert_eq!(Skip::of(&[aged(7, 0)], PRINT, 5).values(), 131_072 + 7 * 9_193);
    }

    #[test]
    fn a_fresh_backup_costs_under_a_fiftieth_of_a_space() {
        let longest = Skip::of(&[aged(1, u32::MAX)], PRINT, 0);
        assert_eq!(longest.stretch, 524_287);
        assert!(u128::from(longest.values()) < PRINT / 50);
    }

    #[test]
    fn a_new_domain_starts_a_margin_past_where_it_would_have_before_the_last_restore() {
        let (first, second) = (aged(3, u32::MAX), aged(2, 0));
        let start = |leaps: &[Leap]| Skip::of(leaps, PRINT, 0).values();
        assert_eq!(start(&[]), 0);
        assert_eq!(start(&[first, second]), start(&[first]) + 131_072 + 2 * 9_193);
    }

    #[test]
    fn a_quarter_of_what_is_left_always_stays() {
        let leaps = [Leap { age_secs: u64::MAX, stretch: u32::MAX }; 100];
        for space in [0, 1, 2, 32, 1024, PRINT, COUNTER, u128::MAX] {
            for from in [0, 1, 1000, 33_554_000, u64::MAX] {
                let left = countable(space).saturating_sub(from.into());
                assert!(u128::from(Skip::of(&leaps, space, from).values()) * 4 <= left * 3);
            }
        }
    }
}
