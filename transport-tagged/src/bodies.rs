//! Long bodies, which the library moves from one program's memory to the other's.

use oxmpi_transport::{Access, BodyId, Bulk, Cookie, Peer};
use slab::Slab;

use crate::engine::{Engine, Operation, RouteId};
use crate::{Message, Tag, Vendor};

/// A body is moved in pieces of at most this size, so that even a slow link shows signs of life.
const LONGEST_PIECE: usize = 32 << 20;
/// With more receives than this pending, bodies go in frames: libraries have only so much room.
const MOST_EXPECTED: usize = 256;
const TAGS: Tag = 1 << 31;

struct Body {
    body_id: BodyId,
    pieces_left: usize,
}

#[derive(Default)]
pub struct Bodies {
    moving: Slab<Body>,
    /// The ids of the bodies that have finished moving.
    pub finished: Vec<BodyId>,
    /// Pieces that have yet to come, from all peers.
    pub expecting: usize,
    last_tag: Tag,
}

/// The pieces of a body, which take successive tags from its cookie on.
fn pieces(
    cookie: Cookie,
    start: *mut u8,
    len: usize,
    piece: usize,
) -> impl Iterator<Item = Message> {
    (0..len.div_ceil(piece)).map(move |index| Message {
        tag: cookie + index as Tag,
        start: start.wrapping_add(index * piece),
        len: piece.min(len - index * piece),
        token: 0,
        is_last: false,
        access: None,
    })
}

/// A body's id comes back in [`Bodies::finished`].
impl<V: Vendor> Bulk for Engine<V> {
    unsafe fn expect(
        &mut self,
        from: Peer,
        start: *mut u8,
        len: usize,
        body_id: BodyId,
    ) -> Option<Cookie> {
        if self.bodies.expecting >= MOST_EXPECTED {
            return None;
        }
        let piece = self.limits.message.min(LONGEST_PIECE);
        let pieces_left = len.div_ceil(piece);
        let tags = Tag::try_from(pieces_left).ok().filter(|&n| n < TAGS / 2)?;
        if self.bodies.last_tag + tags >= TAGS {
            // A tag may be used again only once nothing waits under it.
            if self.bodies.expecting > 0 {
                return None;
            }
            self.bodies.last_tag = 0;
        }
        let cookie = self.bodies.last_tag + 1;
        self.bodies.last_tag += tags;
        let route = self.route_to(from);
        let body = self.bodies.moving.insert(Body {
            body_id,
            pieces_left,
        });
        for message in pieces(cookie, start, len, piece) {
            let len = message.len;
            let token = self.begin(Operation::PieceIn { route, body, len });
            self.unposted.push_back(Message { token, ..message });
        }
        self.bodies.expecting += pieces_left;
        self.routes[route].expecting += pieces_left;
        self.post_receives();
        Some(cookie)
    }

    unsafe fn supply(
        &mut self,
        to: Peer,
        cookie: Cookie,
        start: *const u8,
        len: usize,
        body_id: BodyId,
    ) {
        let route = self.route_to(to);
        if !(1..TAGS).contains(&cookie) {
            return self.fail("a damaged clear-to-send message arrived");
        }
        if self.routes[route].is_ending() {
            return self.bodies.finished.push(body_id);
        }
        self.send_pieces(route, (cookie, None), start.cast_mut(), len, body_id);
    }
}

impl<V: Vendor> Engine<V> {
    /// Sends a body under a cookie, or else makes an access with it.
    pub fn send_pieces(
        &mut self,
        route: RouteId,
        (cookie, access): (Cookie, Option<Access>),
        start: *mut u8,
        len: usize,
        body_id: BodyId,
    ) {
        let piece = self.limits.message.min(LONGEST_PIECE);
        let body = self.bodies.moving.insert(Body {
            body_id,
            pieces_left: len.div_ceil(piece),
        });
        for (index, message) in pieces(cookie, start, len, piece).enumerate() {
            let token = self.begin(Operation::PieceOut { route, body });
            let access = access.map(|it| Access {
                offset: it.offset + index * piece,
                ..it
            });
            self.send(
                route,
                Message {
                    token,
                    access,
                    ..message
                },
            );
        }
    }

    pub fn end_piece(&mut self, route: RouteId, body: usize) {
        self.routes[route].silences = 0;
        self.bodies.moving[body].pieces_left -= 1;
        if self.bodies.moving[body].pieces_left == 0 {
            let body_id = self.bodies.moving.remove(body).body_id;
            self.bodies.finished.push(body_id);
        }
        if self.routes[route].is_ending() {
            self.list(route);
        }
    }
}
