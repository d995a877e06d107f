//! Loading MXM, and the objects that a process has one of.

use std::ffi::{CStr, c_ulong};
use std::ptr::{null, null_mut};

use oxmpi_env::process;
use oxmpi_transport::Fault;
use oxmpi_transport_tagged::{CallError, Library, installed};

use crate::ffi::{self, Api, Code, Handle};

oxmpi_env::settings! {
    /// The file name or path of libmxm.
    MXM_LIBRARY: Option<String> = "";
    /// Whether MXM may allocate huge pages.
    MXM_HUGE_PAGES: bool = "0";
}

const FILES: [&str; 2] = ["libmxm.so", "libmxm.so.2"];

/// MXM reads `MXM_OXMPI_NAME` before `MXM_NAME`.
const PREFIX: &CStr = c"OXMPI";

/// The same in every process.
const QUEUE_ID: u16 = 0x8888;

const USUAL_ADDRESS: usize = 512;

/// What MXM's variables are set to unless the user has set them.
fn defaults(has_huge_pages: bool) -> impl Iterator<Item = (&'static str, &'static str)> {
    let always = [
        // We have our own transport within a process and a host.
        ("MXM_TLS", "rc,dc,ud"),
        // Several threads call it, one at a time.
        ("MXM_OXMPI_SINGLE_THREAD", "n"),
        // We do not tell it of memory that the program frees.
        ("MXM_OXMPI_MEM_ON_DEMAND_MAP", "n"),
        // Leave signals to the program.
        ("MXM_ASYNC_MODE", "THREAD"),
        ("MXM_DEBUG_SIGNO", "0"),
    ];
    // Its detection of huge pages fails on some systems.
    let small_pages = (!has_huge_pages).then_some(("MXM_MEM_ALLOC", "mmap,libc,sysv"));
    let no_handlers = std::env::var_os("MXM_ERROR_SIGNALS")
        .is_none()
        .then_some(("MXM_HANDLE_ERRORS", "none"));
    always.into_iter().chain(small_pages).chain(no_handlers)
}

/// Requests are laid out as MXM 3 has them, and its options are read as since 3.1.
fn check_version(version: c_ulong) -> Result<(), Fault> {
    match (version >> 24, version >> 16 & 0xff) {
        (3, 1..) => Ok(()),
        (major, minor) => {
            Err(format!("MXM is version {major}.{minor}, and must be 3.1 or a later 3.x").into())
        }
    }
}

/// Each handle is null until its object has been made, and again once that is gone.
pub struct Context {
    pub api: Api,
    pub handle: Handle,
    pub queue: Handle,
    pub endpoint: Handle,
    pub address: Vec<u8>,
    options: Handle,
    endpoint_options: Handle,
}

impl Context {
    /// An installation's mock is used only if `may_mock`.
    pub fn open(may_mock: bool) -> Result<Self, Fault> {
        let mock = may_mock.then(|| installed::mock(FILES[0])).flatten();
        let usual: Vec<_> = FILES.into_iter().chain(mock.as_deref()).collect();
        let chosen = MXM_LIBRARY.get()?;
        // It reads some as it is loaded.
        for (name, value) in defaults(MXM_HUGE_PAGES.get()?) {
            process::set_default(name, value)?;
        }
        // SAFETY: these are MXM's files, and a test compares the declarations with its header.
        let api = unsafe { Api::load(Library::open(chosen.as_deref(), &usual)?) }?;
        // SAFETY: it takes nothing, in every version.
        check_version(unsafe { (api.mxm_get_version)() })?;
        let mut it = Self {
            api,
            handle: null_mut(),
            queue: null_mut(),
            endpoint: null_mut(),
            address: Vec::new(),
            options: null_mut(),
            endpoint_options: null_mut(),
        };
        let mut second = null_mut();
        // SAFETY: each call is given objects that the calls before it have made.
        unsafe {
            it.options = it.make("mxm_config_read_opts", |new| {
                (it.api.mxm_config_read_opts)(new, &mut second, PREFIX.as_ptr(), null(), 0)
            })?;
            it.endpoint_options = second;
            it.handle = it.make("mxm_init", |new| (it.api.mxm_init)(it.options, new))?;
            it.queue = it.make("mxm_mq_create", |new| {
                (it.api.mxm_mq_create)(it.handle, QUEUE_ID, new)
            })?;
            it.endpoint = it.make("mxm_ep_create", |new| {
                (it.api.mxm_ep_create)(it.handle, second, new)
            })?;
        }
        it.address = it.read_address()?;
        Ok(it)
    }

    fn read_address(&self) -> Result<Vec<u8>, CallError> {
        let (mut address, mut len) = (Vec::new(), USUAL_ADDRESS);
        let mut read = || {
            address.resize(len, 0);
            // SAFETY: the endpoint exists, and the buffer has the length given.
            unsafe { (self.api.mxm_ep_get_address)(self.endpoint, address.as_mut_ptr(), &mut len) }
        };
        let code = match read() {
            ffi::MXM_ERR_BUFFER_TOO_SMALL => read(),
            code => code,
        };
        self.check("mxm_ep_get_address", code)?;
        address.truncate(len);
        Ok(address)
    }

    /// The object that `create` makes with `call`.
    pub fn make(
        &self,
        call: &'static str,
        create: impl FnOnce(*mut Handle) -> Code,
    ) -> Result<Handle, CallError> {
        let mut new = null_mut();
        self.check(call, create(&mut new)).map(|()| new)
    }

    pub fn check(&self, call: &'static str, code: Code) -> Result<(), CallError> {
        if code == ffi::MXM_OK {
            return Ok(());
        }
        // SAFETY: it gives a constant string for any code.
        let words = unsafe { CStr::from_ptr((self.api.mxm_error_string)(code)) };
        Err(CallError::new(call, words.to_string_lossy()))
    }

    /// For the calls whose "no progress" is no failure.
    pub fn check_progress(&self, call: &'static str, code: Code) -> Result<(), CallError> {
        match code {
            ffi::MXM_ERR_NO_PROGRESS => Ok(()),
            _ => self.check(call, code),
        }
    }

    /// Releases the objects, newest first. MXM uses no request or buffer afterwards.
    pub fn close(&mut self) {
        for (object, release) in [
            (&mut self.endpoint, self.api.mxm_ep_destroy),
            (&mut self.queue, self.api.mxm_mq_destroy),
            (&mut self.handle, self.api.mxm_cleanup),
            (&mut self.endpoint_options, self.api.mxm_config_free_ep_opts),
            (&mut self.options, self.api.mxm_config_free_context_opts),
        ] {
            if !object.is_null() {
                // SAFETY: it exists, and what was made from it is gone.
                unsafe { release(std::mem::replace(object, null_mut())) };
            }
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.close();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_versions_with_the_known_layout_pass() {
        let check = |major: c_ulong, minor: c_ulong| check_version(major << 24 | minor << 16);
        assert!(check(3, 1).is_ok() && check(3, 7).is_ok());
        assert!(check(3, 0).is_err() && check(4, 1).is_err());
        assert_eq!(
            check(2, 1).unwrap_err().to_string(),
            "MXM is version 2.1, and must be 3.1 or a later 3.x"
        );
    }

    #[test]
    fn huge_pages_leave_the_allocator_to_mxm() {
        let allocator =
            |has_huge_pages| defaults(has_huge_pages).find(|it| it.0 == "MXM_MEM_ALLOC");
        assert_eq!(allocator(false).unwrap().1, "mmap,libc,sysv");
        assert_eq!(allocator(true), None);
    }
}
