//! Opening and closing a file, and its settings (MPI 5.0, sections 15.2, 15.3 and 15.6).

pub mod handler;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use oxmpi_runtime::comm::{Comm, Kind};
use oxmpi_runtime::errhandler::Errhandler;
use oxmpi_runtime::group::Group;
use oxmpi_runtime::info::{self, Info};
use oxmpi_runtime::p2p::Status;
use oxmpi_runtime::request::Request;
use oxmpi_runtime::{ErrorClass, Handle, Object, Result, ensure, error};
use oxmpi_sys::mutex::Mutex;

use crate::disk::Disk;
use crate::failure::failure;
use crate::hints::{Given, Hints};
use crate::outstanding::Outstanding;
use crate::shared::SharedPointer;
use crate::spread::Spread;
use crate::team::Team;
use crate::view::{Displacement, View, ViewRequest, not_negative};
use crate::{Direction, Mode};

/// A file that a group of ranks has open. It must be closed, by all of them together.
///
/// A collective call takes a `Result` for arguments that a binding may fail to decode. A rank that
/// has an error still takes part, so the others do not hang.
pub struct File {
    /// The file's own, so that its messages never meet the user's.
    pub(crate) comm: Arc<Comm>,
    pub(crate) handle: OnceLock<Handle<File>>,
    pub(crate) errhandler: Mutex<Option<Arc<Errhandler>>>,
    pub(crate) mode: Mode,
    pub(crate) disk: Disk,
    /// What to delete on closing, wherever the working directory is by then.
    delete_on_close: Option<PathBuf>,
    pub(crate) spread: Spread,
    pub(crate) hints: Mutex<Hints>,
    view: Mutex<Arc<View>>,
    /// The individual pointer, in etypes.
    pub(crate) pointer: AtomicU64,
    pub(crate) shared: SharedPointer,
    is_atomic: AtomicBool,
    /// Whether any rank has written for another since the last sync. It is the same on all.
    pub(crate) has_aggregated: AtomicBool,
    /// How many nonblocking accesses the progress thread has yet to finish.
    pub(crate) queued: AtomicUsize,
    pub(crate) collectives: Arc<Outstanding>,
    /// The split collective that has begun and not ended.
    pub(crate) split: Mutex<Option<(Direction, Status)>>,
    is_closed: AtomicBool,
}

/// Drops a prefix with which MPICH's users name a file system.
fn without_prefix(path: &Path) -> &Path {
    const PREFIXES: [&str; 8] = [
        "ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:", "beegfs:", "quobyte:",
    ];
    let name = path.as_os_str().as_bytes();
    let rest = PREFIXES.iter().find_map(|prefix| {
        let (start, rest) = name.split_at_checked(prefix.len())?;
        start
            .eq_ignore_ascii_case(prefix.as_bytes())
            .then_some(rest)
    });
    Path::new(OsStr::from_bytes(rest.unwrap_or(name)))
}

/// Deletes a file. It is not collective.
pub fn delete(path: &Path) -> Result<()> {
    let path = without_prefix(path);
    std::fs::remove_file(path).map_err(|cause| failure("delete the file", path, cause))
}

/// The leader makes the file, and then the others open it.
async fn open_on_all(team: &Team<true>, path: &Path, mode: Mode, given: Given<'_>) -> Result<Disk> {
    let open = |mode| Disk::open(path, mode, given.permissions());
    // A file that is made with its striping is then opened again, which its permissions must allow.
    let make = || match mode.contains(Mode::CREATE)
        && given.permissions() & 0o600 == 0o600
        && given.striping().create(path, given.permissions())
    {
        true => open(mode - Mode::EXCLUSIVE),
        false => open(mode),
    };
    let made = team.agree(team.on_leader(|| make().map(Some))).await?;
    // `CREATE` is kept, since a host may have cached that the name did not exist.
    (team.agree(made.map_or_else(|| open(mode - Mode::EXCLUSIVE), Ok))).await
}

impl Object for File {
    const KIND: &'static str = "file";
    const CLASS: ErrorClass = ErrorClass::File;
}

oxmpi_runtime::stored!(File);

impl oxmpi_runtime::watch::Owner for File {
    fn comm(&self) -> &Arc<Comm> {
        &self.comm
    }

    fn label(&self) -> (&'static str, Vec<u8>) {
        ("file", self.disk.path().as_os_str().as_bytes().into())
    }
}

impl File {
    /// Opens a file with a name and a mode on every rank of `comm`, or on none.
    pub fn open(
        comm: &Arc<Comm>,
        request: Result<(&Path, Mode)>,
        info: Option<&Info>,
    ) -> Result<Handle<Self>> {
        ensure!(
            !comm.is_inter(),
            Comm,
            "the communicator is an intercommunicator, and a file needs an intracommunicator"
        );
        let own = comm.private_copy(Kind::FileOpen)?;
        let request = request.and_then(|(path, mode)| mode.check().map(|()| (path, mode)));
        let bits = request.as_ref().map_or(0, |(_, mode)| mode.bits());
        let file = Arc::new(own.run_steps(Kind::FileOpen, async |steps| {
            let team = Team(steps);
            let (path, mode) = team
                .agree_on("the access mode", bits.into(), request)
                .await?;
            Self::join(&team, &own, without_prefix(path), mode, Given(info)).await
        })?);
        oxmpi_runtime::watch::list(&file);
        let handle = Handle::new(file.clone())?;
        file.handle.get_or_init(|| handle);
        handler::set_errhandler(Some(&file), handler::errhandler(None))?;
        Ok(handle)
    }

    async fn join(
        team: &Team<true>,
        comm: &Arc<Comm>,
        path: &Path,
        mode: Mode,
        given: Given<'_>,
    ) -> Result<Self> {
        let mut disk = open_on_all(team, path, mode, given).await?;
        let spread = Spread::survey(team, disk.kind().is_local()).await?;
        let mut prepare = || {
            if !given.is_coherent().unwrap_or(spread.is_job_on_one_host) {
                disk.bypass_cache()?;
            }
            team.on_leader(|| match mode.contains(Mode::APPEND) {
                true => disk.size(),
                false => Ok(0),
            })
        };
        let start = team.agree(prepare()).await?;
        let shared = SharedPointer::new(team, comm, spread.shares_memory).await?;
        if team.is_leader() {
            shared.set(start);
        }
        let hints = Hints::new(
            team.size(),
            spread.hosts,
            spread.is_local,
            disk.block_size(),
        );
        let delete_on_close = (mode.contains(Mode::DELETE_ON_CLOSE) && team.is_leader())
            .then(|| std::path::absolute(path).unwrap_or(path.into()));
        let file = Self {
            comm: comm.clone(),
            handle: OnceLock::new(),
            errhandler: Mutex::new(None),
            mode,
            disk,
            delete_on_close,
            spread,
            hints: Mutex::new(hints),
            view: Mutex::new(Arc::new(View::new(ViewRequest::BYTES, 0, mode)?)),
            pointer: team.leaders(start).await?.into(),
            shared,
            is_atomic: false.into(),
            has_aggregated: false.into(),
            queued: 0.into(),
            collectives: Arc::default(),
            split: Mutex::new(None),
            is_closed: false.into(),
        };
        file.take_hints(team, given).await?;
        Ok(file)
    }

    /// Makes a blocking collective call.
    pub(crate) fn together<T>(
        &self,
        kind: Kind,
        call: impl AsyncFnOnce(&Team<true>) -> Result<T>,
    ) -> Result<T> {
        self.check_open()?;
        self.finish_queued();
        self.comm
            .run_steps(kind, async |steps| call(&Team(steps)).await)
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        let is_closed = self.is_closed.load(Relaxed);
        ensure!(!is_closed, File, "the file has been closed");
        Ok(())
    }

    /// Closes a file on every rank. The handle is freed even if this fails, so the error names a
    /// communicator that passes it on to the file's handler.
    pub fn close(handle: Handle<Self>) -> Result<()> {
        let file = handle.remove()?;
        let closed = (file.collectives.wait())
            .and_then(|()| file.together(Kind::FileClose, async |team| file.leave(team).await));
        closed.map_err(|error| error.on(file.comm.clone()))
    }

    async fn leave(&self, team: &Team<true>) -> Result<()> {
        self.is_closed.store(true, Relaxed);
        let outcome = team.agree(self.disk.check_close()).await;
        let outcome = outcome.and(self.shared.close());
        if !self.mode.contains(Mode::DELETE_ON_CLOSE) {
            return outcome;
        }
        let deleted = match self.delete_on_close.as_deref().map_or(Ok(()), delete) {
            // Other groups may have had the file open with this mode too.
            Err(error) if error.class() == ErrorClass::NoSuchFile => Ok(()),
            deleted => deleted,
        };
        outcome.and(team.agree(deleted).await)
    }

    /// Starts to close it, without waiting. The request ends once every rank has called this in
    /// place of [`Self::close`].
    pub fn begin_close(self: &Arc<Self>) -> Result<Request> {
        self.is_closed.store(true, Relaxed);
        self.finish_queued();
        let file = self.clone();
        self.comm.start_steps(Kind::FileClose, |steps| async move {
            file.collectives.ended().await;
            Team(steps).agree(file.disk.check_close()).await?;
            Ok(Status::EMPTY)
        })
    }

    /// Ends a file, after the request of [`Self::begin_close`] has.
    pub fn end_close(handle: Handle<Self>) -> Result<()> {
        let file = handle.remove()?;
        file.shared.close()?;
        file.delete_on_close.as_deref().map_or(Ok(()), delete)
    }

    /// The mode that it was opened with.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The ranks that opened it.
    pub fn group(&self) -> &Arc<Group> {
        self.comm.group()
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<u64> {
        self.finish_queued();
        self.disk.size()
    }

    /// Cuts or extends it. It is collective.
    pub fn set_size(&self, size: i64) -> Result<()> {
        self.resize(size, Disk::set_size)
    }

    /// Makes sure that it has space for `size` bytes, and is at least so long. It is collective.
    pub fn preallocate(&self, size: i64) -> Result<()> {
        self.resize(size, Disk::preallocate)
    }

    fn resize(&self, size: i64, resize: fn(&Disk, u64) -> Result<()>) -> Result<()> {
        let checked = (self.mode.permit(Direction::Write))
            .and(self.mode.permit_random_access())
            .and(not_negative("size", size));
        self.collectives.wait()?;
        self.together(Kind::FileControl, async |team| {
            let size = team.agree_on("the size", size as u64, checked).await?;
            let resized = team.on_leader(|| resize(&self.disk, size));
            team.agree(resized).await
        })
    }

    /// Waits until this rank's writes are on the device. It is collective.
    pub fn sync(&self) -> Result<()> {
        self.collectives.wait()?;
        self.finish_queued();
        let synced = self.disk.sync();
        // Some programs call this on only some ranks, so it waits for the others only when it must.
        if self.has_aggregated.swap(false, Relaxed) {
            return self.together(Kind::FileControl, async |team| team.agree(synced).await);
        }
        synced
    }

    /// Whether conflicting accesses happen one after another.
    pub fn is_atomic(&self) -> bool {
        self.is_atomic.load(Relaxed)
    }

    /// Turns atomic mode on or off. It is collective.
    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        self.together(Kind::FileControl, async |team| {
            team.agree_on("the flag for atomic mode", is_atomic.into(), Ok(()))
                .await
        })?;
        self.is_atomic.store(is_atomic, Relaxed);
        Ok(())
    }

    /// The hints in force.
    pub fn info(&self) -> Result<Info> {
        let used = Info::default();
        self.hints.lock().describe(&used)?;
        if let Some(striping) = self.disk.striping() {
            used.set("striping_unit", striping.unit.to_string())?;
            used.set("striping_factor", striping.factor.to_string())?;
        }
        let name = self.disk.path().as_os_str().as_bytes();
        if name.len() <= info::VALUE_LIMIT {
            used.set("filename", name)?;
        }
        used.set("oxmpi_coherent", (!self.disk.is_direct()).to_string())?;
        used.set("mpi_memory_alloc_kinds", "mpi,system")?;
        Ok(used)
    }

    /// Changes the hints that `info` names. It is collective.
    pub fn set_info(&self, info: Option<&Info>) -> Result<()> {
        self.together(Kind::FileControl, async |team| {
            self.take_hints(team, Given(info)).await
        })
    }

    /// No rank returns before the leader has called.
    async fn take_hints(&self, team: &Team<true>, given: Given<'_>) -> Result<()> {
        let mut hints = self.hints.lock().updated(given, team.size());
        hints.aggregation = team.leaders(hints.aggregation).await?;
        *self.hints.lock() = hints;
        Ok(())
    }

    /// This rank's view.
    pub fn view(&self) -> Arc<View> {
        self.view.lock().clone()
    }

    /// Gives every rank a new view, or none of them, and takes the pointers to 0. It is collective.
    pub fn set_view(&self, request: Result<ViewRequest>, info: Option<&Info>) -> Result<()> {
        self.together(Kind::FileControl, async |team| {
            let mut current = None;
            if self.mode.contains(Mode::SEQUENTIAL) {
                team.barrier().await?;
                let offset = team.on_leader(|| self.shared.advance(0))?;
                current = Some(team.leaders(offset).await?);
            }
            let view = request.and_then(|request| self.new_view(request, current));
            // Ranks that differ in this would not make the same calls in a collective access.
            let is_users = (view.as_ref()).is_ok_and(|view| view.representation.is_users());
            let view = (team.agree_on("the data representation", is_users.into(), view)).await?;
            *self.view.lock() = Arc::new(view);
            self.pointer.store(0, Relaxed);
            if team.is_leader() {
                self.shared.set(0);
            }
            self.take_hints(team, Given(info)).await
        })
    }

    /// `current` is the shared pointer of a sequential file.
    fn new_view(&self, request: ViewRequest, current: Option<u64>) -> Result<View> {
        let displacement = match (request.displacement, current) {
            (Displacement::Bytes(bytes), None) => not_negative("displacement", bytes)?,
            (Displacement::Current, Some(offset)) => self.view().byte_offset(offset as i64)?,
            _ => {
                return Err(error!(
                    Arg,
                    "the displacement must be MPI_DISPLACEMENT_CURRENT for a file opened with \
                     MPI_MODE_SEQUENTIAL, and for no other"
                ));
            }
        };
        View::new(request, displacement, self.mode)
    }
}
