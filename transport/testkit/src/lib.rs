//! The conformance suite for links, and an awkward in-memory link.
