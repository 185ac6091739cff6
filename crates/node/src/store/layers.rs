//! Overlays on top of one another. They are shared, so a read, a snapshot or a checkpoint
//! copies no writes, and needs no lock.
//!
//! A shared overlay never changes. Writes go into a new one above it, and sink into it once it is no
//! longer shared. While reads overlap without a gap, layers of about the same size are merged into a
//! copy, so each is over twice as large as the next and there are never many.

use std::sync::Arc;

use linkraft_storage::{Visit, Write};
use linkraft_supervisor::Result;

use super::overlay::Overlay;

fn is_shared(overlay: &Arc<Overlay>) -> bool {
    Arc::strong_count(overlay) > 1
}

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
    pub fn insert(&mut self, write: Write<'_>) {
        while let [.., below, top] = &mut self.overlays[..]
            && (!is_shared(below) || (is_shared(top) && below.bytes() <= 2 * top.bytes()))
        {
            Arc::make_mut(below).absorb(top);
            self.overlays.pop();
        }
        let top = match self.overlays.last_mut() {
            Some(top) if !is_shared(top) => top,
            _ => self.overlays.push_mut(Arc::default()),
        };
        Arc::make_mut(top).insert(write);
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
        self.sorted().into_iter().for_each(|write| overlay.insert(write));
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
    fn clones_keep_their_writes_and_layers_stay_few() {
        let (mut layers, mut clones) = (Layers::default(), Vec::new());
        for round in 0..=u8::MAX {
            layers.insert((&[0], Some(&[round])));
            layers.insert((&[0x70, round], None));
            assert!(layers.overlays.len() <= 8, "{} layers", layers.overlays.len());
            clones.push(layers.clone());
        }
        for (round, clone) in (0..=u8::MAX).zip(&clones) {
            assert_eq!(clone.get(&[0]), Some(Some(&[round][..])));
            let writes = clone.sorted();
            assert_eq!((writes[0].1, writes.len()), (Some(&[round][..]), usize::from(round) + 2));
            assert_eq!(clone.flattened().sorted(), writes);
        }

        assert!(layers.overlays.len() > 1);
        drop(clones);
        layers.insert((&[1], Some(&[])));
        assert_eq!((layers.overlays.len(), layers.sorted().len()), (1, 258));
        assert_eq!(layers.sorted()[..2], [(&[0][..], Some(&[u8::MAX][..])), (&[1], Some(&[]))]);
    }
}
