//! Reduction operations (MPI 5.0 section 6.9).

use std::mem::MaybeUninit;
use std::sync::Arc;

use oxmpi_coll::Operator;
use oxmpi_datatype::{Buffer, Kernel, Layout, Operation, Primitive};
use oxmpi_process::{ErrorClass, Result, ensure, error};
use parking_lot::Mutex;

use crate::datatype::{Datatype, Named};
use crate::handle::{Reservation, Reserved};
use crate::{Handle, Object};

/// The bytes of each operand that are gathered at a time from a scattered datatype.
const STAGE: usize = 4096;

/// Sets `inout = input op inout`, given `(input, inout, count, datatype)`.
pub type UserFunction = dyn Fn(*const u8, *mut u8, usize, Handle<Datatype>) + Send + Sync;

/// A predefined or user-defined reduction.
pub enum Op {
    /// The index of its handle is the discriminant of the operation.
    Predefined(Operation),
    /// One made by `MPI_Op_create`.
    User(UserOp),
}

/// A user's operation. Its function takes raw addresses, so safe code cannot get at it:
///
/// ```compile_fail,E0133
/// use oxmpi_objects::{Handle, op::Op};
/// let operator = Op::operator(Handle::from_index(20), Handle::from_index(1));
/// ```
pub struct UserOp {
    /// Gone once a [`ReservedOp`] has been dropped.
    function: Mutex<Option<Arc<UserFunction>>>,
    most: usize,
    commutative: bool,
    reservation: Reservation,
}

/// An operation that only this value can free. Its function is dropped with this or with the last
/// collective that uses it, whoever else refers to the object.
pub struct ReservedOp(Reserved<Op>);

impl ReservedOp {
    /// As [`Op::user`], for a function that takes any count.
    pub fn user(function: Arc<UserFunction>, commutative: bool) -> Result<Self> {
        Reserved::new(Op::user(function, usize::MAX, commutative)).map(Self)
    }

    /// A predefined operation.
    #[inline(always)]
    pub const fn predefined(operation: Operation) -> Self {
        Self(Reserved::predefined(Op::handle(operation)))
    }

    /// Its handle.
    #[inline(always)]
    pub fn handle(&self) -> Handle<Op> {
        self.0.handle()
    }

    #[inline(never)]
    fn drop_function(handle: Handle<Op>) {
        // The function's destructor is the user's code, so it runs outside both locks.
        drop(handle.with(|op| match &**op {
            Op::User(user) => user.function.lock().take(),
            Op::Predefined(_) => None,
        }));
    }
}

impl Drop for ReservedOp {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.handle().is_predefined() {
            Self::drop_function(self.handle());
        }
    }
}

crate::stored!(Op);

impl Object for Op {
    const KIND: &'static str = "operation";
    const CLASS: ErrorClass = ErrorClass::Op;
    const PREDEFINED: u32 = Operation::ALL.len() as u32;

    fn predefined(index: u32) -> Option<Arc<Self>> {
        Some(Arc::new(Op::Predefined(
            *Operation::ALL.get(index as usize)?,
        )))
    }

    fn reservation(&self) -> Option<&Reservation> {
        match self {
            Op::Predefined(_) => None,
            Op::User(user) => Some(&user.reservation),
        }
    }
}

/// The name of a predefined operation in C.
pub const fn name(operation: Operation) -> &'static str {
    match operation {
        Operation::Sum => "MPI_SUM",
        Operation::Prod => "MPI_PROD",
        Operation::Min => "MPI_MIN",
        Operation::Max => "MPI_MAX",
        Operation::LogicalAnd => "MPI_LAND",
        Operation::LogicalOr => "MPI_LOR",
        Operation::LogicalXor => "MPI_LXOR",
        Operation::BitAnd => "MPI_BAND",
        Operation::BitOr => "MPI_BOR",
        Operation::BitXor => "MPI_BXOR",
        Operation::MinLoc => "MPI_MINLOC",
        Operation::MaxLoc => "MPI_MAXLOC",
        Operation::Replace => "MPI_REPLACE",
        Operation::NoOp => "MPI_NO_OP",
    }
}

/// Whether it is an operation for reductions, rather than for one-sided calls only.
#[inline(always)]
fn reduces(operation: Operation) -> bool {
    !matches!(operation, Operation::Replace | Operation::NoOp)
}

impl Op {
    /// The handle of a predefined operation.
    #[inline(always)]
    pub const fn handle(operation: Operation) -> Handle<Op> {
        Handle::from_index(operation as u32)
    }

    /// An operation of the user's. `most` is the largest count that `function` takes, at least 1; more
    /// is split over several calls. A `commutative` one may combine operands out of rank order.
    pub fn user(function: Arc<UserFunction>, most: usize, commutative: bool) -> Self {
        Op::User(UserOp {
            function: Mutex::new(Some(function)),
            most,
            commutative,
            reservation: Reservation::default(),
        })
    }

    /// Whether the order of the operands does not matter.
    pub fn is_commutative(&self) -> bool {
        match self {
            Op::Predefined(operation) => reduces(*operation),
            Op::User(user) => user.commutative,
        }
    }

    /// How a reduction applies `op` to elements of `datatype`, or `MPI_ERR_OP` if it cannot. The
    /// result outlives both handles. For two predefined handles this takes no lock and allocates
    /// nothing.
    ///
    /// # Safety
    /// The result must be applied only to arrays of `datatype`, since its function takes raw addresses.
    #[inline(always)]
    pub unsafe fn operator(op: Handle<Op>, datatype: Handle<Datatype>) -> Result<Operator> {
        match (Operation::ALL.get(op.index() as usize), Named::of(datatype)) {
            (Some(&operation), Some(named)) => named_kernel(operation, named).map(Operator::Kernel),
            _ => general_operator(op, datatype),
        }
    }

    /// Sets `inout = input op inout` for `count` elements.
    ///
    /// # Safety
    /// Both addresses must be the bases of `count` elements of `datatype`, and apart. A user's
    /// operation must be one for such elements.
    pub unsafe fn reduce_local(
        op: Handle<Op>,
        input: *const u8,
        inout: *mut u8,
        count: usize,
        datatype: Handle<Datatype>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the elements.
        match unsafe { Op::operator(op, datatype) }? {
            // SAFETY: the caller vouches for the elements, and the kernel is the one for them.
            Operator::Kernel(kernel) => unsafe { kernel.apply(input, inout, inout, count) },
            Operator::User { function, .. } => function(input, inout, count),
        }
        Ok(())
    }
}

#[inline(always)]
fn named_kernel(operation: Operation, named: Named) -> Result<Kernel> {
    let allowed = reduces(operation) && !named.forbids(operation);
    let primitive = named.primitive().filter(|_| allowed);
    let kernel = primitive.and_then(|primitive| Kernel::find(operation, primitive));
    kernel.ok_or_else(|| error!(Op, "{} cannot reduce {}", name(operation), named.name()))
}

#[inline(never)]
fn general_operator(op: Handle<Op>, handle: Handle<Datatype>) -> Result<Operator> {
    let (object, datatype) = (op.get()?, handle.get()?);
    let user = match &*object {
        Op::Predefined(operation) => return derived_operator(*operation, &datatype),
        Op::User(user) => user,
    };
    let function = user.function.lock().clone().ok_or_else(|| op.invalid())?;
    let (most, commutative) = (user.most, user.commutative);
    let (extent, lease) = (datatype.layout().extent(), datatype.lease());
    let function = Arc::new(move |input: *const u8, inout: *mut u8, count: usize| {
        let _held = &lease;
        for first in (0..count).step_by(most) {
            let offset = extent.wrapping_mul(first as isize);
            let count = most.min(count - first);
            function(
                input.wrapping_offset(offset),
                inout.wrapping_offset(offset),
                count,
                handle,
            );
        }
    });
    Ok(Operator::User {
        function,
        commutative,
    })
}

/// A predefined operation on each basic element of a type that is made of one kind.
fn derived_operator(operation: Operation, datatype: &Datatype) -> Result<Operator> {
    let (name, layout) = (name(operation), datatype.layout());
    ensure!(reduces(operation), Op, "{name} is only for one-sided calls");
    if layout.size() == 0 {
        return Ok(Operator::User {
            function: Arc::new(|_, _, _| ()),
            commutative: true,
        });
    }
    let primitive = layout.uniform().ok_or_else(|| {
        error!(
            Op,
            "{name} cannot reduce a datatype that mixes basic types; use a user-defined operation"
        )
    })?;
    let kernel = Kernel::find(operation, primitive).ok_or_else(|| {
        let basic = datatype
            .first_named()
            .map_or("this basic type", Named::name);
        error!(Op, "{name} cannot reduce a datatype made of {basic}")
    })?;
    let unpadded = primitive.size() == kernel.stride();
    if unpadded && layout.is_dense() && layout.true_lb() == 0 && layout.size() == kernel.stride() {
        return Ok(Operator::Kernel(kernel));
    }
    let layout = layout.clone();
    let function = Arc::new(move |input: *const u8, inout: *mut u8, count: usize| {
        // SAFETY: an operator is given the bases of `count` elements of its layout.
        let buffer = |base| unsafe { Buffer::new(base, count, &layout) };
        let (input, inout) = (buffer(input.cast_mut()), buffer(inout));
        match (input.contiguous(), inout.contiguous()) {
            // SAFETY: each run is an array of the kernel's elements.
            (Some(left), Some(right)) if unpadded => unsafe {
                kernel.apply(left, right, right, inout.len() / kernel.stride());
            },
            _ => reduce_staged(kernel, primitive, &input, &inout),
        }
    });
    Ok(Operator::User {
        function,
        commutative: true,
    })
}

/// Sets `inout = input op inout` by gathering both into arrays of `primitive`, a piece at a time.
///
/// # Panics
/// If `input` is the shorter, or the kernel is for elements of another size.
pub fn reduce_staged(kernel: Kernel, primitive: Primitive, input: &Buffer, inout: &Buffer) {
    assert_eq!(kernel.stride(), primitive.stride());
    let mut stages = [[MaybeUninit::<u8>::uninit(); STAGE]; 2];
    let [left, right] = stages
        .each_mut()
        .map(|stage| stage.as_mut_ptr().cast::<u8>());
    let (element, step) = (
        Layout::primitive(primitive),
        STAGE / kernel.stride() * primitive.size(),
    );
    for start in (0..inout.len()).step_by(step) {
        let piece = start..inout.len().min(start + step);
        let count = piece.len() / primitive.size();
        // SAFETY: each stage has room for `count` elements, which are filled before they are read.
        unsafe {
            let result = Buffer::new(right, count, &element);
            Buffer::new(left, count, &element).copy_from(&input.slice(piece.clone()));
            result.copy_from(&inout.slice(piece.clone()));
            kernel.apply(left, right, right, count);
            inout.slice(piece).copy_from(&result);
        }
    }
}
