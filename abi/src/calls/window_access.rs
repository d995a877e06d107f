//! Puts, gets and the atomic accesses.

use oxmpi_rma::{Issued, Place, Window};
use oxmpi_runtime::layout::{self, Operation};

use super::window_epoch::window;
use crate::prelude::*;

#[inline(always)]
fn bytes<A: Abi>(at: Buffer<A>, count: Count, datatype: CDatatype<A>) -> Result<layout::Buffer> {
    at.data(count, datatype)?.buffer()
}

#[inline(always)]
fn place<A: Abi>(rank: CRank<A>, disp: Count, count: Count, ty: CDatatype<A>) -> Result<Place> {
    Place::new(rank.dest(), disp.raw(), count.get()?, ty.handle()?)
}

#[inline(always)]
fn predefined<A: Abi>(op: COp<A>) -> Result<Operation> {
    let operation = Operation::ALL.get(op.index()? as usize).copied();
    operation.ok_or_else(|| error!(Op, "one-sided calls take only predefined operations"))
}

/// `MPI_NO_OP` ignores the origin's three arguments.
#[inline(always)]
fn operand<A: Abi>(
    operation: Operation,
    (at, count, datatype): (Buffer<A>, Count, CDatatype<A>),
) -> Result<layout::Buffer> {
    match operation {
        Operation::NoOp => Ok(layout::Buffer::empty()),
        _ => bytes(at, count, datatype),
    }
}

/// Defines an access, and its form that gives a request.
macro_rules! accesses {
    ($($plain:ident, $requested:ident($($name:ident: $type:ty),+) |$window:ident| $body:block)+) => {
        $(#[inline(always)]
        pub fn $plain<A: Abi>($($name: $type,)+ win: CWin<A>) -> Result<()> {
            let $window: &Window = &*window(win)?;
            let issued: Result<Issued> = $body;
            issued.map(drop)
        }

        pub fn $requested<A: Abi>($($name: $type,)+ win: CWin<A>, request: Out<CRequest<A>>) -> Result<()> {
            let $window: &Window = &*window(win)?;
            request.set($window.request($body?)?);
            Ok(())
        })+
    };
}

accesses! {
    put, rput(
        origin: Buffer<A>, count: Count, datatype: CDatatype<A>,
        rank: CRank<A>, disp: Count, target_count: Count, target_type: CDatatype<A>
    ) |window| {
        window.put(&bytes(origin, count, datatype)?, &place(rank, disp, target_count, target_type)?)
    }

    get, rget(
        origin: Buffer<A>, count: Count, datatype: CDatatype<A>,
        rank: CRank<A>, disp: Count, target_count: Count, target_type: CDatatype<A>
    ) |window| {
        window.get(&bytes(origin, count, datatype)?, &place(rank, disp, target_count, target_type)?)
    }

    accumulate, raccumulate(
        origin: Buffer<A>, count: Count, datatype: CDatatype<A>,
        rank: CRank<A>, disp: Count, target_count: Count, target_type: CDatatype<A>, op: COp<A>
    ) |window| {
        let place = place(rank, disp, target_count, target_type)?;
        window.accumulate(&bytes(origin, count, datatype)?, &place, predefined(op)?)
    }

    get_accumulate, rget_accumulate(
        origin: Buffer<A>, count: Count, datatype: CDatatype<A>,
        result: Buffer<A>, result_count: Count, result_type: CDatatype<A>,
        rank: CRank<A>, disp: Count, target_count: Count, target_type: CDatatype<A>, op: COp<A>
    ) |window| {
        let (operation, place) = (predefined(op)?, place(rank, disp, target_count, target_type)?);
        let data = operand(operation, (origin, count, datatype))?;
        window.get_accumulate(&data, &bytes(result, result_count, result_type)?, &place, operation)
    }
}

#[inline(always)]
fn one() -> Count {
    Count::new::<c_int>(1, "count")
}

pub fn fetch_and_op<A: Abi>(
    origin: Buffer<A>,
    result: Buffer<A>,
    ty: CDatatype<A>,
    rank: CRank<A>,
    disp: Count,
    op: COp<A>,
    win: CWin<A>,
) -> Result<()> {
    let n = one();
    get_accumulate(origin, n, ty, result, n, ty, rank, disp, n, ty, op, win)
}

pub fn compare_and_swap<A: Abi>(
    origin: Buffer<A>,
    compare: Buffer<A>,
    result: Buffer<A>,
    datatype: CDatatype<A>,
    rank: CRank<A>,
    disp: Count,
    win: CWin<A>,
) -> Result<()> {
    let (window, handle) = (window(win)?, datatype.handle()?);
    ensure!(
        handle.with(|datatype| datatype.is_predefined())?,
        Type,
        "the datatype is not a predefined one"
    );
    let element = |at| bytes(at, one(), datatype);
    let (new, expected, result) = (element(origin)?, element(compare)?, element(result)?);
    let place = place(rank, disp, one(), datatype)?;
    (window.compare_and_swap(&new, &expected, &result, &place)).map(drop)
}
