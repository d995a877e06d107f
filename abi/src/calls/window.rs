//! Making and freeing windows, and what can be asked of one and set on it.

use oxmpi_rma::{Flavor, Part};
use oxmpi_runtime::attribute::{Attributes, Value};

use super::attribute::Caching;
use super::comm::object_name;
use super::environment::alignment;
use super::error::describe_code;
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
) -> Result<Handle<Window>> {
    let (comm, part) = (comm.get()?, part(size, disp_unit, 1));
    let info = info.optional().map_err(|it| Window::refuse(&comm, it))?;
    // SAFETY: the caller guarantees the memory.
    unsafe { Window::create(&comm, base.cast(), part, info.as_deref()) }
}

macro_rules! allocators {
    ($($name:ident: $flavor:ident,)+) => {
        $(pub fn $name<A: Abi>(
            size: Count,
            disp_unit: Count,
            info: CInfo<A>,
            comm: CComm<A>,
        ) -> Result<(*mut c_void, Handle<Window>)> {
            let comm = comm.get()?;
            let alignment = alignment(info).map_err(|it| Window::refuse(&comm, it))?;
            let part = part(size, disp_unit, alignment);
            let handle = Window::allocate(&comm, Flavor::$flavor, part, info.optional()?.as_deref())?;
            Ok((handle.get()?.own_view().base.cast(), handle))
        })+
    };
}

allocators! {
    win_allocate: Allocated,
    win_allocate_shared: Shared,
}

pub fn win_shared_query<A: Abi>(win: CWin<A>, rank: CRank<A>) -> Result<(i64, i64, *mut c_void)> {
    let view = win.get()?.view(rank.dest())?;
    Ok((view.size as i64, view.unit as i64, view.base.cast()))
}

pub fn win_create_dynamic<A: Abi>(info: CInfo<A>, comm: CComm<A>) -> Result<Handle<Window>> {
    let comm = comm.get()?;
    let info = info.optional().map_err(|it| Window::refuse(&comm, it))?;
    Window::create_dynamic(&comm, info.as_deref())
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

pub fn win_free<A: Abi>(win: CWin<A>) -> Result<()> {
    Window::free(win.handle()?)
}

pub fn win_get_group<A: Abi>(win: CWin<A>) -> Result<Handle<Group>> {
    Handle::new(win.get()?.group().clone())
}

pub fn win_set_info<A: Abi>(win: CWin<A>, info: CInfo<A>) -> Result<()> {
    let window = win.get()?;
    (info.optional()?).map_or(Ok(()), |info| window.set_hints(&info))
}

pub fn win_get_info<A: Abi>(win: CWin<A>) -> Result<Handle<Info>> {
    Handle::new(win.get()?.hints())
}

pub fn win_set_name<A: Abi>(win: CWin<A>, name: Text) -> Result<()> {
    *win.get()?.name.lock() = object_name::<A>(name)?;
    Ok(())
}

pub fn win_get_name<A: Abi>(win: CWin<A>, name: OutText) -> Result<usize> {
    let text = (win.optional()?).map_or(b"MPI_WIN_NULL".into(), |it| it.name.lock().clone());
    name.set(text, A::MAX_OBJECT_NAME)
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

impl Caching for Window {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn attribute<A: Abi>(&self, keyval: c_int) -> Result<Option<Value>> {
        match predefined::<A>(self, keyval) {
            Some(address) => Ok(Some(Value::Address(address))),
            None => self.cached::<A>(keyval),
        }
    }
}

pub fn win_set_errhandler<A: Abi>(win: CWin<A>, errhandler: CErrhandler<A>) -> Result<()> {
    let window = win.get()?;
    *window.errhandler.lock() = errhandler.get()?.suited_to::<Window>()?;
    Ok(())
}

pub fn win_get_errhandler<A: Abi>(win: CWin<A>) -> Result<Handle<Errhandler>> {
    let handler = win.get()?.errhandler.lock().clone();
    handler.hold()
}

/// Succeeds if the handler returns, whatever the code.
pub fn win_call_errhandler<A: Abi>(win: CWin<A>, errorcode: c_int) -> Result<()> {
    let message = describe_code::<A>("MPI_Win_call_errhandler", errorcode);
    Window::raise(win.handle()?, errorcode, &message).map(drop)
}
