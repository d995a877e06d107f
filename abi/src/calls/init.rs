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

pub fn init<A: Abi>() -> Result<()> {
    job::init(ThreadLevel::Single).map(drop)
}

pub fn init_thread<A: Abi>(required: c_int) -> Result<c_int> {
    let required = level_of::<A>(required)?;
    Ok(level_value::<A>(job::init(required)?))
}

pub fn finalize<A: Abi>() -> Result<()> {
    job::finalize()
}

pub fn initialized<A: Abi>() -> Result<bool> {
    Ok(job::is_initialized())
}

pub fn finalized<A: Abi>() -> Result<bool> {
    Ok(job::is_finalized())
}

pub fn query_thread<A: Abi>() -> Result<c_int> {
    Ok(level_value::<A>(job::thread_level()?))
}

pub fn is_thread_main<A: Abi>() -> Result<bool> {
    job::is_main_thread()
}

/// Ends the whole job, whatever the communicator: a program that asks to end must not go on.
pub fn abort<A: Abi>(errorcode: c_int) -> Result<()> {
    job::abort_for_program(errorcode)
}
