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

pub fn buffer_iflush<A: Abi>() -> Result<Request> {
    SendBuffer::of_process().start_flush()
}

/// A kind of object that can have a buffer of its own.
pub trait Buffering: Object {
    fn send_buffer(&self) -> &SendBuffer;
}

impl Buffering for Comm {
    fn send_buffer(&self) -> &SendBuffer {
        &self.send_buffer
    }
}

impl Buffering for Session {
    fn send_buffer(&self) -> &SendBuffer {
        &self.send_buffer
    }
}

pub fn attach_buffer<A: Abi, T: Buffering + Kind<A>>(
    owner: CHandle<A, T>,
    buffer: Buffer<A>,
    size: Count,
) -> Result<()> {
    attach(owner.get()?.send_buffer(), buffer, size)
}

pub fn detach_buffer<A: Abi, T: Buffering + Kind<A>>(
    owner: CHandle<A, T>,
    buffer_addr: Out<*mut c_void>,
    size: OutCount,
) -> Result<()> {
    detach::<A>(owner.get()?.send_buffer(), buffer_addr, size)
}

pub fn flush_buffer<A: Abi, T: Buffering + Kind<A>>(owner: CHandle<A, T>) -> Result<()> {
    iflush_buffer(owner)?.wait().map(drop)
}

pub fn iflush_buffer<A: Abi, T: Buffering + Kind<A>>(owner: CHandle<A, T>) -> Result<Request> {
    owner.get()?.send_buffer().start_flush()
}
