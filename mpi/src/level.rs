//! Thread levels, as types.

use std::marker::PhantomData;

use oxmpi_runtime::job::ThreadLevel;

/// Which threads may call MPI: [`Funneled`] or [`Multiple`]. Every handle has it as a parameter.
///
/// Use them for the standard's other two levels too: neither of those would be any faster.
pub trait Level: Sealed + std::fmt::Debug + 'static {}

pub trait Sealed {
    const LEVEL: ThreadLevel;
}

/// Only the thread that started MPI calls it, so handles are neither `Send` nor `Sync`. The program
/// may have other threads, such as rayon's.
#[derive(Debug)]
pub struct Funneled(PhantomData<*const ()>);

/// Any thread may call MPI at any time, so handles are `Send` and `Sync`.
#[derive(Debug)]
pub struct Multiple(());

impl Level for Funneled {}
impl Level for Multiple {}

impl Sealed for Funneled {
    const LEVEL: ThreadLevel = ThreadLevel::Funneled;
}

impl Sealed for Multiple {
    const LEVEL: ThreadLevel = ThreadLevel::Multiple;
}
