//! Starting this host's share of a world.

use std::ffi::CString;
use std::fs::File;
use std::io::{pipe, stdin};
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, ensure};
use nix::sched::CpuSet;
use oxmpi_pmi::server::{LIBRARY_VARIABLE, Server, Stage};
use oxmpi_sys::topology::Cpus;
use oxmpi_watch::PageSet;

use super::fence::{Fence, Member};
use super::listener::Listener;
use super::program::{GPU_VARIABLE, Program, assignment};
use super::ranks::Rank;
use super::{Node, SingletonRank, World};
use crate::binding::Binding;
use crate::lines::Lines;
use crate::os::set_nonblocking;
use crate::os::spawn::{Image, spawn};
use crate::poller::Source;
use crate::protocol::{Launch, RankId, Stream, Up};
use crate::text;

/// Descriptors kept free for everything but ranks and branches.
const RESERVE: usize = 48;

/// The descriptors for each rank: stdout, stderr and PMI. The pipe that kills its group takes two more.
const PER_RANK: usize = 3;

/// What the local ranks of a world share.
struct Common {
    /// The processors of each of the host's ranks, counting those of other worlds.
    bindings: Vec<Cpus>,
    env: Vec<CString>,
    nothing: File,
    lifelines: bool,
    world_size: usize,
    /// The memory in which the ranks show what they are doing. Without it no deadlock is detected.
    pages: Option<PageSet>,
}

impl Node {
    pub(super) fn launch(&mut self, launch: Launch) {
        let (world, job, sections) = (launch.world, &launch.job, &launch.sections);
        let appnums = (sections.iter().enumerate())
            .flat_map(|(appnum, section)| std::iter::repeat_n(appnum, section.count));
        let (mut fence, mut local) = (Fence::default(), Vec::new());
        for ((rank, &host), appnum) in job.hosts.iter().enumerate().zip(appnums) {
            if let Some(branch) = self.branches.towards(host) {
                fence.add_rank(Member::Branch(branch));
            } else if self.host == Some(host) {
                fence.add_rank(Member::Rank(rank));
                local.push((rank, appnum));
            }
        }
        let server = Server::new(job.clone(), local.iter().copied());
        let state = World {
            server,
            fence,
            listener: None,
            joined: false,
        };
        self.worlds.insert(world, state);
        if local.is_empty() {
            return;
        }
        let result = self.start_all(&launch, &local);
        let result = result.map_err(|error| format!("{error:#}"));
        self.outbox.push_back(Up::Started(world, result));
        for (rank, _) in local {
            let id = RankId { world, rank };
            if self.ranks.key(id).is_none() {
                self.report_exit(id, libc::SIGKILL, Stage::Started);
            }
        }
    }

    /// Starts `local`, which lists each rank with its section.
    fn start_all(&mut self, launch: &Launch, local: &[(usize, usize)]) -> Result<()> {
        if let Some(singleton) = self.singleton.take() {
            return self.admit(singleton);
        }
        let host = self.details.name.clone();
        let common = self.prepare(launch, local.len());
        let common = common.with_context(|| format!("cannot start ranks on {host}"))?;
        let (world, mut index) = (launch.world, 0);
        for group in local.chunk_by(|a, b| a.1 == b.1) {
            let section = &launch.sections[group[0].1];
            let blame = || format!("cannot start {} on {host}", section.argv[0].display());
            let env = self.config.env.resolve(&self.base_env, &section.env);
            let program = Program::new(section, env, self.config.gpus_per_rank.is_some());
            let mut program = program.with_context(blame)?;
            program.env.extend_from_slice(&common.env);
            for &(rank, _) in group {
                let id = RankId { world, rank };
                self.start(id, index, &program, &common)
                    .with_context(blame)?;
                index += 1;
            }
        }
        Ok(())
    }

    fn admit(&mut self, SingletonRank { pid, pmi }: SingletonRank) -> Result<()> {
        set_nonblocking(&pmi)?;
        self.poller
            .watch(&pmi, Source::Pmi(self.ranks.next_key()))?;
        self.watcher.add(RankId::FIRST, None);
        self.ranks.insert(Rank {
            id: RankId::FIRST,
            pid,
            is_singleton: true,
            reaped: false,
            pmi: Some(pmi),
            sockets: None,
            outputs: Default::default(),
            lifeline: None,
            is_released: false,
        });
        Ok(())
    }

    fn prepare(&mut self, launch: &Launch, count: usize) -> Result<Common> {
        let need =
            |each| (RESERVE + self.branches.len() + each * (self.ranks.held() + count)) as u64;
        let limit = self.limit.hard;
        ensure!(
            need(PER_RANK) <= limit,
            "{count} ranks need {} open files, but the limit (ulimit -Hn) is {limit}",
            need(PER_RANK)
        );
        let lifelines = need(PER_RANK + 2) <= limit;
        let mut env = vec![
            assignment("MPI_LOCALNRANKS", count.to_string())?,
            assignment("PMI_HOSTNAME", &self.details.name)?,
        ];
        if launch.job.parent.is_some() {
            env.push(assignment("PMI_SPAWNED", "1")?);
        }
        if launch.job.asks_library {
            env.push(assignment(LIBRARY_VARIABLE, "1")?);
        }
        if self.config.pmi_port {
            let (address, source) = (Ipv4Addr::LOCALHOST, Source::PmiPort(launch.world));
            let ports = self.config.ports.as_ref();
            let listener = Listener::open(Some(address.into()), ports, &mut self.poller, source)?;
            let address = format!("{address}:{}", listener.port);
            env.push(assignment("PMI_PORT", address)?);
            (self.worlds.entry(launch.world)).and_modify(|world| world.listener = Some(listener));
        } else {
            env.push(assignment("PMI_SIZE", launch.job.hosts.len().to_string())?);
        }
        let binding = self.details.binding.as_ref();
        let binding = binding.unwrap_or(&self.config.binding);
        let binding = match binding {
            // The ranks that are here already have divided the whole host among them.
            Binding::Auto if self.ranks.len() > 0 => &Binding::None,
            binding => binding,
        };
        Ok(Common {
            bindings: binding.sets(self.config.map_by.as_ref(), self.ranks.len() + count)?,
            env,
            nothing: File::open("/dev/null").context("cannot open /dev/null")?,
            lifelines,
            world_size: launch.job.hosts.len(),
            pages: PageSet::new(count, launch.job.hosts.len()).ok(),
        })
    }

    /// Starts the `index`th local rank of its world.
    fn start(
        &mut self,
        id: RankId,
        index: usize,
        program: &Program,
        common: &Common,
    ) -> Result<()> {
        let mut env = vec![assignment("MPI_LOCALRANKID", index.to_string())?];
        let (pmi, their_pmi) = match self.config.pmi_port {
            true => (None, None),
            false => Some(UnixStream::pair()?).unzip(),
        };
        if let Some(socket) = &their_pmi {
            env.push(assignment("PMI_FD", socket.as_raw_fd().to_string())?);
            env.push(assignment("PMI_RANK", id.rank.to_string())?);
        } else {
            env.push(assignment("PMI_ID", id.rank.to_string())?);
        }
        let (page, address) = common.pages.as_ref().map(|set| set.page(index)).unzip();
        if let Some(address) = address {
            env.push(assignment(oxmpi_watch::VARIABLE, address)?);
        }
        // Spawned ranks take the processors and GPUs after those that are in use.
        let place = self.ranks.len();
        if let Some(count) = self.config.gpus_per_rank {
            env.push(assignment(GPU_VARIABLE, program.gpus(place, count)?)?);
        }
        let their_stdin: Option<OwnedFd> = match id {
            RankId::FIRST if self.shares_stdin => Some(stdin().as_fd().try_clone_to_owned()?),
            RankId::FIRST => Some(self.stdin.open(&mut self.poller)?.into()),
            _ => None,
        };
        let ((out, their_out), (err, their_err)) = (pipe()?, pipe()?);
        let lifeline = common.lifelines.then(pipe).transpose()?;
        let record = self.open_record(id, common.world_size, &mut env)?;
        let input = their_stdin.as_ref().map(AsFd::as_fd);
        let input = input.unwrap_or(common.nothing.as_fd());
        let pid = spawn(&Image {
            path: &program.path,
            argv: &program.argv,
            env: [&program.env, &env],
            directory: &program.directory,
            stdio: [input, their_out.as_fd(), their_err.as_fd()],
            pmi: their_pmi.as_ref().map(AsFd::as_fd),
            record: record.as_ref().map(AsFd::as_fd),
            pages: common.pages.as_ref().map(|set| set.memory.as_fd()),
            lifeline: lifeline.as_ref().map(|(reader, _)| reader.as_fd()),
            cpus: self.cpus(id, common.bindings.get(place))?,
            memory: &self.config.memory,
            limit: self.limit,
        })?;
        let key = self.ranks.next_key();
        let outputs = [(Stream::Out, out.as_fd()), (Stream::Err, err.as_fd())];
        let outputs = outputs.map(|(stream, fd)| (Source::Output(key, stream), fd));
        let socket = pmi
            .as_ref()
            .map(|socket| (Source::Pmi(key), socket.as_fd()));
        for (source, fd) in outputs.into_iter().chain(socket) {
            set_nonblocking(fd)?;
            self.poller.watch(fd, source)?;
        }
        self.watcher.add(id, page);
        self.ranks.insert(Rank {
            id,
            pid,
            is_singleton: false,
            reaped: false,
            pmi: pmi.map(|socket| OwnedFd::from(socket).into()),
            sockets: None,
            outputs: [out, err].map(Lines::new),
            lifeline,
            is_released: false,
        });
        if self.config.verbose {
            self.note(format!("{id} is process {pid} on {}", self.details.name));
        }
        Ok(())
    }

    fn cpus(&mut self, id: RankId, cpus: Option<&Cpus>) -> Result<Option<CpuSet>> {
        if self.config.report_bindings {
            let host = &self.details.name;
            self.note(match cpus {
                Some(cpus) => format!("{id} on {host} is bound to {}", text::commas(cpus)),
                None => format!("{id} on {host} is not bound"),
            });
        }
        let mut set = CpuSet::new();
        cpus.into_iter()
            .flatten()
            .try_for_each(|&cpu| set.set(cpu))?;
        Ok(cpus.map(|_| set))
    }
}
