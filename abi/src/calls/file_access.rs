//! Reading and writing files, and their pointers.

use oxmpi_io::Direction::{Read, Write};
use oxmpi_io::Position::{At, Individual, Shared};
use oxmpi_io::Whence;
use oxmpi_runtime::p2p::Status;

use crate::prelude::*;

/// Each row is a read, the same write, their position, and the method of the file with its result.
/// A `?` marks an independent access. A collective one is given any error in its data, so that no
/// other rank is left waiting.
macro_rules! accesses {
    ($($read:ident, $write:ident: $position:ident $(($offset:ident))?, $method:ident(data $($try:tt)?) -> $ty:ty;)+) => {
        $(accesses!(@one $read, Read, $position $(($offset))?, $method($($try)?) -> $ty);
        accesses!(@one $write, Write, $position $(($offset))?, $method($($try)?) -> $ty);)+
    };
    (@one $name:ident, $direction:ident, $position:ident $(($offset:ident))?, $method:ident($($try:tt)?) -> $ty:ty) => {
        pub fn $name<A: Abi>(
            fh: CFile<A>,
            $($offset: i64,)?
            buf: Buffer<A>,
            count: Count,
            datatype: CDatatype<A>,
        ) -> Result<$ty> {
            (fh.get()?).$method($direction, $position $(($offset))?, buf.data(count, datatype) $($try)?)
        }
    };
}

accesses! {
    file_read_at, file_write_at: At(offset), access(data?) -> Status;
    file_iread_at, file_iwrite_at: At(offset), start(data?) -> Request;
    file_read_at_all, file_write_at_all: At(offset), access_all(data) -> Status;
    file_iread_at_all, file_iwrite_at_all: At(offset), start_all(data) -> Request;
    file_read_at_all_begin, file_write_at_all_begin: At(offset), begin_all(data) -> ();

    file_read, file_write: Individual, access(data?) -> Status;
    file_iread, file_iwrite: Individual, start(data?) -> Request;
    file_read_all, file_write_all: Individual, access_all(data) -> Status;
    file_iread_all, file_iwrite_all: Individual, start_all(data) -> Request;
    file_read_all_begin, file_write_all_begin: Individual, begin_all(data) -> ();

    file_read_shared, file_write_shared: Shared, access(data?) -> Status;
    file_iread_shared, file_iwrite_shared: Shared, start(data?) -> Request;
    file_read_ordered, file_write_ordered: Shared, access_all(data) -> Status;
    file_read_ordered_begin, file_write_ordered_begin: Shared, begin_all(data) -> ();
}

pub fn file_read_all_end<A: Abi>(fh: CFile<A>) -> Result<Status> {
    fh.get()?.end_all(Read)
}

pub fn file_write_all_end<A: Abi>(fh: CFile<A>) -> Result<Status> {
    fh.get()?.end_all(Write)
}

fn decode_whence<A: Abi>(raw: c_int) -> Result<Whence> {
    let choices = [
        (A::SEEK_SET, Whence::Start),
        (A::SEEK_CUR, Whence::Current),
        (A::SEEK_END, Whence::End),
    ];
    choose("whence", raw, &choices)
}

pub fn file_seek<A: Abi>(fh: CFile<A>, offset: i64, whence: c_int) -> Result<()> {
    fh.get()?.seek(offset, decode_whence::<A>(whence)?)
}

pub fn file_seek_shared<A: Abi>(fh: CFile<A>, offset: i64, whence: c_int) -> Result<()> {
    fh.get()?.seek_shared(offset, decode_whence::<A>(whence))
}

pub fn file_get_position<A: Abi>(fh: CFile<A>) -> Result<i64> {
    Ok(fh.get()?.position()? as i64)
}

pub fn file_get_position_shared<A: Abi>(fh: CFile<A>) -> Result<i64> {
    Ok(fh.get()?.shared_position()? as i64)
}

pub fn file_get_byte_offset<A: Abi>(fh: CFile<A>, offset: i64) -> Result<i64> {
    Ok(fh.get()?.view().byte_offset(offset)? as i64)
}
