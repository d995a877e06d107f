//! The MPI runtime: communicators, requests and the other MPI objects.
