//! Opening files, and their settings and error handlers.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::error::describe_code;
use crate::prelude::*;
use oxmpi_io::{self as io, Displacement, Mode, ViewRequest};

fn modes<A: Abi>() -> [(c_int, Mode); 9] {
    [
        (A::MODE_RDONLY, Mode::READ_ONLY),
        (A::MODE_RDWR, Mode::READ_WRITE),
        (A::MODE_WRONLY, Mode::WRITE_ONLY),
        (A::MODE_CREATE, Mode::CREATE),
        (A::MODE_EXCL, Mode::EXCLUSIVE),
        (A::MODE_DELETE_ON_CLOSE, Mode::DELETE_ON_CLOSE),
        (A::MODE_UNIQUE_OPEN, Mode::UNIQUE_OPEN),
        (A::MODE_SEQUENTIAL, Mode::SEQUENTIAL),
        (A::MODE_APPEND, Mode::APPEND),
    ]
}

fn encode_mode<A: Abi>(mode: Mode) -> c_int {
    let set = modes::<A>()
        .into_iter()
        .filter(|(_, flag)| mode.contains(*flag));
    set.map(|(bit, _)| bit).sum()
}

fn decode_mode<A: Abi>(amode: c_int) -> Result<Mode> {
    let set = modes::<A>().into_iter().filter(|(bit, _)| amode & bit != 0);
    let mode = set.map(|(_, flag)| flag).collect();
    ensure!(
        encode_mode::<A>(mode) == amode,
        Amode,
        "amode is {amode:#x}, which has bits that are no mode of a file"
    );
    Ok(mode)
}

fn path(name: &Text) -> Result<&Path> {
    Ok(Path::new(OsStr::from_bytes(name.get()?)))
}

pub fn file_open<A: Abi>(
    comm: CComm<A>,
    filename: Text,
    amode: c_int,
    info: CInfo<A>,
    fh: Out<CFile<A>>,
) -> Result<()> {
    fh.set(CFile::null());
    let request = path(&filename).and_then(|path| Ok((path, decode_mode::<A>(amode)?)));
    let opened = File::open(&comm.get()?, request, info.optional()?.as_deref())?;
    fh.set(Some(opened));
    Ok(())
}

pub fn file_close<A: Abi>(fh: Out<CFile<A>>) -> Result<()> {
    let handle = fh.get().handle()?;
    handle.get()?;
    fh.set(CFile::null());
    File::close(handle)
}

pub fn file_delete<A: Abi>(filename: Text, info: CInfo<A>) -> Result<()> {
    info.optional()?;
    io::delete(path(&filename)?)
}

pub fn file_set_size<A: Abi>(fh: CFile<A>, size: i64) -> Result<()> {
    fh.get()?.set_size(size)
}

pub fn file_preallocate<A: Abi>(fh: CFile<A>, size: i64) -> Result<()> {
    fh.get()?.preallocate(size)
}

pub fn file_get_size<A: Abi>(fh: CFile<A>) -> Result<i64> {
    Ok(fh.get()?.size()? as i64)
}

pub fn file_get_group<A: Abi>(fh: CFile<A>) -> Result<Handle<Group>> {
    Handle::new(fh.get()?.group().clone())
}

pub fn file_get_amode<A: Abi>(fh: CFile<A>) -> Result<c_int> {
    Ok(encode_mode::<A>(fh.get()?.mode()))
}

pub fn file_set_info<A: Abi>(fh: CFile<A>, info: CInfo<A>) -> Result<()> {
    fh.get()?.set_info(info.optional()?.as_deref())
}

pub fn file_get_info<A: Abi>(fh: CFile<A>) -> Result<Handle<Info>> {
    Handle::new(fh.get()?.info()?)
}

pub fn file_set_view<A: Abi>(
    fh: CFile<A>,
    disp: i64,
    etype: CDatatype<A>,
    filetype: CDatatype<A>,
    datarep: Text,
    info: CInfo<A>,
) -> Result<()> {
    let request = datarep.get().and_then(|representation| {
        Ok(ViewRequest {
            displacement: if disp == A::DISPLACEMENT_CURRENT {
                Displacement::Current
            } else {
                Displacement::Bytes(disp)
            },
            etype: etype.handle()?,
            filetype: filetype.handle()?,
            representation,
        })
    });
    fh.get()?.set_view(request, info.optional()?.as_deref())
}

pub fn file_get_view<A: Abi>(
    fh: CFile<A>,
    datarep: OutText,
) -> Result<(i64, Handle<Datatype>, Handle<Datatype>)> {
    let view = fh.get()?.view();
    datarep.set(view.representation(), A::MAX_DATAREP_STRING)?;
    let etype = view.etype()?;
    // Freeing fails for a predefined type, which is no copy.
    let filetype = (view.filetype()).inspect_err(|_| drop(Datatype::free(etype)))?;
    Ok((view.displacement() as i64, etype, filetype))
}

pub fn file_get_type_extent<A: Abi>(fh: CFile<A>, datatype: CDatatype<A>) -> Result<i64> {
    Ok(fh.get()?.view().extent_of(datatype.handle()?)? as i64)
}

pub fn file_set_atomicity<A: Abi>(fh: CFile<A>, flag: bool) -> Result<()> {
    fh.get()?.set_atomic(flag)
}

pub fn file_get_atomicity<A: Abi>(fh: CFile<A>) -> Result<bool> {
    Ok(fh.get()?.is_atomic())
}

pub fn file_sync<A: Abi>(fh: CFile<A>) -> Result<()> {
    fh.get()?.sync()
}

pub fn file_set_errhandler<A: Abi>(file: CFile<A>, errhandler: CErrhandler<A>) -> Result<()> {
    io::set_errhandler(file.optional()?.as_deref(), errhandler.get()?)
}

pub fn file_get_errhandler<A: Abi>(file: CFile<A>) -> Result<Handle<Errhandler>> {
    io::errhandler(file.optional()?.as_deref()).hold()
}

/// Succeeds if the handler returns, whatever the code.
pub fn file_call_errhandler<A: Abi>(fh: CFile<A>, errorcode: c_int) -> Result<()> {
    let message = describe_code::<A>("MPI_File_call_errhandler", errorcode);
    io::raise(fh.optional()?.as_deref(), errorcode, &message);
    Ok(())
}

pub fn file_toint<A: Abi>(file: CFile<A>) -> c_int {
    file.to_int()
}

pub fn file_fromint<A: Abi>(value: c_int) -> CFile<A> {
    CFile::from_int(value)
}
