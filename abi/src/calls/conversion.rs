//! Handles and statuses as Fortran has them.

use crate::prelude::*;

macro_rules! conversions {
    ($($handle:ident: $to:ident, $from:ident;)+) => {
        $(pub fn $to<A: Abi>(handle: $handle<A>) -> c_int {
            handle.to_int()
        }

        pub fn $from<A: Abi>(value: c_int) -> $handle<A> {
            CHandle::from_int(value)
        })+
    };
}

conversions! {
    CComm: comm_toint, comm_fromint;
    CErrhandler: errhandler_toint, errhandler_fromint;
    CGroup: group_toint, group_fromint;
    CInfo: info_toint, info_fromint;
    CMessage: message_toint, message_fromint;
    COp: op_toint, op_fromint;
    CRequest: request_toint, request_fromint;
    CSession: session_toint, session_fromint;
    CDatatype: type_toint, type_fromint;
    CWin: win_toint, win_fromint;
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
