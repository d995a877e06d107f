#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod batching;
mod bulk;
mod directory;
mod link;
mod network;
mod networks;
mod peer_mask;
mod remote_memory;
mod reordering;
mod selection;
mod stream;
mod switch;
mod tally;

pub use batching::{Bursts, LONGEST_HOLD};
pub use bulk::{BodyId, Bulk, Cookie};
pub use directory::{Address, Card, Directory, Name, Peers};
pub use link::{CUT_UNIT, Discard, Fault, Fill, Flow, Link, MAX_HEAD, Peer, Sent, Sink, UNCUT};
pub use network::{Component, Network, Setup, Threads, Wake};
pub use networks::{Batch, Networks, Observer};
pub use peer_mask::PeerMask;
pub use remote_memory::{Access, Direction, RegionId, RemoteId, RemoteMemory};
pub use reordering::ReorderBuffer;
pub use selection::{Opened, Selection, Unopened};
pub use stream::Deframer;
pub use switch::{ByPlace, Switch};
pub use tally::Tally;
