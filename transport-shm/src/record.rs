//! The bytes of a record: a stamp, a label, the frame's head, and then its body or a loan.

use oxmpi_copy as copy;
use oxmpi_transport::MAX_HEAD;

use crate::coherence;
use crate::segment::LINE;

const LABEL_AT: usize = 4;
const HEAD_AT: usize = 8;

/// The longest body that a record holds.
pub const MAX_INLINE: usize = 8 << 10;
pub const MAX_LINES: usize = lines(MAX_HEAD, MAX_INLINE) as usize;

#[inline(always)]
pub const fn lines(head_len: usize, body_len: usize) -> u64 {
    (HEAD_AT + head_len + body_len).div_ceil(LINE) as u64
}

#[inline(always)]
pub const fn fits_one_line(head_len: usize, body_len: usize) -> bool {
    body_len <= LINE - HEAD_AT - head_len
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Kind {
    /// A frame with its body.
    Inline,
    /// A frame whose body is in a chunk.
    Loaned,
    /// The sender's next frames are in the pair ring that the body's one byte names, if it got one.
    Move,
    /// Asks the receiver to leave its pair ring into the sender.
    Recall,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Label {
    body_len: u16,
    head_len: u8,
    kind: Kind,
}

/// Fills in a record, except for its stamp.
///
/// # Safety
/// The caller must own [`lines`] lines at `record`.
#[inline(always)]
pub unsafe fn write(record: *mut u8, kind: Kind, head: &[u8], body: &[u8]) {
    let label = Label {
        body_len: body.len() as u16,
        head_len: head.len() as u8,
        kind,
    };
    let body_at = HEAD_AT + head.len();
    coherence::note_write(record, body_at + body.len());
    let (early, late) = body.split_at(body.len().min(LINE - body_at));
    // SAFETY: the parts lie inside the caller's lines. The consumer is polling the first line, and
    // would take it away again if that were not written last.
    unsafe {
        if !late.is_empty() {
            copy::bytes(late.as_ptr(), record.add(LINE), late.len());
        }
        record.add(LABEL_AT).cast::<Label>().write(label);
        // The head was just written field by field, and one wide load of it would stall on store
        // forwarding.
        let (words, rest) = head.as_chunks::<4>();
        for (index, word) in words.iter().enumerate() {
            record
                .add(HEAD_AT)
                .cast::<[u8; 4]>()
                .add(index)
                .write(*word);
        }
        copy::bytes(rest.as_ptr(), record.add(body_at - rest.len()), rest.len());
        copy::bytes(early.as_ptr(), record.add(body_at), early.len());
    }
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: Kind,
    pub head: &'a [u8],
    pub body: &'a [u8],
}

impl Record<'_> {
    /// # Safety
    /// A record must have been published at `record`, and not be released while this lives.
    #[inline(always)]
    pub unsafe fn read(record: *const u8) -> Self {
        // SAFETY: `write` stored this label, and bytes of these lengths after it.
        unsafe {
            let label = record.add(LABEL_AT).cast::<Label>().read();
            let head = std::slice::from_raw_parts(record.add(HEAD_AT), label.head_len.into());
            let body_at = HEAD_AT + head.len();
            coherence::note_read(record, body_at + usize::from(label.body_len));
            Self {
                kind: label.kind,
                head,
                body: std::slice::from_raw_parts(record.add(body_at), label.body_len.into()),
            }
        }
    }

    #[inline(always)]
    pub fn lines(&self) -> u64 {
        lines(self.head.len(), self.body.len())
    }
}
