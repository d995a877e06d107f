//! Puts numbered packets back in order.

use std::collections::BTreeMap;

/// Takes packets in any order, and yields them in the order of their numbers, which wrap. As an
/// iterator it ends at the first gap, and goes on once that has been filled.
pub struct ReorderBuffer<T> {
    /// The number that is yielded next.
    next: u32,
    /// The packet of that number. Most packets come in order, and so never enter the map.
    due: Option<T>,
    ahead: BTreeMap<u32, T>,
}

impl<T> Default for ReorderBuffer<T> {
    fn default() -> Self {
        Self::starting_at(0)
    }
}

impl<T> ReorderBuffer<T> {
    /// A buffer whose first packet has the number `next`.
    pub fn starting_at(next: u32) -> Self {
        let (due, ahead) = (None, BTreeMap::new());
        Self { next, due, ahead }
    }

    /// Whether a packet with this number would be yielded at once.
    #[inline]
    pub fn is_next(&self, number: u32) -> bool {
        number == self.next
    }

    /// Adds a packet. Each number must come once.
    #[inline]
    pub fn insert(&mut self, number: u32, packet: T) {
        match self.is_next(number) {
            true => self.due = Some(packet),
            false => drop(self.ahead.insert(number, packet)),
        }
    }
}

impl<T> Iterator for ReorderBuffer<T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        let packet = self.due.take().or_else(|| self.ahead.remove(&self.next))?;
        self.next = self.next.wrapping_add(1);
        Some(packet)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_order_is_undone_across_the_wrap() {
        for seed in 0..50 {
            let first = u32::MAX - seed;
            let mut packets = Vec::from_iter(0..100);
            fastrand::Rng::with_seed(seed.into()).shuffle(&mut packets);
            let (mut buffer, mut yielded) = (ReorderBuffer::starting_at(first), Vec::new());
            for (count, &packet) in packets.iter().enumerate() {
                buffer.insert(first.wrapping_add(packet), packet);
                yielded.extend(&mut buffer);
                let first_gap = (0..).find(|it| !packets[..=count].contains(it)).unwrap();
                assert_eq!(yielded, Vec::from_iter(0..first_gap));
            }
        }
    }
}
