//! Message matching, protocols and flow control over any link.
