//! Reduction operations.

use crate::{ErrorClass, Object};

/// A predefined or user-defined reduction.
pub struct Op;

impl Object for Op {
    const KIND: &'static str = "operation";
    const CLASS: ErrorClass = ErrorClass::Op;
}
