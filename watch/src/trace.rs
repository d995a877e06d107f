//! A rank's last MPI call, in one word.

/// The address and length of a call's name, and whether the rank is still in it. Zero is no call.
///
/// The name stays in the program's file, so noting a call is one store of a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trace(pub u64);

const ADDRESS_BITS: u32 = 56;
const LONGEST_NAME: usize = 127;
const INSIDE: u64 = 1 << 63;

impl Trace {
    /// The word for the call `name`.
    #[inline(always)]
    pub fn new(name: &'static str, is_inside: bool) -> Self {
        let len = if name.len() <= LONGEST_NAME {
            name.len()
        } else {
            0
        };
        let rest = (len as u64) << ADDRESS_BITS | if is_inside { INSIDE } else { 0 };
        Self(name.as_ptr().expose_provenance() as u64 + rest)
    }

    /// Whether the call has yet to return.
    pub fn is_inside(self) -> bool {
        self.0 & INSIDE != 0
    }

    /// Where the name is in the rank's memory, and its length.
    pub fn span(self) -> Option<(u64, usize)> {
        let len = (self.0 >> ADDRESS_BITS) as usize & LONGEST_NAME;
        (len > 0).then_some((self.0 & ((1 << ADDRESS_BITS) - 1), len))
    }

    /// The call's name.
    ///
    /// # Safety
    /// The word must be zero, or have been made by [`Self::new`] in this process.
    pub unsafe fn name(self) -> Option<&'static str> {
        let (address, len) = self.span()?;
        let start = std::ptr::with_exposed_provenance(address as usize);
        // SAFETY: by the caller's promise these are the parts of a static string.
        Some(unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(start, len)) })
    }
}
