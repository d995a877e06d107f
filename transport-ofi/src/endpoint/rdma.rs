//! libfabric's puts and gets. A key is the address by which peers name the region, and then its number.

use std::ptr::null_mut;

use oxmpi_transport::{Access, Direction, RegionId, RemoteId};
use oxmpi_transport_tagged::{CallError, Message, Posted, Rdma};
use slab::Slab;

use super::Endpoint;
use crate::api::*;

#[derive(Default)]
pub struct Memories {
    regions: Slab<*mut Mr>,
    /// The address and the key of each.
    remotes: Slab<[u64; 2]>,
    /// The last key that was asked for, where the provider does not choose them.
    last_key: u64,
}

impl Endpoint {
    pub(super) fn deregister_all(&mut self) -> Result<(), CallError> {
        let regions = Vec::from_iter(self.memories.regions.iter().map(|(id, _)| id as RegionId));
        (regions.into_iter().map(|region| self.deregister(region))).fold(Ok(()), Result::and)
    }
}

impl Rdma<u64> for Endpoint {
    unsafe fn register(
        &mut self,
        start: *mut u8,
        len: usize,
    ) -> Result<(RegionId, Vec<u8>), CallError> {
        self.memories.last_key += 1;
        let (rights, wanted, mut mr) = (
            FI_REMOTE_READ | FI_REMOTE_WRITE,
            self.memories.last_key,
            null_mut(),
        );
        // SAFETY: the domain and the endpoint are open, and the caller guarantees the memory.
        unsafe {
            let (reg, mode) = (
                (*(*self.domain).mr).reg,
                (*(*self.info).domain_attr).mr_mode,
            );
            let result = reg(
                self.domain.cast(),
                start,
                len,
                rights,
                0,
                wanted,
                0,
                &mut mr,
                null_mut(),
            );
            self.api.check("fi_mr_reg", result)?;
            let (region, ops) = (
                self.memories.regions.insert(mr) as RegionId,
                &*(*mr).fid.ops,
            );
            if mode & FI_MR_ENDPOINT != 0 {
                let bound = self
                    .api
                    .check("fi_mr_bind", (ops.bind)(mr.cast(), self.ep.cast(), 0));
                let enable = |()| {
                    self.api.check(
                        "fi_mr_enable",
                        (ops.control)(mr.cast(), FI_ENABLE, null_mut()),
                    )
                };
                if let Err(error) = bound.and_then(enable) {
                    return self.deregister(region).and(Err(error));
                }
            }
            let address = if mode & FI_MR_VIRT_ADDR != 0 {
                start.addr() as u64
            } else {
                0
            };
            Ok((region, [address, (*mr).key].map(u64::to_ne_bytes).concat()))
        }
    }

    fn deregister(&mut self, region: RegionId) -> Result<(), CallError> {
        let Some(mr) = self.memories.regions.try_remove(region as usize) else {
            return Ok(());
        };
        // SAFETY: it is open, and is closed once.
        self.api
            .check("fi_close", unsafe { ((*(*mr).fid.ops).close)(mr.cast()) })
    }

    unsafe fn attach(&mut self, _: &mut u64, key: &[u8]) -> Result<RemoteId, CallError> {
        let (&[address, key], []) = key.as_chunks() else {
            return Err(CallError::new("fi_mr_key", "the key has the wrong length"));
        };
        Ok(self
            .memories
            .remotes
            .insert([address, key].map(u64::from_ne_bytes)) as RemoteId)
    }

    fn detach(&mut self, remote: RemoteId) {
        self.memories.remotes.try_remove(remote as usize);
    }

    unsafe fn access(
        &mut self,
        &mut to: &mut u64,
        access: Access,
        message: Message,
    ) -> Result<Posted, CallError> {
        // SAFETY: the endpoint is open, and has this table since it was opened for RMA.
        let ops = unsafe { &*(*self.ep).rma };
        let (call, post, flags) = match access.direction {
            Direction::Put => ("fi_writemsg", ops.writemsg, FI_DELIVERY_COMPLETE),
            Direction::Get => ("fi_readmsg", ops.readmsg, 0),
        };
        let &[address, key] = (self.memories.remotes.get(access.remote as usize))
            .ok_or_else(|| CallError::new(call, "the region is not attached"))?;
        self.start(call, message.token, |_, ep, context| {
            let message = RmaMessage {
                msg_iov: &Iovec {
                    iov_base: message.start,
                    iov_len: message.len,
                },
                desc: &mut null_mut(),
                iov_count: 1,
                addr: to,
                rma_iov: &RmaIov {
                    addr: address + access.offset as u64,
                    len: message.len,
                    key,
                },
                rma_iov_count: 1,
                context,
                data: 0,
            };
            // SAFETY: the endpoint is open, and the caller guarantees the memory.
            unsafe { post(ep, &message, FI_COMPLETION | flags) }
        })
    }
}
