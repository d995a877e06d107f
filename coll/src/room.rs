//! Broadcasts and scatters whose receivers may have longer buffers than the root sends.
//!
//! Algorithms are chosen by length, and such a receiver does not know the length. So the first message
//! that it gets holds either the data, if that is short, or the length.

use oxmpi_datatype::Buffer;

use crate::area::LENGTH;
use crate::exchange::{Pending, deliver, receive, wait_all};
use crate::scratch::Scratch;
use crate::shape::Tree;
use crate::tuning::{AREA_BCAST_MIN, NETWORK_RADIX_MAX, SCATTER_CELL};
use crate::{Blocks, Exchange, movement};

/// What the first pass of a broadcast carries.
#[derive(Clone, Copy)]
pub enum Opening {
    /// The data, which has this length.
    Data(usize),
    /// Only the length. It travels as an empty message, and then one with the number.
    Length(usize),
}

impl Opening {
    /// The root's choice. Only data that would go down the same tree anyway is short.
    pub fn of(data: &Buffer, networked: bool) -> Self {
        match data.len() {
            len @ 1..=NETWORK_RADIX_MAX => Self::Data(len),
            len @ 1..AREA_BCAST_MIN if !networked => Self::Data(len),
            len => Self::Length(len),
        }
    }

    /// Passes the root's opening down a tree. On the other ranks `self` is ignored.
    pub async fn pass(mut self, x: &impl Exchange, data: &Buffer, root: usize) -> Self {
        let tree = Tree::new(x, root);
        if let Some(parent) = tree.parent() {
            self = match x.wait_for_length(x.receive(parent, data)).await {
                0 => {
                    let number = Scratch::new(LENGTH);
                    receive(x, parent, number.all()).await;
                    Self::Length(read_length(number.all()))
                }
                len => Self::Data(len.min(data.len())),
            };
        }
        let (first, number) = match self {
            Self::Data(len) => (data.slice(0..len), None),
            Self::Length(len) => {
                let number = Scratch::new(LENGTH);
                write_length(number.all(), len);
                (Buffer::empty(), Some(number))
            }
        };
        let mut pending = Pending::new();
        for (child, _) in tree.children().rev() {
            pending.push(x.send(child, &first));
            pending.extend(number.as_ref().map(|number| x.send(child, number.all())));
        }
        wait_all(x, &mut pending).await;
        self
    }
}

pub fn write_length(place: &Buffer, len: usize) {
    place.write(0, &len.to_le_bytes());
}

pub fn read_length(place: &Buffer) -> usize {
    let mut bytes = [0; LENGTH];
    place.read(0, &mut bytes);
    usize::from_le_bytes(bytes)
}

/// A buffer of exactly the length that the root sends.
pub struct Fitted {
    pub buffer: Buffer,
    /// Stands in for a buffer that is too short, so that the other ranks still get their data.
    _scratch: Option<Scratch>,
}

impl Fitted {
    pub fn new(x: &impl Exchange, root: usize, len: usize, room: &Buffer) -> Self {
        if len != room.len() {
            x.misfit(root, len, room.len());
        }
        let scratch = (len > room.len()).then(|| Scratch::new(len));
        Self {
            buffer: scratch.as_ref().map_or(room, Scratch::all).slice(0..len),
            _scratch: scratch,
        }
    }
}

/// A broadcast on one level.
#[inline]
pub async fn bcast(x: &impl Exchange, data: &Buffer, root: usize) {
    // Between two ranks it is one message of any length.
    if x.size() <= 2 {
        return movement::bcast(x, data, root).await;
    }
    let opening = Opening::of(data, x.networked());
    if let Opening::Length(len) = opening.pass(x, data, root).await {
        let fitted = Fitted::new(x, root, len, data);
        movement::bcast(x, &fitted.buffer, root).await;
    }
}

/// Ranks among which blocks of a known length can be scattered.
pub trait Scatter {
    /// All of the ranks.
    fn everyone(&self) -> &impl Exchange;
    /// Whether the algorithm depends on the length.
    fn may_relay(&self) -> bool;
    fn scatter(
        &self,
        send: &Blocks,
        receive: Option<&Buffer>,
        root: usize,
    ) -> impl Future<Output = ()>;
}

/// The ranks of one host.
impl<X: Exchange> Scatter for X {
    fn everyone(&self) -> &impl Exchange {
        self
    }

    fn may_relay(&self) -> bool {
        movement::may_relay(self.size(), self.oversubscribed())
    }

    fn scatter(
        &self,
        send: &Blocks,
        receive: Option<&Buffer>,
        root: usize,
    ) -> impl Future<Output = ()> {
        movement::scatter(self, send, receive, root)
    }
}

/// A scatter. Where the algorithm depends on the blocks' length, each rank first gets a fixed-size
/// cell that holds the length, and the block too if that fits.
pub async fn scatter(ranks: &impl Scatter, send: &Blocks, receive: Option<&Buffer>, root: usize) {
    const ROOM: usize = SCATTER_CELL - LENGTH;
    let (&Blocks::Even { block, .. }, true) = (send, ranks.may_relay()) else {
        return ranks.scatter(send, receive, root).await;
    };
    let x = ranks.everyone();
    let count = if x.rank() == root { x.size() } else { 0 };
    let [all, own] = [count, 1].map(|cells| Scratch::new(cells * SCATTER_CELL));
    let cells = all.blocks(SCATTER_CELL);
    for to in 0..count {
        write_length(&cells.get(to), block);
        if block <= ROOM {
            (cells.get(to).slice(LENGTH..SCATTER_CELL)).copy_from(&send.get(to));
        }
    }
    ranks.scatter(&cells, Some(own.all()), root).await;
    let len = read_length(own.all());
    if len > ROOM {
        let fitted = receive.map(|receive| Fitted::new(x, root, len, receive));
        let receive = fitted.as_ref().map(|fitted| &fitted.buffer);
        ranks.scatter(send, receive, root).await;
    } else if let Some(receive) = receive {
        deliver(x, root, &own.slice(LENGTH..LENGTH + len), receive);
    }
}
