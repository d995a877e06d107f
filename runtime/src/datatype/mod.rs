//! Datatypes.

use oxmpi_datatype::Layout;

use crate::{ErrorClass, Object};

/// A layout with the state that MPI keeps beside it.
pub struct Datatype {
    layout: Layout,
}

impl Object for Datatype {
    const KIND: &'static str = "datatype";
    const CLASS: ErrorClass = ErrorClass::Type;
}

impl Datatype {
    /// Where its bytes lie.
    #[inline(always)]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether it may be used to communicate.
    #[inline(always)]
    pub fn is_committed(&self) -> bool {
        true
    }
}
