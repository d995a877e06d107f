//! Events and their one source. No hint is understood, so every info object returned is empty.

use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::Arc;

use oxmpi_runtime::datatype::Named;
use oxmpi_runtime::tools::event::{self, Callback, DroppedHandler, Element, Safety};
use oxmpi_runtime::tools::{self, Result, at};

use crate::prelude::*;
use crate::tools::{Enumeration, TextSpace, check_open, give, give_text, index_of};

/// The name and description of each source.
const SOURCES: [(&str, &str); 1] = [(
    "oxmpi",
    "The calls of this process, timed by the clock of MPI_Wtime.",
)];

fn safeties<A: Abi>() -> [(c_int, Safety); 4] {
    [
        (A::T_CB_REQUIRE_NONE, Safety::None),
        (A::T_CB_REQUIRE_MPI_RESTRICTED, Safety::MpiRestricted),
        (A::T_CB_REQUIRE_THREAD_SAFE, Safety::ThreadSafe),
        (A::T_CB_REQUIRE_ASYNC_SIGNAL_SAFE, Safety::AsyncSignalSafe),
    ]
}

fn safety_of<A: Abi>(cb_safety: c_int) -> Result<Safety> {
    check_open()?;
    Ok(choose("cb_safety", cb_safety, &safeties::<A>())?)
}

fn safety_value<A: Abi>(safety: Safety) -> c_int {
    safeties::<A>()[safety as usize].0
}

fn give_no_hints<A: Abi>(info: Option<Out<CInfo<A>>>) -> Result<()> {
    if let Some(info) = info {
        info.set(Handle::new(Info::default())?);
    }
    Ok(())
}

pub fn t_source_get_num<A: Abi>() -> Result<usize> {
    check_open()?;
    Ok(SOURCES.len())
}

pub fn t_source_get_info<A: Abi>(
    source_index: c_int,
    name: TextSpace,
    desc: TextSpace,
    ordering: Option<Out<c_int>>,
    ticks_per_second: Option<Out<i64>>,
    max_ticks: Option<Out<i64>>,
    info: Option<Out<CInfo<A>>>,
) -> Result<()> {
    check_open()?;
    let source = at(&SOURCES, source_index)?;
    // One thread's callback may overtake another's.
    give(ordering, A::T_SOURCE_UNORDERED);
    give(ticks_per_second, event::TICKS_PER_SECOND);
    give(max_ticks, i64::MAX);
    give_text(name, source.0)?;
    give_text(desc, source.1)?;
    give_no_hints(info)
}

pub fn t_source_get_timestamp<A: Abi>(source_index: c_int) -> Result<i64> {
    check_open()?;
    at(&SOURCES, source_index)?;
    Ok(event::now())
}

pub fn t_event_get_num<A: Abi>() -> Result<usize> {
    check_open()?;
    Ok(event::all().len())
}

pub fn t_event_get_index<A: Abi>(name: Text) -> Result<usize> {
    let names = event::all().iter().map(|it| &*it.label.name);
    index_of(name, names)
}

pub fn t_event_get_info<A: Abi>(
    event_index: c_int,
    name: TextSpace,
    verbosity: Option<Out<c_int>>,
    datatypes: OutArray<CDatatype<A>>,
    displacements: OutCounts,
    num_elements: Option<Out<c_int>>,
    enumtype: Option<Out<usize>>,
    info: Option<Out<CInfo<A>>>,
    desc: TextSpace,
    bind: Option<Out<c_int>>,
) -> Result<()> {
    check_open()?;
    let event = at(event::all(), event_index)?;
    let room = num_elements.map_or(0, |room| room.get().max(0) as usize);
    let elements = 0..event.elements.len().min(room);
    // Either array may be null, which is all that these can refuse.
    let _ = datatypes.set(elements.clone().map(|_| Named::Int.handle()));
    let _ = displacements.set(elements.map(|at| (at * size_of::<c_int>()) as i64));
    give(num_elements, event.elements.len());
    give(verbosity, A::T_VERBOSITY_USER_BASIC);
    give(enumtype, Enumeration::handle_of(&event.label.name));
    give(bind, A::T_BIND_NO_OBJECT);
    give_text(name, &event.label.name)?;
    give_text(desc, &event.label.about)?;
    give_no_hints(info)
}

pub fn t_event_handle_alloc<A: Abi>(event_index: c_int, info: CInfo<A>) -> Result<usize> {
    let mut tools = tools::lock()?;
    info.optional()?;
    tools.register(event_index)
}

pub fn t_event_handle_set_info<A: Abi>(registration: usize, info: CInfo<A>) -> Result<()> {
    tools::lock()?.registration(registration)?;
    Ok(info.optional().map(drop)?)
}

pub fn t_event_handle_get_info<A: Abi>(registration: usize) -> Result<Handle<Info>> {
    tools::lock()?.registration(registration)?;
    Ok(Handle::new(Info::default())?)
}

pub fn t_event_callback_set_info<A: Abi>(
    registration: usize,
    cb_safety: c_int,
    info: CInfo<A>,
) -> Result<()> {
    safety_of::<A>(cb_safety)?;
    t_event_handle_set_info(registration, info)
}

pub fn t_event_callback_get_info<A: Abi>(
    registration: usize,
    cb_safety: c_int,
) -> Result<Handle<Info>> {
    safety_of::<A>(cb_safety)?;
    t_event_handle_get_info::<A>(registration)
}

/// # Safety
/// `function` must be safe to call with the arguments that MPI promises.
pub unsafe fn t_event_handle_free<A: Abi>(
    registration: usize,
    user_data: *mut c_void,
    function: Option<TEventFreeCbFunction>,
) -> Result<()> {
    let data = user_data.expose_provenance();
    event::unregister(registration, data, move |safety| {
        if let Some(function) = function {
            // SAFETY: the tool gave this function to be called in this way.
            unsafe { function(registration, safety_value::<A>(safety), pointer(data)) };
        }
    })
}

/// # Safety
/// `function` must be safe to call with the arguments that MPI promises.
pub unsafe fn t_event_register_callback<A: Abi>(
    registration: usize,
    cb_safety: c_int,
    info: CInfo<A>,
    user_data: *mut c_void,
    function: Option<TEventCbFunction>,
) -> Result<()> {
    let (safety, data) = (safety_of::<A>(cb_safety)?, user_data.expose_provenance());
    info.optional()?;
    let callback = function.map(|function| -> Callback {
        // SAFETY: the tool gave this function to be called in this way.
        Arc::new(move |instance, safety| unsafe {
            let safety = safety_value::<A>(safety);
            function(instance, registration, safety, pointer(data));
        })
    });
    tools::lock()?
        .registration(registration)?
        .set_callback(safety, callback, data);
    Ok(())
}

/// # Safety
/// `function` must be safe to call with the arguments that MPI promises.
pub unsafe fn t_event_set_dropped_handler<A: Abi>(
    registration: usize,
    function: Option<TEventDroppedCbFunction>,
) -> Result<()> {
    let handler = function.map(|function| -> DroppedHandler {
        // SAFETY: the tool gave this function to be called in this way.
        Arc::new(move |count, safety, data| unsafe {
            let safety = safety_value::<A>(safety);
            function(count, registration, 0, safety, pointer(data));
        })
    });
    tools::lock()?
        .registration(registration)?
        .set_dropped_handler(handler);
    Ok(())
}

fn bytes_of<A: Abi>(element: &Element) -> [u8; size_of::<c_int>()] {
    match *element {
        Element::Comm(comm) => CComm::<A>::from_index(comm.index()).to_int().to_ne_bytes(),
        Element::Int(number) => number.to_ne_bytes(),
    }
}

pub fn t_event_read<A: Abi>(
    instance: usize,
    element_index: c_int,
    buffer: Buffer<A>,
) -> Result<()> {
    let element = *at(&tools::lock()?.instance(instance)?.elements, element_index)?;
    Ok(buffer.bytes().set(bytes_of::<A>(&element))?)
}

pub fn t_event_copy<A: Abi>(instance: usize, buffer: Buffer<A>) -> Result<()> {
    let mut tools = tools::lock()?;
    let elements = &tools.instance(instance)?.elements;
    Ok(buffer
        .bytes()
        .set(elements.iter().flat_map(bytes_of::<A>))?)
}

pub fn t_event_get_timestamp<A: Abi>(instance: usize) -> Result<i64> {
    Ok(tools::lock()?.instance(instance)?.time)
}

pub fn t_event_get_source<A: Abi>(instance: usize) -> Result<c_int> {
    tools::lock()?.instance(instance)?;
    Ok(0)
}
