//! Making and freeing windows, and what can be asked of one and set on it.

use oxmpi_rma::{Flavor, Part, Window};
use oxmpi_runtime::attribute::Value;

use super::attribute::{create_keyval, decode_key, deliver, free_keyval};
use super::comm::object_name;
use super::environment::alignment;
use super::error::{create_errhandler, describe_code};
use crate::prelude::*;

fn part(size: Count, disp_unit: Count, alignment: usize) -> Part {
    Part {
        size: size.raw(),
        unit: disp_unit.raw(),
        alignment,
    }
}

/// # Safety
/// The memory at `base` must last until the window is freed.
pub unsafe fn win_create<A: Abi>(
    base: *mut c_void,
    size: Count,
    disp_unit: Count,
    info: CInfo<A>,
    comm: CComm<A>,
    win: Out<CWin<A>>,
) -> Result<()> {
    let (comm, part) = (comm.get()?, part(size, disp_unit, 1));
    let info = info.optional().map_err(|it| Window::refuse(&comm, it))?;
    // SAFETY: the caller guarantees the memory.
    win.set(unsafe { Window::create(&comm, base.cast(), part, info.as_deref()) }?);
    Ok(())
}

macro_rules! allocators {
    ($($name:ident: $flavor:ident,)+) => {
        $(pub fn $name<A: Abi>(
            size: Count,
            disp_unit: Count,
            info: CInfo<A>,
            comm: CComm<A>,
            baseptr: Out<*mut c_void>,
            win: Out<CWin<A>>,
        ) -> Result<()> {
            let comm = comm.get()?;
            let alignment = alignment(info).map_err(|it| Window::refuse(&comm, it))?;
            let part = part(size, disp_unit, alignment);
            let handle = Window::allocate(&comm, Flavor::$flavor, part, info.optional()?.as_deref())?;
            baseptr.set(handle.get()?.own_view().base.cast::<c_void>());
            win.set(handle);
            Ok(())
        })+
    };
}

allocators! {
    win_allocate: Allocated,
    win_allocate_shared: Shared,
}

pub fn win_shared_query<A: Abi>(
    win: CWin<A>,
    rank: CRank<A>,
    size: OutCount,
    disp_unit: OutCount,
    baseptr: Out<*mut c_void>,
) -> Result<()> {
    let view = win.get()?.view(rank.dest())?;
    baseptr.set(view.base.cast::<c_void>());
    size.set(view.size as i64)?;
    disp_unit.set(view.unit as i64)
}

pub fn win_create_dynamic<A: Abi>(info: CInfo<A>, comm: CComm<A>, win: Out<CWin<A>>) -> Result<()> {
    let comm = comm.get()?;
    let info = info.optional().map_err(|it| Window::refuse(&comm, it))?;
    win.set(Window::create_dynamic(&comm, info.as_deref())?);
    Ok(())
}

/// # Safety
/// The memory at `base` must last until it is detached.
pub unsafe fn win_attach<A: Abi>(win: CWin<A>, base: *mut c_void, size: Count) -> Result<()> {
    // SAFETY: the caller guarantees the memory.
    unsafe { win.get()?.attach(base.cast(), size.raw()) }
}

pub fn win_detach<A: Abi>(win: CWin<A>, base: Buffer<A>) -> Result<()> {
    win.get()?.detach(base.raw())
}

pub fn win_free<A: Abi>(win: Out<CWin<A>>) -> Result<()> {
    Window::free(win.get().handle()?)?;
    win.set(CHandle::null());
    Ok(())
}

pub fn win_get_group<A: Abi>(win: CWin<A>, group: Out<CGroup<A>>) -> Result<()> {
    group.set(Handle::new(win.get()?.group().clone())?);
    Ok(())
}

pub fn win_set_info<A: Abi>(win: CWin<A>, info: CInfo<A>) -> Result<()> {
    let window = win.get()?;
    (info.optional()?).map_or(Ok(()), |info| window.set_hints(&info))
}

pub fn win_get_info<A: Abi>(win: CWin<A>, info_used: Out<CInfo<A>>) -> Result<()> {
    info_used.set(Handle::new(win.get()?.hints())?);
    Ok(())
}

pub fn win_set_name<A: Abi>(win: CWin<A>, name: Text) -> Result<()> {
    *win.get()?.name.lock() = object_name::<A>(name)?;
    Ok(())
}

pub fn win_get_name<A: Abi>(win: CWin<A>, name: OutText, resultlen: Out<c_int>) -> Result<()> {
    let text = (win.optional()?).map_or(b"MPI_WIN_NULL".into(), |it| it.name.lock().clone());
    resultlen.set(name.set(text, A::MAX_OBJECT_NAME)?);
    Ok(())
}

pub fn win_create_keyval<A: Abi>(
    copy: Option<WinCopyAttrFunction<A>>,
    delete: Option<WinDeleteAttrFunction<A>>,
    keyval: Out<c_int>,
    extra_state: *mut c_void,
) -> Result<()> {
    create_keyval::<A, Window>(copy, delete, keyval, extra_state)
}

pub fn win_free_keyval<A: Abi>(keyval: Out<c_int>) -> Result<()> {
    free_keyval::<A, Window>(keyval)
}

pub fn win_set_attr<A: Abi>(win: CWin<A>, keyval: c_int, value: *mut c_void) -> Result<()> {
    let value = Value::Address(value.expose_provenance());
    (win.get()?.attributes).set(win.handle()?, decode_key::<A>(keyval)?, value)
}

/// C gets the base itself, and the address of each other value.
fn predefined<A: Abi>(window: &Window, keyval: c_int) -> Option<usize> {
    let number: &c_int = match keyval {
        _ if keyval == A::WIN_BASE => return Some(window.own_view().base.expose_provenance()),
        _ if keyval == A::WIN_SIZE => {
            return Some((&raw const window.own_view().size).expose_provenance());
        }
        _ if keyval == A::WIN_DISP_UNIT => window.narrow_unit(),
        _ if keyval == A::WIN_MODEL => &A::WIN_UNIFIED,
        _ if keyval == A::WIN_CREATE_FLAVOR => match window.flavor() {
            Flavor::Created => &A::WIN_FLAVOR_CREATE,
            Flavor::Allocated => &A::WIN_FLAVOR_ALLOCATE,
            Flavor::Dynamic => &A::WIN_FLAVOR_DYNAMIC,
            Flavor::Shared => &A::WIN_FLAVOR_SHARED,
        },
        _ => return None,
    };
    Some(std::ptr::from_ref(number).expose_provenance())
}

pub fn win_get_attr<A: Abi>(
    win: CWin<A>,
    keyval: c_int,
    value: Out<*mut c_void>,
    flag: Out<c_int>,
) -> Result<()> {
    let window = win.get()?;
    let found = match predefined::<A>(&window, keyval) {
        None => window.attributes.get::<Window>(decode_key::<A>(keyval)?)?,
        Some(address) => Some(Value::Address(address)),
    };
    deliver(found, value, flag);
    Ok(())
}

pub fn win_delete_attr<A: Abi>(win: CWin<A>, keyval: c_int) -> Result<()> {
    (win.get()?.attributes).delete(win.handle()?, decode_key::<A>(keyval)?)
}

pub fn win_create_errhandler<A: Abi>(
    function: Option<WinErrhandlerFunction<A>>,
    errhandler: Out<CErrhandler<A>>,
) -> Result<()> {
    create_errhandler::<A, Window, _>("win_errhandler_fn", function, errhandler)
}

pub fn win_set_errhandler<A: Abi>(win: CWin<A>, errhandler: CErrhandler<A>) -> Result<()> {
    let window = win.get()?;
    *window.errhandler.lock() = errhandler.get()?.suited_to::<Window>()?;
    Ok(())
}

pub fn win_get_errhandler<A: Abi>(win: CWin<A>, errhandler: Out<CErrhandler<A>>) -> Result<()> {
    let handler = win.get()?.errhandler.lock().clone();
    errhandler.set(handler.hold()?);
    Ok(())
}

/// Succeeds if the handler returns, whatever the code.
pub fn win_call_errhandler<A: Abi>(win: CWin<A>, errorcode: c_int) -> Result<()> {
    let message = describe_code::<A>("MPI_Win_call_errhandler", errorcode);
    Window::raise(win.handle()?, errorcode, &message).map(drop)
}
