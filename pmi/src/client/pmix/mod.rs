//! The PMIx client. Its wire protocol is private, so this calls libpmix, loaded at run time.
//!
//! PMIx finds a value reliably only by its owner, and only by waiting for it. So at each barrier
//! every rank stores one batch of what it has put, and readers fetch the batches that they lack.

mod types;

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::ptr::{null, null_mut};

use super::channel::{escape, unescape};
use super::ffi::{Arena, Loaded, c_string, call, until_zero};
use super::{Client, hosts_from};
use crate::{Error, Result, Spawn};
use types::{App, Content, GLOBAL, Info, Proc, Published, Value, WILDCARD};

oxmpi_env::settings! {
    /// The file name or path of libpmix.
    PMIX_LIBRARY: Option<String> = "";
}

const LIBRARY: &str = "libpmix.so.2";

const NOT_FOUND: c_int = -46;

/// How many seconds a batch may take to come from another host.
const BATCH_TIMEOUT: c_int = 120;

/// The hints of a spawn that PMIx has a key for.
const HINTS: [(&str, &str); 3] = [
    ("host", "pmix.host"),
    ("hosts", "pmix.host"),
    ("hostfile", "pmix.hostfile"),
];

type Text = *const c_char;

pub(super) struct Pmix {
    library: Loaded,
    me: Proc,
    size: usize,
    spawned: bool,
    /// Escaped keys and values, with a space before each, that were put since the last barrier.
    batch: String,
    barriers: usize,
    /// How many of each rank's batches have been fetched.
    fetched: BTreeMap<usize, usize>,
    fetched_from_all: usize,
    /// Each value, with the number of its batch.
    values: BTreeMap<String, (usize, Vec<u8>)>,
}

/// Calls a function of libpmix, and fails unless it reports success.
macro_rules! checked {
    ($pmix:expr, $name:ident $arguments:tt) => {
        call!($pmix.library, $name $arguments -> c_int).and_then(|code| check(stringify!($name), code))
    };
}

fn check(name: &str, code: c_int) -> Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(Error::Refused(format!("{name}, with PMIx status {code}"))),
    }
}

/// PMIx cannot fill a new job's key-value space, so such values travel as variables.
fn preput_variable(key: &str) -> String {
    format!("PMI_PREPUT_{}", hex::encode(key))
}

fn batch_key(number: usize) -> String {
    format!("oxmpi.batch.{number}")
}

impl Pmix {
    pub fn init() -> Result<Self> {
        let name = PMIX_LIBRARY.get()?.unwrap_or(LIBRARY.into());
        let library = Loaded::open(name.as_ref()).map_err(|cause| {
            let setting = PMIX_LIBRARY.name;
            Error::Unreachable(format!(
                "it speaks PMIx, but {cause}; install libpmix or set {setting}"
            ))
        })?;
        let mut pmix = Self {
            library,
            me: Proc::EMPTY,
            size: 0,
            spawned: false,
            batch: String::new(),
            barriers: 0,
            fetched: BTreeMap::new(),
            fetched_from_all: 0,
            values: BTreeMap::new(),
        };
        // SAFETY: `me` is valid for the write, and there are no directives.
        unsafe {
            checked!(pmix, PMIx_Init(&mut pmix.me => &mut Proc, null() => *const Info, 0 => usize))
        }
        .map_err(|error| Error::Unreachable(error.to_string()))?;
        let size = pmix.number(WILDCARD, "pmix.job.size")?;
        pmix.size = size.ok_or_else(|| Error::Unreachable("PMIx gives no job size".into()))?;
        pmix.spawned = pmix
            .number(WILDCARD, "pmix.spawned")?
            .is_some_and(|flag| flag != 0)
            || pmix.optional(pmix.me.rank, "pmix.parent")?.is_some();
        Ok(pmix)
    }

    fn fetch(&self, rank: u32, key: &str, manner: Info) -> Result<Option<Content>> {
        let (owner, key) = (Proc { rank, ..self.me }, types::key(key)?);
        let mut value = null_mut();
        // SAFETY: the inputs are valid, and on success `value` is a new value from `malloc`.
        unsafe {
            let code = call!(self.library, PMIx_Get(
                &owner => &Proc,
                key.as_ptr() => *const u8,
                &manner => &Info,
                1 => usize,
                &mut value => &mut *mut Value,
            ) -> c_int)?;
            if code == NOT_FOUND || (code == 0 && value.is_null()) {
                return Ok(None);
            }
            check("PMIx_Get", code)?;
            let content = self.consume(&mut *value);
            libc::free(value.cast());
            Ok(Some(content))
        }
    }

    /// Copies a value's content and frees it.
    ///
    /// # Safety
    /// The library must have filled in `value`.
    unsafe fn consume(&self, value: &mut Value) -> Content {
        // SAFETY: the caller vouches for the value, which is not read after it is freed.
        unsafe {
            let content = value.content();
            // Before PMIx 4.2 this function was a macro, so with those versions a few bytes leak.
            let _ = call!(self.library, PMIx_Value_destruct(value => &mut Value) -> ());
            content
        }
    }

    /// A fact that the launcher gave at the start, if it did.
    fn optional(&self, rank: u32, key: &str) -> Result<Option<Content>> {
        self.fetch(rank, key, Info::new("pmix.optional", Value::yes())?)
    }

    fn fetch_batches(&mut self, rank: usize) -> Result<()> {
        for number in self.fetched.get(&rank).copied().unwrap_or(0)..self.barriers {
            let timeout = Info::new("pmix.timeout", Value::int(BATCH_TIMEOUT))?;
            let batch = self
                .fetch(rank as u32, &batch_key(number), timeout)?
                .and_then(text);
            let batch =
                batch.ok_or_else(|| Error::Protocol(format!("rank {rank} stored nothing")))?;
            let mut words = batch.split(|&byte| byte == b' ').skip(1).map(unescape);
            while let (Some(key), Some(value)) = (words.next(), words.next()) {
                self.keep(&String::from_utf8_lossy(&key), number, value);
            }
        }
        self.fetched.insert(rank, self.barriers);
        Ok(())
    }

    /// Batches are fetched in any order, but the latest value of a key wins.
    fn keep(&mut self, key: &str, batch: usize, value: Vec<u8>) {
        if self
            .values
            .get(key)
            .is_none_or(|&(known, _)| known <= batch)
        {
            self.values.insert(key.into(), (batch, value));
        }
    }

    fn number(&self, rank: u32, key: &str) -> Result<Option<usize>> {
        Ok(match self.optional(rank, key)? {
            Some(Content::Number(number)) => number.try_into().ok(),
            _ => None,
        })
    }
}

fn text(content: Content) -> Option<Vec<u8>> {
    match content {
        Content::Text(bytes) => Some(bytes),
        _ => None,
    }
}

impl Client for Pmix {
    fn protocol(&self) -> &'static str {
        "pmix"
    }

    fn rank(&self) -> usize {
        self.me.rank as usize
    }

    fn size(&self) -> usize {
        self.size
    }

    fn spawned(&self) -> bool {
        self.spawned
    }

    fn job_name(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(until_zero(&self.me.namespace)).into())
    }

    fn appnum(&mut self) -> Result<Option<usize>> {
        self.number(self.me.rank, "pmix.appnum")
    }

    fn universe_size(&mut self) -> Result<Option<usize>> {
        self.number(WILDCARD, "pmix.univ.size")
    }

    fn hosts(&mut self) -> Result<Option<Vec<u32>>> {
        // Servers know other hosts' ranks only in part, and every rank must get the same answer.
        if self.number(WILDCARD, "pmix.local.size")? == Some(self.size) {
            return Ok(Some(vec![0; self.size]));
        }
        let mapping = self.optional(WILDCARD, "pmix.anlmap")?.and_then(text);
        Ok(hosts_from(mapping, self.size))
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        self.batch
            .extend([" ", &escape(key.as_bytes()), " ", &escape(value)]);
        self.keep(key, self.barriers, value.into());
        Ok(())
    }

    fn barrier(&mut self) -> Result<()> {
        let key = types::key(&batch_key(self.barriers))?;
        // The first word keeps the string from being empty.
        let batch = c_string(format!("batch{}", std::mem::take(&mut self.batch)))?;
        let value = Value::string(batch.as_ptr());
        let everyone = Proc {
            rank: WILDCARD,
            ..self.me
        };
        let collect = Info::new("pmix.collect", Value::yes())?;
        self.barriers += 1;
        // SAFETY: the library copies the key and the value, and each array has its one element.
        unsafe {
            checked!(self, PMIx_Put(GLOBAL => u8, key.as_ptr() => *const u8, &value => &Value))?;
            checked!(self, PMIx_Commit())?;
            checked!(self, PMIx_Fence(&everyone => &Proc, 1 => usize, &collect => &Info, 1 => usize))
        }
    }

    fn get(&mut self, owner: Option<usize>, key: &str) -> Result<Option<Vec<u8>>> {
        match owner.filter(|&rank| rank < self.size) {
            Some(rank) => self.fetch_batches(rank)?,
            None if self.fetched_from_all == self.barriers => {}
            None => {
                (0..self.size).try_for_each(|rank| self.fetch_batches(rank))?;
                self.fetched_from_all = self.barriers;
            }
        }
        let stored = self.values.get(key).map(|(_, value)| value.clone());
        let preput = || std::env::var_os(preput_variable(key)).filter(|_| self.spawned);
        Ok(stored.or_else(|| preput().map(OsStringExt::into_vec)))
    }

    fn publish(&mut self, service: &[u8], port: &[u8]) -> Result<()> {
        let port = c_string(port)?;
        let entry = Info::new(&escape(service), Value::string(port.as_ptr()))?;
        // SAFETY: the array has the one element that is announced.
        unsafe { checked!(self, PMIx_Publish(&entry => &Info, 1 => usize)) }
    }

    fn unpublish(&mut self, service: &[u8]) -> Result<()> {
        let mut arena = Arena::default();
        let keys = arena.list([escape(service)])?;
        // SAFETY: the list ends in a null pointer, and there are no directives.
        unsafe {
            checked!(self, PMIx_Unpublish(keys => *const Text, null() => *const Info, 0 => usize))
        }
    }

    fn lookup(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>> {
        let key = types::key(&escape(service))?;
        let mut entry = Published {
            owner: Proc::EMPTY,
            key,
            value: Value::EMPTY,
        };
        // SAFETY: the array has the one element that is announced, which success fills in.
        unsafe {
            match call!(self.library, PMIx_Lookup(
                &mut entry => &mut Published,
                1 => usize,
                null() => *const Info,
                0 => usize,
            ) -> c_int)?
            {
                NOT_FOUND => Ok(None),
                code => check("PMIx_Lookup", code).map(|()| text(self.consume(&mut entry.value))),
            }
        }
    }

    fn spawn(&mut self, request: &Spawn) -> Result<()> {
        let mut arena = Arena::default();
        let variable =
            |(key, value): &crate::Pair| [preput_variable(key).as_bytes(), b"=", value].concat();
        let env = arena.list(request.preput.iter().map(variable))?;
        let here = std::env::current_dir()?.into_os_string().into_vec();
        let (mut apps, mut hints) = (Vec::new(), Vec::new());
        for command in &request.commands {
            let info = |name| Some(&command.info.iter().find(|(key, _)| key == name)?.1);
            let mut own_hints = Vec::new();
            for (name, key) in HINTS {
                if let Some(value) = info(name) {
                    own_hints.push(Info::new(key, Value::string(arena.string(value)?))?);
                }
            }
            apps.push(App {
                program: arena.string(&command.program)?,
                argv: arena.list([&command.program].into_iter().chain(&command.args))?,
                env,
                directory: arena.string(info("wdir").unwrap_or(&here))?,
                count: command.count.try_into().unwrap_or(c_int::MAX),
                info: own_hints.first().map_or(null(), |_| own_hints.as_ptr()),
                info_count: own_hints.len(),
            });
            hints.push(own_hints);
        }
        // Open MPI's launcher would bind them, and refuse once it runs out of cores.
        let unbound = Info::new("pmix.bindto", Value::string(c"none".as_ptr()))?;
        let mut child = Proc::EMPTY;
        // SAFETY: `arena` and `hints` keep what the apps point to, and a namespace has 256 bytes.
        unsafe {
            checked!(self, PMIx_Spawn(
                &unbound => &Info,
                1 => usize,
                apps.as_ptr() => *const App,
                apps.len() => usize,
                child.namespace.as_mut_ptr() => *mut u8,
            ))
        }
    }

    fn abort(&mut self, status: i32, message: &str) {
        let message = c_string(message).unwrap_or_default();
        // SAFETY: the message is a C string, and no processes means the whole job.
        let _ = unsafe {
            checked!(self, PMIx_Abort(status => c_int, message.as_ptr() => Text, null() => *const Proc, 0 => usize))
        };
    }

    fn finalize(&mut self) -> Result<()> {
        // SAFETY: there are no directives.
        unsafe { checked!(self, PMIx_Finalize(null() => *const Info, 0 => usize)) }
    }
}
