//! Checking and placing an access, and its blocking forms (MPI 5.0, section 15.4).

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_runtime::p2p::{Data, Status};
use oxmpi_runtime::{Result, ensure, error};

use crate::hints::Hints;
use crate::independent::Share;
use crate::representation::Image;
use crate::team::Team;
use crate::tiling::Reach;
use crate::two_phase::{Call, Demand, Partition};
use crate::view::{View, not_negative};
use crate::{Direction, File};

/// Where in the view an access starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// At this many etypes. No pointer moves.
    At(i64),
    /// At this rank's own pointer.
    Individual,
    /// At the shared pointer. In a collective call, the ranks follow each other in order.
    Shared,
}

/// One rank's access, checked and placed, with the file's settings as they were at the call.
pub(crate) struct Access {
    pub direction: Direction,
    pub view: Arc<View>,
    image: Image,
    pub stream: Range<usize>,
    pub reach: Reach,
    pub hints: Hints,
    pub is_atomic: bool,
}

impl Access {
    fn etypes(&self) -> u64 {
        (self.image.bytes().len() / self.view.unit) as u64
    }

    fn placed(mut self, offset: u64) -> Result<Self> {
        self.stream = self.view.stream(offset, self.image.bytes().len())?;
        self.reach = self.view.tiling.reach(self.stream.clone())?;
        Ok(self)
    }

    pub fn share(&self) -> Share<'_> {
        Share {
            direction: self.direction,
            tiling: &self.view.tiling,
            stream: self.stream.clone(),
            bytes: self.image.bytes(),
        }
    }

    pub fn finish(self, moved: usize) -> Result<Status> {
        Ok(Status {
            bytes: self.image.finish(moved)?,
            ..Status::EMPTY
        })
    }
}

impl File {
    /// An access of no bytes.
    pub(crate) fn nothing(&self, direction: Direction) -> Access {
        Access {
            direction,
            view: self.view(),
            image: Image::default(),
            stream: 0..0,
            reach: Reach::NOWHERE,
            hints: *self.hints.lock(),
            is_atomic: self.is_atomic(),
        }
    }

    /// An access that has yet to be placed.
    fn checked(&self, direction: Direction, data: Data) -> Result<Access> {
        self.mode.permit(direction)?;
        let mut access = self.nothing(direction);
        let view = &access.view;
        let image = Image::new(&view.representation, direction, data)?;
        let (len, unit) = (image.bytes().len(), view.unit);
        // The class is MPICH's.
        ensure!(
            len.is_multiple_of(unit),
            Io,
            "the data has {len} bytes, which is not a multiple of the {unit} in the view's etype"
        );
        // A read from an empty view is at the end of the file.
        if direction == Direction::Write || !view.tiling.is_empty() {
            access.image = image;
        }
        Ok(access)
    }

    /// Checks and places an access, and moves its pointer past it.
    pub(crate) fn prepare(
        &self,
        direction: Direction,
        position: Position,
        data: Data,
    ) -> Result<Access> {
        self.check_open()?;
        if position != Position::Shared {
            self.mode.permit_random_access()?;
            self.shared.attend()?;
        }
        let access = self.checked(direction, data)?;
        let offset = match position {
            Position::At(offset) => not_negative("offset", offset)?,
            Position::Individual => self.pointer.fetch_add(access.etypes(), Relaxed),
            Position::Shared if access.etypes() == 0 => 0,
            Position::Shared => self.shared.advance(access.etypes())?,
        };
        access.placed(offset)
    }

    /// As [`Self::prepare`], for the ranks in order at the shared pointer.
    async fn prepare_ordered(
        &self,
        team: &Team<true>,
        direction: Direction,
        data: Result<Data>,
    ) -> Result<Access> {
        let access = data.and_then(|data| self.checked(direction, data));
        let own = access.as_ref().map_or(0, Access::etypes);
        let lengths = team.gather(own).await?;
        let sum = |lengths: &[u64]| lengths.iter().copied().fold(0, u64::saturating_add);
        let start = team.on_leader(|| self.shared.advance(sum(&lengths)))?;
        let start = team.leaders(start).await?;
        access?.placed(start.saturating_add(sum(&lengths[..team.rank()])))
    }

    /// As in MPICH, the individual pointer stops where the data did.
    fn finish_access(
        &self,
        access: Access,
        position: Position,
        moved: Result<usize>,
    ) -> Result<Status> {
        let (stream, unit) = (&access.stream, access.view.unit);
        let reached = stream.start + *moved.as_ref().unwrap_or(&0);
        if position == Position::Individual && reached < stream.end {
            let [passed, reached] = [stream.end, reached].map(|byte| byte.div_ceil(unit) as u64);
            // If another thread has moved the pointer since, its value is kept.
            let _ = (self.pointer).compare_exchange(passed, reached, Relaxed, Relaxed);
        }
        access.finish(moved?)
    }

    /// Reads or writes this rank's bytes independently, and returns how many.
    pub(crate) fn alone(&self, access: &Access) -> Result<usize> {
        let work = || access.share().access(&self.disk, access.hints.sieving);
        if access.is_atomic && self.mode.may_write() {
            (self.disk).atomically(access.direction, access.reach.span.clone(), work)
        } else {
            work()
        }
    }

    /// Takes part in a collective call, and gives how many of this rank's bytes that moved. `None`
    /// means that the rank is still to move them alone.
    pub(crate) async fn jointly<const BLOCKING: bool>(
        &self,
        team: &Team<BLOCKING>,
        access: &Access,
    ) -> Result<Option<usize>> {
        // An aggregator would divide a rank's access, which in atomic mode must stay whole.
        if access.is_atomic || team.size() == 1 {
            return Ok(None);
        }
        let (mut share, reach, hints) = (access.share(), &access.reach, &access.hints);
        if !reach.ascends {
            share.stream = 0..0;
        }
        let demand = Demand {
            start: reach.span.start,
            end: reach.span.end,
            bytes: share.stream.len() as u64,
            runs: (share.stream.len()).div_ceil(share.tiling.mean_run().max(1)) as u64,
        };
        let demands = team.gather(demand).await?;
        let (aggregation, is_remote) = (&hints.aggregation, !self.spread.is_local);
        let Some(partition) = Partition::new(demands, share.direction, aggregation, is_remote)
        else {
            return Ok(None);
        };
        let mut outcome = Ok(());
        if share.direction == Direction::Read && !share.stream.is_empty() {
            let size = self.disk.size();
            let held = *size.as_ref().unwrap_or(&0);
            share.stream.end = share.tiling.cut(share.stream.clone(), held);
            outcome = size.map(drop);
        }
        let moved = share.stream.len();
        let call = Call {
            team,
            disk: &self.disk,
            partition,
            aggregators: &self.spread.candidates[..hints.aggregation.aggregators],
            share,
            may_map: hints.sieving.writes,
        };
        if access.direction == Direction::Write {
            self.has_aggregated.store(true, Relaxed);
        }
        call.run(outcome).await?;
        Ok(reach.ascends.then_some(moved))
    }

    /// Reads or writes. The status counts fewer bytes than `data` only at the end of the file.
    pub fn access(&self, direction: Direction, position: Position, data: Data) -> Result<Status> {
        self.complete_alone(self.prepare(direction, position, data)?, position)
    }

    /// Does an independent access on this thread.
    pub(crate) fn complete_alone(&self, access: Access, position: Position) -> Result<Status> {
        self.finish_queued();
        let moved = self.alone(&access);
        self.finish_access(access, position, moved)
    }

    /// Reads or writes on all ranks together.
    pub fn access_all(
        &self,
        direction: Direction,
        position: Position,
        data: Result<Data>,
    ) -> Result<Status> {
        self.together(direction.kind(), async |team| {
            let prepared = match position {
                Position::Shared => self.prepare_ordered(team, direction, data).await,
                _ => data.and_then(|data| self.prepare(direction, position, data)),
            };
            let access = match prepared {
                Ok(access) => access,
                Err(refusal) => {
                    // The refusal says more than any failure that follows from it.
                    let _ = self.jointly(team, &self.nothing(direction)).await;
                    return Err(refusal);
                }
            };
            let moved = self.jointly(team, &access).await.transpose();
            let moved = moved.unwrap_or_else(|| self.alone(&access));
            self.finish_access(access, position, moved)
        })
    }

    /// Begins a split collective, and does all of its work.
    pub fn begin_all(
        &self,
        direction: Direction,
        position: Position,
        data: Result<Data>,
    ) -> Result<()> {
        let data = match *self.split.lock() {
            Some(_) => Err(error!(
                Io,
                "the file has a split collective under way; make its _end call first"
            )),
            None => data,
        };
        let status = self.access_all(direction, position, data)?;
        *self.split.lock() = Some((direction, status));
        Ok(())
    }

    /// Ends a split collective.
    pub fn end_all(&self, direction: Direction) -> Result<Status> {
        let begun = self.split.lock().take_if(|(begun, _)| *begun == direction);
        let status = begun.map(|(_, status)| status);
        status.ok_or_else(|| error!(Io, "the file has had no matching _begin call"))
    }
}
