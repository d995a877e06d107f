//! The PMI-1 library that `PMI_DLL_NAME` names, in place of the built-in clients.

use std::ffi::{c_char, c_int};
use std::io::{Write, stderr};

use super::Client;
use super::channel::{escape, escape_within, found, unescape};
use super::ffi::{Arena, Loaded, c_string, call, until_zero};
use crate::{Error, Limits, Pair, Result, Spawn};

/// `PMI_Lookup_name` takes no length, and may fill this many bytes.
pub const MAX_PORT_NAME: usize = 1024;

/// `PMI_keyval_t`.
#[repr(C)]
pub struct KeyValue {
    /// A C string.
    pub key: *const c_char,
    /// A C string.
    pub value: *const c_char,
}

type Text = *const c_char;

/// A library with the PMI-1 C interface.
#[derive(Clone, Copy)]
pub struct Library(Loaded);

impl Library {
    /// Loads the library that `PMI_DLL_NAME` names. If it will not load, prints a warning.
    pub fn named_by_environment() -> Option<Self> {
        let name = std::env::var_os("PMI_DLL_NAME").filter(|name| !name.is_empty())?;
        let warn = |cause| {
            let line = format!("oxmpi: warning: ignoring PMI_DLL_NAME: {cause}\n");
            stderr().write_all(line.as_bytes())
        };
        Loaded::open(&name).map(Self).map_err(warn).ok()
    }

    /// The function `name`, if the library has it.
    ///
    /// # Safety
    /// `F` must be the type of that function.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type.
        unsafe { self.0.function(name) }.ok()
    }

    /// Calls one of the functions that fill in one `int`. A negative one means "unknown".
    fn number(self, name: &str) -> Result<Option<usize>> {
        let mut value = 0;
        // SAFETY: every caller names a function that takes the address of an `int`.
        let code = unsafe {
            self.0
                .function::<unsafe extern "C" fn(&mut c_int) -> c_int>(name)?(&mut value)
        };
        check(name, code).map(|()| value.try_into().ok())
    }

    fn required_number(self, name: &str) -> Result<usize> {
        (self.number(name)?)
            .ok_or_else(|| Error::Protocol(format!("{name} gave a negative number")))
    }

    pub(super) fn init(self) -> Result<impl Client> {
        let spawned = self.number("PMI_Init")? != Some(0);
        let limits = Limits {
            name: self.required_number("PMI_KVS_Get_name_length_max")?,
            key: self.required_number("PMI_KVS_Get_key_length_max")?,
            value: self.required_number("PMI_KVS_Get_value_length_max")?,
        };
        let mut name = vec![0; limits.name + 1];
        // SAFETY: the buffer has the length that is given.
        let code = unsafe {
            call!(self.0, PMI_KVS_Get_my_name(name.as_mut_ptr() => *mut u8, limits.name as c_int => c_int) -> c_int)
        };
        check("PMI_KVS_Get_my_name", code?)?;
        Ok(Session {
            library: self,
            rank: self.required_number("PMI_Get_rank")?,
            size: self.required_number("PMI_Get_size")?,
            spawned,
            limits,
            name: c_string(until_zero(&name))?,
        })
    }
}

fn check(name: &str, code: c_int) -> Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(Error::Refused(format!(
            "{name} of PMI_DLL_NAME's library, with code {code}"
        ))),
    }
}

/// Calls a function of the session's library, and fails unless it reports success.
macro_rules! checked {
    ($session:expr, $name:ident $arguments:tt) => {
        call!($session.library.0, $name $arguments -> c_int).and_then(|code| check(stringify!($name), code))
    };
}

struct Session {
    library: Library,
    rank: usize,
    size: usize,
    spawned: bool,
    limits: Limits,
    name: std::ffi::CString,
}

impl Client for Session {
    fn protocol(&self) -> &'static str {
        "library"
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn spawned(&self) -> bool {
        self.spawned
    }

    fn job_name(&mut self) -> Result<String> {
        Ok(self.name.to_string_lossy().into())
    }

    fn limits(&mut self) -> Result<Limits> {
        Ok(self.limits)
    }

    fn appnum(&mut self) -> Result<Option<usize>> {
        Ok(self.library.number("PMI_Get_appnum").ok().flatten())
    }

    fn universe_size(&mut self) -> Result<Option<usize>> {
        Ok(self.library.number("PMI_Get_universe_size").ok().flatten())
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        let key = c_string(escape_within(key.as_bytes(), self.limits.key)?)?;
        let value = c_string(escape_within(value, self.limits.value)?)?;
        // SAFETY: the arguments are C strings.
        unsafe {
            checked!(self, PMI_KVS_Put(self.name.as_ptr() => Text, key.as_ptr() => Text, value.as_ptr() => Text))
        }
    }

    fn barrier(&mut self) -> Result<()> {
        // SAFETY: the only argument is a C string.
        unsafe {
            checked!(self, PMI_KVS_Commit(self.name.as_ptr() => Text))?;
            checked!(self, PMI_Barrier())
        }
    }

    fn get(&mut self, _owner: Option<usize>, key: &str) -> Result<Option<Vec<u8>>> {
        let key = c_string(escape_within(key.as_bytes(), self.limits.key)?)?;
        let mut value = vec![0; self.limits.value + 1];
        // SAFETY: the first two are C strings, and the buffer has the length that is given.
        let result = unsafe {
            checked!(self, PMI_KVS_Get(
                self.name.as_ptr() => Text,
                key.as_ptr() => Text,
                value.as_mut_ptr() => *mut u8,
                self.limits.value as c_int => c_int,
            ))
        };
        Ok(found(result)?.map(|()| unescape(until_zero(&value))))
    }

    fn publish(&mut self, service: &[u8], port: &[u8]) -> Result<()> {
        let service = c_string(escape(service))?;
        let port = c_string(escape_within(port, MAX_PORT_NAME)?)?;
        // SAFETY: the arguments are C strings.
        unsafe { checked!(self, PMI_Publish_name(service.as_ptr() => Text, port.as_ptr() => Text)) }
    }

    fn unpublish(&mut self, service: &[u8]) -> Result<()> {
        let service = c_string(escape(service))?;
        // SAFETY: the argument is a C string.
        unsafe { checked!(self, PMI_Unpublish_name(service.as_ptr() => Text)) }
    }

    fn lookup(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>> {
        let (service, mut port) = (c_string(escape(service))?, [0; MAX_PORT_NAME]);
        // SAFETY: the first is a C string, and the buffer holds the longest port name.
        let result = unsafe {
            checked!(self, PMI_Lookup_name(service.as_ptr() => Text, port.as_mut_ptr() => *mut u8))
        };
        Ok(found(result)?.map(|()| unescape(until_zero(&port))))
    }

    fn spawn(&mut self, request: &Spawn) -> Result<()> {
        let mut arena = Arena::default();
        let (mut programs, mut args, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        let (mut infos, mut info_sizes) = (Vec::new(), Vec::new());
        let int = |count: usize| {
            c_int::try_from(count).map_err(|_| Error::Invalid(format!("the count {count}")))
        };
        for command in &request.commands {
            programs.push(arena.string(&command.program)?);
            args.push(arena.list(&command.args)?);
            counts.push(int(command.count)?);
            infos.push(key_values(&command.info, &mut arena)?);
            info_sizes.push(int(command.info.len())?);
        }
        let info_lists: Vec<_> = infos.iter().map(|info| info.as_ptr()).collect();
        let preput = key_values(&request.preput, &mut arena)?;
        let (command_count, preput_count) = (int(programs.len())?, int(preput.len())?);
        // Libraries differ on whether they write an error code for each command or for each rank.
        let room = request.commands.iter().map(|it| it.count.max(1)).sum();
        let mut errors = vec![0; room];
        // SAFETY: each array has the length that is given for it, and outlives the call.
        unsafe {
            checked!(self, PMI_Spawn_multiple(
                command_count => c_int,
                programs.as_ptr() => *const Text,
                args.as_ptr() => *const *const Text,
                counts.as_ptr() => *const c_int,
                info_sizes.as_ptr() => *const c_int,
                info_lists.as_ptr() => *const *const KeyValue,
                preput_count => c_int,
                preput.as_ptr() => *const KeyValue,
                errors.as_mut_ptr() => *mut c_int,
            ))
        }
    }

    fn abort(&mut self, status: i32, message: &str) {
        let message = c_string(message).unwrap_or_default();
        // SAFETY: the message is a C string.
        let _ = unsafe { checked!(self, PMI_Abort(status => c_int, message.as_ptr() => Text)) };
    }

    fn finalize(&mut self) -> Result<()> {
        // SAFETY: it takes no argument.
        unsafe { checked!(self, PMI_Finalize()) }
    }
}

fn key_values(pairs: &[Pair], arena: &mut Arena) -> Result<Vec<KeyValue>> {
    let lend = |(key, value): &Pair| {
        Ok(KeyValue {
            key: arena.string(key)?,
            value: arena.string(value)?,
        })
    };
    pairs.iter().map(lend).collect()
}
