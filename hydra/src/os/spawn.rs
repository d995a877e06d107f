//! Starting a rank.
//!
//! The child shares our memory until it execs, as with `posix_spawn`, which is much quicker than a
//! fork. `posix_spawn` itself cannot set a death signal, a limit or a binding.

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char, c_int, c_ulong, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::{Pid, getpid, setpgid};
use oxmpi_sys::limits::explain_process;

use super::{DescriptorLimit, become_child};
use crate::binding::{MAX_MEMORY_NODES, Memory};

/// The `fcntl` command that picks the signal sent for I/O events. The libc crate lacks it.
const F_SETSIG: c_int = 10;

/// The child's stack, in words, besides the copy of the arguments made to run a shell script.
const STACK_WORDS: usize = 8 << 10;

/// Everything about a new process.
pub struct Image<'a> {
    pub path: &'a CStr,
    pub argv: &'a [CString],
    /// Variables that ranks share, and those of this one.
    pub env: [&'a [CString]; 2],
    pub directory: &'a CStr,
    pub stdio: [BorrowedFd<'a>; 3],
    pub pmi: Option<BorrowedFd<'a>>,
    /// Where it records for a profile.
    pub record: Option<BorrowedFd<'a>>,
    /// The memory in which ranks show what they are doing.
    pub pages: Option<BorrowedFd<'a>>,
    /// The reading end of a pipe. When its other end closes, however that comes about, the kernel
    /// kills the rank's whole process group: this reaches a rank behind a wrapper script.
    pub lifeline: Option<BorrowedFd<'a>>,
    pub cpus: Option<CpuSet>,
    pub memory: &'a Memory,
    pub limit: DescriptorLimit,
}

/// A step that failed, as words to follow "cannot", and why.
type Failure = (&'static str, Errno);

struct Child<'a> {
    image: &'a Image<'a>,
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
    parent: Pid,
    failure: Option<Failure>,
}

/// Starts `image` as the leader of a new process group.
pub fn spawn(image: &Image) -> Result<Pid> {
    let mut child = Child {
        image,
        argv: pointers(image.argv),
        envp: pointers(image.env.into_iter().flatten()),
        parent: getpid(),
        failure: None,
    };
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_WORDS + image.argv.len());
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    let top = stack.as_mut_ptr_range().end.cast();
    // SAFETY: this thread is suspended until the child has execed or exited, so `child` and the
    // stack outlive its use of them. It allocates nothing and takes no lock, and the only handlers
    // that it could run are those for its own faults.
    let pid = unsafe { libc::clone(enter, top, flags, (&raw mut child).cast()) };
    let pid = Errno::result(pid).map_err(|errno| explain_process(errno.into()));
    let pid = pid.context("cannot create a process")?;
    match child.failure {
        Some((step, errno)) => Err(io::Error::from(errno)).context(format!("cannot {step}")),
        None => Ok(Pid::from_raw(pid)),
    }
}

fn pointers<'a>(strings: impl IntoIterator<Item = &'a CString>) -> Vec<*const c_char> {
    let pointers = strings.into_iter().map(|string| string.as_ptr());
    pointers.chain([std::ptr::null()]).collect()
}

extern "C" fn enter(child: *mut c_void) -> c_int {
    // SAFETY: `spawn` passed its `Child`, and does not touch it while suspended.
    let child = unsafe { &mut *child.cast::<Child>() };
    child.failure = exec(child).err();
    127
}

fn exec(child: &Child) -> Result<Infallible, Failure> {
    let image = child.image;
    let step = |step| move |errno| (step, errno);
    prepare(image, child.parent).map_err(step("set up the process"))?;
    if let Some(cpus) = &image.cpus {
        sched_setaffinity(Pid::from_raw(0), cpus)
            .map_err(step("bind it to the processors that were asked for"))?;
    }
    bind_memory(image.memory).map_err(step("bind it to the memory nodes of -membind"))?;
    // SAFETY: the strings end in a zero byte, and the lists in a null pointer.
    unsafe {
        Errno::result(libc::chdir(image.directory.as_ptr()))
            .map_err(step("enter the directory"))?;
        // The path has a slash, so nothing is searched; this form runs a script that has no `#!`.
        libc::execvpe(
            image.path.as_ptr(),
            child.argv.as_ptr(),
            child.envp.as_ptr(),
        );
    }
    Err(("execute it", Errno::last()))
}

fn prepare(image: &Image, parent: Pid) -> nix::Result<()> {
    setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    // Rust ignores the first, and a proxy inherits "ignore" for the others.
    for ignored in [Signal::SIGPIPE, Signal::SIGINT, Signal::SIGQUIT] {
        // SAFETY: the default action installs no handler.
        unsafe { signal(ignored, SigHandler::SigDfl) }?;
    }
    for (fd, number) in image.stdio.iter().zip(0..) {
        // SAFETY: the child has its own table of descriptors, in which 0 to 2 are ours to replace.
        Errno::result(unsafe { libc::dup2(fd.as_raw_fd(), number) })?;
    }
    let control = |fd: BorrowedFd, command, value: c_int| {
        // SAFETY: each command used here takes an integer and touches no memory.
        Errno::result(unsafe { libc::fcntl(fd.as_raw_fd(), command, value) })
    };
    let inherited = [image.pmi, image.record, image.pages, image.lifeline];
    for fd in inherited.into_iter().flatten() {
        control(fd, libc::F_SETFD, 0)?;
    }
    if let Some(fd) = image.lifeline {
        control(fd, libc::F_SETOWN, -getpid().as_raw())?;
        control(fd, F_SETSIG, libc::SIGKILL)?;
        control(fd, libc::F_SETFL, libc::O_ASYNC)?;
    }
    become_child(parent, image.limit)
}

fn bind_memory(memory: &Memory) -> nix::Result<()> {
    const BITS: usize = c_ulong::BITS as usize;
    let (mode, nodes) = match memory {
        Memory::Inherited => return Ok(()),
        Memory::FirstTouch => (libc::MPOL_DEFAULT, &[][..]),
        Memory::Bind(nodes) => (libc::MPOL_BIND, &nodes[..]),
        Memory::Interleave(nodes) => (libc::MPOL_INTERLEAVE, &nodes[..]),
    };
    let mut mask = [0 as c_ulong; MAX_MEMORY_NODES / BITS];
    for node in nodes.iter().filter(|&&node| node < MAX_MEMORY_NODES) {
        mask[node / BITS] |= 1 << (node % BITS);
    }
    // SAFETY: the kernel reads one bit fewer than it is told, which is the whole mask.
    let result = unsafe {
        libc::syscall(
            libc::SYS_set_mempolicy,
            mode,
            mask.as_ptr(),
            MAX_MEMORY_NODES + 1,
        )
    };
    Errno::result(result).map(drop)
}
