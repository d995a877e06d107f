//! Packing into a caller's bytes. The native packed form is the data alone, with no header.

use std::mem::MaybeUninit;
use std::slice;

use oxmpi_runtime::layout::{Buffer as Bytes, Layout};

use super::blocks::{Even, bytes};
use super::datatype::measure;
use crate::prelude::*;

/// A packed buffer, its size, and the position in it.
type Packed<A> = (Buffer<A>, Count, OutCount);

/// Lends the `len` bytes at the position in a packed buffer, and moves past them.
/// `access` is not called for no bytes, so its address is never null.
#[inline]
fn advance<A: Abi>(
    (packed, size, position): Packed<A>,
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

pub fn pack<A: Abi>(input: Even<A>, packed: Packed<A>, comm: CComm<A>) -> Result<()> {
    comm.handle()?.with(|_| ())?;
    let data = bytes(input)?;
    advance(packed, data.len(), |start| {
        // SAFETY: the bytes are inside the caller's packed buffer.
        data.read_uninit(0, unsafe {
            slice::from_raw_parts_mut(start.cast::<MaybeUninit<u8>>(), data.len())
        });
    })
}

pub fn unpack<A: Abi>(packed: Packed<A>, output: Even<A>, comm: CComm<A>) -> Result<()> {
    comm.handle()?.with(|_| ())?;
    let data = bytes(output)?;
    advance(packed, data.len(), |start| {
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

/// The bytes of some elements, their layout, and their length in external32.
fn external<A: Abi>(representation: Text, elements: Even<A>) -> Result<(Bytes, Layout, usize)> {
    check_representation(representation)?;
    let (_, count, datatype) = elements;
    let (data, layout) = (bytes(elements)?, measure(datatype, Layout::clone)?);
    let len = count.get()? * layout.external_size();
    Ok((data, layout, len))
}

pub fn pack_external<A: Abi>(datarep: Text, input: Even<A>, packed: Packed<A>) -> Result<()> {
    let (data, layout, len) = external(datarep, input)?;
    advance(packed, len, |start| {
        // SAFETY: the bytes are inside the caller's packed buffer.
        layout.pack_external(&data, unsafe { slice::from_raw_parts_mut(start, len) });
    })
}

pub fn unpack_external<A: Abi>(datarep: Text, packed: Packed<A>, output: Even<A>) -> Result<()> {
    let (data, layout, len) = external(datarep, output)?;
    advance(packed, len, |start| {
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
