#![doc = include_str!("../README.md")]

mod api;
mod worker;

use oxmpi_env::process;
use oxmpi_transport::{Component, Fault, Network, Setup};
use oxmpi_transport_tagged::{Adapter, Family, Library, RDMA, Tagged, adapters, has_verbs_device};

use crate::api::Api;
use crate::worker::{Options, Worker};

pub use oxmpi_transport as transport;

oxmpi_env::settings! {
    /// The file name or path of UCX's libucp.
    UCX_LIBRARY: Option<String> = "";
}

fn has_fabric(adapters: &[Adapter]) -> bool {
    adapters.iter().any(|it| it.family == Family::Verbs)
}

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

    fn has_adapter(&self, setup: &Setup) -> bool {
        has_fabric(&adapters(setup.interface.as_deref()))
    }

    fn open(&self, setup: &Setup) -> Result<Vec<Box<dyn Network>>, Fault> {
        let adapters = adapters(setup.interface.as_deref());
        if !has_fabric(&adapters) && !setup.is_named {
            return Err("this host has no InfiniBand or RoCE port that is up".into());
        }
        // Leave the signals to the program. UCX reads these as it is loaded.
        process::set_default("UCX_DEBUG_SIGNO", "0")?;
        if !is_set("UCX_ERROR_SIGNALS") {
            process::set_default("UCX_HANDLE_ERRORS", "none")?;
        }
        let chosen = UCX_LIBRARY.get()?;
        // SAFETY: the file has UCX's name or was chosen by the user, and a test checks the table.
        let api = unsafe { Api::load(Library::open(chosen.as_deref(), &["libucp.so.0"])?)? };
        let options = Options {
            devices: devices(setup, &adapters).filter(|_| !is_set("UCX_NET_DEVICES")),
            ranks: setup.ranks,
            is_send_costly: adapters.is_empty(),
            has_rdma: RDMA.get()?.unwrap_or_else(has_verbs_device),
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
