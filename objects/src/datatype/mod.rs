//! Datatypes (MPI 5.0 chapter 5).

mod data;
mod fortran;
mod named;
mod recipe;
mod section;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_datatype::{Layout, Primitive};
use oxmpi_process::{ErrorClass, Result, check, ensure};
use oxmpi_sys::mutex::Mutex;

use crate::attribute::Attributes;
use crate::handle::{Reservation, Reserved};
use crate::{Handle, Object};
use recipe::{Origin, Part};

pub use data::Data;
pub use fortran::{Kind, TypeClass};
pub use named::Named;
pub use recipe::{Contents, Recipe, Unit};
pub use section::{Axis, Section, Stage};

/// A layout with the state that MPI keeps beside it. Each has one handle.
pub struct Datatype {
    layout: Layout,
    committed: AtomicBool,
    /// Whether it is committed, and its uses are not being checked.
    is_plain: AtomicBool,
    freed: AtomicBool,
    origin: Origin,
    name: Mutex<Vec<u8>>,
    attributes: Attributes,
    lease: Lease,
    reservation: Reservation,
}

crate::stored!(Datatype);

impl Object for Datatype {
    const KIND: &'static str = "datatype";
    const CLASS: ErrorClass = ErrorClass::Type;
    const PREDEFINED: u32 = Named::ALL.len() as u32;

    fn predefined(index: u32) -> Option<Arc<Self>> {
        let named = Named::of(Handle::from_index(index))?;
        let datatype = Datatype::new(named.layout(), Origin::Named(named), true);
        datatype.set_name(named.name().into());
        Some(Arc::new(datatype))
    }

    fn reservation(&self) -> Option<&Reservation> {
        Some(&self.reservation)
    }
}

/// Keeps a datatype's handle valid after it is freed. A user's operation is given the handle, and
/// may run in a nonblocking reduction that outlasts `MPI_Type_free`.
pub(crate) type Lease = Arc<()>;

/// The handles that were freed under a lease. Later frees end them, so that dropping a lease needs
/// no lock.
static LINGERING: Mutex<VecDeque<Handle<Datatype>>> = Mutex::new(VecDeque::new());

impl Datatype {
    fn new(layout: Layout, origin: Origin, committed: bool) -> Self {
        Self {
            layout,
            committed: committed.into(),
            is_plain: (committed && !check::is_on()).into(),
            freed: false.into(),
            origin,
            name: Mutex::default(),
            attributes: Attributes::default(),
            lease: Lease::default(),
            reservation: Reservation::default(),
        }
    }

    /// Builds a datatype from `parts`: one for each field of a struct, else just one. `is_large`
    /// says that a large-count call asked, which decides how the arguments are given back.
    pub fn create(
        recipe: Recipe,
        parts: &[Handle<Datatype>],
        is_large: bool,
    ) -> Result<Handle<Datatype>> {
        Handle::new(Self::derived(recipe, parts, is_large)?)
    }

    /// As [`create`](Self::create), but committed, and with a handle that nothing else can free.
    pub fn reserve(recipe: Recipe, parts: &[Handle<Datatype>]) -> Result<Reserved<Datatype>> {
        let datatype = Self::derived(recipe, parts, true)?;
        datatype.commit();
        Reserved::new(datatype)
    }

    /// An unsigned integer of 128 bits, for which MPI has no name.
    pub fn reserve_u128() -> Result<Reserved<Datatype>> {
        let signed = Self::derived(Recipe::Dup, &[Named::Integer16.handle()], true)?;
        let layout = Layout::primitive(Primitive::U128);
        Reserved::new(Self::new(layout, signed.origin, true))
    }

    fn derived(recipe: Recipe, parts: &[Handle<Datatype>], is_large: bool) -> Result<Self> {
        let parts = parts.iter().map(|part| part.with(|part| part.as_part()));
        let contents = Contents::new(recipe, parts.collect::<Result<_>>()?, is_large);
        let layout = contents.layout_over(contents.parts.iter().map(|part| part.layout.clone()))?;
        Ok(Self::new(layout, Origin::Derived(contents.into()), false))
    }

    /// A copy with the same commit state, and with the attributes whose keys copy them.
    pub fn duplicate(handle: Handle<Datatype>) -> Result<Handle<Datatype>> {
        let old = handle.get()?;
        let new = Datatype::create(Recipe::Dup, &[handle], false)?;
        let copy = new.get()?;
        if old.is_committed() {
            copy.commit();
        }
        if let Err(error) = old.attributes.copy_into(handle, &copy.attributes) {
            // The failure of the copy is the one to report.
            let _ = copy.attributes.discard(new);
            Datatype::free(new)?;
            return Err(error);
        }
        Ok(new)
    }

    /// Deletes the attributes and ends the handle. Operations and datatypes that use it go on.
    pub fn free(handle: Handle<Datatype>) -> Result<()> {
        let datatype = handle.get()?;
        match datatype.origin {
            Origin::Named(_) => return handle.remove().map(drop),
            // These are predefined too, but programs written for MPICH free them.
            Origin::Fortran(_) => return Ok(()),
            Origin::Derived(_) => handle.check_unreserved(&datatype)?,
        }
        ensure!(
            !datatype.freed.load(Relaxed),
            Type,
            "the datatype has been freed"
        );
        datatype.attributes.clear(handle)?;
        datatype.freed.store(true, Relaxed);
        handle.keep();
        // Each free also retries two handles that were still leased, so that list stays short.
        let lingering = [(); 2].map(|()| LINGERING.lock().pop_front());
        for handle in lingering.into_iter().flatten().chain([handle]) {
            if handle.with(|datatype| Arc::strong_count(&datatype.lease) > 1)? {
                LINGERING.lock().push_back(handle);
            } else {
                handle.remove()?;
            }
        }
        Ok(())
    }

    /// Whether it is named, or stands for a Fortran kind.
    pub fn is_predefined(&self) -> bool {
        !matches!(self.origin, Origin::Derived(_))
    }

    /// Where its bytes lie.
    #[inline(always)]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether it may be used to communicate.
    #[inline(always)]
    pub fn is_committed(&self) -> bool {
        self.committed.load(Relaxed)
    }

    /// Allows it to be used to communicate. Its layout was optimised when it was built.
    pub fn commit(&self) {
        self.committed.store(true, Relaxed);
        self.is_plain.store(!check::is_on(), Relaxed);
    }

    /// Whether a call may use it with no further checks.
    #[inline(always)]
    pub(crate) fn is_plain(&self) -> bool {
        self.is_plain.load(Relaxed)
    }

    /// How it was built, unless it is a named type.
    pub fn contents(&self) -> Option<Arc<Contents>> {
        match &self.origin {
            Origin::Named(_) => None,
            Origin::Fortran(kind) => {
                Some(Contents::new(Recipe::Fortran(*kind), Vec::new(), false).into())
            }
            Origin::Derived(contents) => Some(contents.clone()),
        }
    }

    /// Its name, which is empty for a derived type until one is set.
    pub fn name(&self) -> Vec<u8> {
        self.name.lock().clone()
    }

    /// Names it.
    pub fn set_name(&self, name: Vec<u8>) {
        *self.name.lock() = name;
    }

    /// The values cached on it.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// The named type of its first byte of data.
    pub(crate) fn first_named(&self) -> Option<Named> {
        self.origin.first_named()
    }

    pub(crate) fn lease(&self) -> Lease {
        self.lease.clone()
    }

    fn as_part(&self) -> Part {
        Part {
            layout: self.layout.clone(),
            origin: self.origin.clone(),
        }
    }
}
