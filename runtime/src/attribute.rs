//! Values that users cache on objects.

use crate::{ErrorClass, Object};

/// The values cached on one object.
#[derive(Default)]
pub struct Attributes {}

/// The key of an attribute, with its callbacks.
pub struct Keyval;

impl Object for Keyval {
    const KIND: &'static str = "attribute key";
    const CLASS: ErrorClass = ErrorClass::Keyval;
}
