//! Lower and upper bounds, and the markers that fix them (MPI 5.0 section 5.1.6).

use std::cmp::Ordering;

use crate::Error;

/// What set a bound. A later kind overrides an earlier one, wherever they lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Nothing,
    Data,
    Marker,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Bound {
    pub at: isize,
    cause: Cause,
}

impl Bound {
    /// The other bound of a lone marker. It stays at zero, as in MPICH.
    pub const UNSET: Bound = Bound {
        at: 0,
        cause: Cause::Nothing,
    };

    pub const fn natural(at: isize) -> Bound {
        Bound {
            at,
            cause: Cause::Data,
        }
    }

    pub const fn marked(at: isize) -> Bound {
        Bound {
            at,
            cause: Cause::Marker,
        }
    }

    fn join(self, other: Bound, outermost: fn(isize, isize) -> isize) -> Bound {
        match self.cause.cmp(&other.cause) {
            Ordering::Greater => self,
            Ordering::Less => other,
            Ordering::Equal => Bound {
                at: outermost(self.at, other.at),
                ..self
            },
        }
    }

    fn moved(self, by: i128) -> Result<Bound, Error> {
        if self.cause == Cause::Nothing {
            return Ok(self);
        }
        let at = (self.at as i128)
            .checked_add(by)
            .and_then(|at| at.try_into().ok());
        Ok(Bound {
            at: at.ok_or(Error::Overflow)?,
            ..self
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub lower: Bound,
    pub upper: Bound,
}

impl Bounds {
    pub fn extent(self) -> Result<isize, Error> {
        self.upper
            .at
            .checked_sub(self.lower.at)
            .ok_or(Error::Overflow)
    }

    /// The bounds of `count` copies, at least one, that start at `offset` and lie `stride` apart.
    pub fn repeated(self, offset: isize, count: usize, stride: isize) -> Result<Bounds, Error> {
        let last = (count as i128 - 1) * stride as i128;
        Ok(Bounds {
            lower: self.lower.moved(offset as i128 + last.min(0))?,
            upper: self.upper.moved(offset as i128 + last.max(0))?,
        })
    }

    /// The bounds of two type maps together.
    pub fn join(self, other: Option<Bounds>) -> Bounds {
        other.map_or(self, |other| Bounds {
            lower: self.lower.join(other.lower, isize::min),
            upper: self.upper.join(other.upper, isize::max),
        })
    }

    /// Raises an unmarked upper bound until the extent is a multiple of `alignment`.
    pub fn padded(self, alignment: usize) -> Result<Bounds, Error> {
        if self.upper.cause != Cause::Data {
            return Ok(self);
        }
        let padding = (-(self.extent()? as i128)).rem_euclid(alignment as i128);
        Ok(Bounds {
            upper: self.upper.moved(padding)?,
            ..self
        })
    }
}
