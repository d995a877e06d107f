//! Data representations: how values are encoded in a file (MPI 5.0, section 15.5).

mod foreign;
mod image;

use std::collections::BTreeMap;
use std::sync::Arc;

use oxmpi_runtime::datatype::Datatype;
use oxmpi_runtime::layout::Layout;
use oxmpi_runtime::{Handle, Result, ensure, error};
use oxmpi_sys::mutex::Mutex;

use crate::Direction;
use foreign::Foreign;
pub use image::Image;

/// A representation of the user's. No lock is held during these calls.
pub trait Conversion: Send + Sync {
    /// The bytes that a predefined datatype takes in the file.
    fn extent(&self, datatype: Handle<Datatype>) -> Result<usize>;
    /// Whether it converts in this direction. If not, the bytes move as they are.
    fn converts(&self, direction: Direction) -> bool;
    /// Fills the user's memory from the batch's bytes on a read, and the other way on a write.
    fn convert(&self, direction: Direction, batch: Batch) -> Result<()>;
}

/// Some predefined items of an access.
pub struct Batch<'a> {
    /// The start of the user's whole buffer.
    pub memory: *mut u8,
    /// The datatype that is repeated there.
    pub datatype: Handle<Datatype>,
    /// How many items come before these.
    pub position: usize,
    /// How many these are. It fits in an `i32`.
    pub items: usize,
    /// The items as the file has them.
    pub bytes: &'a mut [u8],
}

#[derive(Clone)]
enum Encoding {
    Native,
    External32,
    User(Arc<dyn Conversion>),
}

const BUILT_IN: [(&str, Encoding); 3] = [
    ("native", Encoding::Native),
    ("internal", Encoding::Native),
    ("external32", Encoding::External32),
];

static REGISTERED: Mutex<BTreeMap<Box<[u8]>, Encoding>> = Mutex::new(BTreeMap::new());

/// MPICH takes its own names in capitals too.
fn built_in(name: &[u8]) -> Option<Encoding> {
    let is_it = |(own, _): &(&str, _)| own.as_bytes().eq_ignore_ascii_case(name);
    Some(BUILT_IN.into_iter().find(is_it)?.1)
}

/// Lets this process's views name a representation of the user's.
pub fn register(name: &[u8], conversion: Arc<dyn Conversion>) -> Result<()> {
    let mut registered = REGISTERED.lock();
    ensure!(
        built_in(name).is_none() && !registered.contains_key(name),
        DupDatarep,
        "there is already a data representation called \"{}\"",
        name.escape_ascii()
    );
    registered.insert(name.into(), Encoding::User(conversion));
    Ok(())
}

pub struct Representation {
    name: Box<[u8]>,
    encoding: Encoding,
}

impl Representation {
    pub fn named(name: &[u8]) -> Result<Self> {
        let encoding = built_in(name).or_else(|| REGISTERED.lock().get(name).cloned());
        let encoding = encoding.ok_or_else(|| {
            error!(
                UnsupportedDatarep,
                "there is no data representation called \"{}\"",
                name.escape_ascii()
            )
        })?;
        let name = name.into();
        Ok(Self { name, encoding })
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn is_native(&self) -> bool {
        matches!(self.encoding, Encoding::Native)
    }

    pub fn is_users(&self) -> bool {
        matches!(self.encoding, Encoding::User(_))
    }

    /// Where the bytes of `datatype` lie in the file.
    pub fn layout(&self, datatype: Handle<Datatype>) -> Result<Layout> {
        if self.is_native() {
            datatype.with(|datatype| datatype.layout().clone())
        } else {
            Ok(self.foreign(datatype)?.layout.clone())
        }
    }

    fn foreign(&self, datatype: Handle<Datatype>) -> Result<Arc<Foreign>> {
        Foreign::of(datatype, &|predefined| match &self.encoding {
            Encoding::Native => predefined.with(|datatype| datatype.layout().size()),
            Encoding::External32 => predefined.with(|datatype| datatype.layout().external_size()),
            Encoding::User(conversion) => conversion.extent(predefined),
        })
    }
}
