//! The trait that every oxmpi transport implements.
