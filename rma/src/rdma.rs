//! Puts and gets by the network's adapter, which need no help from a target on another host.

use std::sync::atomic::Ordering::Relaxed;

use oxmpi_runtime::Result;
use oxmpi_runtime::layout::Buffer;
use oxmpi_runtime::request::service::remote_memory;
use remote_memory::{Access, Direction, RemoteId};

use crate::keys::Keys;
use crate::outbox::{LONGEST_COPIED, Outbox, SINGLE_ACCESSES_PER_FLUSH};
use crate::place::Spot;
use crate::window::Window;

impl Window {
    /// The member's part, if the adapter reaches it.
    fn remote(&self, keys: &Keys, outbox: &Outbox) -> Option<RemoteId> {
        *outbox.remote.get_or_init(|| {
            let (process, key) = (self.group().process(outbox.rank), keys.of(outbox.rank));
            let is_intra_node = oxmpi_runtime::job::current()?.is_intra_node(process);
            if is_intra_node || key.is_empty() {
                return None;
            }
            // SAFETY: that member registered its part, and gave this key.
            unsafe { remote_memory::attach(process, key) }
        })
    }

    /// Starts an access of `len` bytes by the adapter, if that is better than a message. It then says whether
    /// `own` is still needed.
    #[inline(always)]
    pub(crate) fn try_rdma(
        &self,
        direction: Direction,
        spot: &Spot,
        own: &Buffer,
        len: usize,
    ) -> Result<Option<bool>> {
        match &self.keys {
            Some(keys) => self.try_rdma_with(keys, direction, spot, own.slice(0..len)),
            None => Ok(None),
        }
    }

    /// Such a window's fences are barriers, so in any epoch the target has finished with the last.
    #[inline(never)]
    fn try_rdma_with(
        &self,
        keys: &Keys,
        direction: Direction,
        spot: &Spot,
        mut own: Buffer,
    ) -> Result<Option<bool>> {
        let (outbox, is_short) = (self.outbox(spot.rank), own.len() <= LONGEST_COPIED);
        // As in a batch, the data of a short put is copied.
        let is_copied = is_short && direction == Direction::Put;
        let is_one_run =
            spot.layout.is_one_run(spot.count) && (is_copied || own.contiguous().is_some());
        let Some(remote) = is_one_run.then(|| self.remote(keys, outbox)).flatten() else {
            return Ok(None);
        };
        self.write(outbox, |writer| {
            // Programs get away with a get straight after an accumulate, so an access joins a batch that is open.
            if writer.batch.is_unconfirmed
                || is_short
                    && outbox.short_accesses.fetch_add(1, Relaxed) >= SINGLE_ACCESSES_PER_FLUSH
            {
                return Ok(None);
            }
            let mut copy = Vec::new();
            if is_copied {
                crate::wire::append(&mut copy, &own);
                // SAFETY: the tracker below keeps the vector until the access is over.
                own = unsafe { crate::wire::bytes_of(&copy) };
            }
            let offset = (spot.offset as isize + spot.layout.true_lb()) as usize;
            let access = Access {
                direction,
                remote,
                offset,
            };
            // SAFETY: the part is attached, and `locate` found the bytes inside it.
            let request =
                unsafe { remote_memory::start(self.group().process(spot.rank), access, &own) }?;
            writer.batch.long_mark = writer.track(request, move |_, _| drop(copy))?;
            writer.bound_transfers();
            Ok(Some(!is_copied))
        })
    }

    /// Gives up the keys, once every member's accesses are complete.
    pub(crate) fn end_rdma(&self) {
        let Some(keys) = &self.keys else { return };
        for outbox in self.members.iter().filter_map(|it| it.outbox.get()) {
            if let Some(&Some(remote)) = outbox.remote.get() {
                // SAFETY: the accesses are complete.
                unsafe { remote_memory::detach(self.group().process(outbox.rank), remote) };
            }
        }
        keys.own.into_iter().for_each(remote_memory::deregister);
    }
}
