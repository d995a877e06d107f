//! Using and measuring datatypes.

use oxmpi_runtime::layout::Layout;

use super::comm::object_name;
use crate::prelude::*;

/// Reads a datatype's layout without counting a reference.
#[inline]
pub(super) fn measure<A: Abi, R>(
    datatype: CDatatype<A>,
    read: impl FnOnce(&Layout) -> R,
) -> Result<R> {
    datatype.handle()?.with(|datatype| read(datatype.layout()))
}

pub fn type_commit<A: Abi>(datatype: Out<CDatatype<A>>) -> Result<()> {
    datatype.get().handle()?.with(|datatype| datatype.commit())
}

pub fn type_free<A: Abi>(datatype: CDatatype<A>) -> Result<()> {
    Datatype::free(datatype.handle()?)
}

pub fn type_size<A: Abi>(datatype: CDatatype<A>, size: OutCount) -> Result<()> {
    size.set_or_undefined::<A>(Some(measure(datatype, Layout::size)?))
}

pub fn type_get_extent<A: Abi>(datatype: CDatatype<A>) -> Result<(i64, i64)> {
    measure(datatype, |it| (it.lb() as i64, it.extent() as i64))
}

pub fn type_get_true_extent<A: Abi>(datatype: CDatatype<A>) -> Result<(i64, i64)> {
    measure(datatype, |it| {
        (it.true_lb() as i64, it.true_extent() as i64)
    })
}

pub fn type_extent<A: Abi>(datatype: CDatatype<A>) -> Result<i64> {
    Ok(measure(datatype, Layout::extent)? as i64)
}

pub fn type_lb<A: Abi>(datatype: CDatatype<A>) -> Result<i64> {
    Ok(measure(datatype, Layout::lb)? as i64)
}

pub fn type_ub<A: Abi>(datatype: CDatatype<A>) -> Result<i64> {
    Ok(measure(datatype, Layout::ub)? as i64)
}

pub fn type_get_name<A: Abi>(datatype: CDatatype<A>, name: OutText) -> Result<usize> {
    let text = datatype
        .optional()?
        .map_or("MPI_DATATYPE_NULL".into(), |datatype| datatype.name());
    name.set(text, A::MAX_OBJECT_NAME)
}

pub fn type_set_name<A: Abi>(datatype: CDatatype<A>, name: Text) -> Result<()> {
    datatype.get()?.set_name(object_name::<A>(name)?);
    Ok(())
}

pub fn get_address<A: Abi>(location: Buffer<A>) -> Result<i64> {
    Ok(location.raw().expose_provenance() as i64)
}

pub fn aint_add<A: Abi>(base: Count, displacement: Count) -> isize {
    base.raw().wrapping_add(displacement.raw()) as isize
}

pub fn aint_diff<A: Abi>(first: Count, second: Count) -> isize {
    first.raw().wrapping_sub(second.raw()) as isize
}
