//! Chooses among what libfabric offers.

use std::ptr::{null, null_mut};

use oxmpi_transport::Fault;
use oxmpi_transport_tagged::{Adapter, CallError};

use crate::api::*;

/// Providers that go through the kernel's own network. `sockets` is too slow for any job.
const SOFTWARE: [&str; 4] = ["tcp", "net", "udp", "sockets"];

pub struct Requirements<'a> {
    /// Only those of the interface, if there is one.
    pub adapters: &'a [Adapter],
    pub interface: Option<&'a str>,
    pub is_confined: bool,
    pub needs_hardware: bool,
}

/// One way to open an endpoint.
pub struct Offer {
    /// Such as `verbs;ofi_rxm`.
    pub provider: String,
    pub domain: String,
}

impl Offer {
    fn core(&self) -> &str {
        self.provider.split(';').next().unwrap_or_default()
    }

    pub fn is_software(&self) -> bool {
        SOFTWARE.contains(&self.core())
    }

    /// Ranks an offer: lower is better, and `None` rules it out. On a tie the first wins, which
    /// keeps libfabric's own order.
    fn penalty(&self, requirements: &Requirements) -> Option<impl Ord + use<>> {
        // A domain is named after its adapter, perhaps with a suffix, as in `rdmap0s6-rdm`.
        let stem = self.domain.split('-').next();
        let mut adapters = requirements.adapters.iter();
        let is_on_adapter = adapters.any(|it| stem == Some(&it.name));
        let is_allowed =
            (requirements.interface).is_none_or(|it| it == self.domain || is_on_adapter);
        let is_software = self.is_software();
        (is_allowed && !(requirements.needs_hardware && is_software)).then_some((
            self.core() == "sockets",
            is_software,
            is_software && (self.domain == "lo") != requirements.is_confined,
            // psm3 is meant for Intel's Ethernet cards, but offers itself on any hardware.
            self.core() == "psm3",
        ))
    }
}

/// The chosen description, which the caller must give to `fi_freeinfo`.
pub fn choose(api: &Api, requirements: &Requirements) -> Result<(*mut Info, Offer), Fault> {
    let found = ask(api)?;
    // SAFETY: the library's list is whole, and is freed after its last use.
    unsafe {
        let infos = std::iter::successors(found.as_ref(), |info| info.next.as_ref());
        let offers = infos.filter_map(|info| {
            let offer = Offer {
                provider: text((*info.fabric_attr).prov_name),
                domain: text((*info.domain_attr).name),
            };
            Some((offer.penalty(requirements)?, info, offer))
        });
        let best = offers.min_by(|a, b| a.0.cmp(&b.0));
        let best = best.map(|(_, info, offer)| ((api.fi_dupinfo)(info), offer));
        (api.fi_freeinfo)(found);
        match (best, requirements.interface) {
            (Some((info, _)), _) if info.is_null() => Err(out_of_memory().into()),
            (Some(best), _) => Ok(best),
            (None, Some(name)) => Err(format!("libfabric has no provider for {name}").into()),
            (None, None) => Err("libfabric has no provider for this host's adapters".into()),
        }
    }
}

fn out_of_memory() -> CallError {
    CallError::new("fi_dupinfo", "Cannot allocate memory")
}

/// The list of reliable, tagged endpoints that need no memory to be registered.
fn ask(api: &Api) -> Result<*mut Info, CallError> {
    let mut found = null_mut();
    // SAFETY: a copy of nothing is a zeroed description with all its parts. It is freed once.
    unsafe {
        let hints = (api.fi_dupinfo)(null())
            .as_mut()
            .ok_or_else(out_of_memory)?;
        hints.caps = FI_TAGGED | FI_LOCAL_COMM | FI_REMOTE_COMM;
        hints.mode = FI_CONTEXT | FI_CONTEXT2;
        (*hints.ep_attr).r#type = FI_EP_RDM;
        let domain = &mut *hints.domain_attr;
        domain.threading = FI_THREAD_DOMAIN;
        domain.data_progress = FI_PROGRESS_MANUAL;
        domain.resource_mgmt = FI_RM_ENABLED;
        // These modes constrain only code that registers memory, which we do not.
        domain.mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
        let result = (api.fi_getinfo)(VERSION, null(), null(), 0, hints, &mut found);
        (api.fi_freeinfo)(hints);
        api.check("fi_getinfo", result)?;
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use oxmpi_transport_tagged::Family;

    use super::*;

    fn best(offers: &[(&str, &str)], requirements: &Requirements) -> Option<usize> {
        let penalty = offers.iter().enumerate().filter_map(|(at, it)| {
            let (provider, domain) = (it.0.into(), it.1.into());
            Some((Offer { provider, domain }.penalty(requirements)?, at))
        });
        penalty.min().map(|(_, at)| at)
    }

    #[test]
    fn hardware_comes_first_and_loopback_only_on_one_host() {
        let offers = [
            ("sockets", "eth0"),
            ("tcp;ofi_rxm", "lo"),
            ("tcp;ofi_rxm", "eth0"),
            ("psm3", "mlx5_0"),
            ("efa", "rdmap0s6-rdm"),
        ];
        let mut requirements = Requirements {
            adapters: &[],
            interface: None,
            is_confined: false,
            needs_hardware: false,
        };
        assert_eq!(best(&offers, &requirements), Some(4));
        assert_eq!(best(&offers[..3], &requirements), Some(2));
        requirements.is_confined = true;
        assert_eq!(best(&offers[..3], &requirements), Some(1));
        requirements.interface = Some("eth0");
        assert_eq!(best(&offers, &requirements), Some(2));
        requirements.needs_hardware = true;
        assert_eq!(best(&offers, &requirements), None);
        let adapters = [Adapter {
            name: "rdmap0s6".into(),
            port: 1,
            family: Family::Efa,
        }];
        requirements.adapters = &adapters;
        assert_eq!(best(&offers, &requirements), Some(4));
    }
}
