//! Buffers for buffered sends.

use oxmpi_runtime::p2p::{Attachment, SendBuffer};

use crate::prelude::*;

fn attach<A: Abi>(place: &SendBuffer, buffer: Buffer<A>, size: Count) -> Result<()> {
    if buffer.is_automatic() {
        return place.attach(Attachment::Automatic);
    }
    let (address, size) = (buffer.address()?.expose_provenance(), size.raw());
    ensure!(size >= 0, Arg, "size is {size}, which is negative");
    ensure!(
        address != 0 || size == 0,
        Buffer,
        "the buffer is null and its size is {size}"
    );
    place.attach(Attachment::Memory {
        address,
        size: size as usize,
    })
}

fn detach<A: Abi>(place: &SendBuffer, buffer_addr: Out<*mut c_void>, size: OutCount) -> Result<()> {
    let (address, bytes) = match place.detach()? {
        Some(Attachment::Memory { address, size }) => (address, size),
        Some(Attachment::Automatic) => (A::BUFFER_AUTOMATIC as usize, 0),
        None => (0, 0),
    };
    buffer_addr.set(std::ptr::with_exposed_provenance_mut(address));
    size.set_or_undefined::<A>(Some(bytes))
}

pub fn buffer_attach<A: Abi>(buffer: Buffer<A>, size: Count) -> Result<()> {
    attach(SendBuffer::of_process(), buffer, size)
}

pub fn buffer_detach<A: Abi>(buffer_addr: Out<*mut c_void>, size: OutCount) -> Result<()> {
    detach::<A>(SendBuffer::of_process(), buffer_addr, size)
}

pub fn buffer_flush<A: Abi>() -> Result<()> {
    SendBuffer::of_process().start_flush()?.wait().map(drop)
}

pub fn buffer_iflush<A: Abi>(request: Out<CRequest<A>>) -> Result<()> {
    request.set(SendBuffer::of_process().start_flush()?);
    Ok(())
}

pub fn comm_attach_buffer<A: Abi>(comm: CComm<A>, buffer: Buffer<A>, size: Count) -> Result<()> {
    attach(&comm.get()?.send_buffer, buffer, size)
}

pub fn comm_detach_buffer<A: Abi>(
    comm: CComm<A>,
    buffer_addr: Out<*mut c_void>,
    size: OutCount,
) -> Result<()> {
    detach::<A>(&comm.get()?.send_buffer, buffer_addr, size)
}

pub fn comm_flush_buffer<A: Abi>(comm: CComm<A>) -> Result<()> {
    comm.get()?.send_buffer.start_flush()?.wait().map(drop)
}

pub fn comm_iflush_buffer<A: Abi>(comm: CComm<A>, request: Out<CRequest<A>>) -> Result<()> {
    request.set(comm.get()?.send_buffer.start_flush()?);
    Ok(())
}

pub fn session_attach_buffer<A: Abi>(
    session: CSession<A>,
    buffer: Buffer<A>,
    size: Count,
) -> Result<()> {
    attach(&session.get()?.send_buffer, buffer, size)
}

pub fn session_detach_buffer<A: Abi>(
    session: CSession<A>,
    buffer_addr: Out<*mut c_void>,
    size: OutCount,
) -> Result<()> {
    detach::<A>(&session.get()?.send_buffer, buffer_addr, size)
}

pub fn session_flush_buffer<A: Abi>(session: CSession<A>) -> Result<()> {
    session.get()?.send_buffer.start_flush()?.wait().map(drop)
}

pub fn session_iflush_buffer<A: Abi>(
    session: CSession<A>,
    request: Out<CRequest<A>>,
) -> Result<()> {
    request.set(session.get()?.send_buffer.start_flush()?);
    Ok(())
}
