//! Datatype constructors.

use oxmpi_runtime::datatype::{Kind, Named, Recipe, TypeClass, Unit};
use oxmpi_runtime::layout::{Distribution, Order, Slab, Spread};

use crate::prelude::*;

type New = Handle<Datatype>;

pub(super) fn orders<A: Abi>() -> [(c_int, Order); 2] {
    [(A::ORDER_C, Order::C), (A::ORDER_FORTRAN, Order::Fortran)]
}

pub(super) fn distributions<A: Abi>() -> [(c_int, Distribution); 3] {
    [
        (A::DISTRIBUTE_BLOCK, Distribution::Block),
        (A::DISTRIBUTE_CYCLIC, Distribution::Cyclic),
        (A::DISTRIBUTE_NONE, Distribution::None),
    ]
}

fn create<A: Abi>(recipe: Recipe, is_large: bool, old: CDatatype<A>) -> Result<New> {
    Datatype::create(recipe, &[old.handle()?], is_large)
}

fn offsets(displacements: Counts, count: Count) -> Result<Vec<isize>> {
    Ok(displacements
        .raw(count.get()?)?
        .map(|offset| offset as isize)
        .collect())
}

fn lengths(blocks: Counts, count: Count) -> Result<Vec<usize>> {
    Ok(blocks.get(count.get()?)?.collect())
}

/// An argument of an array constructor that cannot be below `least`.
fn at_least(least: i64, name: &str, value: impl Into<i64>) -> Result<usize> {
    let value = value.into();
    ensure!(
        value >= least,
        Arg,
        "{name} is {value}, which is less than {least}"
    );
    Ok(value as usize)
}

fn dimensions(ndims: c_int) -> Result<usize> {
    ensure!(ndims > 0, Dims, "ndims is {ndims}, which is not positive");
    Ok(ndims as usize)
}

pub fn type_contiguous<A: Abi>(count: Count, old: CDatatype<A>) -> Result<New> {
    let (is_large, count) = (count.is_large(), count.get()?);
    create(Recipe::Contiguous { count }, is_large, old)
}

/// Defines the two forms of a constructor, whose offsets count extents or bytes.
macro_rules! both_units {
    ($extents:ident, $bytes:ident: |$count:ident, $($name:ident: $type:ty),+; $unit:ident| $recipe:expr) => {
        both_units!($extents, Extents, $count, $($name: $type),+; $unit, $recipe);
        both_units!($bytes, Bytes, $count, $($name: $type),+; $unit, $recipe);
    };
    ($call:ident, $value:ident, $count:ident, $($name:ident: $type:ty),+; $unit:ident, $recipe:expr) => {
        pub fn $call<A: Abi>($count: Count, $($name: $type,)+ old: CDatatype<A>) -> Result<New> {
            let $unit = Unit::$value;
            create($recipe, $count.is_large(), old)
        }
    };
}

both_units! { type_vector, type_create_hvector:
    |count, block: Count, stride: Count; unit|
    Recipe::Vector { count: count.get()?, block: block.get()?, stride: stride.raw() as isize, unit }
}

both_units! { type_indexed, type_create_hindexed:
    |count, blocks: Counts, places: Counts; unit|
    Recipe::Indexed { blocks: lengths(blocks, count)?, offsets: offsets(places, count)?, unit }
}

both_units! { type_create_indexed_block, type_create_hindexed_block:
    |count, block: Count, places: Counts; unit|
    Recipe::IndexedBlock { block: block.get()?, offsets: offsets(places, count)?, unit }
}

pub fn type_create_struct<A: Abi>(
    count: Count,
    blocks: Counts,
    places: Counts,
    types: Array<CDatatype<A>>,
) -> Result<New> {
    let recipe = Recipe::Struct {
        blocks: lengths(blocks, count)?,
        offsets: offsets(places, count)?,
    };
    let types = types.get(count.get()?)?.iter().map(|field| field.handle());
    let types: Vec<_> = types.collect::<Result<_>>()?;
    Datatype::create(recipe, &types, count.is_large())
}

pub fn type_create_resized<A: Abi>(old: CDatatype<A>, lb: Count, extent: Count) -> Result<New> {
    let recipe = Recipe::Resized {
        lb: lb.raw() as isize,
        extent: extent.raw() as isize,
    };
    create(recipe, lb.is_large(), old)
}

pub fn type_dup<A: Abi>(old: CDatatype<A>, new: Out<CDatatype<A>>) -> Result<()> {
    // A copy function that fails leaves a null handle.
    let copy = Datatype::duplicate(old.handle()?);
    new.set(copy.as_ref().ok().copied());
    copy.map(drop)
}

pub fn type_create_subarray<A: Abi>(
    ndims: c_int,
    sizes: Counts,
    lens: Counts,
    starts: Counts,
    order: c_int,
    old: CDatatype<A>,
) -> Result<New> {
    let ndims = dimensions(ndims)?;
    let slabs = sizes
        .raw(ndims)?
        .zip(lens.raw(ndims)?)
        .zip(starts.raw(ndims)?);
    let slabs = slabs.map(|((size, len), start)| {
        Ok(Slab {
            size: at_least(0, "a size", size)?,
            len: at_least(0, "a subsize", len)?,
            start: at_least(0, "a start", start)?,
        })
    });
    let recipe = Recipe::Subarray {
        slabs: slabs.collect::<Result<_>>()?,
        order: choose("order", order, &orders::<A>())?,
    };
    create(recipe, sizes.is_wide(), old)
}

pub fn type_create_darray<A: Abi>(
    size: c_int,
    rank: c_int,
    ndims: c_int,
    sizes: Counts,
    distribs: Array<c_int>,
    dargs: Array<c_int>,
    psizes: Array<c_int>,
    order: c_int,
    old: CDatatype<A>,
) -> Result<New> {
    ensure!(rank >= 0, Rank, "rank is {rank}, which is negative");
    let ndims = dimensions(ndims)?;
    let (distribs, dargs, psizes) = (distribs.get(ndims)?, dargs.get(ndims)?, psizes.get(ndims)?);
    let spreads = sizes.raw(ndims)?.enumerate().map(|(n, size)| {
        let distribution = choose("a distribution", distribs[n], &distributions::<A>())?;
        let block = match dargs[n] {
            darg if darg == A::DISTRIBUTE_DFLT_DARG => None,
            // It is ignored, and kept only to be given back.
            darg if distribution == Distribution::None => Some(darg as usize),
            darg => Some(at_least(1, "a distribution argument", darg)?),
        };
        Ok(Spread {
            size: at_least(0, "a global size", size)?,
            distribution,
            block,
            processes: at_least(1, "a size of the process grid", psizes[n])?,
        })
    });
    let recipe = Recipe::Darray {
        size: at_least(1, "size", size)?,
        rank: rank as usize,
        spreads: spreads.collect::<Result<_>>()?,
        order: choose("order", order, &orders::<A>())?,
    };
    create(recipe, sizes.is_wide(), old)
}

fn defined<A: Abi>(digits: c_int) -> Option<i32> {
    (digits != A::UNDEFINED).then_some(digits)
}

pub fn type_create_f90_integer<A: Abi>(range: c_int) -> Result<New> {
    let range =
        defined::<A>(range).ok_or_else(|| error!(Arg, "the range r cannot be MPI_UNDEFINED"))?;
    Kind::Integer { range }.datatype()
}

pub fn type_create_f90_real<A: Abi>(precision: c_int, range: c_int) -> Result<New> {
    let [precision, range] = [precision, range].map(defined::<A>);
    Kind::Real { precision, range }.datatype()
}

pub fn type_create_f90_complex<A: Abi>(precision: c_int, range: c_int) -> Result<New> {
    let [precision, range] = [precision, range].map(defined::<A>);
    Kind::Complex { precision, range }.datatype()
}

pub fn type_match_size<A: Abi>(class: c_int, size: c_int) -> Result<New> {
    let classes = [
        (A::TYPECLASS_INTEGER, TypeClass::Integer),
        (A::TYPECLASS_REAL, TypeClass::Real),
        (A::TYPECLASS_COMPLEX, TypeClass::Complex),
    ];
    let named = choose("typeclass", class, &classes)?.with_size(size.into())?;
    Ok(named.handle())
}

pub fn type_get_value_index<A: Abi>(
    value: CDatatype<A>,
    index: CDatatype<A>,
) -> Result<Option<New>> {
    value.get().and(index.get())?;
    let both = Named::of(value.handle()?).zip(Named::of(index.handle()?));
    let pair = both.and_then(|(value, index)| Named::pair(value, index));
    Ok(pair.map(Named::handle))
}
