//! Control and performance variables. None is bound to an object.

use oxmpi_runtime::datatype::Named;
use oxmpi_runtime::tools::control::{self, Form, TEXT_LIMIT, Value};
use oxmpi_runtime::tools::performance::{self, Class, Meter};
use oxmpi_runtime::tools::{self, Refusal, Result, at};

use crate::prelude::*;
use crate::sentinel;
use crate::tools::{Enumeration, TextSpace, check_open, give, give_text, index_of};

fn load<A: Abi, const N: usize>(buf: Buffer<A>) -> Result<[u8; N]> {
    buf.bytes().get(N)?.try_into().map_err(|_| Refusal::Invalid)
}

pub fn t_cvar_get_num<A: Abi>() -> Result<usize> {
    check_open()?;
    Ok(control::all().len())
}

pub fn t_cvar_get_index<A: Abi>(name: Text) -> Result<usize> {
    let names = control::all().iter().map(|it| &*it.label.name);
    index_of(name, names)
}

pub fn t_cvar_get_info<A: Abi>(
    cvar_index: c_int,
    name: TextSpace,
    verbosity: Option<Out<c_int>>,
    datatype: Option<Out<CDatatype<A>>>,
    enumtype: Option<Out<usize>>,
    desc: TextSpace,
    bind: Option<Out<c_int>>,
    scope: Option<Out<c_int>>,
) -> Result<()> {
    check_open()?;
    let variable = at(control::all(), cvar_index)?;
    let named = match variable.form() {
        Form::Number(_) => Named::UnsignedLongLong,
        Form::Words(_) => Named::Int,
        Form::Text => Named::Char,
    };
    give(verbosity, A::T_VERBOSITY_USER_BASIC);
    give(datatype, named.handle());
    give(enumtype, Enumeration::handle_of(&variable.label.name));
    give(bind, A::T_BIND_NO_OBJECT);
    let reach = match variable.is_writable {
        true => A::T_SCOPE_ALL_EQ,
        false => A::T_SCOPE_READONLY,
    };
    give(scope, reach);
    give_text(name, &variable.label.name)?;
    give_text(desc, &variable.label.about)
}

pub fn t_cvar_handle_alloc<A: Abi>(cvar_index: c_int) -> Result<(usize, usize)> {
    let mut tools = tools::lock()?;
    let variable = at(control::all(), cvar_index)?;
    let count = match variable.form() {
        Form::Text => TEXT_LIMIT,
        _ => 1,
    };
    Ok((tools.hold_control(variable)?, count))
}

pub fn t_cvar_handle_free<A: Abi>(handle: Out<usize>) -> Result<()> {
    tools::lock()?.free_control(handle.get())?;
    handle.set(0usize);
    Ok(())
}

pub fn t_cvar_read<A: Abi>(handle: usize, buf: Buffer<A>) -> Result<()> {
    let bytes = match tools::lock()?.control(handle)?.read()? {
        Value::Number(number) => number.to_ne_bytes().to_vec(),
        Value::Word(position) => position.to_ne_bytes().to_vec(),
        Value::Text(text) => text.into_iter().take(TEXT_LIMIT - 1).chain([0]).collect(),
    };
    Ok(buf.bytes().set(bytes)?)
}

pub fn t_cvar_write<A: Abi>(handle: usize, buf: Buffer<A>) -> Result<()> {
    let variable = tools::lock()?.control(handle)?;
    variable.write(match variable.form() {
        Form::Number(_) => Value::Number(u64::from_ne_bytes(load(buf)?)),
        Form::Words(_) => Value::Word(i32::from_ne_bytes(load(buf)?)),
        Form::Text => Value::Text(buf.text().get()?.to_vec()),
    })
}

fn class_value<A: Abi>(class: Class) -> c_int {
    match class {
        Class::Level => A::T_PVAR_CLASS_LEVEL,
        Class::Aggregate => A::T_PVAR_CLASS_AGGREGATE,
    }
}

pub fn t_pvar_get_num<A: Abi>() -> Result<usize> {
    check_open()?;
    Ok(performance::all().len())
}

pub fn t_pvar_get_index<A: Abi>(name: Text, var_class: c_int) -> Result<usize> {
    let all = performance::all();
    let index = index_of(name, all.iter().map(|it| &*it.label.name))?;
    if class_value::<A>(all[index].class) != var_class {
        return Err(Refusal::InvalidName);
    }
    Ok(index)
}

pub fn t_pvar_get_info<A: Abi>(
    pvar_index: c_int,
    name: TextSpace,
    verbosity: Option<Out<c_int>>,
    var_class: Option<Out<c_int>>,
    datatype: Option<Out<CDatatype<A>>>,
    enumtype: Option<Out<usize>>,
    desc: TextSpace,
    bind: Option<Out<c_int>>,
    readonly: Option<Out<c_int>>,
    continuous: Option<Out<c_int>>,
    atomic: Option<Out<c_int>>,
) -> Result<()> {
    check_open()?;
    let variable = at(performance::all(), pvar_index)?;
    let is_level = variable.class == Class::Level;
    give(verbosity, A::T_VERBOSITY_USER_BASIC);
    give(var_class, class_value::<A>(variable.class));
    give(datatype, Named::UnsignedLongLong.handle());
    give(enumtype, 0usize);
    give(bind, A::T_BIND_NO_OBJECT);
    give(readonly, is_level);
    give(continuous, is_level);
    give(atomic, !is_level);
    give_text(name, &variable.label.name)?;
    give_text(desc, &variable.label.about)
}

pub fn t_pvar_session_create<A: Abi>() -> Result<usize> {
    tools::lock()?.create_session()
}

pub fn t_pvar_session_free<A: Abi>(session: Out<usize>) -> Result<()> {
    tools::lock()?.free_session(session.get())?;
    session.set(0usize);
    Ok(())
}

pub fn t_pvar_handle_alloc<A: Abi>(session: usize, pvar_index: c_int) -> Result<(usize, c_int)> {
    let mut tools = tools::lock()?;
    let session = tools.session(session)?;
    Ok((session.hold(at(performance::all(), pvar_index)?)?, 1))
}

pub fn t_pvar_handle_free<A: Abi>(session: usize, handle: Out<usize>) -> Result<()> {
    tools::lock()?.session(session)?.free(handle.get())?;
    handle.set(0usize);
    Ok(())
}

/// Changes one meter or, for `MPI_T_PVAR_ALL_HANDLES`, each of the session's that can be changed.
fn adjust<A: Abi>(
    session: usize,
    handle: usize,
    change: fn(&mut Meter) -> Result<()>,
) -> Result<()> {
    let mut tools = tools::lock()?;
    let session = tools.session(session)?;
    let all = A::T_PVAR_ALL_HANDLES.map(|number| number as isize);
    if handle as isize == sentinel::address(all, &sentinel::ALL_VARIABLES) {
        session.adjustable().try_for_each(change)
    } else {
        change(session.meter(handle)?)
    }
}

pub fn t_pvar_start<A: Abi>(session: usize, handle: usize) -> Result<()> {
    adjust::<A>(session, handle, |meter| meter.set_running(true))
}

pub fn t_pvar_stop<A: Abi>(session: usize, handle: usize) -> Result<()> {
    adjust::<A>(session, handle, |meter| meter.set_running(false))
}

pub fn t_pvar_reset<A: Abi>(session: usize, handle: usize) -> Result<()> {
    adjust::<A>(session, handle, |meter| meter.replace(0).map(drop))
}

pub fn t_pvar_read<A: Abi>(session: usize, handle: usize, buf: Buffer<A>) -> Result<()> {
    let value = tools::lock()?.session(session)?.meter(handle)?.read();
    Ok(buf.bytes().set(value.to_ne_bytes())?)
}

pub fn t_pvar_readreset<A: Abi>(session: usize, handle: usize, buf: Buffer<A>) -> Result<()> {
    let (mut tools, mut bytes) = (tools::lock()?, buf.bytes());
    // A null buffer is refused before the value is lost.
    let bytes = bytes.get_mut(size_of::<u64>())?;
    let value = tools.session(session)?.meter(handle)?.replace(0)?;
    bytes.copy_from_slice(&value.to_ne_bytes());
    Ok(())
}

pub fn t_pvar_write<A: Abi>(session: usize, handle: usize, buf: Buffer<A>) -> Result<()> {
    let mut tools = tools::lock()?;
    let meter = tools.session(session)?.meter(handle)?;
    meter.replace(u64::from_ne_bytes(load(buf)?)).map(drop)
}
