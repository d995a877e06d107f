//! Reduction operations.

use std::sync::Arc;

use oxmpi_runtime::datatype::Datatype;
use oxmpi_runtime::op::Op;

use crate::prelude::*;

/// A user's function whose count has the type `Len`.
type Function<A, Len> =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, *mut Len, *mut CDatatype<A>);

fn create<A: Abi, Len: TryFrom<usize> + 'static>(
    function: Option<Function<A, Len>>,
    most: usize,
    commutative: bool,
    op: Out<COp<A>>,
) -> Result<()> {
    let function = function.ok_or_else(|| error!(Arg, "user_fn is a null pointer"))?;
    let function = Arc::new(
        move |input: *const u8, inout: *mut u8, count: usize, datatype: Handle<Datatype>| {
            let mut len = Len::try_from(count).ok().expect("counts are split to fit");
            // SAFETY: the user guaranteed the function, and it gets the arguments that MPI promises.
            unsafe {
                function(
                    input.cast_mut().cast(),
                    inout.cast(),
                    &mut len,
                    &mut datatype.into_c(),
                )
            }
        },
    );
    op.set(Handle::new(Op::user(function, most, commutative))?);
    Ok(())
}

pub fn op_create<A: Abi>(
    function: Option<UserFunction<A>>,
    commute: bool,
    op: Out<COp<A>>,
) -> Result<()> {
    create(function, c_int::MAX as usize, commute, op)
}

pub fn op_create_c<A: Abi>(
    function: Option<UserFunctionC<A>>,
    commute: bool,
    op: Out<COp<A>>,
) -> Result<()> {
    create(function, i64::MAX as usize, commute, op)
}

pub fn op_free<A: Abi>(op: Out<COp<A>>) -> Result<()> {
    op.get().handle()?.remove()?;
    op.set(CHandle::null());
    Ok(())
}

pub fn op_commutative<A: Abi>(op: COp<A>, commute: Out<c_int>) -> Result<()> {
    commute.set(op.get()?.is_commutative());
    Ok(())
}

pub fn reduce_local<A: Abi>(
    input: Buffer<A>,
    inout: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    op: COp<A>,
) -> Result<()> {
    input.data(count, datatype)?.buffer()?;
    let is_empty = inout.data(count, datatype)?.buffer()?.is_empty();
    let (input, inout) = (input.raw(), inout.raw());
    ensure!(
        is_empty || input != inout,
        Buffer,
        "inbuf and inoutbuf are both {input:p}"
    );
    // SAFETY: the caller guaranteed both buffers.
    unsafe { Op::reduce_local(op.handle()?, input, inout, count.get()?, datatype.handle()?) }
}
