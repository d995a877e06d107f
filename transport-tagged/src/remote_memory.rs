//! Puts and gets, which go to the library as the pieces of a long body do.

use oxmpi_transport::{Access, BodyId, Peer, RegionId, RemoteId, RemoteMemory};

use crate::{Tagged, Vendor};

oxmpi_env::settings! {
    /// Whether windows use the puts and gets of UCX or libfabric. By default they do with an RDMA adapter.
    RDMA: Option<bool> = "";
}

impl<V: Vendor> RemoteMemory for Tagged<V> {
    unsafe fn register(&mut self, start: *mut u8, len: usize) -> Option<(RegionId, Vec<u8>)> {
        // SAFETY: the caller guarantees the memory.
        self.call(|engine| unsafe { engine.rdma()?.register(start, len) }.ok())
    }

    fn deregister(&mut self, region: RegionId) {
        self.call(|engine| {
            if let Some(Err(error)) = engine.rdma().map(|it| it.deregister(region)) {
                engine.fail(error);
            }
        });
    }

    unsafe fn attach(&mut self, peer: Peer, key: &[u8]) -> Option<RemoteId> {
        self.call(|engine| {
            let route = engine.ensure_connected(peer).ok()?;
            let connection = engine.routes[route].connection.as_mut()?;
            // SAFETY: the caller guarantees the key.
            unsafe { engine.vendor.rdma()?.attach(connection, key) }.ok()
        })
    }

    fn detach(&mut self, remote: RemoteId) {
        self.call(|engine| engine.rdma().map(|it| it.detach(remote)));
    }

    unsafe fn access(
        &mut self,
        peer: Peer,
        access: Access,
        own: *mut u8,
        len: usize,
        body_id: BodyId,
    ) {
        self.call(|engine| {
            let route = engine.route_to(peer);
            match engine.routes[route].is_ending() {
                true => engine.fail("a window was accessed at a process that has left MPI"),
                false => engine.send_pieces(route, (0, Some(access)), own, len, body_id),
            }
        });
    }
}
