//! The installed `libmpi.so.12`, so that `check` and `info` try what programs really get.
//!
//! The constants and signatures are those of MPICH's ABI.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use libloading::Library;

const BYTE: c_int = 0x4c00_010d;
const WORLD: c_int = 0x4400_0000;
const LONG_LONG: c_int = 0x4c00_0809;
const SUM: c_int = 0x5800_0003;
const INFO_NULL: c_int = 0x1c00_0000;
const TYPE_SHARED: c_int = 1;
const ANY_TAG: c_int = -1;
/// At least `MPI_MAX_PROCESSOR_NAME`.
const MAX_NAME: usize = 256;

/// The prefix of the performance variables that count each transport's bytes.
const BYTES_SENT: &str = "bytes_sent_";

/// Set by [`Mpi::init`].
static LIBRARY: OnceLock<Library> = OnceLock::new();

/// Calls a function of the library, each argument with its C type, and checks the code.
macro_rules! call {
    ($name:ident($($value:expr => $type:ty),* $(,)?)) => {{
        type Function = unsafe extern "C" fn($($type),*) -> c_int;
        // Looked up once, because that takes longer than a message.
        static FUNCTION: OnceLock<Option<Function>> = OnceLock::new();
        let name = stringify!($name);
        // SAFETY: the types are the header's, and the library is never unloaded.
        let function = FUNCTION.get_or_init(|| Some(*unsafe { LIBRARY.get()?.get(name.as_bytes()) }.ok()?));
        let function = function.with_context(|| format!("the MPI library has no {name}"))?;
        // SAFETY: each caller's pointers cover what its counts say.
        let code = unsafe { function($($value),*) };
        ensure!(code == 0, "{name} returned {code}");
    }};
}

/// A process in which MPI runs.
pub struct Mpi {
    session: *mut c_void,
    /// Each transport's name, and the handle of its count.
    counters: Vec<(String, *mut c_void)>,
}

/// A communicator, and this process's place in it.
pub struct Comm {
    handle: c_int,
    pub rank: usize,
    pub size: usize,
}

fn text(bytes: &[u8]) -> Result<String> {
    Ok(CStr::from_bytes_until_nul(bytes)?.to_string_lossy().into())
}

impl Mpi {
    pub fn init() -> Result<Self> {
        let folder = crate::prefix()?.join("lib");
        let path = folder.join(oxmpi_swap::Ours::Mpich.file());
        // SAFETY: it is our own library, which does nothing when it is loaded.
        let library = unsafe { Library::new(&path) }.context("cannot load the MPI library")?;
        LIBRARY.get_or_init(|| library);
        call!(MPI_Init(null() => *const c_void, null() => *const c_void));

        let (mut session, mut count, mut counters) = (null_mut(), 0, Vec::new());
        call!(MPI_T_init_thread(0 => c_int, &mut 0 => &mut c_int));
        call!(MPI_T_pvar_session_create(&mut session => &mut *mut c_void));
        call!(MPI_T_pvar_get_num(&mut count => &mut c_int));
        for index in 0..count {
            let (mut name, mut handle) = ([0u8; MAX_NAME], null_mut());
            type Unwanted = Option<&'static c_int>;
            call!(MPI_T_pvar_get_info(
                index => c_int, name.as_mut_ptr() => *mut u8, &mut (MAX_NAME as c_int) => &mut c_int,
                None => Unwanted, None => Unwanted, None => Unwanted, None => Unwanted, None => Unwanted,
                None => Unwanted, None => Unwanted, None => Unwanted, None => Unwanted, None => Unwanted,
            ));
            if let Some(transport) = text(&name)?.strip_prefix(BYTES_SENT) {
                call!(MPI_T_pvar_handle_alloc(
                    session => *mut c_void, index => c_int, null() => *const c_void,
                    &mut handle => &mut *mut c_void, &mut 0 => &mut c_int,
                ));
                call!(MPI_T_pvar_start(session => *mut c_void, handle => *mut c_void));
                counters.push((transport.to_owned(), handle));
            }
        }
        Ok(Self { session, counters })
    }

    pub fn finalize(self) -> Result<()> {
        call!(MPI_T_finalize());
        call!(MPI_Finalize());
        Ok(())
    }

    pub fn world(&self) -> Result<Comm> {
        Comm::new(WORLD)
    }

    pub fn host_name(&self) -> Result<String> {
        let mut name = [0u8; MAX_NAME];
        call!(MPI_Get_processor_name(name.as_mut_ptr() => *mut u8, &mut 0 => &mut c_int));
        text(&name)
    }

    /// Each transport, and the bytes that this process has sent by it.
    pub fn traffic(&self) -> Result<Vec<(&str, u64)>> {
        let mut traffic = Vec::new();
        for (transport, handle) in &self.counters {
            let mut bytes = 0;
            call!(MPI_T_pvar_read(
                self.session => *mut c_void, *handle => *mut c_void, &mut bytes => &mut u64,
            ));
            traffic.push((transport.as_str(), bytes));
        }
        Ok(traffic)
    }

    /// Joins the process at the other end of the socket `descriptor`, and disconnects again.
    pub fn visit(&self, descriptor: c_int) -> Result<()> {
        let mut both = 0;
        call!(MPI_Comm_join(descriptor => c_int, &mut both => &mut c_int));
        call!(MPI_Comm_disconnect(&mut both => &mut c_int));
        Ok(())
    }
}

impl Comm {
    fn new(handle: c_int) -> Result<Self> {
        let (mut rank, mut size) = (0, 0);
        call!(MPI_Comm_rank(handle => c_int, &mut rank => &mut c_int));
        call!(MPI_Comm_size(handle => c_int, &mut size => &mut c_int));
        Ok(Self {
            handle,
            rank: rank as usize,
            size: size as usize,
        })
    }

    /// The ranks that share memory with this one.
    pub fn split_by_host(&self) -> Result<Self> {
        let mut part = 0;
        call!(MPI_Comm_split_type(
            self.handle => c_int, TYPE_SHARED => c_int, 0 => c_int, INFO_NULL => c_int, &mut part => &mut c_int,
        ));
        Self::new(part)
    }

    /// The ranks that give the same `side`.
    pub fn split(&self, side: bool) -> Result<Self> {
        let mut part = 0;
        call!(MPI_Comm_split(
            self.handle => c_int, side.into() => c_int, 0 => c_int, &mut part => &mut c_int,
        ));
        Self::new(part)
    }

    /// The tag is the length, so that the receiver needs no second call.
    pub fn send(&self, bytes: &[u8], to: usize) -> Result<()> {
        let length = c_int::try_from(bytes.len())?;
        call!(MPI_Send(
            bytes.as_ptr() => *const u8, length => c_int, BYTE => c_int,
            to as c_int => c_int, length => c_int, self.handle => c_int,
        ));
        Ok(())
    }

    /// Returns the length.
    pub fn receive(&self, room: &mut [u8], from: usize) -> Result<usize> {
        let (length, mut status) = (c_int::try_from(room.len())?, [0; 5]);
        call!(MPI_Recv(
            room.as_mut_ptr() => *mut u8, length => c_int, BYTE => c_int,
            from as c_int => c_int, ANY_TAG => c_int, self.handle => c_int, &mut status => &mut [c_int; 5],
        ));
        let [_, _, _source, tag, _error] = status;
        Ok(tag as usize)
    }

    pub fn sum(&self, own: i64) -> Result<i64> {
        let mut sum = 0;
        call!(MPI_Allreduce(
            &own => &i64, &mut sum => &mut i64, 1 => c_int, LONG_LONG => c_int, SUM => c_int, self.handle => c_int,
        ));
        Ok(sum)
    }
}
