//! A split-block Bloom filter, as Apache Parquet specifies it: a key's eight bits lie in one cache
//! line. It is stored, so its bits must never depend on a library's version.

use serde::{Deserialize, Serialize};

/// One absent key in about 750 passes.
const BITS_PER_KEY: usize = 16;
const SALTS: [u32; 8] = [
    0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31,
];
const BLOCK_BYTES: usize = size_of::<[u32; 8]>();

#[derive(Clone, Copy)]
pub struct KeyHash(u64);

#[derive(Default, Serialize, Deserialize)]
pub struct Filter(bytes::Bytes);

impl KeyHash {
    pub fn of(key: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(key))
    }

    /// The byte and the mask of each of the key's bits, in a filter of this length.
    fn bits(self, filter_bytes: usize) -> impl Iterator<Item = (usize, u8)> {
        let block = (((self.0 >> 32) * (filter_bytes / BLOCK_BYTES) as u64) >> 32) as usize;
        SALTS.into_iter().enumerate().map(move |(word, salt)| {
            let bit = ((self.0 as u32).wrapping_mul(salt) >> 27) as usize;
            (block * BLOCK_BYTES + word * 4 + bit / 8, 1 << (bit % 8))
        })
    }
}

impl Filter {
    pub fn of(keys: &[KeyHash]) -> Self {
        let mut bytes = vec![0; (keys.len() * BITS_PER_KEY / 8 + 1).next_multiple_of(BLOCK_BYTES)];
        for key in keys {
            key.bits(bytes.len()).for_each(|(byte, mask)| bytes[byte] |= mask);
        }
        Self(bytes.into())
    }

    pub fn may_have(&self, key: KeyHash) -> bool {
        key.bits(self.0.len()).all(|(byte, mask)| self.0.get(byte).is_none_or(|b| b & mask != 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_passes_and_few_others_do() {
        let hashes: Vec<_> = (0..200_000_u32).map(|n| KeyHash::of(&n.to_be_bytes())).collect();
        let (present, absent) = hashes.split_at(100_000);
        let filter = Filter::of(present);
        assert!(present.iter().all(|&key| filter.may_have(key)));
        assert!(absent.iter().filter(|&&key| filter.may_have(key)).count() < 200);
    }
}
