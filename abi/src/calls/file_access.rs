//! Reading and writing files, and their pointers.

use oxmpi_io::Direction::{self, Read, Write};
use oxmpi_io::Position::{self, At, Individual, Shared};
use oxmpi_io::Whence;
use oxmpi_runtime::p2p::Data;

use crate::prelude::*;

/// What every access is given, decoded as far as it can be without leaving other ranks waiting.
struct Arguments<A: Abi> {
    fh: CFile<A>,
    direction: Direction,
    position: Position,
    data: Result<Data>,
}

impl<A: Abi> Arguments<A> {
    fn alone(self, status: OutStatus<A>) -> Result<()> {
        status.set((self.fh.get()?).access(self.direction, self.position, self.data?)?);
        Ok(())
    }

    fn start(self, request: Out<CRequest<A>>) -> Result<()> {
        request.set((self.fh.get()?).start(self.direction, self.position, self.data?)?);
        Ok(())
    }

    fn all(self, status: OutStatus<A>) -> Result<()> {
        status.set((self.fh.get()?).access_all(self.direction, self.position, self.data)?);
        Ok(())
    }

    fn start_all(self, request: Out<CRequest<A>>) -> Result<()> {
        request.set((self.fh.get()?).start_all(self.direction, self.position, self.data)?);
        Ok(())
    }

    fn begin_all(self) -> Result<()> {
        (self.fh.get()?).begin_all(self.direction, self.position, self.data)
    }
}

/// Each row is a read, the same write, their position, and their form with its last parameter.
macro_rules! accesses {
    ($($read:ident, $write:ident: $position:ident $(($offset:ident))?, $form:ident($($out:ident: $ty:ty)?);)+) => {
        $(accesses!(@one $read, Read, $position $(($offset))?, $form($($out: $ty)?));
        accesses!(@one $write, Write, $position $(($offset))?, $form($($out: $ty)?));)+
    };
    (@one $name:ident, $direction:ident, $position:ident $(($offset:ident))?, $form:ident($($out:ident: $ty:ty)?)) => {
        pub fn $name<A: Abi>(
            fh: CFile<A>,
            $($offset: i64,)?
            buf: Buffer<A>,
            count: Count,
            datatype: CDatatype<A>,
            $($out: $ty,)?
        ) -> Result<()> {
            let arguments = Arguments {
                fh,
                direction: $direction,
                position: $position $(($offset))?,
                data: buf.data(count, datatype),
            };
            arguments.$form($($out)?)
        }
    };
}

accesses! {
    file_read_at, file_write_at: At(offset), alone(status: OutStatus<A>);
    file_iread_at, file_iwrite_at: At(offset), start(request: Out<CRequest<A>>);
    file_read_at_all, file_write_at_all: At(offset), all(status: OutStatus<A>);
    file_iread_at_all, file_iwrite_at_all: At(offset), start_all(request: Out<CRequest<A>>);
    file_read_at_all_begin, file_write_at_all_begin: At(offset), begin_all();

    file_read, file_write: Individual, alone(status: OutStatus<A>);
    file_iread, file_iwrite: Individual, start(request: Out<CRequest<A>>);
    file_read_all, file_write_all: Individual, all(status: OutStatus<A>);
    file_iread_all, file_iwrite_all: Individual, start_all(request: Out<CRequest<A>>);
    file_read_all_begin, file_write_all_begin: Individual, begin_all();

    file_read_shared, file_write_shared: Shared, alone(status: OutStatus<A>);
    file_iread_shared, file_iwrite_shared: Shared, start(request: Out<CRequest<A>>);
    file_read_ordered, file_write_ordered: Shared, all(status: OutStatus<A>);
    file_read_ordered_begin, file_write_ordered_begin: Shared, begin_all();
}

pub fn file_read_all_end<A: Abi>(fh: CFile<A>, _: Buffer<A>, status: OutStatus<A>) -> Result<()> {
    status.set(fh.get()?.end_all(Read)?);
    Ok(())
}

pub fn file_write_all_end<A: Abi>(fh: CFile<A>, _: Buffer<A>, status: OutStatus<A>) -> Result<()> {
    status.set(fh.get()?.end_all(Write)?);
    Ok(())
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

pub fn file_get_position<A: Abi>(fh: CFile<A>, offset: Out<i64>) -> Result<()> {
    offset.set(fh.get()?.position()? as i64);
    Ok(())
}

pub fn file_get_position_shared<A: Abi>(fh: CFile<A>, offset: Out<i64>) -> Result<()> {
    offset.set(fh.get()?.shared_position()? as i64);
    Ok(())
}

pub fn file_get_byte_offset<A: Abi>(fh: CFile<A>, offset: i64, disp: Out<i64>) -> Result<()> {
    disp.set(fh.get()?.view().byte_offset(offset)? as i64);
    Ok(())
}
