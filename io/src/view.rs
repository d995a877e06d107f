//! What a rank sees of a file (MPI 5.0, section 15.3).

use std::ops::Range;
use std::sync::Arc;

use oxmpi_runtime::datatype::{Contents, Datatype, Named, Recipe};
use oxmpi_runtime::{Handle, Result, ensure, error};

use crate::Mode;
use crate::representation::Representation;
use crate::tiling::{self, Tiling};

/// Where a view starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Displacement {
    /// This many bytes into the file.
    Bytes(i64),
    /// At the shared pointer, as a sequential file's must.
    Current,
}

/// The arguments of a new view.
#[derive(Clone, Copy)]
pub struct ViewRequest<'a> {
    /// Where it starts.
    pub displacement: Displacement,
    /// The unit of its offsets.
    pub etype: Handle<Datatype>,
    /// The pattern that it repeats.
    pub filetype: Handle<Datatype>,
    /// The name of its data representation.
    pub representation: &'a [u8],
}

impl ViewRequest<'_> {
    /// The view that a file starts with.
    pub(crate) const BYTES: Self = Self {
        displacement: Displacement::Bytes(0),
        etype: Named::Byte.handle(),
        filetype: Named::Byte.handle(),
        representation: b"native",
    };
}

/// Keeps a datatype that the user may free, by holding the contents of a duplicate of it.
struct Kept(Arc<Contents>);

impl Kept {
    fn new(name: &str, datatype: Handle<Datatype>) -> Result<Self> {
        let is_committed = datatype.with(|datatype| datatype.is_committed())?;
        ensure!(is_committed, Type, "the {name} has not been committed");
        let duplicate = Datatype::create(Recipe::Dup, &[datatype], false)?;
        let contents = duplicate.with(|duplicate| duplicate.contents())?;
        Datatype::free(duplicate)?;
        Ok(Self(contents.expect("a duplicate is derived")))
    }

    fn copy(&self) -> Result<Handle<Datatype>> {
        Ok(self.0.parts()?[0])
    }
}

/// A rank's view. It never changes: a file gets a new one.
pub struct View {
    pub(crate) tiling: Tiling,
    pub(crate) representation: Representation,
    /// The bytes that an etype takes in the file.
    pub(crate) unit: usize,
    etype: Kept,
    filetype: Kept,
}

impl View {
    /// `displacement` stands in for the request's, which may be relative.
    pub(crate) fn new(request: ViewRequest, displacement: u64, mode: Mode) -> Result<Self> {
        let etype = Kept::new("etype", request.etype)?;
        let filetype = Kept::new("filetype", request.filetype)?;
        let representation = Representation::named(request.representation)?;
        let unit = representation.layout(request.etype)?;
        let tile = representation.layout(request.filetype)?;
        tiling::check_etype(&unit, mode.may_write())?;
        let (unit, size) = (unit.size(), tile.size());
        ensure!(
            size.is_multiple_of(unit),
            Arg,
            "the filetype has {size} bytes, which is not a multiple of the etype's {unit}"
        );
        Ok(Self {
            tiling: Tiling::new(displacement, tile, mode.may_write())?,
            representation,
            unit,
            etype,
            filetype,
        })
    }

    /// Where it starts, in bytes.
    pub fn displacement(&self) -> u64 {
        self.tiling.displacement()
    }

    /// Its etype: a predefined one as itself, a derived one as a new copy to be freed.
    pub fn etype(&self) -> Result<Handle<Datatype>> {
        self.etype.copy()
    }

    /// Its filetype, in the same way.
    pub fn filetype(&self) -> Result<Handle<Datatype>> {
        self.filetype.copy()
    }

    /// The name of its data representation.
    pub fn representation(&self) -> &[u8] {
        self.representation.name()
    }

    /// The extent that `datatype` has in the file.
    pub fn extent_of(&self, datatype: Handle<Datatype>) -> Result<isize> {
        Ok(self.representation.layout(datatype)?.extent())
    }

    /// Where in the file the etype at `offset` starts.
    pub fn byte_offset(&self, offset: i64) -> Result<u64> {
        let byte = self.stream(not_negative("offset", offset)?, 1)?;
        if self.tiling.is_empty() {
            return Ok(self.displacement());
        }
        self.tiling.reach(byte.clone())?;
        Ok(self.tiling.place(byte.start))
    }

    /// The `len` bytes of the stream that start at the etype at `offset`.
    pub(crate) fn stream(&self, offset: u64, len: usize) -> Result<Range<usize>> {
        let start = (offset as usize).checked_mul(self.unit);
        let stream = start.and_then(|start| Some(start..start.checked_add(len)?));
        stream.ok_or_else(|| {
            error!(
                Arg,
                "the offset is {offset}, which is past the end of the largest possible file"
            )
        })
    }

    /// The offset of the first etype that starts beyond a file of `size` bytes.
    pub(crate) fn end(&self, size: u64) -> u64 {
        self.tiling.len_within(size).div_ceil(self.unit) as u64
    }
}

pub fn not_negative(name: &str, value: i64) -> Result<u64> {
    u64::try_from(value).map_err(|_| error!(Arg, "the {name} is {value}, which is negative"))
}
