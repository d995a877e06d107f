#![doc = include_str!("../README.md")]

mod api;
mod endpoint;
mod provider;

use oxmpi_env::process;
use oxmpi_transport::{Component, Fault, Network, Setup};
use oxmpi_transport_tagged::{Family, Library, RDMA, Tagged, adapters, is_any_open};

use crate::api::Api;
use crate::endpoint::Endpoint;
use crate::provider::Requirements;

pub use oxmpi_transport as transport;

oxmpi_env::settings! {
    /// The file name or path of libfabric.
    OFI_LIBRARY: Option<String> = "";
}

/// What libfabric and the libraries that it loads are told unless the user has said otherwise.
const DEFAULTS: [(&str, &str); 3] = [
    // The PSM libraries take over the fatal signals as they are loaded, used or not.
    ("IPATH_NO_BACKTRACE", "1"),
    ("HFI_NO_BACKTRACE", "1"),
    // The shared-memory provider also takes over signals, and EFA's provider would open it.
    ("FI_EFA_ENABLE_SHM_TRANSFER", "0"),
];

/// The component named `ofi`.
pub struct Ofi;

impl Component for Ofi {
    fn name(&self) -> &'static str {
        "ofi"
    }

    fn outlives_exit_handlers(&self) -> bool {
        false
    }

    fn priority(&self) -> u32 {
        50
    }

    fn has_adapter(&self, setup: &Setup) -> bool {
        !adapters(setup.interface.as_deref()).is_empty()
    }

    fn open(&self, setup: &Setup) -> Result<Vec<Box<dyn Network>>, Fault> {
        let adapters = adapters(setup.interface.as_deref());
        if adapters.is_empty() && !setup.is_named {
            return Err("this host has no fabric adapter whose link is up".into());
        }
        if !setup.is_named && is_any_open() && adapters.iter().all(|it| it.family == Family::Verbs)
        {
            return Err("a better transport has opened this host's adapters".into());
        }
        for (name, value) in DEFAULTS {
            process::set_default(name, value)?;
        }
        let chosen = OFI_LIBRARY.get()?;
        // SAFETY: the file has libfabric's name or was chosen by the user, and a test checks the
        // table.
        let api = unsafe { Api::load(Library::open(chosen.as_deref(), &["libfabric.so.1"])?)? };
        let requirements = Requirements {
            adapters: &adapters,
            interface: setup.interface.as_deref(),
            is_confined: setup.is_confined,
            needs_hardware: !setup.is_named,
            host_rank: setup.host_rank,
            wants_rdma: RDMA.get()?,
        };
        Tagged::open(Endpoint::open(api, &requirements, setup.ranks)?, setup)
    }
}
