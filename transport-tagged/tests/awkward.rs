//! The shared logic, over a library in memory that uses every freedom that [`Vendor`] gives.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use oxmpi_transport::{Component, Fault, Network, Peer, Setup, Wake};
use oxmpi_transport_tagged::{CallError, Event, Limits, Message, Posted, Tag, Tagged, Vendor};

/// The library's room for receives. Bodies must not take it all.
const MOST_RECEIVES: usize = 24;

enum Sent {
    Copied(Tag, Vec<u8>),
    /// The bytes are read only when a receive matches. Holds the sender's endpoint.
    Lent(usize, Message),
}

#[derive(Default)]
struct Mailbox {
    receives: Vec<Message>,
    sends: Vec<Sent>,
    events: Vec<Event>,
}

/// By endpoint. A closed one has none.
type Mailboxes = Arc<Mutex<Vec<Option<Mailbox>>>>;

#[derive(Default)]
struct Awkward(Mailboxes);

impl Component for Awkward {
    fn name(&self) -> &'static str {
        "awkward"
    }

    fn priority(&self) -> u32 {
        0
    }

    fn open(&self, setup: &Setup) -> Result<Vec<Box<dyn Network>>, Fault> {
        let mut mailboxes = self.0.lock().unwrap();
        let endpoint = Endpoint {
            me: mailboxes.len(),
            chance: Rng::with_seed(mailboxes.len() as u64),
            mailboxes: self.0.clone(),
            connections: 0,
        };
        mailboxes.push(Some(Mailbox::default()));
        drop(mailboxes);
        Tagged::open(endpoint, setup)
    }
}

struct Endpoint {
    me: usize,
    chance: Rng,
    mailboxes: Mailboxes,
    connections: usize,
}

impl Endpoint {
    /// Matches one of the last few messages that have come.
    fn match_one(&mut self, mailboxes: &mut [Option<Mailbox>]) -> Option<()> {
        let mine = mailboxes[self.me].as_mut()?;
        let at = self.chance.choice(0..mine.sends.len().min(8))?;
        let (Sent::Copied(tag, _) | Sent::Lent(_, Message { tag, .. })) = mine.sends[at];
        let Some(receive) = mine.receives.iter().position(|it| it.tag == tag) else {
            let sent = mine.sends.remove(at);
            mine.sends.push(sent);
            return None;
        };
        let (receive, sent) = (mine.receives.swap_remove(receive), mine.sends.remove(at));
        let (start, len) = match &sent {
            Sent::Copied(_, bytes) => (bytes.as_ptr(), bytes.len()),
            Sent::Lent(_, message) => (message.start.cast_const(), message.len),
        };
        assert!(len <= receive.len);
        // SAFETY: both are pending, since a closed endpoint's sends are removed.
        unsafe { std::ptr::copy(start, receive.start, len) };
        let token = receive.token;
        mine.events.push(Event::Done { token, len });
        if let Sent::Lent(from, Message { token, .. }) = sent {
            mailboxes[from]
                .as_mut()?
                .events
                .push(Event::Done { token, len: 0 });
        }
        Some(())
    }
}

// SAFETY: an operation ends only after its bytes have been copied.
unsafe impl Vendor for Endpoint {
    type Connection = usize;

    fn limits(&self) -> Limits {
        Limits {
            packet: 8 << 10,
            message: 300_000,
            is_send_costly: self.me.is_multiple_of(2),
        }
    }

    fn address(&self) -> Vec<u8> {
        self.me.to_le_bytes().into()
    }

    fn connect(&mut self, _: Peer, address: &[u8]) -> Result<usize, CallError> {
        self.connections += 1;
        Ok(usize::from_le_bytes(address.try_into().unwrap()))
    }

    unsafe fn send(&mut self, to: &mut usize, message: Message) -> Result<Posted, CallError> {
        assert!((1..=self.limits().message).contains(&message.len) && message.tag < 1 << 31);
        let mut mailboxes = self.mailboxes.lock().unwrap();
        // It says nothing of a peer that has gone.
        let Some(theirs) = &mut mailboxes[*to] else {
            return Ok(Posted::Done);
        };
        Ok(match self.chance.u32(..8) {
            0 => Posted::Busy,
            1..4 => {
                theirs.sends.push(Sent::Lent(self.me, message));
                Posted::Pending
            }
            _ => {
                // SAFETY: the caller guarantees this.
                let bytes = unsafe { std::slice::from_raw_parts(message.start, message.len) };
                theirs.sends.push(Sent::Copied(message.tag, bytes.into()));
                Posted::Done
            }
        })
    }

    unsafe fn receive(&mut self, message: Message) -> Result<Posted, CallError> {
        let mut mailboxes = self.mailboxes.lock().unwrap();
        let receives = &mut mailboxes[self.me].as_mut().unwrap().receives;
        if receives.len() == MOST_RECEIVES || self.chance.u32(..8) == 0 {
            return Ok(Posted::Busy);
        }
        receives.push(message);
        Ok(Posted::Pending)
    }

    fn progress(&mut self, events: &mut Vec<Event>) -> Result<(), CallError> {
        let mailboxes = self.mailboxes.clone();
        let mut mailboxes = mailboxes.lock().unwrap();
        for _ in 0..self.chance.u32(..8) {
            self.match_one(&mut mailboxes);
        }
        let kept = &mut mailboxes[self.me].as_mut().unwrap().events;
        self.chance.shuffle(kept);
        events.extend(kept.drain(self.chance.usize(..=kept.len())..));
        Ok(())
    }

    fn arm(&mut self) -> Result<Wake, CallError> {
        let (readable, within) = (None, Some(Duration::from_micros(200)));
        Ok(Wake::When { readable, within })
    }

    fn disconnect(&mut self, _: usize, _: bool) -> Result<(), CallError> {
        self.connections -= 1;
        Ok(())
    }

    fn close(&mut self) -> Result<(), CallError> {
        assert_eq!(self.connections, 0);
        let mut mailboxes = self.mailboxes.lock().unwrap();
        mailboxes[self.me].take().expect("it is closed once");
        for theirs in mailboxes.iter_mut().flatten() {
            (theirs.sends).retain(|it| !matches!(*it, Sent::Lent(from, _) if from == self.me));
        }
        Ok(())
    }
}

#[test]
fn it_conforms() {
    let component = Awkward::default();
    oxmpi_transport_tagged_testkit::conform(&component);
    assert!(component.0.lock().unwrap().iter().all(Option::is_none));
}
