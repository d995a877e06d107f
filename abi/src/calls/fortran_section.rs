//! What libmpifort needs for array sections that are not contiguous.

use std::sync::Arc;

use oxmpi_runtime::datatype::{Axis, Section, Stage};

use crate::prelude::*;

fn section(element: Count, rank: Count, lens: Counts, strides: Counts) -> Result<Section> {
    let rank = rank.get()?;
    let axes = lens.get(rank)?.zip(strides.raw(rank)?);
    let axes = axes.map(|(len, stride)| Axis {
        len,
        stride: stride as isize,
    });
    Ok(Section::new(element.get()?, axes))
}

/// A call may have several buffers, so an error names the one at fault.
fn blame(argument: &Text, cause: Error) -> Error {
    let argument = String::from_utf8_lossy(argument.get().unwrap_or_default());
    Error::new(cause.class(), format_args!("{argument}: {cause}"))
}

pub fn section_type<A: Abi>(
    argument: Text,
    element: Count,
    rank: Count,
    lens: Counts,
    strides: Counts,
    partitions: Count,
    count: Count,
    datatype: CDatatype<A>,
) -> Result<Handle<Datatype>> {
    let section = section(element, rank, lens, strides)?;
    let make = || section.datatype(count.get()?, datatype.handle()?, partitions.get()?);
    make().map_err(|cause| blame(&argument, cause))
}

pub fn section_stage<A: Abi>(
    base: *mut c_void,
    element: Count,
    rank: Count,
    lens: Counts,
    strides: Counts,
    is_written: bool,
    copy: Out<*mut c_void>,
    stage: Out<*mut c_void>,
) -> Result<()> {
    // SAFETY: the program lends the section until its operation is complete.
    let made = unsafe { section(element, rank, lens, strides)?.stage(base.cast(), is_written)? };
    copy.set(made.address().cast::<c_void>());
    stage.set(Arc::into_raw(Arc::new(made)).cast_mut().cast::<c_void>());
    Ok(())
}

/// Ends a stage now if the request is null, and else leaves it to the request.
///
/// # Safety
/// `stage` must have come from [`section_stage`], and is not used again.
pub unsafe fn section_release<A: Abi>(stage: *mut c_void, request: CRequest<A>) -> Result<()> {
    // SAFETY: the caller gives up the reference that `section_stage` made.
    let stage = unsafe { Arc::from_raw(stage.cast::<Stage>()) };
    let Some(request) = request.optional_request()? else {
        stage.store();
        return Ok(());
    };
    let loaded = stage.clone();
    request.surround(
        Arc::new(move || loaded.load()),
        Arc::new(move || stage.store()),
    )
}

pub fn section_refuse<A: Abi>(argument: Text) -> Result<()> {
    let cause = error!(
        Buffer,
        "this array section has gaps, but the call needs contiguous memory"
    );
    Err(blame(&argument, cause))
}
