//! Reading and writing statuses.

use oxmpi_runtime::p2p::Status;

use crate::prelude::*;

#[inline(always)]
pub fn get_count<A: Abi>(
    status: CStatus<A>,
    datatype: CDatatype<A>,
    count: OutCount,
) -> Result<()> {
    let size = datatype.handle()?.with(|it| it.layout().size())?;
    let bytes = status.get().bytes;
    count.set_or_undefined::<A>(bytes.is_multiple_of(size).then(|| bytes / size.max(1)))
}

pub fn get_elements<A: Abi>(
    status: CStatus<A>,
    datatype: CDatatype<A>,
    count: OutCount,
) -> Result<()> {
    count.set_or_undefined::<A>(datatype.get()?.layout().elements_in(status.get().bytes))
}

pub fn test_cancelled<A: Abi>(status: CStatus<A>) -> Result<bool> {
    Ok(status.get().cancelled)
}

pub fn status_get_source<A: Abi>(mut status: CStatus<A>) -> Result<c_int> {
    Ok(*status.source())
}

pub fn status_get_tag<A: Abi>(mut status: CStatus<A>) -> Result<c_int> {
    Ok(*status.tag())
}

pub fn status_get_error<A: Abi>(mut status: CStatus<A>) -> Result<c_int> {
    Ok(*status.error())
}

pub fn status_set_elements<A: Abi>(
    status: Out<CStatus<A>>,
    datatype: CDatatype<A>,
    count: Count,
) -> Result<()> {
    let count = count.get()?;
    let bytes = datatype.get()?.layout().bytes_of(count);
    let bytes = (bytes.filter(|&bytes| i64::try_from(bytes).is_ok())).ok_or_else(|| {
        error!(
            Count,
            "no message of this datatype has {count} basic elements"
        )
    })?;
    status.update(|status| {
        status.set(Status {
            bytes,
            ..status.get()
        })
    });
    Ok(())
}

pub fn status_set_cancelled<A: Abi>(status: Out<CStatus<A>>, cancelled: bool) -> Result<()> {
    status.update(|status| {
        status.set(Status {
            cancelled,
            ..status.get()
        })
    });
    Ok(())
}

pub fn status_set_source<A: Abi>(status: Out<CStatus<A>>, source: CRank<A>) -> Result<()> {
    status.update(|status| *status.source() = source.raw());
    Ok(())
}

pub fn status_set_tag<A: Abi>(status: Out<CStatus<A>>, tag: CTag<A>) -> Result<()> {
    status.update(|status| *status.tag() = tag.raw());
    Ok(())
}

pub fn status_set_error<A: Abi>(status: Out<CStatus<A>>, error: c_int) -> Result<()> {
    status.update(|status| *status.error() = error);
    Ok(())
}
