//! The active messages. All are Medium messages with three arguments.

/// A GASNet node, which is also a rank.
pub type Rank = u32;

/// In the order of their indices, which start at 128 unless the application started GASNet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handler {
    /// A frame's head and the start of its body. Arguments: the packet's number, the head's length.
    Start,
    /// More of that body. Argument: the packet's number.
    Continuation,
    /// Answers a request for more window that had to wait. Argument: the first packet number not to
    /// send.
    ClearToSend,
    /// Asks for more window. If its argument is 1, it says instead that the sender has closed.
    ReloadOrDone,
    /// Answers a request for more window at once, with the argument of a clear-to-send. It is the
    /// only reply.
    ReloadReply,
    /// Part of one step of an exchange. Arguments: the step, the offset, the whole length.
    Exchange,
}

impl Handler {
    pub const ALL: [Self; 6] = [
        Self::Start,
        Self::Continuation,
        Self::ClearToSend,
        Self::ReloadOrDone,
        Self::ReloadReply,
        Self::Exchange,
    ];
}

#[derive(Clone, Debug)]
pub struct Packet {
    /// Where it goes, or where it came from.
    pub node: Rank,
    pub handler: Handler,
    pub arguments: [u32; 3],
    pub payload: Vec<u8>,
}

impl Packet {
    pub fn bare(node: Rank, handler: Handler, argument: u32) -> Self {
        Self {
            node,
            handler,
            arguments: [argument, 0, 0],
            payload: Vec::new(),
        }
    }
}
