//! The users' procedures that C cannot call as they are: generalized requests and data
//! representations. Operations and error handlers have the same arguments in both languages.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::procedures::{c, null_conversions};
use crate::text::{Input, Length};
use crate::{Address, Int, SUCCESS, finish};

/// A procedure's `extra_state`. It is copied, since the program's may be a temporary. Programs
/// written for MPICH also expect an assignment to reach their variable.
struct State {
    value: AtomicI64,
    variable: Address,
}

impl State {
    unsafe fn new(variable: Address) -> Self {
        // SAFETY: the program's argument.
        let value = unsafe { *variable }.into();
        Self { value, variable }
    }

    /// Calls a procedure with the state and a variable for its error code, and gives that code.
    unsafe fn call(&self, procedure: impl FnOnce(Address, Int)) -> c_int {
        let old = self.value.load(Relaxed);
        let (mut new, mut code) = (old, SUCCESS);
        procedure(&mut new, &mut code);
        if new != old {
            self.value.store(new, Relaxed);
            // SAFETY: a program that assigns to the state has kept its variable.
            unsafe { *self.variable = new };
        }
        code
    }
}

type Query = unsafe extern "C-unwind" fn(Address, Int, Int);
type Free = unsafe extern "C-unwind" fn(Address, Int);
type Cancel = unsafe extern "C-unwind" fn(Address, Int, Int);

struct Generalized {
    query: Query,
    free: Free,
    cancel: Cancel,
    state: State,
}

unsafe extern "C-unwind" fn query(request: &Generalized, status: Int) -> c_int {
    // SAFETY: the program gave the procedure for this use.
    unsafe { (request.state).call(|state, code| (request.query)(state, status, code)) }
}

/// No procedure is called after this one.
unsafe extern "C-unwind" fn free(request: Box<Generalized>) -> c_int {
    // SAFETY: the program gave the procedure for this use.
    unsafe { (request.state).call(|state, code| (request.free)(state, code)) }
}

unsafe extern "C-unwind" fn cancel(request: &Generalized, mut is_complete: c_int) -> c_int {
    // SAFETY: the program gave the procedure for this use.
    unsafe { (request.state).call(|state, code| (request.cancel)(state, &mut is_complete, code)) }
}

pub unsafe extern "C-unwind" fn grequest_start(
    query_fn: Query,
    free_fn: Free,
    cancel_fn: Cancel,
    extra_state: Address,
    request: Int,
    ierror: Int,
) {
    // SAFETY: the program's arguments. The box is the request's only if C makes one.
    unsafe {
        let procedures = Box::into_raw(Box::new(Generalized {
            query: query_fn,
            free: free_fn,
            cancel: cancel_fn,
            state: State::new(extra_state),
        }));
        let code = c::MPI_Grequest_start(
            query as _,
            free as _,
            cancel as _,
            procedures.cast(),
            request,
        );
        if code != SUCCESS {
            drop(Box::from_raw(procedures));
        }
        finish(ierror, code);
    }
}

/// A conversion procedure, whose count has the type `N`.
type Convert<N> =
    unsafe extern "C-unwind" fn(*mut c_void, Int, *mut N, *mut c_void, *mut i64, Address, Int);
type Extent = unsafe extern "C-unwind" fn(Int, Address, Address, Int);
type Register = unsafe extern "C-unwind" fn(
    *mut c_char,
    *mut c_void,
    *mut c_void,
    *mut c_void,
    *mut c_void,
) -> c_int;

struct Representation<N> {
    /// For reading, and for writing.
    conversions: [Convert<N>; 2],
    extent: Extent,
    state: State,
}

unsafe extern "C-unwind" fn convert<N, const WHICH: usize>(
    memory: *mut c_void,
    mut datatype: c_int,
    mut count: N,
    file: *mut c_void,
    mut position: i64,
    representation: &Representation<N>,
) -> c_int {
    let convert = representation.conversions[WHICH];
    // SAFETY: the program gave the procedure for this use.
    unsafe {
        (representation.state).call(|state, code| {
            convert(
                memory,
                &mut datatype,
                &mut count,
                file,
                &mut position,
                state,
                code,
            );
        })
    }
}

unsafe extern "C-unwind" fn extent<N>(
    mut datatype: c_int,
    extent: Address,
    representation: &Representation<N>,
) -> c_int {
    let measure = representation.extent;
    // SAFETY: the program gave the procedure for this use.
    unsafe {
        (representation.state).call(|state, code| measure(&mut datatype, extent, state, code))
    }
}

impl<N> Representation<N> {
    unsafe fn register(self, name: Input, register: Register) -> c_int {
        let unless_null = |which: usize, adapter: *mut c_void| {
            let is_null = null_conversions().contains(&(self.conversions[which] as *mut c_void));
            if is_null { null_mut() } else { adapter }
        };
        let read = unless_null(0, convert::<N, 0> as _);
        let write = unless_null(1, convert::<N, 1> as _);
        let state = Box::into_raw(Box::new(self));
        // SAFETY: the adapters take this state. A registered one is never given back.
        unsafe {
            let code = register(name.pointer(), read, write, extent::<N> as _, state.cast());
            if code != SUCCESS {
                drop(Box::from_raw(state));
            }
            code
        }
    }
}

macro_rules! registrations {
    ($($name:ident: $count:ty = $function:ident;)+) => {
        $(pub unsafe extern "C-unwind" fn $name(
            datarep: *mut c_char,
            read: Convert<$count>,
            write: Convert<$count>,
            extent: Extent,
            extra_state: Address,
            ierror: Int,
            length: Length,
        ) {
            // SAFETY: the program's arguments.
            unsafe {
                let state = State::new(extra_state);
                let representation = Representation { conversions: [read, write], extent, state };
                finish(ierror, representation.register(Input::trimmed(datarep, length), c::$function));
            }
        })+
    };
}

registrations! {
    register_datarep: c_int = MPI_Register_datarep;
    register_datarep_c: i64 = MPI_Register_datarep_c;
}
