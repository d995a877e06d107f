//! Handles and statuses as Fortran has them.

use crate::prelude::*;

pub fn toint<A: Abi, K: Kind<A>>(handle: CHandle<A, K>) -> c_int {
    handle.to_int()
}

pub fn fromint<A: Abi, K: Kind<A>>(value: c_int) -> CHandle<A, K> {
    CHandle::from_int(value)
}

pub fn status_c2f<A: Abi>(status: CStatus<A>, f_status: OutArray<c_int>) -> Result<()> {
    f_status.refuse_ignored_status()?;
    f_status.set(status.ints().iter().copied())
}

pub fn status_f2c<A: Abi>(f_status: Array<c_int>, status: Out<CStatus<A>>) -> Result<()> {
    f_status.refuse_ignored_status()?;
    let ints = f_status.get(A::F_STATUS_SIZE as usize)?;
    status.update(|status| status.ints_mut().copy_from_slice(ints));
    Ok(())
}

pub fn copy_status<A: Abi>(from: CStatus<A>, to: Out<CStatus<A>>) -> Result<()> {
    to.set(from);
    Ok(())
}
