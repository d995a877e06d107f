//! What libmpifort needs before it makes the program's call.

use crate::prelude::*;

/// It raises no error, which leaves a bad communicator to the program's call.
pub fn is_root<A: Abi>(comm: CComm<A>, root: c_int) -> c_int {
    let is_root = comm.get().is_ok_and(|comm| comm.rank() as c_int == root);
    is_root.into()
}

pub fn refuse<A: Abi>(cause: Text) -> Result<()> {
    Err(error!(Arg, "{}", String::from_utf8_lossy(cause.get()?)))
}
