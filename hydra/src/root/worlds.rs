//! Starting worlds, and judging how their ranks end.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::Result;
use oxmpi_pmi::server::{Answer, Job, Query, Stage};
use oxmpi_pmi::{PARENT_PORT_KEY, Pair};
use oxmpi_watch::LastCall;

use super::plan::Plan;
use super::{LAUNCH_FAILED, Root};
use crate::hosts::HostId;
use crate::os::signals;
use crate::protocol::{Down, Launch, RankId, Section, WorldId};

/// The job's exit status when a rank has failed but its own status is 0.
const RANK_FAILED: u8 = 1;

const SESSION_OPEN: &str = "after MPI_Finalize, but a session was still open; finalize every session \
                            first, or end the program with exit instead of _exit";

pub struct World {
    plan: Plan,
    /// The rank that waits to hear whether the world started.
    spawner: Option<RankId>,
    /// How many hosts have yet to start their ranks.
    starting: usize,
    /// Whether it failed to start, so that the ends of its ranks mean nothing.
    pub cancelled: bool,
    /// Whether any rank has used PMI.
    pub joined: bool,
    /// Whether its spawner waits for it to call `MPI_Init`.
    is_awaited: bool,
    /// A rank that ended well without using PMI, for which the others would wait for ever.
    absent: Option<RankId>,
    dead: Vec<usize>,
}

impl World {
    fn section_of(&self, rank: usize) -> &Section {
        let mut end = 0;
        let holds = |section: &&Section| {
            end += section.count;
            rank < end
        };
        let sections = &self.plan.sections;
        sections.iter().find(holds).unwrap_or(&sections[0])
    }
}

impl Root {
    pub(super) fn host_of(&self, id: RankId) -> HostId {
        self.worlds[id.world].plan.hosts[id.rank]
    }

    pub(super) fn program_of(&self, id: RankId) -> &OsStr {
        &self.worlds[id.world].section_of(id.rank).argv[0]
    }

    fn job_name(&self, world: WorldId) -> String {
        format!("{}-{world}", self.name)
    }

    /// "rank 2 (./program on host)".
    fn describe(&self, id: RankId) -> String {
        let program = self.program_of(id).display();
        let host = &self.planner.hosts.get(self.host_of(id)).name;
        format!("{id} ({program} on {host})")
    }

    /// Starts a world, and a proxy on each of its hosts that has none.
    pub(super) fn launch(
        &mut self,
        plan: Plan,
        spawner: Option<RankId>,
        preput: Vec<Pair>,
    ) -> Result<()> {
        let own = self.planner.hosts.own_id();
        if let Some(id) = own {
            (self.node.host, self.node.details) = (own, self.planner.hosts.get(id).clone());
        }
        let used: BTreeSet<_> = plan.hosts.iter().copied().collect();
        let mut new = Vec::new();
        for &id in &used {
            if Some(id) != own && self.proxies.expect(id) {
                new.push((id, self.planner.hosts.get(id).clone()));
            }
        }
        if !new.is_empty() {
            self.node.handle(Down::Adopt(new))?;
        }
        let world = self.worlds.len();
        let is_awaited = preput.iter().any(|(key, _)| key == PARENT_PORT_KEY);
        let job = Job {
            name: self.job_name(world),
            hosts: plan.hosts.clone(),
            universe_size: self.planner.universe_size,
            parent: spawner.map(|id| self.job_name(id.world)),
            preput,
            asks_library: self.libraries.are_wanted(),
        };
        let sections = plan.sections.clone();
        if let Some(profiler) = &mut self.profiler {
            profiler.add_world(&plan, &self.planner.hosts);
        }
        self.living += plan.hosts.len();
        self.watch.detector.expect(plan.hosts.len());
        self.worlds.push(World {
            plan,
            spawner,
            starting: used.len(),
            cancelled: false,
            joined: false,
            is_awaited,
            absent: None,
            dead: Vec::new(),
        });
        self.node.handle(Down::Launch(Launch {
            world,
            job,
            sections,
        }))
    }

    pub(super) fn on_started(&mut self, id: WorldId, result: Result<(), String>) -> Result<()> {
        let world = &mut self.worlds[id];
        world.starting -= 1;
        match (result, world.spawner) {
            _ if world.cancelled => Ok(()),
            (Ok(()), Some(spawner)) if world.starting == 0 => {
                self.answer(spawner, Ok(self.job_name(id).into()))
            }
            (Ok(()), _) => Ok(()),
            (Err(reason), None) => self.end(LAUNCH_FAILED, &reason),
            (Err(reason), Some(spawner)) => {
                world.cancelled = true;
                self.node.handle(Down::Cancel(id))?;
                self.refuse(spawner, "spawn", reason)
            }
        }
    }

    pub(super) fn on_query(&mut self, id: RankId, query: Query) -> Result<()> {
        let refusal = match query {
            Query::Publish(..) => "the name is published already",
            _ => "the name is not published",
        };
        let answer = match query {
            Query::Publish(service, port) => self.names.publish(service, port),
            Query::Unpublish(service) => self.names.unpublish(&service),
            Query::Lookup(service) => self.names.lookup(&service),
            Query::Spawn(request) => {
                let parent = self.worlds[id.world].section_of(id.rank);
                return match self.planner.spawn(&request, parent) {
                    Ok(plan) => self.launch(plan, Some(id), request.preput),
                    Err(error) => self.refuse(id, "spawn", format!("{error:#}")),
                };
            }
        };
        match answer {
            Ok(answer) => self.answer(id, answer.ok_or_else(|| refusal.into())),
            Err(error) => self.refuse(id, "publish or look up a name", format!("{error:#}")),
        }
    }

    /// Refuses a rank's request. Most PMI clients drop the reason, so it is printed too.
    fn refuse(&mut self, id: RankId, what: &str, reason: String) -> Result<()> {
        self.console
            .say(&format!("{id} could not {what}: {reason}"))?;
        self.answer(id, Err(reason))
    }

    fn answer(&mut self, id: RankId, answer: Answer) -> Result<()> {
        self.node.handle(Down::Answer(self.host_of(id), id, answer))
    }

    pub(super) fn on_abort(&mut self, id: RankId, code: i32, message: &str) -> Result<()> {
        // A code such as 256 must not read as success.
        let status = if code != 0 && code as u8 == 0 {
            RANK_FAILED
        } else {
            code as u8
        };
        let mut text = format!("{} aborted the job with code {code}", self.describe(id));
        if !message.is_empty() {
            text += &format!(": {message}");
        }
        self.end(status, &text)
    }

    pub(super) fn on_joined(&mut self, world: WorldId) -> Result<()> {
        self.worlds[world].joined = true;
        self.check_absence(world)
    }

    fn check_absence(&mut self, world: WorldId) -> Result<()> {
        let world = &mut self.worlds[world];
        let why = match (world.joined, world.is_awaited) {
            (true, _) => "which other ranks called",
            (_, true) => "which its parent waits for",
            _ => return Ok(()),
        };
        match world.absent.take_if(|_| !world.cancelled) {
            Some(id) => {
                let cause = format!("exited without calling MPI_Init, {why}");
                self.on_failure(id, RANK_FAILED, &cause)
            }
            None => Ok(()),
        }
    }

    pub(super) fn on_exit(
        &mut self,
        id: RankId,
        status: i32,
        stage: Stage,
        last_call: Option<LastCall>,
    ) -> Result<()> {
        let status = ExitStatus::from_raw(status);
        let place = match &last_call {
            Some(call) if call.is_inside => format!("; it was in {}", call.name),
            Some(call) => format!("; its last MPI call, {}, had returned", call.name),
            None => String::new(),
        };
        match (status.code().map(|code| code as u8), stage) {
            _ if self.worlds[id.world].cancelled => Ok(()),
            (Some(0), Stage::Finalized) => Ok(()),
            // A singleton is not our child, so its exit status is unknown.
            _ if self.has_singleton && id == RankId::FIRST => {
                self.on_failure(id, RANK_FAILED, "ended without calling MPI_Finalize")
            }
            (Some(0), Stage::Started) => {
                self.worlds[id.world].absent.get_or_insert(id);
                self.check_absence(id.world)
            }
            // No rank waits for this one, and the others may still be writing their results.
            (Some(code), Stage::Finalized) => self.record(
                code,
                &format!("{} exited with status {code}", self.describe(id)),
            ),
            (Some(code), Stage::Started) => {
                self.on_failure(id, code, &format!("exited with status {code}"))
            }
            (Some(code), Stage::Joined) => {
                let is_finalize = |call: LastCall| call.name == "MPI_Finalize" && !call.is_inside;
                let why = match self.finalize_failures.remove(&id) {
                    Some(cause) => format!("after its MPI_Finalize had failed: {cause}"),
                    None if last_call.is_some_and(is_finalize) => SESSION_OPEN.into(),
                    None => format!("without calling MPI_Finalize{place}"),
                };
                let cause = format!("exited with status {code} {why}");
                self.on_failure(id, code.max(RANK_FAILED), &cause)
            }
            (None, _) => {
                let signal = status.signal().unwrap_or_default();
                let mut cause = format!("was killed by {}", signals::describe(signal));
                if status.core_dumped() {
                    cause += ", and dumped core";
                }
                self.on_failure(id, 128 + signal as u8, &(cause + place.as_str()))
            }
        }
    }

    fn on_failure(&mut self, id: RankId, status: u8, cause: &str) -> Result<()> {
        let text = format!("{} {cause}", self.describe(id));
        if self.interrupted.is_some() {
            // The others got the same signal, and may be saving their work.
            self.start_grace();
            self.record(status, &text)
        } else if self.keep_survivors {
            self.status.get_or_insert(status);
            self.console.say(&text)?;
            let dead = &mut self.worlds[id.world].dead;
            dead.push(id.rank);
            self.node.handle(Down::Dead(id.world, dead.clone()))
        } else {
            self.end(status, &text)
        }
    }
}
