//! The heads of frames. Each kind has its own length, so the commonest needs no type field.

use bytemuck::{Pod, Zeroable, pod_read_unaligned};

/// The longest message, or part of one, that a receiver buffers.
pub const LONGEST_EAGER: usize = 1 << 20;

/// What a message is matched by. In a receive's pattern, the source and tag may be wildcards.
///
/// As the head of a frame, it means that the body is the whole message and needs no clear-to-send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Envelope {
    /// Keeps communicators apart.
    pub context: u64,
    /// The sender's rank in the communicator.
    pub source: u32,
    /// The message's tag.
    pub tag: u32,
}

impl Envelope {
    /// The wildcard for a source or a tag.
    pub const ANY: u32 = u32::MAX;

    /// A message sent with this source arrives with the receiver's peer number for its sender.
    pub const SENDER: u32 = u32::MAX - 1;

    /// Whether this pattern accepts `message`.
    #[inline(always)]
    pub(crate) fn accepts(self, message: Self) -> bool {
        self.context == message.context
            && (self.tag == message.tag || self.tag == Self::ANY)
            && (self.source == message.source || self.source == Self::ANY)
    }

    /// Which wildcards this pattern has, as an index into [`Self::patterns`].
    pub(crate) fn shape(self) -> usize {
        usize::from(self.source == Self::ANY) | usize::from(self.tag == Self::ANY) << 1
    }

    /// The four patterns that accept this message.
    pub(crate) fn patterns(self) -> [Self; 4] {
        let (source, tag) = (Self::ANY, Self::ANY);
        [
            self,
            Self { source, ..self },
            Self { tag, ..self },
            Self {
                source,
                tag,
                ..self
            },
        ]
    }
}

/// As an [`Envelope`], for a message that has a label.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Labelled {
    pub envelope: Envelope,
    pub label: u64,
}

impl Labelled {
    /// The head, which is a bare envelope if there is no label.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        match self.label {
            0 => bytemuck::bytes_of(&self.envelope),
            _ => bytemuck::bytes_of(self),
        }
    }

    /// Reads a head that is one of these, or a bare envelope.
    #[inline(always)]
    pub fn decode(head: &[u8]) -> Option<Self> {
        let (envelope, rest) = head.split_at_checked(size_of::<Envelope>())?;
        let label = match rest {
            [] => 0,
            _ => bytemuck::try_pod_read_unaligned(rest).ok()?,
        };
        let envelope = pod_read_unaligned(envelope);
        Some(Self { envelope, label })
    }
}

/// The head of a message's first frame, whose body is the start of the eager part.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub envelope: Envelope,
    pub label: u64,
    pub len: u64,
    pub eager_len: u32,
    /// The sender's transfer, which awaits a clear-to-send, or [`Header::NO_CTS`].
    pub sender: u32,
}

impl Header {
    pub const NO_CTS: u32 = u32::MAX;
    /// A flag in `sender`: the sender offers to move the rest by the link's `Bulk`.
    pub const OFFER: u32 = 1 << 31;
    /// A flag in `sender`: it waits for a clear-to-send only because it is out of credit.
    pub const OUT_OF_CREDIT: u32 = 1 << 30;

    /// Reads a head that has the length of a header.
    pub fn decode(head: &[u8]) -> Option<Self> {
        bytemuck::try_pod_read_unaligned(head).ok()
    }

    /// The sender's transfer, if it awaits a clear-to-send.
    #[inline(always)]
    pub fn transfer(self) -> u32 {
        self.sender & !(Self::OFFER | Self::OUT_OF_CREDIT)
    }

    /// Whether a sender could have written this, before a body of `body` bytes.
    #[inline(always)]
    pub fn is_sound(self, body: usize) -> bool {
        let eager_len = u64::from(self.eager_len);
        let lens = match self.sender {
            Self::NO_CTS => eager_len..=eager_len,
            sender if sender & Self::OUT_OF_CREDIT != 0 => eager_len..=LONGEST_EAGER as u64,
            _ => eager_len..=isize::MAX as u64,
        };
        let offers_nothing =
            self.sender != Self::NO_CTS && self.sender & Self::OFFER != 0 && self.len == eager_len;
        (body..=LONGEST_EAGER).contains(&(eager_len as usize))
            && lens.contains(&self.len)
            && !offers_nothing
    }

    #[inline(always)]
    pub fn whole(envelope: Envelope, label: u64, len: usize) -> Self {
        Self {
            envelope,
            label,
            len: len as u64,
            eager_len: len as u32,
            sender: Self::NO_CTS,
        }
    }
}

/// The heads of control frames, and of frames that continue a message.
#[derive(Clone, Copy)]
pub enum Signal {
    /// The body continues the eager part of the sender's latest message.
    Eager,
    /// The body continues a message past its eager part.
    Rest { receiver: u32 },
    /// A receive has matched the message.
    ClearToSend { sender: u32, receiver: u32 },
    /// A clear-to-send that accepts an offer: the link expects the rest under this cookie.
    Expect { sender: u32, cookie: u32 },
    /// Asks the receiver to drop a message, unless it has been matched.
    Cancel { sender: u32 },
    /// The message was dropped before it matched, so its send is cancelled.
    CancelAck { sender: u32 },
    /// Returns credit to the sender.
    Credit { bytes: u32 },
}

impl Signal {
    #[inline]
    pub fn encode(self) -> [u8; 12] {
        bytemuck::cast(match self {
            Self::Eager => [0, 0, 0],
            Self::Rest { receiver } => [1, receiver, 0],
            Self::ClearToSend { sender, receiver } => [2, sender, receiver],
            Self::CancelAck { sender } => [3, sender, 0],
            Self::Credit { bytes } => [4, bytes, 0],
            Self::Expect { sender, cookie } => [5, sender, cookie],
            Self::Cancel { sender } => [6, sender, 0],
        })
    }

    pub fn decode(head: &[u8]) -> Option<Self> {
        let words: [u32; 3] = bytemuck::try_pod_read_unaligned(head).ok()?;
        Some(match words {
            [0, ..] => Self::Eager,
            [1, receiver, _] => Self::Rest { receiver },
            [2, sender, receiver] => Self::ClearToSend { sender, receiver },
            [3, sender, _] => Self::CancelAck { sender },
            [4, bytes, _] => Self::Credit { bytes },
            [5, sender, cookie] => Self::Expect { sender, cookie },
            [6, sender, _] => Self::Cancel { sender },
            _ => return None,
        })
    }
}
