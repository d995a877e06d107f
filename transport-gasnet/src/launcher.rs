//! GASNet as the [`Bootstrap`] of a job that its own launcher started.

use oxmpi_bootstrap::{Bootstrap, Command, Error};
use rustc_hash::FxHashMap;

use crate::exchange::gather;
use crate::node::Node;
use crate::shim;

oxmpi_env::settings! {
    /// Whether GASNet, and not PMI, gives a rank its place in the job. Unset, that is detected.
    GASNET_LAUNCH: Option<bool> = "";
}

/// What the udp conduit's launcher and the ssh launcher of other conduits give their workers.
const OF_GASNET: [&str; 2] = ["AMUDP_WORKER_ARGS", "GASNET_SPAWN_ARGS"];

/// If `mpiexec` started GASNet's workers, one of these is set, and MPI then uses PMI instead.
const OF_PMI: [&str; 3] = ["PMI_RANK", "PMI_ID", "PMIX_RANK"];

/// Starts or joins GASNet if it launched this process. Otherwise it loads nothing.
pub fn launcher() -> Result<Option<Box<dyn Bootstrap>>, Error> {
    if !has_launcher()? {
        return Ok(None);
    }
    let node = Node::start().map_err(|cause| format!("cannot join the GASNet job: {cause}"))?;
    node.lock().is_finished = false;
    Ok(Some(Box::new(Launcher {
        node,
        unpublished: Vec::new(),
        published: FxHashMap::default(),
    })))
}

/// Whether GASNet's spawner started this process.
pub fn has_launcher() -> Result<bool, Error> {
    let has_any = |names: &[&str]| names.iter().any(|name| std::env::var_os(name).is_some());
    // GASNet removes its variable when it starts, whether we or the application start it.
    let has_signs = || has_any(&OF_GASNET) || Node::started().is_some() || shim::is_linked();
    let is_launched = || !has_any(&OF_PMI) && has_signs();
    Ok(GASNET_LAUNCH.get()?.unwrap_or_else(is_launched))
}

type Pairs = Vec<(String, Vec<u8>)>;

struct Launcher {
    node: &'static Node,
    unpublished: Pairs,
    published: FxHashMap<(usize, String), Vec<u8>>,
}

impl Bootstrap for Launcher {
    fn rank(&self) -> usize {
        self.node.rank as usize
    }

    fn size(&self) -> usize {
        self.node.size as usize
    }

    fn appnum(&mut self) -> Result<Option<usize>, Error> {
        Ok(Some(0))
    }

    fn universe_size(&mut self) -> Result<Option<usize>, Error> {
        Ok(Some(self.size()))
    }

    fn hosts(&mut self) -> Result<Vec<u32>, Error> {
        Ok(self.node.hosts.clone())
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.unpublished.push((key.into(), value.into()));
        Ok(())
    }

    fn barrier(&mut self) -> Result<(), Error> {
        let mine = postcard::to_stdvec(&std::mem::take(&mut self.unpublished))?;
        for (rank, bytes) in gather(self.node, mine)?.iter().enumerate() {
            let pairs = postcard::from_bytes::<Pairs>(bytes)?.into_iter();
            (self.published).extend(pairs.map(|(key, value)| ((rank, key), value)));
        }
        Ok(())
    }

    fn get(&mut self, rank: usize, key: &str) -> Result<Vec<u8>, Error> {
        let value = self.published.get(&(rank, key.into())).cloned();
        Ok(value.ok_or_else(|| format!("rank {rank} has published no {key:?}"))?)
    }

    fn spawn(&mut self, _commands: Vec<Command>, _port: &[u8]) -> Result<(), Error> {
        Err("GASNet started this job, and cannot spawn processes; start it with mpiexec".into())
    }

    fn abort(&mut self, status: i32, message: &str) {
        if !message.is_empty() {
            eprintln!("{message}");
        }
        // A code such as 256 must not read as success.
        let is_hidden = status != 0 && status as u8 == 0;
        self.node.end_job(if is_hidden { 1 } else { status });
    }

    fn finalize(&mut self) -> Result<(), Error> {
        self.node.lock().is_finished = true;
        Ok(())
    }
}
