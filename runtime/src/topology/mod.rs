//! Virtual topologies.

/// The shape that a communicator was given.
pub struct Topology;
