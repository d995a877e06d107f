//! Packing into a caller's bytes. The native packed form is the data alone, with no header.

use std::mem::MaybeUninit;
use std::slice;

use oxmpi_runtime::layout::Layout;

use super::datatype::measure;
use crate::prelude::*;

/// Lends the `len` bytes at `position` in a packed buffer of `size`, and moves past them.
/// `access` is not called for no bytes, so its address is never null.
#[inline]
fn advance<A: Abi>(
    packed: Buffer<A>,
    size: Count,
    position: OutCount,
    len: usize,
    access: impl FnOnce(*mut u8),
) -> Result<()> {
    let (base, size, start) = (packed.address()?, size.get()?, position.get().raw());
    ensure!(
        (0..=size as i64).contains(&start),
        Arg,
        "position is {start}, outside a packed buffer of {size} bytes"
    );
    let left = size - start as usize;
    ensure!(
        len <= left,
        Truncate,
        "the data takes {len} bytes, but the packed buffer has {left} from position {start}"
    );
    if len > 0 {
        ensure!(!base.is_null(), Arg, "the packed buffer is a null pointer");
        access(base.wrapping_add(start as usize));
    }
    position.set(start + len as i64)
}

fn check_representation(name: Text) -> Result<()> {
    let name = name.get()?;
    ensure!(
        name == b"external32",
        UnsupportedDatarep,
        "datarep is \"{}\", not \"external32\"",
        name.escape_ascii()
    );
    Ok(())
}

pub fn pack<A: Abi>(
    input: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    packed: Buffer<A>,
    size: Count,
    position: OutCount,
    comm: CComm<A>,
) -> Result<()> {
    comm.handle()?.with(|_| ())?;
    let data = input.data(count, datatype)?.buffer()?;
    advance(packed, size, position, data.len(), |start| {
        // SAFETY: the bytes are inside the caller's packed buffer.
        data.read_uninit(0, unsafe {
            slice::from_raw_parts_mut(start.cast::<MaybeUninit<u8>>(), data.len())
        });
    })
}

pub fn unpack<A: Abi>(
    packed: Buffer<A>,
    size: Count,
    position: OutCount,
    output: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    comm: CComm<A>,
) -> Result<()> {
    comm.handle()?.with(|_| ())?;
    let data = output.data(count, datatype)?.buffer()?;
    advance(packed, size, position, data.len(), |start| {
        // SAFETY: the bytes are inside the caller's packed buffer.
        data.write(0, unsafe { slice::from_raw_parts(start, data.len()) });
    })
}

pub fn pack_size<A: Abi>(
    count: Count,
    datatype: CDatatype<A>,
    comm: CComm<A>,
    size: OutCount,
) -> Result<()> {
    comm.handle()?.with(|_| ())?;
    size.set_or_undefined::<A>(count.get()?.checked_mul(measure(datatype, Layout::size)?))
}

pub fn pack_external<A: Abi>(
    representation: Text,
    input: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    packed: Buffer<A>,
    size: Count,
    position: OutCount,
) -> Result<()> {
    check_representation(representation)?;
    let data = input.data(count, datatype)?.buffer()?;
    let layout = measure(datatype, Layout::clone)?;
    let len = count.get()? * layout.external_size();
    advance(packed, size, position, len, |start| {
        // SAFETY: the bytes are inside the caller's packed buffer.
        layout.pack_external(&data, unsafe { slice::from_raw_parts_mut(start, len) });
    })
}

pub fn unpack_external<A: Abi>(
    representation: Text,
    packed: Buffer<A>,
    size: Count,
    position: OutCount,
    output: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
) -> Result<()> {
    check_representation(representation)?;
    let data = output.data(count, datatype)?.buffer()?;
    let layout = measure(datatype, Layout::clone)?;
    let len = count.get()? * layout.external_size();
    advance(packed, size, position, len, |start| {
        // SAFETY: the bytes are inside the caller's packed buffer.
        layout.unpack_external(unsafe { slice::from_raw_parts(start, len) }, &data);
    })
}

pub fn pack_external_size<A: Abi>(
    representation: Text,
    count: Count,
    datatype: CDatatype<A>,
    size: OutCount,
) -> Result<()> {
    check_representation(representation)?;
    let (count, each) = (count.get()?, measure(datatype, Layout::external_size)?);
    size.set_or_undefined::<A>(count.checked_mul(each))
}
