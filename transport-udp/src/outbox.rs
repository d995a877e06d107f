//! Gathers datagrams, so that few system calls send them.

use std::ops::Range;
use std::sync::Arc;

use nix::errno::Errno;
use socket2::SockAddr;

use crate::socket::{MAX_SEGMENTS, MAX_TRAIN, Socket, Train};
use crate::statistics::Calls;
use crate::wire::Header;

/// Once this much is gathered it is sent, so that the receiver has something to work on.
const ENOUGH: usize = 32 << 10;

struct Gathered {
    to: SockAddr,
    bytes: Range<usize>,
    segment: usize,
    segments: usize,
}

pub struct Outbox {
    socket: Arc<Socket>,
    bytes: Vec<u8>,
    trains: Vec<Gathered>,
    most_segments: usize,
    /// Whether the next datagram has the same address as the last.
    may_join: bool,
    pub calls: Calls,
}

impl Outbox {
    pub fn new(socket: Arc<Socket>) -> Self {
        Self {
            most_segments: if socket.takes_trains() {
                MAX_SEGMENTS
            } else {
                1
            },
            socket,
            bytes: Vec::new(),
            trains: Vec::new(),
            may_join: false,
            calls: Calls::default(),
        }
    }

    /// How much data fills one segmentation-offload batch of datagrams that hold `payload` bytes
    /// each.
    pub fn trainload(payload: usize) -> usize {
        (MAX_TRAIN / (Header::LEN + payload)).min(MAX_SEGMENTS) * payload
    }

    /// Says that the following datagrams have another address.
    pub fn turn(&mut self) {
        self.may_join = false;
    }

    pub fn put(&mut self, to: &SockAddr, header: &Header, payload: [&[u8]; 2]) {
        let len = Header::LEN + payload[0].len() + payload[1].len();
        let joins = |last: &&mut Gathered| {
            last.bytes.len() == last.segments * last.segment
                && last.segments < self.most_segments
                && len <= last.segment
                && last.bytes.len() + len <= MAX_TRAIN
        };
        if self.may_join
            && let Some(last) = self.trains.last_mut().filter(joins)
        {
            last.bytes.end += len;
            last.segments += 1;
        } else {
            if self.bytes.len() >= ENOUGH {
                self.send();
            }
            let bytes = self.bytes.len()..self.bytes.len() + len;
            self.trains.push(Gathered {
                to: to.clone(),
                bytes,
                segment: len,
                segments: 1,
            });
        }
        self.may_join = true;
        self.bytes.extend_from_slice(bytemuck::bytes_of(header));
        self.bytes.extend_from_slice(payload[0]);
        self.bytes.extend_from_slice(payload[1]);
        self.calls.datagrams_sent += 1;
        self.calls.bytes_sent += len as u64;
    }

    /// Sends all that was gathered. What the kernel refuses is lost, as it might be on the way.
    pub fn send(&mut self) {
        let mut rest = &self.trains[..];
        while let [first, ..] = rest {
            let trains = rest.iter().map(|it| Train {
                to: &it.to,
                bytes: &self.bytes[it.bytes.clone()],
                segment: it.segment,
            });
            self.calls.send_calls += 1;
            let done = self.socket.send(trains).unwrap_or_else(|error| {
                // This error means that the route cannot do segmentation offload, as with IPsec.
                if error == Errno::EIO {
                    self.most_segments = 1;
                }
                self.calls.refused_by_kernel += first.segments as u64;
                1
            });
            rest = &rest[done..];
        }
        self.trains.clear();
        self.bytes.clear();
    }
}
