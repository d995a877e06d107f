//! Linux primitives: shared mappings, futexes, barriers, copies and CPU topology.
