//! Puts, gets and the atomic accesses.

use oxmpi_rma::{Issued, Place, Run};
use oxmpi_runtime::layout::{self, Operation};

use super::blocks::{Even, bytes};
use super::window_epoch::window;
use crate::prelude::*;

#[inline(always)]
fn place<A: Abi>(rank: CRank<A>, disp: Count, count: Count, ty: CDatatype<A>) -> Result<Place> {
    Place::new(rank.dest(), disp.raw(), count.get()?, ty.handle()?)
}

#[inline(always)]
fn operation<A: Abi>(op: COp<A>) -> Option<Operation> {
    Operation::ALL.get(op.predefined_index()? as usize).copied()
}

#[inline(always)]
fn predefined<A: Abi>(op: COp<A>) -> Result<Operation> {
    op.index()?;
    operation(op).ok_or_else(|| error!(Op, "one-sided calls take only predefined operations"))
}

/// `MPI_NO_OP` ignores the origin's three arguments.
#[inline(always)]
fn operand<A: Abi>(operation: Operation, origin: Even<A>) -> Result<layout::Buffer> {
    match operation {
        Operation::NoOp => Ok(layout::Buffer::empty()),
        _ => bytes(origin),
    }
}

/// The target's elements, if the fast path can reach them, and each buffer in `own` has the same count
/// and datatype and is neither null nor `MPI_IN_PLACE`.
#[inline(always)]
fn run<'a, A: Abi, const N: usize>(
    window: &'a Window,
    own: [Even<A>; N],
    (rank, disp, count, datatype): (CRank<A>, Count, Count, CDatatype<A>),
) -> Option<Run<'a>> {
    for (at, own_count, own_type) in own {
        let is_real = !at.raw().is_null() && !at.is_in_place();
        (is_real && own_count.raw() == count.raw() && own_type == datatype).then_some(())?;
    }
    let datatype = Handle::from_index(datatype.predefined_index()?);
    window.run(rank.raw(), disp.raw(), count.raw(), datatype)
}

/// Defines an access, and its form that gives a request. Both try `quick` first.
macro_rules! accesses {
    ($($plain:ident, $requested:ident($($name:ident: $type:ty),+) |$window:ident|
        quick $quick:block else $general:block)+) => {
        $(mod $plain {
            use super::*;

            #[inline(always)]
            pub fn issue<A: Abi>($window: &Window, $($name: $type),+) -> Result<Issued> {
                match quick($window, $($name),+) {
                    Some(()) => Ok(Issued::DONE),
                    None => general($window, $($name),+),
                }
            }

            #[inline(never)]
            fn general<A: Abi>($window: &Window, $($name: $type),+) -> Result<Issued> $general

            #[inline(always)]
            fn quick<A: Abi>($window: &Window, $($name: $type),+) -> Option<()> $quick
        }

        #[inline(always)]
        pub fn $plain<A: Abi>($($name: $type,)+ win: CWin<A>) -> Result<()> {
            $plain::issue(&*window(win)?, $($name),+).map(drop)
        }

        pub fn $requested<A: Abi>($($name: $type,)+ win: CWin<A>, request: Out<CRequest<A>>) -> Result<()> {
            let window = window(win)?;
            request.set(window.request($plain::issue(&window, $($name),+)?)?);
            Ok(())
        })+
    };
}

accesses! {
    put, rput(
        origin: Buffer<A>, count: Count, datatype: CDatatype<A>,
        rank: CRank<A>, disp: Count, target_count: Count, target_type: CDatatype<A>
    ) |window| quick {
        let run = run(window, [(origin, count, datatype)], (rank, disp, target_count, target_type))?;
        // SAFETY: the origin holds as many elements as the run.
        unsafe { run.put(origin.raw()) };
        Some(())
    } else {
        window.put(&bytes((origin, count, datatype))?, &place(rank, disp, target_count, target_type)?)
    }

    get, rget(
        origin: Buffer<A>, count: Count, datatype: CDatatype<A>,
        rank: CRank<A>, disp: Count, target_count: Count, target_type: CDatatype<A>
    ) |window| quick {
        let run = run(window, [(origin, count, datatype)], (rank, disp, target_count, target_type))?;
        // SAFETY: the origin holds as many elements as the run.
        unsafe { run.get(origin.raw()) };
        Some(())
    } else {
        window.get(&bytes((origin, count, datatype))?, &place(rank, disp, target_count, target_type)?)
    }

    accumulate, raccumulate(
        origin: Buffer<A>, count: Count, datatype: CDatatype<A>,
        rank: CRank<A>, disp: Count, target_count: Count, target_type: CDatatype<A>, op: COp<A>
    ) |window| quick {
        let run = run(window, [(origin, count, datatype)], (rank, disp, target_count, target_type))?;
        // SAFETY: the origin holds as many elements as the run.
        unsafe { run.update(origin.raw(), None, operation(op)?) }
    } else {
        let place = place(rank, disp, target_count, target_type)?;
        window.accumulate(&bytes((origin, count, datatype))?, &place, predefined(op)?)
    }

    get_accumulate, rget_accumulate(
        origin: Buffer<A>, count: Count, datatype: CDatatype<A>,
        result: Buffer<A>, result_count: Count, result_type: CDatatype<A>,
        rank: CRank<A>, disp: Count, target_count: Count, target_type: CDatatype<A>, op: COp<A>
    ) |window| quick {
        let (operation, fetched) = (operation(op)?, (result, result_count, result_type));
        let given = if operation == Operation::NoOp { fetched } else { (origin, count, datatype) };
        let run = run(window, [given, fetched], (rank, disp, target_count, target_type))?;
        // SAFETY: the result holds as many elements as the run, and so does the origin if it is read.
        unsafe { run.update(origin.raw(), Some(result.raw()), operation) }
    } else {
        let (operation, place) = (predefined(op)?, place(rank, disp, target_count, target_type)?);
        let data = operand(operation, (origin, count, datatype))?;
        window.get_accumulate(&data, &bytes((result, result_count, result_type))?, &place, operation)
    }
}

#[inline(always)]
fn one() -> Count {
    Count::new::<c_int>(1, "count")
}

#[inline(always)]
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
        "the datatype is derived, and this call takes only predefined ones"
    );
    let element = |at| bytes((at, one(), datatype));
    let (new, expected, result) = (element(origin)?, element(compare)?, element(result)?);
    let place = place(rank, disp, one(), datatype)?;
    (window.compare_and_swap(&new, &expected, &result, &place)).map(drop)
}
