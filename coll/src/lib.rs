//! Collective algorithms over an abstract exchange.
