//! Running a collective on a communicator: blocking, nonblocking or persistent.

use std::borrow::Borrow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytemuck::Pod;
use oxmpi_ch3::Envelope;
use oxmpi_check::{Form, Kind, Label, Member};
use oxmpi_coll::{Blocks, Collective, Hosts, inlined};
use oxmpi_datatype::Buffer;
use oxmpi_engine::engine::expect_send;
use oxmpi_engine::operation::{Plan, Request, Scope, Start};
use oxmpi_engine::request::task;
use oxmpi_engine::status::{Completion, Status};
use oxmpi_engine::{flush, job, observer, start};
use oxmpi_process::{Result, check};

use super::Comm;
use super::area::CallArea;
use super::channel::{Channel, block_on, hosts_of, spread_of};
use super::mismatch::{Invocation, Participants};
use super::observed::Observed;
use super::team::gather_from;

/// A collective that runs as a task, once or at each start.
struct Deferred {
    comm: Arc<Comm>,
    tag: u32,
    label: Label,
    collective: Collective,
}

#[inline(always)]
fn scope_of(collective: &Collective) -> Scope {
    match collective.has_user_operation() {
        true => Scope::Collective,
        false => Scope::BackgroundCollective,
    }
}

impl Deferred {
    #[inline(always)]
    fn spawn<D>(scope: Scope, make: impl FnOnce() -> D) -> Result<Request>
    where
        D: Borrow<Self> + Send + 'static,
    {
        if check::is_on() {
            return make().borrow().spawn_checked();
        }
        expect_send();
        task::spawn_with(
            scope,
            #[inline(always)]
            || {
                let this = make();
                async move {
                    let it = this.borrow();
                    let performing =
                        (it.comm).perform::<false>(Among::All, it.tag, it.label, &it.collective);
                    it.comm.completion(performing.await)
                }
            },
        )
    }

    #[cold]
    fn spawn_checked(&self) -> Result<Request> {
        (self.comm).spawn_checked(self.tag, self.label, self.collective.clone())
    }
}

impl Start for Deferred {
    fn start(self: Arc<Self>) -> Result<Request> {
        Self::spawn(scope_of(&self.collective), || self)
    }
}

/// Which members of an intercommunicator a collective involves.
#[derive(Clone, Copy, PartialEq)]
pub enum Among {
    All,
    OwnGroup,
}

/// A communicator's collectives as C and Fortran programs use them: a receive count may be too large.
/// A Rust program could not tell how much of its buffer had been filled.
#[derive(Clone, Copy)]
pub struct Lax<'a>(pub &'a Arc<Comm>);

impl Lax<'_> {
    #[inline(always)]
    fn label(self, collective: &Collective) -> Label {
        self.0.label(collective).lax(collective, self.0.member())
    }

    /// As [`Comm::run`].
    #[inline(always)]
    pub fn run(self, collective: &Collective) -> Result<()> {
        self.0.run_as(self.label(collective), collective)
    }

    /// As [`Comm::start`].
    #[inline(always)]
    pub fn start(self, collective: Collective) -> Result<Request> {
        self.0.start_as(self.label(&collective), collective)
    }

    /// As [`Comm::prepare`].
    pub fn prepare(self, collective: Collective) -> Result<Request> {
        self.0.prepare_as(self.label(&collective), collective)
    }
}

impl Comm {
    /// The tag of the collective call being made.
    #[inline(always)]
    pub(super) fn next_tag(&self, label: Label) -> u32 {
        self.collectives.take(Form::Blocking, label)
    }

    /// What this process's messages for the call with this tag carry.
    #[inline(always)]
    pub(super) fn envelope(&self, tag: u32) -> Envelope {
        Envelope {
            context: self.context().collective(),
            source: self.own_process(),
            tag,
        }
    }

    #[inline(always)]
    pub(super) fn member(&self) -> Member {
        Member {
            rank: self.rank,
            is_inter: self.is_inter,
        }
    }

    /// Prefetches the cache line that a blocking all-to-all kind of collective writes first. Other ranks
    /// have just read it, and fetching it can overlap the checks of the arguments.
    #[inline(always)]
    pub fn expect_exchange(&self) {
        if let Some(area) = self.collectives.area.get() {
            area.expect_round();
        }
    }

    /// Notes that a blocking collective's arguments were refused here. Other ranks may have made it.
    #[cold]
    pub fn note_refusal(&self) {
        let history = &self.collectives;
        history.note_failure();
        if let Some(area) = history.area.get() {
            area.note_refusal(history.peek());
        }
    }

    /// The hosts of the local group, or `None` for an intracommunicator on one level.
    #[inline(always)]
    pub(super) fn spread(&self) -> Option<&Hosts> {
        let find = || match self.is_inter {
            true => Some(hosts_of(&self.group, self.rank)),
            false => spread_of(&self.group, self.rank),
        };
        self.collectives.spread.get_or_init(find).as_ref()
    }

    /// Performs this rank's part of a collective.
    #[inline(always)]
    pub(super) fn perform<const BLOCKING: bool>(
        &self,
        among: Among,
        tag: u32,
        label: Label,
        collective: &Collective,
    ) -> impl Future<Output = Result<()>> {
        inlined(
            #[inline(always)]
            async move {
                let (mut invocation, history) = (
                    Invocation::new(self.envelope(tag), label),
                    &self.collectives,
                );
                let local = Channel::<BLOCKING> {
                    peers: &self.group,
                    rank: self.rank,
                    invocation: &invocation,
                    area: history.area.get().map(|area| CallArea {
                        area,
                        invocation: &invocation,
                        history,
                    }),
                };
                let spread = self.spread();
                if let Some(hosts) = spread
                    && self.is_inter
                    && among == Among::All
                {
                    let remote = Channel {
                        peers: &self.peers,
                        ..local
                    };
                    // It is boxed, so that it does not enlarge the future of every other collective.
                    let start = || {
                        // SAFETY: the invocation ends the transfers before it drops the future.
                        Box::pin(unsafe {
                            oxmpi_coll::run_between(&local, hosts, &remote, collective)
                        })
                    };
                    invocation.run::<BLOCKING, _>(start).await;
                    if BLOCKING {
                        flush::to(|it| self.group.contains(it) || self.peers.contains(it))?;
                    }
                } else {
                    local.run(spread, collective).await;
                }
                if BLOCKING && invocation.wants_area.load(Ordering::Relaxed) {
                    match local.area {
                        Some(call_area) => call_area.area.leave(),
                        None => {
                            (history.lacks_area).store(!invocation.is_stopped(), Ordering::Relaxed)
                        }
                    }
                }
                if BLOCKING && invocation.is_stopped() && label.is_unnumbered() {
                    // It was stopped by a numbered call on other ranks. Taking a tag keeps this rank's
                    // count equal to theirs.
                    self.next_tag(label);
                }
                invocation.end(Participants::Comm(self))
            },
        )
    }

    #[inline(never)]
    pub(super) fn run_among(
        &self,
        among: Among,
        label: Label,
        collective: &Collective,
    ) -> Result<()> {
        let tag = match label.is_unnumbered() {
            true => self.collectives.peek(),
            false => self.next_tag(label),
        };
        let result = block_on(self.perform::<true>(among, tag, label, collective));
        self.consider_area(tag, label, result)
    }

    /// Whether each block of a gather goes straight to the root.
    fn gathers_directly(&self, even: bool) -> bool {
        let spread = self.spread().is_some_and(|hosts| hosts.count() > 1);
        !self.is_inter
            && !oxmpi_coll::may_relay_gather(self.size(), spread, job::is_oversubscribed(), even)
    }

    #[inline(always)]
    fn label(&self, collective: &Collective) -> Label {
        let label = Label::of(collective, self.member());
        match collective {
            Collective::Gather { .. } if self.gathers_directly(true) => label.without_size(),
            Collective::Reduce { .. }
            | Collective::Allreduce { .. }
            | Collective::ReduceScatter { .. }
            | Collective::Scan { .. } => label.reproducible_if(self.is_reproducible()),
            _ => label,
        }
    }

    /// Whether the call has no data, and so returns at once. Programs often skip such a call on some
    /// ranks, so it takes no tag on any.
    #[inline(always)]
    fn skips(&self, label: Label, collective: &Collective) -> bool {
        let skips = collective.is_empty() && !self.is_inter && self.thorough(label).is_none();
        if skips {
            self.collectives.note_omission(label.kind());
        }
        skips
    }

    /// Performs a collective, and waits for it.
    #[inline(always)]
    pub fn run(&self, collective: &Collective) -> Result<()> {
        self.run_as(self.label(collective), collective)
    }

    #[inline(always)]
    fn run_as(&self, mut label: Label, collective: &Collective) -> Result<()> {
        use Collective::{Bcast, Gather, Reduce, Scatter, Sparse};
        match collective {
            Bcast { .. } | Gather { .. } | Scatter { .. } | Reduce { .. } | Sparse { .. } => {
                expect_send()
            }
            _ => self.expect_exchange(),
        }
        if self.skips(label, collective) {
            return Ok(());
        }
        if let Gather {
            receive: Blocks::Uneven(blocks),
            ..
        } = collective
            && self.gathers_directly(false)
            && self.thorough(label).is_none()
        {
            label = label.unnumbered();
            if blocks.iter().any(Buffer::is_empty) {
                self.collectives.note_omission(Kind::Gatherv);
            }
        }
        self.run_labelled(label, collective)
    }

    /// Performs a collective that is part of another call, which errors are to name.
    #[inline(always)]
    pub fn run_for(&self, call: Kind, collective: &Collective) -> Result<()> {
        self.expect_exchange();
        self.run_labelled(Label::bare(call), collective)
    }

    #[inline(always)]
    fn run_labelled(&self, label: Label, collective: &Collective) -> Result<()> {
        if self.collectives.is_routine.load(Ordering::Relaxed) {
            self.run_among(Among::All, label, collective)
        } else {
            self.run_slow_path(label, collective)
        }
    }

    #[inline(never)]
    fn run_slow_path(&self, label: Label, collective: &Collective) -> Result<()> {
        let history = &self.collectives;
        let number = match label.is_unnumbered() {
            true => history.count_unnumbered(),
            false => history.peek(),
        };
        let _observed = Observed::begin(self, number);
        if check::is_on() && label.is_standard() {
            return self.run_checked(label, collective);
        }
        (history.is_routine).store(!observer::get().watches_collectives(), Ordering::Relaxed);
        self.run_among(Among::All, label, collective)
    }

    /// Starts a nonblocking collective.
    #[inline(always)]
    pub fn start(self: &Arc<Self>, collective: Collective) -> Result<Request> {
        self.start_as(self.label(&collective), collective)
    }

    #[inline(always)]
    fn start_as(self: &Arc<Self>, label: Label, collective: Collective) -> Result<Request> {
        if self.skips(label, &collective) {
            return Ok(Request::FINISHED);
        }
        self.start_labelled(label, collective)
    }

    #[inline(never)]
    fn start_labelled(self: &Arc<Self>, label: Label, collective: Collective) -> Result<Request> {
        let request = Deferred::spawn(
            scope_of(&collective),
            #[inline(always)]
            || self.defer(Form::Nonblocking, label, collective),
        );
        start::publish_pending();
        request
    }

    /// Prepares a persistent collective.
    pub fn prepare(self: &Arc<Self>, collective: Collective) -> Result<Request> {
        self.prepare_as(self.label(&collective), collective)
    }

    fn prepare_as(self: &Arc<Self>, label: Label, collective: Collective) -> Result<Request> {
        let deferred = self.defer(Form::Persistent, label, collective);
        Request::persistent(Plan::Call(Arc::new(deferred)))
    }

    #[inline(always)]
    fn defer(self: &Arc<Self>, form: Form, label: Label, collective: Collective) -> Deferred {
        Deferred {
            comm: self.clone(),
            tag: self.collectives.take(form, label),
            label,
            collective,
        }
    }

    /// The completion of a collective task.
    #[inline(always)]
    pub(super) fn completion(self: &Arc<Self>, result: Result<()>) -> Completion {
        Completion {
            error: result.err().map(|error| error.on(self.clone())),
            ..Completion::of(Status::EMPTY)
        }
    }
}

/// A value from each rank, or each of the remote group if there is one, in a call of this kind.
pub fn allgather<T: Pod>(comm: &Comm, call: Kind, mine: T) -> Result<Vec<T>> {
    gather_from(comm.peers(), mine, |gather| comm.run_for(call, gather))
}
