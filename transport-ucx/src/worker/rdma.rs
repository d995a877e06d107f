//! UCP's puts and gets. A key is the region's address, and then what UCP packs.

use std::ptr::null_mut;

use oxmpi_transport::{Access, Direction, RegionId, RemoteId};
use oxmpi_transport_tagged::{CallError, Message, Posted, Rdma};
use slab::Slab;

use super::{Endpoint, Worker};
use crate::api::*;

const UNPACK: &str = "ucp_ep_rkey_unpack";

struct Remote {
    /// It is null once the endpoint has been closed.
    ep: Handle,
    /// It is null once it has been destroyed.
    rkey: Handle,
    address: u64,
}

#[derive(Default)]
pub struct Memories {
    regions: Slab<Handle>,
    remotes: Slab<Remote>,
}

impl Remote {
    fn destroy(&mut self, api: &Api) {
        if !self.rkey.is_null() {
            // SAFETY: the key was unpacked, and is destroyed once.
            unsafe { (api.ucp_rkey_destroy)(std::mem::replace(&mut self.rkey, null_mut())) };
        }
    }
}

impl Worker {
    /// Ends the use of an endpoint's keys. If accesses may be pending, they are destroyed only later.
    pub(super) fn retire_keys_of(&mut self, ep: Handle, is_idle: bool) {
        for (_, remote) in self.memories.remotes.iter_mut().filter(|it| it.1.ep == ep) {
            remote.ep = null_mut();
            if is_idle {
                remote.destroy(&self.api);
            }
        }
    }

    pub(super) fn destroy_keys(&mut self) {
        (self.memories.remotes.drain()).for_each(|mut it| it.destroy(&self.api));
    }

    pub(super) fn unmap_all(&mut self) -> Result<(), CallError> {
        let regions = Vec::from_iter(self.memories.regions.iter().map(|(id, _)| id as RegionId));
        (regions.into_iter().map(|region| self.deregister(region))).fold(Ok(()), Result::and)
    }
}

impl Rdma<Endpoint> for Worker {
    unsafe fn register(
        &mut self,
        start: *mut u8,
        len: usize,
    ) -> Result<(RegionId, Vec<u8>), CallError> {
        let params = Padded::new(MemMapParams {
            field_mask: UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            address: start,
            length: len,
        });
        let (mut memory, mut packed, mut packed_len) = (null_mut(), null_mut(), 0);
        // SAFETY: the context is open, the caller guarantees the memory, and the key is copied before it is
        // released.
        unsafe {
            self.check(
                "ucp_mem_map",
                (self.api.ucp_mem_map)(self.context, &params, &mut memory),
            )?;
            let region = self.memories.regions.insert(memory) as RegionId;
            let status =
                (self.api.ucp_rkey_pack)(self.context, memory, &mut packed, &mut packed_len);
            if let Err(error) = self.check("ucp_rkey_pack", status) {
                return self.deregister(region).and(Err(error));
            }
            let address = (start.addr() as u64).to_ne_bytes();
            let key = [&address, std::slice::from_raw_parts(packed, packed_len)].concat();
            (self.api.ucp_rkey_buffer_release)(packed);
            Ok((region, key))
        }
    }

    fn deregister(&mut self, region: RegionId) -> Result<(), CallError> {
        let Some(memory) = self.memories.regions.try_remove(region as usize) else {
            return Ok(());
        };
        // SAFETY: it is mapped in this context, and is unmapped once.
        self.check("ucp_mem_unmap", unsafe {
            (self.api.ucp_mem_unmap)(self.context, memory)
        })
    }

    unsafe fn attach(
        &mut self,
        &mut Endpoint(ep): &mut Endpoint,
        key: &[u8],
    ) -> Result<RemoteId, CallError> {
        let (&address, packed) = (key.split_first_chunk())
            .ok_or_else(|| CallError::new(UNPACK, "the key is cut short"))?;
        let (address, mut rkey) = (u64::from_ne_bytes(address), null_mut());
        // SAFETY: the endpoint is open, and the caller guarantees the key.
        self.check(UNPACK, unsafe {
            (self.api.ucp_ep_rkey_unpack)(ep, packed.as_ptr(), &mut rkey)
        })?;
        Ok(self.memories.remotes.insert(Remote { ep, rkey, address }) as RemoteId)
    }

    fn detach(&mut self, remote: RemoteId) {
        if let Some(mut remote) = self.memories.remotes.try_remove(remote as usize) {
            remote.destroy(&self.api);
        }
    }

    unsafe fn access(
        &mut self,
        &mut Endpoint(ep): &mut Endpoint,
        access: Access,
        message: Message,
    ) -> Result<Posted, CallError> {
        let (call, start) = match access.direction {
            Direction::Put => ("ucp_put_nbx", self.api.ucp_put_nbx),
            Direction::Get => ("ucp_get_nbx", self.api.ucp_get_nbx),
        };
        let remote = (self.memories.remotes.get(access.remote as usize))
            .filter(|it| it.ep == ep)
            .ok_or_else(|| CallError::new(call, "the region is not attached"))?;
        let address = remote.address + access.offset as u64;
        // SAFETY: the endpoint is open, the key is its own, and the caller guarantees the memory.
        let result = unsafe {
            start(
                ep,
                message.start,
                message.len,
                address,
                remote.rkey,
                &self.sending,
            )
        };
        if access.direction == Direction::Get {
            return self.note(call, result, Some(message.token));
        }
        // A put ends when its buffer is free. Only a flush, which ends after it, shows that it has arrived.
        let _ = self.note(call, result, None)?;
        // SAFETY: the endpoint is open.
        let result = unsafe { (self.api.ucp_ep_flush_nbx)(ep, &self.sending) };
        self.note("ucp_ep_flush_nbx", result, Some(message.token))
    }
}
