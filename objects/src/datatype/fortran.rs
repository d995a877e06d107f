//! Datatypes chosen by Fortran kind or by size (MPI 5.0 section 19.1.9).

use std::collections::BTreeMap;

use oxmpi_process::{Result, ensure, error};
use oxmpi_sys::mutex::Mutex;

use super::{Datatype, Named, Origin};
use crate::Handle;

/// The arguments of `SELECTED_INT_KIND` or `SELECTED_REAL_KIND`, in decimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "these are Fortran's types")]
pub enum Kind {
    Integer {
        range: i32,
    },
    Real {
        precision: Option<i32>,
        range: Option<i32>,
    },
    Complex {
        precision: Option<i32>,
        range: Option<i32>,
    },
}

/// The range and the datatype of each of gfortran's integers.
const INTEGERS: &[(i32, Named)] = &[
    (2, Named::Integer1),
    (4, Named::Integer2),
    (9, Named::Integer4),
    (18, Named::Integer8),
    (38, Named::Integer16),
];

/// The precision, the range, and the real and complex datatypes of each of gfortran's reals.
const REALS: &[(i32, i32, Named, Named)] = &[
    (6, 37, Named::Real4, Named::Complex8),
    (15, 307, Named::Real8, Named::Complex16),
    #[cfg(target_arch = "x86_64")]
    (18, 4931, Named::LongDouble, Named::CLongDoubleComplex),
    (33, 4931, Named::Real16, Named::Complex32),
];

/// The same arguments must give the same handle.
static MADE: Mutex<BTreeMap<Kind, Handle<Datatype>>> = Mutex::new(BTreeMap::new());

impl Kind {
    /// Its datatype, which is predefined but has no name.
    pub fn datatype(self) -> Result<Handle<Datatype>> {
        let layout = self.named()?.layout();
        let mut made = MADE.lock();
        if let Some(&handle) = made.get(&self) {
            return Ok(handle);
        }
        let handle = Handle::new(Datatype::new(layout, Origin::Fortran(self), true))?;
        handle.keep();
        made.insert(self, handle);
        Ok(handle)
    }

    /// The named type with the same representation.
    pub(super) fn named(self) -> Result<Named> {
        match self {
            Kind::Integer { range } => {
                let found = INTEGERS.iter().find(|integer| range <= integer.0);
                Ok(found
                    .ok_or_else(|| error!(Arg, "no INTEGER kind has a decimal range of {range}"))?
                    .1)
            }
            Kind::Real { precision, range } => Ok(real(precision, range)?.0),
            Kind::Complex { precision, range } => Ok(real(precision, range)?.1),
        }
    }
}

fn real(precision: Option<i32>, range: Option<i32>) -> Result<(Named, Named)> {
    ensure!(
        precision.or(range).is_some(),
        Arg,
        "the precision p and the range r are both MPI_UNDEFINED; give at least one"
    );
    let (precision, range) = (precision.unwrap_or(0), range.unwrap_or(0));
    let found = REALS
        .iter()
        .find(|real| precision <= real.0 && range <= real.1);
    found.map(|real| (real.2, real.3)).ok_or_else(|| {
        error!(
            Arg,
            "no REAL kind has a decimal precision of {precision} and an exponent range of {range}"
        )
    })
}

/// A family of Fortran types that differ in size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are Fortran's types")]
pub enum TypeClass {
    Integer,
    Real,
    Complex,
}

impl TypeClass {
    /// The member that takes `size` bytes.
    pub fn with_size(self, size: i64) -> Result<Named> {
        use Named::*;
        let members: &[Named] = match self {
            TypeClass::Integer => &[Integer1, Integer2, Integer4, Integer8, Integer16],
            TypeClass::Real => &[Real2, Real4, Real8, Real16],
            TypeClass::Complex => &[Complex4, Complex8, Complex16, Complex32],
        };
        let found = members
            .iter()
            .find(|named| named.layout().size() as i64 == size);
        found
            .copied()
            .ok_or_else(|| error!(Arg, "no {self:?} type has {size} bytes"))
    }
}
