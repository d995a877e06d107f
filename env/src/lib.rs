//! Typed settings and layered process environments.
