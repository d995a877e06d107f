//! Lower and upper bounds, and the markers that fix them (MPI 5.0 section 5.1.6).

use crate::Error;

#[derive(Clone, Copy, Debug)]
pub(super) struct Bound {
    pub at: isize,
    /// Set by a marker, so that data and unmarked bounds no longer move it.
    pub marked: bool,
}

impl Bound {
    pub const fn natural(at: isize) -> Bound {
        Bound { at, marked: false }
    }

    pub const fn marked(at: isize) -> Bound {
        Bound { at, marked: true }
    }

    fn join(self, other: Bound, outermost: fn(isize, isize) -> isize) -> Bound {
        match (self.marked, other.marked) {
            (true, false) => self,
            (false, true) => other,
            _ => Bound {
                at: outermost(self.at, other.at),
                ..self
            },
        }
    }

    fn moved(self, by: i128) -> Result<Bound, Error> {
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
        if self.upper.marked {
            return Ok(self);
        }
        let padding = (-(self.extent()? as i128)).rem_euclid(alignment as i128);
        Ok(Bounds {
            upper: self.upper.moved(padding)?,
            ..self
        })
    }
}
