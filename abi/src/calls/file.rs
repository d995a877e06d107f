//! Opening files, and their settings and error handlers.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::error::{create_errhandler, describe_code};
use crate::prelude::*;
use oxmpi_io::{self as io, Displacement, File, Mode, ViewRequest};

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

pub fn file_get_size<A: Abi>(fh: CFile<A>, size: Out<i64>) -> Result<()> {
    size.set(fh.get()?.size()? as i64);
    Ok(())
}

pub fn file_get_group<A: Abi>(fh: CFile<A>, group: Out<CGroup<A>>) -> Result<()> {
    group.set(Handle::new(fh.get()?.group().clone())?);
    Ok(())
}

pub fn file_get_amode<A: Abi>(fh: CFile<A>, amode: Out<c_int>) -> Result<()> {
    amode.set(encode_mode::<A>(fh.get()?.mode()));
    Ok(())
}

pub fn file_set_info<A: Abi>(fh: CFile<A>, info: CInfo<A>) -> Result<()> {
    fh.get()?.set_info(info.optional()?.as_deref())
}

pub fn file_get_info<A: Abi>(fh: CFile<A>, info_used: Out<CInfo<A>>) -> Result<()> {
    info_used.set(Handle::new(fh.get()?.info()?)?);
    Ok(())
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
    disp: Out<i64>,
    etype: Out<CDatatype<A>>,
    filetype: Out<CDatatype<A>>,
    datarep: OutText,
) -> Result<()> {
    let view = fh.get()?.view();
    datarep.set(view.representation(), A::MAX_DATAREP_STRING)?;
    disp.set(view.displacement() as i64);
    etype.set(view.etype()?);
    filetype.set(view.filetype()?);
    Ok(())
}

pub fn file_get_type_extent<A: Abi>(
    fh: CFile<A>,
    datatype: CDatatype<A>,
    extent: OutCount,
) -> Result<()> {
    extent.set(fh.get()?.view().extent_of(datatype.handle()?)? as i64)
}

pub fn file_set_atomicity<A: Abi>(fh: CFile<A>, flag: bool) -> Result<()> {
    fh.get()?.set_atomic(flag)
}

pub fn file_get_atomicity<A: Abi>(fh: CFile<A>, flag: Out<c_int>) -> Result<()> {
    flag.set(fh.get()?.is_atomic());
    Ok(())
}

pub fn file_sync<A: Abi>(fh: CFile<A>) -> Result<()> {
    fh.get()?.sync()
}

pub fn file_create_errhandler<A: Abi>(
    function: Option<FileErrhandlerFunction<A>>,
    errhandler: Out<CErrhandler<A>>,
) -> Result<()> {
    create_errhandler::<A, File, _>("file_errhandler_fn", function, errhandler)
}

pub fn file_set_errhandler<A: Abi>(file: CFile<A>, errhandler: CErrhandler<A>) -> Result<()> {
    io::set_errhandler(file.optional()?.as_deref(), errhandler.get()?)
}

pub fn file_get_errhandler<A: Abi>(file: CFile<A>, errhandler: Out<CErrhandler<A>>) -> Result<()> {
    errhandler.set(io::errhandler(file.optional()?.as_deref()).hold()?);
    Ok(())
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
