//! Starting and ending.

use oxmpi_runtime::job::{self, ThreadLevel};

use crate::prelude::*;

fn level_value<A: Abi>(level: ThreadLevel) -> c_int {
    match level {
        ThreadLevel::Single => A::THREAD_SINGLE,
        ThreadLevel::Funneled => A::THREAD_FUNNELED,
        ThreadLevel::Serialized => A::THREAD_SERIALIZED,
        ThreadLevel::Multiple => A::THREAD_MULTIPLE,
    }
}

pub(super) fn level_of<A: Abi>(required: c_int) -> Result<ThreadLevel> {
    use ThreadLevel::*;
    let levels =
        [Single, Funneled, Serialized, Multiple].map(|level| (level_value::<A>(level), level));
    choose("required", required, &levels)
}

pub fn init<A: Abi>(_argc: *mut c_int, _argv: *mut *mut *mut c_char) -> Result<()> {
    job::init(ThreadLevel::Single).map(drop)
}

pub fn init_thread<A: Abi>(
    _argc: *mut c_int,
    _argv: *mut *mut *mut c_char,
    required: c_int,
    provided: Out<c_int>,
) -> Result<()> {
    let required = level_of::<A>(required)?;
    provided.set(level_value::<A>(job::init(required)?));
    Ok(())
}

pub fn finalize<A: Abi>() -> Result<()> {
    job::finalize()
}

pub fn initialized<A: Abi>(flag: Out<c_int>) -> Result<()> {
    flag.set(job::is_initialized());
    Ok(())
}

pub fn finalized<A: Abi>(flag: Out<c_int>) -> Result<()> {
    flag.set(job::is_finalized());
    Ok(())
}

pub fn query_thread<A: Abi>(provided: Out<c_int>) -> Result<()> {
    provided.set(level_value::<A>(job::thread_level()?));
    Ok(())
}

pub fn is_thread_main<A: Abi>(flag: Out<c_int>) -> Result<()> {
    flag.set(job::is_main_thread()?);
    Ok(())
}

/// Ends the whole job, whatever the communicator: a program that asks to end must not go on.
pub fn abort<A: Abi>(_comm: CComm<A>, errorcode: c_int) -> Result<()> {
    job::abort_for_program(errorcode)
}
