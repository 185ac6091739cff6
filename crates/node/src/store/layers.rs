//! Overlays on top of one another. They are shared, so a snapshot or a checkpoint copies no writes.

use std::sync::Arc;

use linkraft_storage::{Key, Visit, Write};
use linkraft_supervisor::Result;

use super::overlay::Overlay;

/// Each layer costs every read a look-up. Beyond this many, a write copies a shared top layer.
const MOST_LAYERS: usize = 8;

#[derive(Clone, Default)]
pub struct Layers {
    /// Oldest first. Only the last is ever written.
    overlays: Vec<Arc<Overlay>>,
}

impl Layers {
    pub fn bytes(&self) -> usize {
        self.overlays.iter().map(|overlay| overlay.bytes()).sum()
    }

    /// Empty, with room for as many writes as the largest layer has.
    pub fn successor(&self) -> Self {
        let largest = self.overlays.iter().max_by_key(|overlay| overlay.bytes());
        Self {
            overlays: largest.map(|overlay| Arc::new(overlay.successor())).into_iter().collect(),
        }
    }

    /// These layers with `upper` on top.
    pub fn under(&self, upper: &Self) -> Self {
        Self { overlays: [&self.overlays[..], &upper.overlays].concat() }
    }

    /// Leaves every clone as it was.
    pub fn insert(&mut self, key: Key, value: Option<Box<[u8]>>) {
        let is_full = self.overlays.len() >= MOST_LAYERS;
        let top = match self.overlays.last_mut() {
            Some(top) if is_full || Arc::strong_count(top) == 1 => top,
            _ => self.overlays.push_mut(Arc::default()),
        };
        Arc::make_mut(top).insert(key, value);
    }

    /// `Some(None)` where the key is removed.
    pub fn get(&self, key: &[u8]) -> Option<Option<&[u8]>> {
        self.overlays.iter().rev().find_map(|overlay| overlay.get(key))
    }

    /// The newest write of each key.
    pub fn sorted(&self) -> Vec<Write<'_>> {
        let mut newest_first = self.overlays.iter().rev();
        let mut writes = newest_first.next().map(|overlay| overlay.sorted()).unwrap_or_default();
        for older in newest_first {
            writes.extend(older.sorted());
            // The sort is stable, so the newer of two writes stays first.
            writes.sort_by_key(|&(key, _)| key);
            writes.dedup_by_key(|&mut (key, _)| key);
        }
        writes
    }

    /// The same writes in one ordered layer, which a scan does not have to sort first.
    pub fn flattened(&self) -> Self {
        let mut overlay = Overlay::ordered();
        for (key, value) in self.sorted() {
            overlay.insert(key.into(), value.map(Box::from));
        }
        Self { overlays: vec![Arc::new(overlay)] }
    }

    /// Scans these writes laid over whatever `below` scans.
    pub fn scan_over(
        &self,
        range: (&[u8], &[u8]),
        below: &dyn Fn(Visit<'_>) -> Result<()>,
        visit: Visit<'_>,
    ) -> Result<()> {
        scan_over(&self.overlays, range, below, visit)
    }
}

fn scan_over(
    overlays: &[Arc<Overlay>],
    range: (&[u8], &[u8]),
    below: &dyn Fn(Visit<'_>) -> Result<()>,
    visit: Visit<'_>,
) -> Result<()> {
    match overlays.split_last() {
        Some((top, rest)) => {
            top.scan_over(range, |visit| scan_over(rest, range, below, visit), visit)
        }
        None => below(visit),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_keep_their_writes_however_many_there_are() {
        let (mut layers, mut clones) = (Layers::default(), Vec::new());
        for round in 0..3 * MOST_LAYERS as u8 {
            layers.insert(Key::from_slice(&[0]), Some([round].into()));
            layers.insert(Key::from_slice(&[1, round]), None);
            clones.push(layers.clone());
        }
        assert_eq!(layers.overlays.len(), MOST_LAYERS);
        for (round, clone) in (0..).zip(&clones) {
            assert_eq!(clone.get(&[0]), Some(Some(&[round][..])));
            let writes = clone.sorted();
            assert_eq!((writes[0].1, writes.len()), (Some(&[round][..]), usize::from(round) + 2));
            assert_eq!(clone.flattened().sorted(), writes);
        }
    }
}
