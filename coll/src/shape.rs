//! The arithmetic of who talks to whom, and about which part of the data.

use std::ops::Range;

use crate::Exchange;
use crate::tuning::{NETWORK_RADIX_MAX, OVERSUBSCRIBED_RADIX, RADIX};

/// `value % size` for a value below `2 * size`, without a division.
#[inline]
pub fn wrap(value: usize, size: usize) -> usize {
    if value < size { value } else { value - size }
}

/// 1, 2, 4 and so on, below `limit`.
#[inline]
pub fn doublings(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.next_power_of_two().trailing_zeros()).map(|bit| 1 << bit)
}

/// The `len` units from `at` on, or as many of them as lie below `end`.
#[inline]
pub fn clip(at: usize, len: usize, end: usize) -> Range<usize> {
    at.min(end)..(at + len).min(end)
}

/// `0..total` in pieces of at most `piece`. There is always one, so empty transfers still match.
#[inline]
pub fn pieces(total: usize, piece: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::successors(Some(0..piece.min(total)), move |last| {
        (last.end < total).then(|| clip(last.end, piece, total))
    })
}

/// Zero, then the running totals of `lengths`.
pub fn starts(lengths: impl IntoIterator<Item = usize>) -> impl Iterator<Item = usize> {
    let mut total = 0;
    std::iter::once(0).chain(lengths).map(move |len| {
        total += len;
        total
    })
}

/// A division of bytes or elements into consecutive parts.
#[derive(Clone, Copy)]
pub enum Split<'a> {
    /// The first `longer` parts have `extra` more than `each`.
    Even {
        each: usize,
        longer: usize,
        extra: usize,
    },
    At(&'a [usize]),
}

impl Split<'_> {
    pub fn each(each: usize) -> Self {
        Self::Even {
            each,
            longer: 0,
            extra: 0,
        }
    }

    pub fn evenly(total: usize, parts: usize) -> Self {
        Self::in_units(total, parts, 1)
    }

    /// Divides `total` elements as `evenly` does, but measures each as `unit` bytes.
    pub fn in_units(total: usize, parts: usize, unit: usize) -> Self {
        Self::Even {
            each: total / parts * unit,
            longer: total % parts,
            extra: unit,
        }
    }

    pub fn span(self, parts: Range<usize>) -> Range<usize> {
        let start = |part: usize| match self {
            Self::Even {
                each,
                longer,
                extra,
            } => part * each + part.min(longer) * extra,
            Self::At(starts) => starts[part],
        };
        start(parts.start)..start(parts.end)
    }

    pub fn part(self, part: usize) -> Range<usize> {
        self.span(part..part + 1)
    }
}

/// The ranks arranged in a circle. A rank's *place* is its distance from the root.
#[derive(Clone, Copy)]
pub struct Circle {
    pub place: usize,
    pub size: usize,
    root: usize,
}

/// One round of a circulant allgather; a reduce-scatter runs the rounds backwards.
pub struct Round {
    /// The place that this one receives from in an allgather.
    pub ahead: usize,
    /// The place that this one sends to in an allgather.
    pub behind: usize,
    /// The parts that this place sends, which start at its own. The second range is what wraps past
    /// the last part.
    pub own_parts: [Range<usize>; 2],
    /// The parts that this place receives: equally many, starting at `ahead`.
    pub peer_parts: [Range<usize>; 2],
}

impl Circle {
    #[inline]
    pub fn new(x: &impl Exchange, root: usize) -> Self {
        let size = x.size();
        Self {
            place: wrap(x.rank() + size - root, size),
            size,
            root,
        }
    }

    #[inline]
    pub fn rank_at(self, place: usize) -> usize {
        wrap(place + self.root, self.size)
    }

    /// The rounds of an allgather. In each, the number of parts that a place holds about doubles.
    pub fn rounds(self) -> impl DoubleEndedIterator<Item = Round> {
        let Self { place, size, .. } = self;
        let held = move |halvings: u32| ((size - 1) >> halvings) + 1;
        (0..size.next_power_of_two().trailing_zeros())
            .rev()
            .map(move |level| {
                let (before, after) = (held(level + 1), held(level));
                let arc = |start: usize| {
                    let end = start + after - before;
                    [start..end.min(size), 0..end.saturating_sub(size)]
                };
                let (ahead, behind) = (
                    wrap(place + before, size),
                    wrap(place + size - before, size),
                );
                Round {
                    ahead,
                    behind,
                    own_parts: arc(place),
                    peer_parts: arc(ahead),
                }
            })
    }
}

/// The radix of a tree along every edge of which `bytes` travel.
#[inline]
pub fn radix_for(x: &impl Exchange, bytes: usize) -> usize {
    match () {
        () if x.networked() && bytes > NETWORK_RADIX_MAX => 2,
        () if x.oversubscribed() => OVERSUBSCRIBED_RADIX,
        () => RADIX,
    }
}

/// A k-nomial tree, in which every subtree is a run of places.
#[derive(Clone, Copy)]
pub struct Tree {
    pub circle: Circle,
    radix: usize,
    /// The size of this place's subtree if no places were missing: a power of the radix.
    reach: usize,
}

impl Tree {
    #[inline]
    pub fn new(x: &impl Exchange, root: usize) -> Self {
        Self::carrying(x, root, 0)
    }

    /// A tree along every edge of which `bytes` travel.
    #[inline]
    pub fn carrying(x: &impl Exchange, root: usize, bytes: usize) -> Self {
        Self::with_radix(x, root, radix_for(x, bytes))
    }

    #[inline]
    pub fn with_radix(x: &impl Exchange, root: usize, radix: usize) -> Self {
        let circle = Circle::new(x, root);
        let mut reach = 1;
        while reach < circle.size && circle.place & (reach * radix - 1) == 0 {
            reach *= radix;
        }
        Self {
            circle,
            radix,
            reach,
        }
    }

    /// The parent's rank.
    #[inline]
    pub fn parent(self) -> Option<usize> {
        let place = self.circle.place;
        (place != 0).then(|| self.circle.rank_at(place & !(self.reach * self.radix - 1)))
    }

    /// This place and those below it.
    #[inline]
    pub fn subtree(self) -> Range<usize> {
        clip(self.circle.place, self.reach, self.circle.size)
    }

    /// Each child's rank and subtree, in order of place.
    #[inline]
    pub fn children(self) -> Children {
        Children {
            tree: self,
            offsets: 1..self.subtree().len(),
        }
    }
}

pub struct Children {
    tree: Tree,
    /// The places not yet visited, counted from the parent.
    offsets: Range<usize>,
}

impl Children {
    /// The rank and subtree of the child under which `offset` lies.
    #[inline]
    fn above(&self, offset: usize) -> (usize, Range<usize>) {
        let Tree { circle, radix, .. } = self.tree;
        let mut reach = 1;
        while reach * radix <= offset {
            reach *= radix;
        }
        let child = circle.place + (offset & !(reach - 1));
        (circle.rank_at(child), clip(child, reach, circle.size))
    }
}

impl Iterator for Children {
    type Item = (usize, Range<usize>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let offset = self.offsets.next()?;
        let (rank, subtree) = self.above(offset);
        self.offsets.start = subtree.end - self.tree.circle.place;
        Some((rank, subtree))
    }
}

impl DoubleEndedIterator for Children {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let offset = self.offsets.next_back()?;
        let (rank, subtree) = self.above(offset);
        self.offsets.end = subtree.start - self.tree.circle.place;
        Some((rank, subtree))
    }
}
