//! Control and performance variables. None is bound to an object.

use oxmpi_runtime::datatype::Named;
use oxmpi_runtime::tools::control::{self, Form, TEXT_LIMIT, Value};
use oxmpi_runtime::tools::performance::{self, Class, Meter};
use oxmpi_runtime::tools::{self, Refusal, Result, at};

use crate::prelude::*;
use crate::sentinel;
use crate::tools::{Enumeration, check_open, give, give_text, index_of};

fn load<A: Abi, const N: usize>(buf: Buffer<A>) -> Result<[u8; N]> {
    buf.bytes().get(N)?.try_into().map_err(|_| Refusal::Invalid)
}

pub fn t_cvar_get_num<A: Abi>(num_cvar: Out<c_int>) -> Result<()> {
    check_open()?;
    num_cvar.set(control::all().len());
    Ok(())
}

pub fn t_cvar_get_index<A: Abi>(name: Text, cvar_index: Out<c_int>) -> Result<()> {
    let names = control::all().iter().map(|it| &*it.label.name);
    cvar_index.set(index_of(name, names)?);
    Ok(())
}

pub fn t_cvar_get_info<A: Abi>(
    cvar_index: c_int,
    name: OutText,
    name_len: Option<Out<c_int>>,
    verbosity: Option<Out<c_int>>,
    datatype: Option<Out<CDatatype<A>>>,
    enumtype: Option<Out<usize>>,
    desc: OutText,
    desc_len: Option<Out<c_int>>,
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
    give_text(name, name_len, &variable.label.name)?;
    give_text(desc, desc_len, &variable.label.about)
}

pub fn t_cvar_handle_alloc<A: Abi>(
    cvar_index: c_int,
    _obj_handle: *mut c_void,
    handle: Out<usize>,
    count: Out<c_int>,
) -> Result<()> {
    let mut tools = tools::lock()?;
    let variable = at(control::all(), cvar_index)?;
    handle.set(tools.hold_control(variable)?);
    count.set(if variable.form() == Form::Text {
        TEXT_LIMIT
    } else {
        1
    });
    Ok(())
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

pub fn t_pvar_get_num<A: Abi>(num_pvar: Out<c_int>) -> Result<()> {
    check_open()?;
    num_pvar.set(performance::all().len());
    Ok(())
}

pub fn t_pvar_get_index<A: Abi>(
    name: Text,
    var_class: c_int,
    pvar_index: Out<c_int>,
) -> Result<()> {
    let all = performance::all();
    let index = index_of(name, all.iter().map(|it| &*it.label.name))?;
    if class_value::<A>(all[index].class) != var_class {
        return Err(Refusal::InvalidName);
    }
    pvar_index.set(index);
    Ok(())
}

pub fn t_pvar_get_info<A: Abi>(
    pvar_index: c_int,
    name: OutText,
    name_len: Option<Out<c_int>>,
    verbosity: Option<Out<c_int>>,
    var_class: Option<Out<c_int>>,
    datatype: Option<Out<CDatatype<A>>>,
    enumtype: Option<Out<usize>>,
    desc: OutText,
    desc_len: Option<Out<c_int>>,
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
    give_text(name, name_len, &variable.label.name)?;
    give_text(desc, desc_len, &variable.label.about)
}

pub fn t_pvar_session_create<A: Abi>(session: Out<usize>) -> Result<()> {
    session.set(tools::lock()?.create_session()?);
    Ok(())
}

pub fn t_pvar_session_free<A: Abi>(session: Out<usize>) -> Result<()> {
    tools::lock()?.free_session(session.get())?;
    session.set(0usize);
    Ok(())
}

pub fn t_pvar_handle_alloc<A: Abi>(
    session: usize,
    pvar_index: c_int,
    _obj_handle: *mut c_void,
    handle: Out<usize>,
    count: Out<c_int>,
) -> Result<()> {
    let mut tools = tools::lock()?;
    let session = tools.session(session)?;
    handle.set(session.hold(at(performance::all(), pvar_index)?)?);
    count.set(1);
    Ok(())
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
