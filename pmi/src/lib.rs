//! The process management interface: codecs, clients and server.
