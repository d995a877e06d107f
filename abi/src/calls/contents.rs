//! Decoding a datatype.

use std::sync::Arc;

use oxmpi_runtime::datatype::{Contents, Kind, Recipe, Unit};

use super::constructor::{distributions, orders};
use crate::prelude::*;

/// A constructor's arguments, sorted into the arrays of MPI 5.0 section 5.1.13.
#[derive(Default)]
struct Decoded {
    combiner: c_int,
    integers: Vec<i64>,
    addresses: Vec<i64>,
    large_counts: Vec<i64>,
    is_large: bool,
    /// `None` for a named type.
    contents: Option<Arc<Contents>>,
}

fn constant<T: PartialEq>(value: T, choices: &[(c_int, T)]) -> i64 {
    let choice = choices.iter().find(|choice| choice.1 == value);
    choice.expect("every value has a constant").0.into()
}

impl Decoded {
    fn new<A: Abi>(datatype: CDatatype<A>) -> Result<Self> {
        let mut decoded = Self {
            combiner: A::COMBINER_NAMED,
            ..Self::default()
        };
        if let Some(contents) = datatype.get()?.contents() {
            decoded.is_large = contents.is_large;
            decoded.combiner = decoded.sort::<A>(&contents.recipe);
            decoded.contents = Some(contents);
        }
        Ok(decoded)
    }

    /// For the calls that have no array of large counts.
    fn small<A: Abi>(datatype: CDatatype<A>) -> Result<Self> {
        let decoded = Self::new(datatype)?;
        ensure!(
            !decoded.is_large,
            Type,
            "a large-count constructor made the datatype; use the call that ends in _c"
        );
        Ok(decoded)
    }

    fn array(&mut self, unit: Unit) -> &mut Vec<i64> {
        match unit {
            _ if self.is_large => &mut self.large_counts,
            Unit::Extents => &mut self.integers,
            Unit::Bytes => &mut self.addresses,
        }
    }

    fn counts<'a>(&mut self, counts: impl IntoIterator<Item = &'a usize>) {
        self.array(Unit::Extents)
            .extend(counts.into_iter().map(|&count| count as i64));
    }

    fn offsets(&mut self, offsets: &[isize], unit: Unit) {
        self.array(unit)
            .extend(offsets.iter().map(|&offset| offset as i64));
    }

    /// Fills the arrays, and returns the combiner.
    fn sort<A: Abi>(&mut self, recipe: &Recipe) -> c_int {
        let by_unit =
            |unit: &Unit, extents, bytes| if *unit == Unit::Bytes { bytes } else { extents };
        match recipe {
            Recipe::Dup => A::COMBINER_DUP,
            Recipe::Contiguous { count } => {
                self.counts([count]);
                A::COMBINER_CONTIGUOUS
            }
            Recipe::Vector {
                count,
                block,
                stride,
                unit,
            } => {
                self.counts([count, block]);
                self.offsets(&[*stride], *unit);
                by_unit(unit, A::COMBINER_VECTOR, A::COMBINER_HVECTOR)
            }
            Recipe::Indexed {
                blocks,
                offsets,
                unit,
            } => {
                self.counts([blocks.len()].iter().chain(blocks));
                self.offsets(offsets, *unit);
                by_unit(unit, A::COMBINER_INDEXED, A::COMBINER_HINDEXED)
            }
            Recipe::IndexedBlock {
                block,
                offsets,
                unit,
            } => {
                self.counts([&offsets.len(), block]);
                self.offsets(offsets, *unit);
                by_unit(unit, A::COMBINER_INDEXED_BLOCK, A::COMBINER_HINDEXED_BLOCK)
            }
            Recipe::Struct { blocks, offsets } => {
                self.counts([blocks.len()].iter().chain(blocks));
                self.offsets(offsets, Unit::Bytes);
                A::COMBINER_STRUCT
            }
            Recipe::Subarray { slabs, order } => {
                self.integers.push(slabs.len() as i64);
                self.counts(slabs.iter().map(|slab| &slab.size));
                self.counts(slabs.iter().map(|slab| &slab.len));
                self.counts(slabs.iter().map(|slab| &slab.start));
                self.integers.push(constant(*order, &orders::<A>()));
                A::COMBINER_SUBARRAY
            }
            Recipe::Darray {
                size,
                rank,
                spreads,
                order,
            } => {
                self.integers
                    .extend([*size, *rank, spreads.len()].map(|value| value as i64));
                self.counts(spreads.iter().map(|spread| &spread.size));
                let (ints, default) = (&mut self.integers, A::DISTRIBUTE_DFLT_DARG.into());
                let (each, choices) = (|| spreads.iter(), distributions::<A>());
                ints.extend(each().map(|it| constant(it.distribution, &choices)));
                ints.extend(each().map(|it| it.block.map_or(default, |block| block as i64)));
                ints.extend(each().map(|it| it.processes as i64));
                ints.push(constant(*order, &orders::<A>()));
                A::COMBINER_DARRAY
            }
            Recipe::Resized { lb, extent } => {
                self.offsets(&[*lb, *extent], Unit::Bytes);
                A::COMBINER_RESIZED
            }
            Recipe::Fortran(kind) => {
                let (combiner, digits): (_, &[_]) = match *kind {
                    Kind::Integer { range } => (A::COMBINER_F90_INTEGER, &[Some(range)]),
                    Kind::Real { precision, range } => (A::COMBINER_F90_REAL, &[precision, range]),
                    Kind::Complex { precision, range } => {
                        (A::COMBINER_F90_COMPLEX, &[precision, range])
                    }
                };
                let digits = digits.iter().map(|it| it.unwrap_or(A::UNDEFINED));
                self.integers.extend(digits.map(i64::from));
                combiner
            }
        }
    }

    /// The numbers of integers, addresses and datatypes, and the combiner.
    fn envelope(&self) -> (i64, i64, i64, c_int) {
        let (integers, addresses) = (self.integers.len() as i64, self.addresses.len() as i64);
        let parts = self.contents.as_deref().map_or(0, Contents::part_count);
        (integers, addresses, parts as i64, self.combiner)
    }

    /// Stores all but the large counts. The datatypes come last, so that no failure leaks them.
    fn store<A: Abi>(
        self,
        [max_integers, max_addresses, max_datatypes]: [Count; 3],
        integers: OutCounts,
        addresses: OutCounts,
        mut datatypes: OutArray<CDatatype<A>>,
    ) -> Result<()> {
        let contents = self.contents.ok_or_else(|| {
            error!(
                Type,
                "a predefined datatype was made by no constructor, so it has no contents"
            )
        })?;
        store(&self.integers, "integers", max_integers, integers)?;
        store(&self.addresses, "addresses", max_addresses, addresses)?;
        check_room(contents.part_count(), "datatypes", max_datatypes)?;
        let places = datatypes.get_mut(contents.part_count())?;
        for (place, part) in places.iter_mut().zip(contents.parts()?) {
            *place = part.into_c();
        }
        Ok(())
    }
}

fn check_room(needed: usize, what: &str, room: Count) -> Result<()> {
    let room = room.raw();
    ensure!(
        room >= needed as i64,
        Arg,
        "max_{what} is {room}, but the datatype has {needed}"
    );
    Ok(())
}

fn store(values: &[i64], what: &str, room: Count, array: OutCounts) -> Result<()> {
    check_room(values.len(), what, room)?;
    array.set(values.iter().copied())
}

pub fn type_get_envelope<A: Abi>(datatype: CDatatype<A>) -> Result<(i64, i64, i64, c_int)> {
    Ok(Decoded::small(datatype)?.envelope())
}

pub fn type_get_envelope_c<A: Abi>(datatype: CDatatype<A>) -> Result<(i64, i64, i64, i64, c_int)> {
    let decoded = Decoded::new(datatype)?;
    let (integers, addresses, datatypes, combiner) = decoded.envelope();
    let large_counts = decoded.large_counts.len() as i64;
    Ok((integers, addresses, large_counts, datatypes, combiner))
}

pub fn type_get_contents<A: Abi>(
    datatype: CDatatype<A>,
    max_integers: Count,
    max_addresses: Count,
    max_datatypes: Count,
    integers: OutCounts,
    addresses: OutCounts,
    datatypes: OutArray<CDatatype<A>>,
) -> Result<()> {
    let room = [max_integers, max_addresses, max_datatypes];
    Decoded::small(datatype)?.store(room, integers, addresses, datatypes)
}

pub fn type_get_contents_c<A: Abi>(
    datatype: CDatatype<A>,
    max_integers: Count,
    max_addresses: Count,
    max_large_counts: Count,
    max_datatypes: Count,
    integers: OutCounts,
    addresses: OutCounts,
    large_counts: OutCounts,
    datatypes: OutArray<CDatatype<A>>,
) -> Result<()> {
    let decoded = Decoded::new(datatype)?;
    store(
        &decoded.large_counts,
        "large_counts",
        max_large_counts,
        large_counts,
    )?;
    let room = [max_integers, max_addresses, max_datatypes];
    decoded.store(room, integers, addresses, datatypes)
}
