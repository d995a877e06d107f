//! Starting other jobs, and connecting to them.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::marker::PhantomData;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

use oxmpi_runtime::dynamic::{self, port};
use oxmpi_runtime::{self as runtime, Handle, comm, error, job};

use crate::error::int;
use crate::hints::Hints;
use crate::{Comm, ErrorClass, Funneled, Level, Result, World};

/// One program of a job to [`spawn`](Comm::spawn).
#[derive(Clone, Debug)]
pub struct Program {
    /// `None` is the running one.
    command: Option<OsString>,
    args: Vec<OsString>,
    ranks: usize,
    hints: Hints,
}

impl Program {
    /// `ranks` ranks of the program with this path, or this name in `PATH`.
    pub fn new(command: impl AsRef<OsStr>, ranks: usize) -> Self {
        Self {
            command: Some(command.as_ref().into()),
            args: Vec::new(),
            ranks,
            hints: Hints::default(),
        }
    }

    /// `ranks` more copies of this process's program, with its arguments. Inside a `launch`, they
    /// come to the same closure. [`World::parent`] tells them apart.
    pub fn this(ranks: usize) -> Self {
        Self {
            command: None,
            args: std::env::args_os().skip(1).collect(),
            ranks,
            hints: Hints::default(),
        }
    }

    /// Sets the arguments that follow its name.
    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args = args.into_iter().map(|arg| arg.as_ref().into()).collect();
        self
    }

    /// Sets its working directory.
    #[must_use]
    pub fn current_dir(self, directory: impl AsRef<Path>) -> Self {
        self.hint("wdir", directory.as_ref())
    }

    /// Gives the launcher a hint: `host`, `hosts`, `hostfile` or `path`.
    #[must_use]
    pub fn hint(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.hints.set(key, value.as_ref());
        self
    }

    fn described(&self) -> runtime::Result<dynamic::Program> {
        let own = || std::env::current_exe().map(Into::into);
        let command = (self.command.clone().map_or_else(own, Ok))
            .map_err(|cause| error!(Spawn, "cannot find this program: {cause}"))?;
        Ok(dynamic::Program {
            command: command.into_vec(),
            args: self.args.iter().cloned().map(OsString::into_vec).collect(),
            count: int(self.ranks, ErrorClass::Arg, "number of ranks")? as usize,
            hints: Some(Arc::new(self.hints.info()?)),
        })
    }
}

impl<L: Level> Comm<L> {
    /// Starts one new job of `programs`, and gives an intercommunicator with it. Collective, but only
    /// the list of `root` counts.
    ///
    /// ```no_run
    /// oxmpi::launch(1, |world| {
    ///     match world.parent() {
    ///         Some(parent) => parent.send(&world.rank(), 0, 0)?,
    ///         None => {
    ///             let children = world.spawn(&[oxmpi::Program::this(2)], 0)?;
    ///             assert_eq!(children.recv_one::<usize>(0, 0)?.0, 0);
    ///             assert_eq!(children.recv_one::<usize>(1, 0)?.0, 1);
    ///         }
    ///     }
    ///     Ok(())
    /// });
    /// ```
    pub fn spawn(&self, programs: &[Program], root: usize) -> Result<Self> {
        call!("MPI_Comm_spawn_multiple", {
            let programs = || programs.iter().map(Program::described).collect();
            self.meet(root, |comm, root| {
                dynamic::spawn(comm, root, programs, &mut 0)
            })
        })
    }

    /// Waits for a job to [`connect`](Self::connect) to a port of `root`, which alone gives it, and
    /// gives an intercommunicator with that job. Collective.
    pub fn accept(&self, port: Option<&Port<L>>, root: usize) -> Result<Self> {
        call!("MPI_Comm_accept", {
            let name = port.map(|port| port.name.as_bytes());
            let name =
                || name.ok_or_else(|| error!(Port, "the root must give a port, and gave `None`"));
            self.meet(root, |comm, root| dynamic::accept(comm, root, name))
        })
    }

    /// Calls the port with this name, and gives an intercommunicator with the job that accepts.
    /// Collective, but only the name of `root` counts.
    pub fn connect(&self, port_name: &str, root: usize) -> Result<Self> {
        call!("MPI_Comm_connect", {
            self.meet(root, |comm, root| {
                dynamic::connect(comm, root, || Ok((port_name.as_bytes(), None)))
            })
        })
    }

    fn meet(
        &self,
        root: usize,
        meet: impl FnOnce(&Arc<comm::Comm>, i32) -> runtime::Result<Handle<comm::Comm>>,
    ) -> runtime::Result<Self> {
        let root = int(root, ErrorClass::Root, "root")?;
        Self::owned(self.collectively(|comm| meet(comm, root))?)
    }

    /// Waits for its messages to end, after which the failure of a separate job at its other end no
    /// longer ends this one. Collective, and the last call to make on it.
    pub fn disconnect(&self) -> Result<()> {
        call!(
            "MPI_Comm_disconnect",
            self.collectively(|comm| comm.disconnect())
        )
    }
}

impl<L: Level> World<L> {
    /// The intercommunicator with the job that spawned this one, if one did.
    pub fn parent(&self) -> Option<&Comm<L>> {
        self.parent.as_ref()
    }
}

/// An address at which a job can [`accept`](Comm::accept) others. Dropping it closes it.
pub struct Port<L: Level = Funneled> {
    name: String,
    services: Vec<String>,
    level: PhantomData<L>,
}

impl<L: Level> Port<L> {
    /// Listens on a free TCP port, of the interface `OXMPI_IFACE` or else of all.
    pub fn open(_world: &World<L>) -> Result<Self> {
        Ok(Self {
            name: call!("MPI_Open_port", port::open(None))?,
            services: Vec::new(),
            level: PhantomData,
        })
    }

    /// What [`Comm::connect`] takes. Whoever has it can connect, so keep it as you would a password.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Lets [`lookup`](Self::lookup) find it, until it is dropped.
    pub fn publish(&mut self, service: &str) -> Result<()> {
        call!(
            "MPI_Publish_name",
            dynamic::publish(service.as_bytes(), self.name.as_bytes())
        )?;
        self.services.push(service.into());
        Ok(())
    }

    /// The name of the port that was published as `service`.
    pub fn lookup(_world: &World<L>, service: &str) -> Result<String> {
        let name = call!("MPI_Lookup_name", dynamic::lookup(service.as_bytes()))?;
        Ok(String::from_utf8_lossy(&name).into_owned())
    }
}

impl<L: Level> Drop for Port<L> {
    fn drop(&mut self) {
        // `MPI_Finalize` unpublishes the names and closes the port itself.
        if job::running().is_ok() {
            let name = self.name.as_bytes();
            for service in &self.services {
                let _ = call!(
                    "MPI_Unpublish_name",
                    dynamic::unpublish(service.as_bytes(), name)
                );
            }
            let _ = call!("MPI_Close_port", port::close(name));
        }
    }
}

/// It leaves out the name, which is a secret.
impl<L: Level> fmt::Debug for Port<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Port({:?})", self.services)
    }
}
