//! Reduction operations.

use std::sync::Arc;

use oxmpi_runtime::op::Op;

use crate::prelude::*;

/// A user's function whose count has the type `Len`.
type Function<A, Len> =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, *mut Len, *mut CDatatype<A>);

pub fn op_create<A: Abi, Len: Width + TryFrom<usize> + 'static>(
    function: Option<Function<A, Len>>,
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
    let most = if Len::IS_LARGE {
        i64::MAX
    } else {
        c_int::MAX.into()
    };
    op.set(Handle::new(Op::user(function, most as usize, commutative))?);
    Ok(())
}

pub fn op_free<A: Abi>(op: COp<A>) -> Result<()> {
    op.handle()?.remove().map(drop)
}

pub fn op_commutative<A: Abi>(op: COp<A>) -> Result<bool> {
    Ok(op.get()?.is_commutative())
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
