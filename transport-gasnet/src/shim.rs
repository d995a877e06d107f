//! The interface of `shim/shim.c`.

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

use oxmpi_transport::Fault;
use oxmpi_transport_tagged::{CallError, Library, functions, installed};

use crate::packet::{Handler, Packet, Rank};

oxmpi_env::settings! {
    /// The file name or path of the GASNet shim, liboxmpi_gasnet.
    GASNET_LIBRARY: Option<String> = "";
}

const FILE: &str = "liboxmpi_gasnet.so";
const INTERFACE: u32 = 1;

#[repr(C)]
pub struct Outcome {
    call: *const c_char,
    error: *const c_char,
}

impl Outcome {
    fn check(self) -> Result<(), CallError> {
        if self.call.is_null() {
            return Ok(());
        }
        // SAFETY: both are constant strings of a library that, once started, is never unloaded.
        let [call, error] = [self.call, self.error].map(|text| unsafe { CStr::from_ptr(text) });
        let call = call.to_str().unwrap_or_default();
        Err(CallError::new(call, error.to_string_lossy()))
    }
}

#[repr(C)]
pub struct Message {
    handler: u32,
    arguments: [u32; 3],
    data: *const u8,
    len: usize,
}

impl From<&Packet> for Message {
    fn from(packet: &Packet) -> Self {
        Self {
            handler: packet.handler as u32,
            arguments: packet.arguments,
            data: packet.payload.as_ptr(),
            len: packet.payload.len(),
        }
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Facts {
    pub rank: Rank,
    pub size: Rank,
    pub max_medium: usize,
}

/// Only the shim makes one, and only for the time of a handler.
#[repr(transparent)]
pub struct Token(*mut c_void);

pub type Receiver = extern "C" fn(Token, &Message);

functions! {
    struct Api {
        fn oxmpi_gasnet_interface() -> u32;
        fn oxmpi_gasnet_is_parallel() -> c_int;
        fn oxmpi_gasnet_is_started() -> c_int;
        fn oxmpi_gasnet_start(receiver: Receiver, facts: *mut Facts) -> Outcome;
        fn oxmpi_gasnet_hosts(hosts: *mut u32) -> Outcome;
        fn oxmpi_gasnet_getenv(name: *const c_char) -> *const c_char;
        fn oxmpi_gasnet_request(node: Rank, message: *const Message) -> Outcome;
        fn oxmpi_gasnet_reply(token: *mut c_void, message: *const Message) -> Outcome;
        fn oxmpi_gasnet_source(token: *mut c_void, source: *mut Rank) -> Outcome;
        fn oxmpi_gasnet_poll() -> Outcome;
        fn oxmpi_gasnet_exit(status: c_int);
        fn oxmpi_gasnet_on_exit(callback: extern "C" fn(c_int));
    }
}

/// Whether the application is linked with the shim, in order to use GASNet itself.
pub fn is_linked() -> bool {
    // SAFETY: the name is a C string, and the address is not used.
    !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"oxmpi_gasnet_interface".as_ptr()) }.is_null()
}

/// A loaded shim. Its unsafe methods must be called from a thread that may call GASNet, outside any
/// handler, and all but [`Self::start`] only after that has succeeded.
pub struct Shim {
    api: Api,
    /// Whether the application has started GASNet.
    pub is_guest: bool,
    /// Whether threads may call GASNet at the same time.
    pub is_parallel: bool,
}

impl Shim {
    pub fn load() -> Result<Self, Fault> {
        let ours = [installed::library(FILE), installed::mock(FILE)];
        let ours = ours.iter().flatten().map(String::as_str);
        let usual: Vec<_> = std::iter::once(FILE).chain(ours).collect();
        let chosen = GASNET_LIBRARY.get()?;
        // SAFETY: a file of that name is our shim. These three functions take nothing and may be
        // called at any time, and the first guarantees the types of the others.
        unsafe {
            let api = Api::load(Library::open(chosen.as_deref(), &usual)?)?;
            if (api.oxmpi_gasnet_interface)() != INTERFACE {
                return Err(format!("{FILE} was built for another release of oxmpi").into());
            }
            Ok(Self {
                is_guest: (api.oxmpi_gasnet_is_started)() != 0,
                is_parallel: (api.oxmpi_gasnet_is_parallel)() != 0,
                api,
            })
        }
    }

    /// Starts GASNet or joins it, with every other node. Handlers may run before it returns.
    pub unsafe fn start(&'static self, receiver: Receiver) -> Result<Facts, CallError> {
        let mut facts = Facts::default();
        // SAFETY: the caller keeps the type's rules.
        unsafe { (self.api.oxmpi_gasnet_start)(receiver, &mut facts) }.check()?;
        Ok(facts)
    }

    pub unsafe fn hosts(&self, facts: Facts) -> Result<Vec<u32>, CallError> {
        let mut hosts = vec![0; facts.size as usize];
        // SAFETY: the caller keeps the type's rules, and there is a place for each node.
        unsafe { (self.api.oxmpi_gasnet_hosts)(hosts.as_mut_ptr()) }.check()?;
        Ok(hosts)
    }

    /// A variable of the environment in which the job was launched.
    pub unsafe fn variable(&self, name: &str) -> Option<OsString> {
        let name = CString::new(name).ok()?;
        // SAFETY: the caller keeps the type's rules.
        let value = unsafe { (self.api.oxmpi_gasnet_getenv)(name.as_ptr()) };
        // SAFETY: it is a C string unless it is null.
        let value = (!value.is_null()).then(|| unsafe { CStr::from_ptr(value) })?;
        Some(OsStr::from_bytes(value.to_bytes()).into())
    }

    /// It may block, and may run handlers.
    pub unsafe fn request(&self, packet: &Packet) -> Result<(), CallError> {
        // SAFETY: the caller keeps the type's rules, and GASNet has copied the payload on return.
        unsafe { (self.api.oxmpi_gasnet_request)(packet.node, &packet.into()) }.check()
    }

    pub unsafe fn poll(&self) -> Result<(), CallError> {
        // SAFETY: the caller keeps the type's rules.
        unsafe { (self.api.oxmpi_gasnet_poll)() }.check()
    }

    /// Ends the whole job.
    pub unsafe fn exit(&self, status: c_int) {
        // SAFETY: the caller keeps the type's rules.
        unsafe { (self.api.oxmpi_gasnet_exit)(status) }
    }

    /// Has `callback` run when this process exits, before GASNet can end the job over that.
    pub unsafe fn on_exit(&self, callback: extern "C" fn(c_int)) {
        // SAFETY: the caller keeps the type's rules.
        unsafe { (self.api.oxmpi_gasnet_on_exit)(callback) }
    }

    /// Copies a handler's message, gives it to `take`, and sends the reply that that returns.
    pub fn handle(
        &self,
        token: Token,
        message: &Message,
        take: impl FnOnce(Packet) -> Option<Packet>,
    ) -> Result<(), CallError> {
        let mut node = 0;
        // SAFETY: a token exists only inside its handler.
        unsafe { (self.api.oxmpi_gasnet_source)(token.0, &mut node) }.check()?;
        let payload = match message.len {
            0 => Vec::new(),
            // SAFETY: the payload lives as long as the handler runs.
            len => unsafe { std::slice::from_raw_parts(message.data, len) }.to_vec(),
        };
        let Some(reply) = take(Packet {
            node,
            handler: Handler::ALL[message.handler as usize],
            arguments: message.arguments,
            payload,
        }) else {
            return Ok(());
        };
        // SAFETY: the token is live, and is consumed by this one reply.
        unsafe { (self.api.oxmpi_gasnet_reply)(token.0, &(&reply).into()) }.check()
    }
}
