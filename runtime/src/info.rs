//! Info objects.

use crate::{ErrorClass, Object};

/// Pairs of strings.
#[derive(Clone, Default)]
pub struct Info {}

impl Object for Info {
    const KIND: &'static str = "info object";
    const CLASS: ErrorClass = ErrorClass::Info;
}
