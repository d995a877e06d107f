//! Finding the messages and transfers that have labels.
//!
//! A *label* is a word that a message may carry beside its envelope. Matching ignores it, and zero
//! means none.

use crate::transfer::{Role, Stage};
use crate::{Device, Envelope, Id, Outcome};

/// A message that no receive has taken.
#[derive(Clone, Copy, Debug)]
pub struct Unreceived<'a> {
    /// What it would be matched by.
    pub envelope: Envelope,
    /// Its label.
    pub label: u64,
    /// Its length.
    pub len: usize,
    /// As much of it as has arrived.
    pub bytes: &'a [u8],
}

/// A transfer that has not been finished.
#[derive(Clone, Copy, Debug)]
pub struct Unfinished {
    /// Its id.
    pub id: Id,
    /// Its envelope, or its pattern.
    pub envelope: Envelope,
    /// The label that it was started with or, once a receive has matched, the message's.
    pub label: u64,
    /// Whether it may be waiting for a match.
    pub is_waiting: bool,
}

impl Outcome {
    /// The label given to a receive whose message ended in the middle of an element of a scattered
    /// buffer. [`Self::room`] is then the length of the whole elements.
    pub const CUT: u64 = 1;
}

impl<L> Device<L> {
    /// The messages that have a label and no receive.
    pub fn labelled_messages(&self) -> impl Iterator<Item = Unreceived<'_>> {
        let find = |message| self.endpoint.unexpected_messages.get(message as usize);
        (self.endpoint.labelled_unexpected)
            .find_all(move |message| {
                find(message).filter(|unexpected| unexpected.header.label != 0)
            })
            .map(|unexpected| Unreceived {
                envelope: unexpected.header.envelope,
                label: unexpected.header.label,
                len: unexpected.header.len as usize,
                bytes: &unexpected.bytes,
            })
    }

    /// The transfers that have a label.
    pub fn labelled_transfers(&self) -> impl Iterator<Item = Unfinished> {
        let transfers = &self.endpoint.transfers;
        let find = |number| {
            Some((
                number,
                transfers.slots.get(number).filter(|it| it.label != 0)?,
            ))
        };
        transfers.labelled.find_all(find).map(|(number, transfer)| {
            let is_sending = matches!(transfer.role, Role::Send { .. }) && !transfer.is_over();
            Unfinished {
                id: Id(number),
                envelope: transfer.envelope,
                label: transfer.label,
                is_waiting: is_sending || transfer.stage == Stage::Posted,
            }
        })
    }
}
