//! A fixed permutation of a code space, so that neighbouring counter values give unrelated codes
//! and a typo seldom opens another link. It hides nothing from someone who reads this file.

use xxhash_rust::xxh3::xxh3_64_with_seed;

const ROUNDS: u64 = 4;

/// Where `number` lands in `0..space`. Different numbers below `space` land apart.
///
/// A Feistel network permutes the smallest even power of two that covers the space; stepping
/// along its cycle until the value is back inside takes under four steps on average.
pub fn scatter(number: u128, space: u128) -> u128 {
    let half_bits = (u128::BITS - (space - 1).leading_zeros()).div_ceil(2).max(1);
    let mask = (1 << half_bits) - 1;
    let mut value = number % space;
    loop {
        let (mut left, mut right) = (value >> half_bits, value & mask);
        for round in 0..ROUNDS {
            let noise = u128::from(xxh3_64_with_seed(&right.to_le_bytes(), round));
            (left, right) = (right, left ^ (noise & mask));
        }
        value = (left << half_bits) | right;
        if value < space {
            return value;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_of_a_space_is_reached_once() {
        for space in [1, 2, 3, 32, 1000, 32 * 32 * 32] {
            let mut seen: Vec<u128> = (0..space).map(|n| scatter(n, space)).collect();
            seen.sort_unstable();
            assert_eq!(seen, (0..space).collect::<Vec<_>>());
        }
    }

    #[test]
    fn neighbours_land_far_apart() {
        let space = 33_554_432;
        let close = (0..1000).filter(|&n| scatter(n, space).abs_diff(scatter(n + 1, space)) < 1024);
        assert!(close.count() <= 1);
    }
}
