#![doc = include_str!("../README.md")]

mod api;
mod worker;

use oxmpi_env::process;
use oxmpi_transport::{Component, Fault, Network, Setup};
use oxmpi_transport_tagged::{Adapter, Family, Library, Tagged, adapters};

use crate::api::Api;
use crate::worker::{Options, Worker};

pub use oxmpi_transport as transport;

oxmpi_env::settings! {
    /// The file name or path of UCX's libucp.
    UCX_LIBRARY: Option<String> = "";
}

/// What UCX is told unless the user has said otherwise. It reads some of these as it is loaded.
const DEFAULTS: [(&str, &str); 4] = [
    // Leave SIGHUP to the program.
    ("UCX_DEBUG_SIGNO", "0"),
    // Its hooks rewrite the C library's mmap and brk.
    ("UCX_MEM_EVENTS", "no"),
    // That cache relies on the memory hooks.
    ("UCX_MEMTYPE_CACHE", "no"),
    // We ask to be told of lost peers, which without this would rule out UCX's shared memory.
    ("UCX_MM_ERROR_HANDLING", "yes"),
];

/// The component named `ucx`.
pub struct Ucx;

impl Component for Ucx {
    fn name(&self) -> &'static str {
        "ucx"
    }

    fn outlives_exit_handlers(&self) -> bool {
        false
    }

    fn priority(&self) -> u32 {
        60
    }

    fn open(&self, setup: &Setup) -> Result<Vec<Box<dyn Network>>, Fault> {
        let adapters = adapters(setup.interface.as_deref());
        let has_fabric = adapters.iter().any(|it| it.family == Family::Verbs);
        if !has_fabric && !setup.is_named {
            return Err("this host has no InfiniBand or RoCE port that is up".into());
        }
        let no_handlers = (!is_set("UCX_ERROR_SIGNALS")).then_some(("UCX_HANDLE_ERRORS", "none"));
        for (name, value) in DEFAULTS.into_iter().chain(no_handlers) {
            process::set_default(name, value)?;
        }
        let chosen = UCX_LIBRARY.get()?;
        // SAFETY: the file has UCX's name or was chosen by the user, and a test checks the table.
        let api = unsafe { Api::load(Library::open(chosen.as_deref(), &["libucp.so.0"])?)? };
        let options = Options {
            devices: devices(setup, &adapters).filter(|_| !is_set("UCX_NET_DEVICES")),
            ranks: setup.ranks,
            is_send_costly: adapters.is_empty(),
        };
        Tagged::open(Worker::open(api, options)?, setup)
    }
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some()
}

/// The devices that UCX is confined to, if any.
fn devices(setup: &Setup, adapters: &[Adapter]) -> Option<String> {
    match &setup.interface {
        Some(interface) if adapters.is_empty() => Some(interface.clone()),
        Some(_) => {
            let ports = adapters.iter().map(|it| format!("{}:{}", it.name, it.port));
            Some(ports.collect::<Vec<_>>().join(","))
        }
        None => (setup.is_confined && adapters.is_empty()).then(|| "lo".into()),
    }
}
