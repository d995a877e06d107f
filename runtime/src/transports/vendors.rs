//! The transports over vendors' libraries. Each is built in by the cargo feature of its name.

use std::sync::Arc;

use oxmpi_process::Result;
use oxmpi_transport::{Component, Fault, Network, Setup};

/// Every vendor's transport. One that is not built in keeps its name, so that the same settings are
/// valid for every program, and an error can say which feature is missing.
pub(super) fn components() -> [Arc<dyn Component>; 5] {
    macro_rules! optional {
        ($feature:literal, $component:path) => {
            cfg_select! {
                feature = $feature => Arc::new($component),
                _ => Arc::new(NotBuiltIn($feature)),
            }
        };
    }
    [
        optional!("ucx", oxmpi_transport_ucx::Ucx),
        optional!("ofi", oxmpi_transport_ofi::Ofi),
        optional!("gasnet", oxmpi_transport_gasnet::Gasnet),
        optional!("mx", oxmpi_transport_mx::Mx),
        optional!("mxm", oxmpi_transport_mxm::Mxm),
    ]
}

/// A transport that always declines, and names the feature that it needs.
#[allow(dead_code, reason = "it is unused when every feature is on")]
struct NotBuiltIn(&'static str);

impl Component for NotBuiltIn {
    fn name(&self) -> &'static str {
        self.0
    }

    fn priority(&self) -> u32 {
        0
    }

    fn open(&self, _: &Setup) -> Result<Vec<Box<dyn Network>>, Fault> {
        let feature = self.0;
        Err(format!("this program was built without oxmpi's feature \"{feature}\"").into())
    }
}

#[cfg(feature = "gasnet")]
pub(crate) use oxmpi_transport_gasnet as gasnet;

/// Refuses a job that GASNet's launcher started. Otherwise each of its processes would silently run
/// as a job of one rank.
#[cfg(not(feature = "gasnet"))]
pub(crate) mod gasnet {
    use oxmpi_bootstrap::{Bootstrap, Error};
    use oxmpi_env::settings::{self, Value};

    pub fn has_launcher() -> Result<bool, Error> {
        let is_set = |name| std::env::var_os(name).is_some();
        let is_worker = is_set("AMUDP_WORKER_ARGS") || is_set("GASNET_SPAWN_ARGS");
        let is_launched = || is_worker && !oxmpi_pmi::client::has_launcher();
        let chosen = settings::find("OXMPI_GASNET_LAUNCH").map_or(Ok(String::new()), |it| it.get());
        Ok(bool::parse(&chosen?).unwrap_or_else(is_launched))
    }

    pub fn launcher() -> Result<Option<Box<dyn Bootstrap>>, Error> {
        if has_launcher()? {
            return Err(
                "cannot join the GASNet job: this program was built without oxmpi's \
                        feature \"gasnet\""
                    .into(),
            );
        }
        Ok(None)
    }
}
