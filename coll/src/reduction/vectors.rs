//! The operands of a reduction, and every step that touches their memory.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use oxmpi_datatype::{Buffer, Kernel, Layout, Operation, ReduceOnReceive};

use crate::Exchange;
use crate::scratch::{CACHE_LINE, Scratch};
use crate::shape::pieces;
use crate::tuning::SCRATCH_KEPT_MAX;

/// Sets `inout = input op inout`, given `(input, inout, count)`. Both addresses are the bases of
/// `count` elements of the reduction's layout.
pub type UserFunction = Arc<dyn Fn(*const u8, *mut u8, usize) + Send + Sync>;

/// An associative operation.
#[derive(Clone)]
#[repr(usize)]
pub enum Operator {
    /// A predefined operation. These all commute.
    Kernel(Kernel),
    /// An operation of the user's.
    User {
        /// The operation.
        function: UserFunction,
        /// Whether operands may be combined out of rank order.
        commutative: bool,
    },
}

/// The base of a vector of elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address(pub *mut u8);

// SAFETY: it is only an address. The caller of `Reduction::new` guarantees the memory behind it.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

/// One rank's operands and operation.
#[derive(Clone)]
pub struct Reduction {
    input: Address,
    output: Address,
    count: usize,
    layout: Layout,
    operator: Operator,
    /// The predefined operation that the program named. The algorithms do not read it.
    pub operation: Option<&'static Operation>,
}

impl Reduction {
    /// Describes a reduction of `count` elements. It is in place if `input == output`.
    ///
    /// # Safety
    /// While a collective runs with this value, `input` must be readable as `count` elements of
    /// `layout`, and `output` writable for as many as this rank gets. They must be equal or
    /// disjoint. One that the collective does not use on this rank may be anything.
    /// A kernel must be the one for `layout`, whose extent is then the kernel's stride.
    #[inline]
    pub unsafe fn new(
        input: *const u8,
        output: *mut u8,
        count: usize,
        layout: Layout,
        operator: Operator,
    ) -> Self {
        Self {
            input: Address(input.cast_mut()),
            output: Address(output),
            count,
            layout,
            operator,
            operation: None,
        }
    }

    #[inline(always)]
    pub(crate) fn has_user_operation(&self) -> bool {
        matches!(self.operator, Operator::User { .. })
    }

    /// How many elements a vector has.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// The layout of one element.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Packed bytes in a vector.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.vectors().bytes()
    }

    /// Whether the input is the output.
    pub fn is_in_place(&self) -> bool {
        self.vectors().in_place()
    }

    /// The input and the output, as whole vectors. Only the parts that this rank contributes or
    /// receives may be touched.
    pub fn buffers(&self) -> [Buffer; 2] {
        // SAFETY: the caller of `new` guaranteed those parts.
        [self.input, self.output].map(|at| unsafe { Buffer::typed(at.0, self.count, &self.layout) })
    }

    #[inline]
    pub(crate) fn vectors(&self) -> Vectors<'_> {
        Vectors {
            of: self,
            input: self.input,
            output: self.output,
            count: self.count,
        }
    }
}

/// An input and an output of `count` elements each: the user's, parts of them, or scratch.
///
/// Every address given to a method is the base of `count` such elements; the `unsafe` blocks
/// below rest on that.
#[derive(Clone, Copy)]
pub struct Vectors<'a> {
    of: &'a Reduction,
    pub input: Address,
    pub output: Address,
    pub count: usize,
}

/// Which operand the data from another rank is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

impl Side {
    /// The side that keeps rank order.
    #[inline]
    pub fn of(peer: usize, rank: usize) -> Self {
        if peer < rank { Self::Left } else { Self::Right }
    }
}

impl<'a> Vectors<'a> {
    /// Packed bytes in a vector.
    #[inline]
    pub fn bytes(self) -> usize {
        self.count * self.of.layout.size()
    }

    #[inline]
    pub fn in_place(self) -> bool {
        self.input == self.output
    }

    #[inline]
    pub fn kernel(self) -> Option<Kernel> {
        match self.of.operator {
            Operator::Kernel(kernel) => Some(kernel),
            Operator::User { .. } => None,
        }
    }

    #[inline]
    pub fn dense(self) -> bool {
        self.of.layout.is_dense()
    }

    pub fn commutative(self) -> bool {
        match self.of.operator {
            Operator::Kernel(_) => true,
            Operator::User { commutative, .. } => commutative,
        }
    }

    #[inline]
    pub fn reading(self, input: Address) -> Self {
        Self { input, ..self }
    }

    #[inline]
    pub fn writing(self, output: Address) -> Self {
        Self { output, ..self }
    }

    /// The vectors for a further step, which builds on this one's output.
    #[inline]
    pub fn continued(self) -> Self {
        self.reading(self.output)
    }

    #[inline]
    pub fn part(self, elements: Range<usize>) -> Self {
        let offset = elements.start as isize * self.of.layout.extent();
        let moved = |base: Address| Address(base.0.wrapping_offset(offset));
        Self {
            of: self.of,
            input: moved(self.input),
            output: moved(self.output),
            count: elements.len(),
        }
    }

    /// Consecutive parts of about `bytes` each. Elements must not be empty.
    #[inline]
    pub fn segments(self, bytes: usize) -> impl Iterator<Item = Vectors<'a>> {
        let whole = self.bytes() <= bytes;
        let count = if whole {
            self.count
        } else {
            (bytes / self.of.layout.size()).max(1)
        };
        pieces(self.count, count).map(move |elements| self.part(elements))
    }

    #[inline]
    pub fn buffer(self, base: Address) -> Buffer {
        // SAFETY: see the type's contract.
        unsafe { Buffer::new(base.0, self.count, &self.of.layout) }
    }

    #[inline]
    pub fn source(self) -> Buffer {
        self.buffer(self.input)
    }

    #[inline]
    pub fn target(self) -> Buffer {
        self.buffer(self.output)
    }

    /// Makes the output equal to the input.
    #[inline]
    pub fn copy(self) {
        if !self.in_place() {
            self.target().copy_from(&self.source());
        }
    }

    /// Room for one more vector, laid out as the user's are.
    pub fn spare(self) -> Spares {
        self.spares(1)
    }

    /// Room for several.
    pub fn spares(self, vectors: usize) -> Spares {
        let layout = &self.of.layout;
        let last = self.count.saturating_sub(1) as isize * layout.extent();
        // A user's function may assign whole structures, with the padding at their ends.
        let line = CACHE_LINE as isize;
        let low = (layout.true_lb() + last.min(0) - line).div_euclid(line) * line;
        let high = layout.true_lb() + layout.true_extent() + last.max(0) + line;
        let stride = ((high - low) as usize).next_multiple_of(CACHE_LINE);
        // A vector may span far more than its size, as a matrix's column spans the matrix. The
        // kernel refuses a single allocation that is larger than its memory, however little is
        // touched, so large vectors are allocated separately.
        let (adjacent, apart) = match vectors > 1 && vectors * stride > SCRATCH_KEPT_MAX {
            true => (1, (1..vectors).map(|_| self.spare()).collect()),
            false => (vectors, Vec::new()),
        };
        let scratch = Scratch::new(adjacent * stride);
        Spares {
            base: Address(scratch.start().wrapping_offset(-low)),
            stride,
            apart,
            _scratch: scratch,
        }
    }

    /// Sets the output to `left op right` with a kernel. It may be either operand.
    #[inline]
    fn apply(self, kernel: Kernel, left: Address, right: Address) {
        // SAFETY: see the type's contract; `kernel` is the one for this layout.
        unsafe { kernel.apply(left.0, right.0, self.output.0, self.count) }
    }

    /// Sets the output to the input combined with `incoming`, which may be overwritten.
    #[inline]
    pub fn combine(self, incoming: Address, side: Side) {
        match (&self.of.operator, side) {
            _ if self.count == 0 => {}
            (Operator::Kernel(kernel), Side::Left) => self.apply(*kernel, incoming, self.input),
            (Operator::Kernel(kernel), Side::Right) => self.apply(*kernel, self.input, incoming),
            (Operator::User { function, .. }, Side::Left) => {
                self.copy();
                function(incoming.0, self.output.0, self.count);
            }
            (Operator::User { function, .. }, Side::Right) => {
                function(self.input.0, incoming.0, self.count);
                self.reading(incoming).copy();
            }
        }
    }

    /// Starts to set the output to the input combined with a vector from another rank.
    #[inline]
    pub fn absorb<X: Exchange>(self, x: &X, from: usize, side: Side) -> Arrival<'a, X::Transfer> {
        match self.reduce_on_receive(side) {
            Some(reduction) => Arrival {
                transfer: x.receive_reducing(from, &self.target(), reduction),
                staged: None,
            },
            None => self.stage(x, from, side),
        }
    }

    /// The reduction that lets the exchange combine a vector with the input as it arrives, if that
    /// is possible.
    #[inline]
    pub fn reduce_on_receive(self, side: Side) -> Option<ReduceOnReceive> {
        let kernel = self
            .kernel()
            .filter(|kernel| self.dense() && kernel.stride() <= CACHE_LINE)?;
        // SAFETY: see the type's contract; the reduction is used with this output.
        Some(unsafe { ReduceOnReceive::new(kernel, self.input.0, side == Side::Left) })
    }

    /// Like `absorb`, but the input may be sent until [`Arrival::finish`] is called.
    #[inline]
    pub fn absorb_while_sending<X: Exchange>(
        self,
        x: &X,
        from: usize,
        side: Side,
    ) -> Arrival<'a, X::Transfer> {
        if self.in_place() {
            self.stage(x, from, side)
        } else {
            self.absorb(x, from, side)
        }
    }

    fn stage<X: Exchange>(self, x: &X, from: usize, side: Side) -> Arrival<'a, X::Transfer> {
        let spare = self.spare();
        let transfer = x.receive(from, &self.buffer(spare.base));
        Arrival {
            transfer,
            staged: Some((self, spare, side)),
        }
    }
}

/// Vectors in scratch memory.
pub struct Spares {
    /// The first of them.
    pub base: Address,
    stride: usize,
    /// The others, if each has an allocation of its own.
    apart: Vec<Spares>,
    _scratch: Scratch,
}

impl Spares {
    #[inline]
    pub fn at(&self, index: usize) -> Address {
        match self.apart.get(index.wrapping_sub(1)) {
            Some(other) => other.base,
            None => Address(self.base.0.wrapping_add(index * self.stride)),
        }
    }
}

/// An operand on its way from another rank.
#[must_use]
pub struct Arrival<'a, T> {
    transfer: T,
    /// What is left to do, unless the exchange combines the data as it arrives.
    staged: Option<(Vectors<'a>, Spares, Side)>,
}

impl<T> Arrival<'_, T> {
    #[inline]
    pub async fn finish(self, x: &impl Exchange<Transfer = T>) {
        x.wait(self.transfer).await;
        if let Some((vectors, spare, side)) = &self.staged {
            vectors.combine(spare.base, *side);
        }
    }
}
