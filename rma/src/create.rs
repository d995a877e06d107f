//! Making and freeing windows.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use bytemuck::{Pod, Zeroable};
use oxmpi_runtime::coll::Collective;
use oxmpi_runtime::comm::{Comm, Kind};
use oxmpi_runtime::info::Info;
use oxmpi_runtime::p2p::Status;
use oxmpi_runtime::request::{Request, service};
use oxmpi_runtime::{Error, ErrorClass, Handle, Result, ensure, errhandler, error, job, profile};
use oxmpi_sys::mapping::Mapping;
use oxmpi_sys::other_process::ProcessId;
use oxmpi_sys::shared_lock::{Hold, WaitSlot};
use oxmpi_sys::update_lock::Visitor;
use parking_lot::Mutex;

use crate::keys::Keys;
use crate::memory::{Control, ForeignPart, MappingLayout, Memory, Part};
use crate::window::{Flavor, Member, Pass, View, Window};
use crate::wire::tag;
use crate::{hints, idle, server};

/// Up to this many members, a fence is one message to each, which is quicker than replies and a
/// barrier.
const MARKING_RANKS: usize = 8;

/// The error classes that are passed on to the other members when one fails. Any other class
/// becomes the first of these.
const CLASSES: &[ErrorClass] = {
    use ErrorClass::*;
    &[Other, Arg, Disp, Info, InfoValue, NoMem, RmaShared, Size]
};

static NAMESPACE: LazyLock<u64> = LazyLock::new(|| oxmpi_sys::namespace::id("net"));

/// What each member tells the others. One that cannot take part leaves it zeroed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Offer {
    size: usize,
    unit: usize,
    alignment: usize,
    /// Identifies its network namespace, or is 0. Only within one can a progress thread be woken.
    namespace: u64,
    process: ProcessId,
    /// The address of a part that the program has brought.
    base: usize,
    /// How many members share its host's memory, itself included.
    neighbours: u32,
    allows_gaps: u16,
    has_rdma: u16,
}

/// A window whose members have exchanged their sizes, but which has no memory yet.
struct Draft {
    comm: Arc<Comm>,
    flavor: Flavor,
    offers: Vec<Offer>,
    /// The ranks that share this host's memory.
    node_ranks: Vec<usize>,
    members: Box<[Member]>,
    hints: Info,
}

/// The locks of the member at `place` among the intra-node ones.
///
/// # Safety
/// The mapping must be the window's, and outlive the use of the result.
unsafe fn control_in(mapping: &Mapping, place: usize) -> &'static Control {
    // SAFETY: the mapping starts with a zeroed control for each intra-node rank.
    unsafe { &*mapping.base().cast::<Control>().add(place) }
}

/// The error of member `rank`, which passes it as `own`. Every member calls this.
#[cold]
fn error_of(comm: &Arc<Comm>, rank: usize, own: Option<&Error>) -> Error {
    let shared = comm.run_steps(Kind::Window, async |steps| {
        // SAFETY: a blocking call is polled to its end.
        unsafe { service::error_of(&steps, rank, own, "window", CLASSES) }.await
    });
    match own {
        Some(own) if rank == comm.rank() => own.clone(),
        _ => shared.unwrap_or_else(|error| error),
    }
}

impl Offer {
    /// Does all that can fail on this member alone, except allocating. Of the window's `all`
    /// members, `node_ranks` share memory with this one.
    fn new(
        flavor: Flavor,
        part: Part,
        hints: &Info,
        node_ranks: usize,
        all: usize,
    ) -> Result<Self> {
        let (size, unit, alignment) = (part.size, part.unit, part.alignment);
        ensure!(size >= 0, Size, "the size is {size}, which is negative");
        ensure!(
            unit > 0,
            Disp,
            "the displacement unit is {unit}, which is not positive"
        );
        ensure!(
            alignment.is_power_of_two(),
            Arg,
            "the alignment is {alignment}, which is not a power of two"
        );
        ensure!(
            flavor != Flavor::Shared || node_ranks == all,
            RmaShared,
            "only {node_ranks} of the communicator's {all} ranks share memory with this one; \
             MPI_Comm_split_type gives a communicator of those that do"
        );
        let direct = match flavor {
            Flavor::Allocated | Flavor::Shared => node_ranks,
            Flavor::Created | Flavor::Dynamic => 1,
        };
        if direct < all && !hints::is_true(hints, hints::NO_LOCKS) {
            service::start_progress_thread()?;
        }
        Ok(Self {
            size: size as usize,
            unit: unit as usize,
            alignment,
            namespace: *NAMESPACE,
            process: ProcessId::own(),
            base: 0,
            neighbours: node_ranks as u32,
            allows_gaps: hints::is_true(hints, hints::NONCONTIGUOUS).into(),
            has_rdma: (flavor != Flavor::Dynamic
                && node_ranks < all
                && service::remote_memory::is_available())
            .into(),
        })
    }
}

impl Draft {
    /// Fails on every member if it fails on one.
    fn new(
        parent: &Arc<Comm>,
        flavor: Flavor,
        part: Result<Part>,
        base: *mut u8,
        info: Option<&Info>,
    ) -> Result<Self> {
        ensure!(
            !parent.is_inter(),
            Comm,
            "the communicator is an intercommunicator, and a window needs an intracommunicator"
        );
        let hints = hints::initial(info)?;
        let comm = parent.private_copy(Kind::Window)?;
        profile::note_window(&comm);
        let is_intra_node = |&rank: &usize| {
            job::current().is_some_and(|job| job.is_intra_node(comm.group().process(rank)))
        };
        let node_ranks: Vec<_> = (0..comm.size()).filter(is_intra_node).collect();
        let mine =
            part.and_then(|part| Offer::new(flavor, part, &hints, node_ranks.len(), comm.size()));
        let base = base.expose_provenance();
        let mine = mine.map(|offer| Offer { base, ..offer });
        let offers =
            service::allgather(&comm, Kind::Window, mine.clone().unwrap_or(Offer::zeroed()))?;
        if let Some(rank) = offers.iter().position(|offer| offer.unit == 0) {
            let first = error_of(&comm, rank, mine.as_ref().err());
            return Err(mine.err().unwrap_or(first));
        }
        let member = |(rank, offer): (usize, &Offer)| Member {
            view: View {
                base: null_mut(),
                size: offer.size as isize,
                unit: offer.unit as isize,
            },
            unchecked: if profile::is_wanted() { 0 } else { offer.size },
            control: None,
            waiters: &[],
            pass: Default::default(),
            can_be_woken: is_intra_node(&rank)
                && offer.namespace == *NAMESPACE
                && offer.namespace != 0,
            foreign_part: (flavor == Flavor::Created && is_intra_node(&rank)).then_some(
                ForeignPart {
                    process: offer.process,
                    base: offer.base,
                },
            ),
            outbox: Default::default(),
        };
        Ok(Self {
            members: offers.iter().enumerate().map(member).collect(),
            comm,
            flavor,
            offers,
            node_ranks,
            hints,
        })
    }

    /// Opens a window in which this process alone reaches its part directly.
    fn open_private(mut self, base: *mut u8) -> Result<Handle<Window>> {
        let control = Arc::<Control>::default();
        let slots = (0..WaitSlot::needed(self.members.len())).map(|_| WaitSlot::default());
        let waiters = Arc::from_iter(slots);
        let own = &mut self.members[self.comm.rank()];
        own.view.base = base;
        // SAFETY: the window keeps the control, and lends its members' locks to nothing that outlives it.
        own.control = Some(unsafe { &*Arc::as_ptr(&control) });
        // SAFETY: likewise.
        own.waiters = unsafe { &*Arc::as_ptr(&waiters) };
        self.open(Memory::Private(control, waiters))
    }

    /// Allocates the parts of this host's members, who then reach each other directly.
    fn allocate(&mut self) -> Result<Memory> {
        const FAILED: usize = usize::MAX;
        const LABEL: &str = "oxmpi-window";
        let (comm, node_ranks, offers) = (&self.comm, &self.node_ranks, &self.offers);
        let is_contiguous =
            self.flavor == Flavor::Shared && offers.iter().any(|offer| offer.allows_gaps == 0);
        let part = |&rank: &usize| (offers[rank].size, offers[rank].alignment);
        let slots = WaitSlot::needed(offers.len());
        let alignment = offers[comm.rank()].alignment;
        let parts = Vec::from_iter(node_ranks.iter().map(part));
        let mapped = match MappingLayout::new(&parts, slots, is_contiguous) {
            Some(layout) => {
                let mapping =
                    service::share_memory(comm, node_ranks, tag::HANDOFF, LABEL, layout.len)?;
                mapping.map(|mapping| (layout, mapping))
            }
            None => Err(std::io::Error::other("no address space holds them")),
        };
        let mapped = mapped.map_err(|cause| {
            let total: u128 = node_ranks.iter().map(|rank| part(rank).0 as u128).sum();
            error!(
                NoMem,
                "cannot get the {total} bytes of shared memory that hold this host's parts: {cause}"
            )
        });
        let shift = mapped.as_ref().map_or(FAILED, |(mapping_layout, mapping)| {
            let place = node_ranks.partition_point(|&rank| rank < comm.rank());
            // SAFETY: it is used at once.
            let own = unsafe { control_in(mapping, place) };
            // Lock our own part until the window is ready. Nobody else can ask for the lock before
            // the allgather, and `Window::unlock_new_part` releases it.
            own.epochs.join(Hold::Exclusive);
            (mapping.base().wrapping_add(mapping_layout.starts[place])).align_offset(alignment)
        });
        let shifts = service::allgather(comm, Kind::Window, shift)?;
        if let Some(rank) = shifts.iter().position(|&shift| shift == FAILED) {
            // The first rank of a host makes its memory, so the others' errors follow from that one.
            return Err(error_of(comm, rank, mapped.as_ref().err()));
        }
        let (mapping_layout, mapping) = mapped?;
        // Only the first of contiguous parts can be aligned.
        let first =
            (node_ranks.iter().find(|&&rank| offers[rank].size > 0)).unwrap_or(&node_ranks[0]);
        for (place, (&rank, start)) in node_ranks.iter().zip(mapping_layout.starts).enumerate() {
            let shift = shifts[if is_contiguous { *first } else { rank }];
            let member = &mut self.members[rank];
            // Programs expect MPICH's null address for an empty part, unless the parts are
            // contiguous.
            if is_contiguous || member.view.size > 0 {
                member.view.base = mapping.base().wrapping_add(start + shift);
            }
            // SAFETY: the window keeps the mapping, and lends its locks to nothing that outlives it.
            member.control = Some(unsafe { control_in(&mapping, place) });
            // SAFETY: likewise. The mapping has that many zeroed slots for each rank, after the
            // controls.
            member.waiters = unsafe {
                let rows = mapping.base().cast::<Control>().add(node_ranks.len());
                std::slice::from_raw_parts(rows.cast::<WaitSlot>().add(place * slots), slots)
            };
        }
        Ok(Memory::Shared(mapping))
    }

    fn open(self, memory: Memory) -> Result<Handle<Window>> {
        let is_served = self.members.iter().any(|member| member.control.is_none());
        let all_apart = matches!(memory, Memory::Private(..))
            || self.offers.iter().all(|offer| offer.neighbours == 1);
        let has_rdma = self.offers.iter().any(|offer| offer.has_rdma != 0);
        let own = &self.members[self.comm.rank()];
        let View { base, size, unit } = own.view;
        // SAFETY: the part lasts until the window is freed, which ends its registration first.
        let keys = (has_rdma.then(|| unsafe { Keys::exchange(&self.comm, base, size as usize) }))
            .transpose()?;
        let own_control = own.control.expect("a process reaches itself");
        let controls = match &memory {
            Memory::Private(..) => std::slice::from_ref(own_control),
            // SAFETY: the window keeps the mapping, which starts with a control for each intra-node rank.
            Memory::Shared(mapping) => unsafe {
                std::slice::from_raw_parts(mapping.base().cast(), self.node_ranks.len())
            },
        };
        let window = Arc::new(Window {
            controls,
            visitor: Visitor::new(&own_control.presence),
            is_served,
            keys,
            marks_fences: is_served
                && all_apart
                && !has_rdma
                && self.members.len() <= MARKING_RANKS,
            narrow_unit: unit.try_into().unwrap_or(i32::MAX),
            comm: self.comm,
            flavor: self.flavor,
            members: self.members,
            hints: self.hints,
            errhandler: Mutex::new(errhandler::Errhandler::unchosen()),
            epoch: Default::default(),
            locks: Default::default(),
            partners: Default::default(),
            fences: Default::default(),
            calls_since_progress: Default::default(),
            copies_since_flush: Default::default(),
            busy: Default::default(),
            tally: Default::default(),
            server: Default::default(),
            polling: Default::default(),
            regions: Default::default(),
            name: Default::default(),
            attributes: Default::default(),
            _memory: memory,
        });
        oxmpi_runtime::watch::list(&window);
        let finish = || {
            if is_served {
                window.engage_progress_thread()?;
                idle::watch(&window);
                *window.server.lock() = Some(server::start(window.clone())?);
            }
            Handle::new(window.clone())
        };
        finish().inspect_err(|_| window.end_rdma())
    }
}

impl Window {
    /// Makes a window of memory that the program has. Every rank of `comm` calls this.
    ///
    /// # Safety
    /// The part at `base` must stay readable and writable until the window is freed.
    pub unsafe fn create(
        comm: &Arc<Comm>,
        base: *mut u8,
        part: Part,
        info: Option<&Info>,
    ) -> Result<Handle<Self>> {
        Draft::new(comm, Flavor::Created, Ok(part), base, info)?.open_private(base)
    }

    /// Makes a window with no memory yet, whose displacements are addresses.
    pub fn create_dynamic(comm: &Arc<Comm>, info: Option<&Info>) -> Result<Handle<Self>> {
        let part = Part {
            size: 0,
            unit: 1,
            alignment: 1,
        };
        Draft::new(comm, Flavor::Dynamic, Ok(part), null_mut(), info)?.open_private(null_mut())
    }

    /// Makes a window of zeroed memory, which is [`Flavor::Allocated`] or [`Flavor::Shared`].
    pub fn allocate(
        comm: &Arc<Comm>,
        flavor: Flavor,
        part: Part,
        info: Option<&Info>,
    ) -> Result<Handle<Self>> {
        ensure!(
            matches!(flavor, Flavor::Allocated | Flavor::Shared),
            RmaFlavor,
            "the memory of a {flavor:?} window is the program's"
        );
        let mut draft = Draft::new(comm, flavor, Ok(part), null_mut(), info)?;
        let memory = draft.allocate()?;
        let handle = draft.open(memory)?;
        handle.get()?.unlock_new_part()?;
        Ok(handle)
    }

    /// Takes part in the making of a window, on a rank whose arguments a binding could not decode.
    /// The other ranks then get `error` too, instead of waiting for ever.
    #[cold]
    pub fn refuse(comm: &Arc<Comm>, error: Error) -> Error {
        let draft = Draft::new(comm, Flavor::Created, Err(error), null_mut(), None);
        draft.err().expect("a draft fails if any member has")
    }

    /// Lets others lock this process's new part, as the last step of making it. Programs built with
    /// OpenCoarrays fill their parts next, with no barrier, and rely on no origin getting there
    /// first.
    fn unlock_new_part(&self) -> Result<()> {
        let rank = self.comm.rank();
        let own = &self.members[rank];
        if own.view.size > 0 {
            // SAFETY: the part has a byte. This takes the page fault that would delay the filling.
            std::hint::black_box(unsafe { AtomicU8::from_ptr(own.view.base) }.load(Relaxed));
        }
        self.release(rank, own, Pass::Exclusive)
    }

    /// Ends a window, once every member has finished with it.
    pub fn free(handle: Handle<Self>) -> Result<()> {
        let window = handle.get()?;
        window.check_no_epoch()?;
        window.check_not_exposed()?;
        window.attributes.clear(handle)?;
        // A program that left out its last fence still gets its accesses.
        let flushed = window.confirm_all();
        window
            .comm
            .run_for(Kind::WindowFree, &Collective::Barrier)?;
        window.stop_serving()?;
        flushed?;
        handle.remove().map(drop)
    }

    /// Says, without waiting, that this process has finished with the window, which it goes on
    /// serving. The request ends once every member has called this in place of [`Self::free`].
    pub fn begin_free(&self) -> Result<Request> {
        self.comm.start_steps(Kind::WindowFree, |steps| async move {
            steps.run(&Collective::Barrier).await?;
            Ok(Status::EMPTY)
        })
    }

    /// Ends a window, after the request of [`Self::begin_free`] has.
    pub fn end_free(handle: Handle<Self>) -> Result<()> {
        handle.get()?.stop_serving()?;
        handle.remove().map(drop)
    }

    fn stop_serving(&self) -> Result<()> {
        let server = self.server.lock().take();
        if let Some(server) = server {
            server::stop(self, server)?;
        }
        self.polling.lock().take();
        self.end_rdma();
        Ok(())
    }
}
