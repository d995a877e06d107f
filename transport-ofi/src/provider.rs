//! Chooses among what libfabric offers.

use std::ptr::{null, null_mut};

use oxmpi_transport::Fault;
use oxmpi_transport_tagged::{Adapter, CallError, Family};

use crate::api::*;

/// Providers that go through the kernel's own network. `sockets` is too slow for any job.
const SOFTWARE: [&str; 4] = ["tcp", "net", "udp", "sockets"];

pub struct Requirements<'a> {
    /// Only those of the interface, if there is one.
    pub adapters: &'a [Adapter],
    pub interface: Option<&'a str>,
    pub is_confined: bool,
    pub needs_hardware: bool,
    pub host_rank: usize,
    /// What the user has said, if anything.
    pub wants_rdma: Option<bool>,
}

impl Requirements<'_> {
    /// The adapter that is this rank's when the host's ranks are dealt out over the nearest. InfiniBand and
    /// RoCE ports are left out, since those of one host are often on fabrics that are not joined.
    fn own_adapter(&self) -> Option<&str> {
        let adapters = || self.adapters.iter().filter(|it| it.family != Family::Verbs);
        let any_near = adapters().any(|it| it.is_near);
        let nearest = Vec::from_iter(adapters().filter(|it| it.is_near == any_near));
        Some(&nearest[self.host_rank.checked_rem(nearest.len())?].name)
    }
}

/// One way to open an endpoint.
pub struct Offer {
    /// Such as `verbs;ofi_rxm`.
    pub provider: String,
    pub domain: String,
    /// Whether it has puts and gets that are to be used.
    pub has_rdma: bool,
}

impl Offer {
    fn core(&self) -> &str {
        self.provider.split(';').next().unwrap_or_default()
    }

    pub fn is_software(&self) -> bool {
        SOFTWARE.contains(&self.core())
    }

    /// The PSM providers accept `FI_WAIT_FD`, but signal the descriptor only while they are being called.
    pub fn signals_descriptor(&self) -> bool {
        !["psm2", "psm3"].contains(&self.core())
    }

    /// A domain is named after its adapter, perhaps with a suffix, as in `rdmap0s6-rdm`.
    fn adapter(&self) -> &str {
        self.domain.split('-').next().unwrap_or_default()
    }

    /// Ranks an offer: lower is better, and `None` rules it out. On a tie the first wins, which
    /// keeps libfabric's own order.
    fn penalty(&self, requirements: &Requirements) -> Option<impl Ord + use<>> {
        let mut adapters = requirements.adapters.iter();
        let is_on_adapter = adapters.any(|it| self.adapter() == it.name);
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

/// The index of the best offer. Every rank must have the same provider, so that is chosen before the adapter.
fn best(offers: &[Offer], requirements: &Requirements) -> Option<usize> {
    let allowed =
        || (offers.iter().enumerate()).filter_map(|(at, it)| Some((it.penalty(requirements)?, at)));
    let (_, first) = allowed().min()?;
    let is_own = |it: &Offer| {
        it.provider == offers[first].provider && Some(it.adapter()) == requirements.own_adapter()
    };
    Some(
        allowed()
            .map(|(_, at)| at)
            .find(|&at| is_own(&offers[at]))
            .unwrap_or(first),
    )
}

/// The chosen description, which the caller must give to `fi_freeinfo`.
pub fn choose(api: &Api, requirements: &Requirements) -> Result<(*mut Info, Offer), Fault> {
    let (info, offer) = choose_with(api, requirements, 0)?;
    // A provider that has no puts and gets is still the best for messages.
    let wants_rdma = requirements.wants_rdma.unwrap_or(!offer.is_software());
    let Some(Ok(other)) = wants_rdma.then(|| choose_with(api, requirements, FI_RMA)) else {
        return Ok((info, offer));
    };
    let (kept, dropped) =
        match (&other.1.provider, &other.1.domain) == (&offer.provider, &offer.domain) {
            true => (other, info),
            false => ((info, offer), other.0),
        };
    // SAFETY: it is a copy that nothing else has.
    unsafe { (api.fi_freeinfo)(dropped) };
    Ok(kept)
}

fn choose_with(
    api: &Api,
    requirements: &Requirements,
    caps: u64,
) -> Result<(*mut Info, Offer), Fault> {
    let found = ask(api, caps)?;
    // SAFETY: the library's list is whole, and is freed after its last use.
    unsafe {
        let infos = Vec::from_iter(std::iter::successors(found.as_ref(), |info| {
            info.next.as_ref()
        }));
        let mut offers = Vec::from_iter(infos.iter().map(|info| Offer {
            provider: text((*info.fabric_attr).prov_name),
            domain: text((*info.domain_attr).name),
            has_rdma: caps & FI_RMA != 0,
        }));
        let best = best(&offers, requirements);
        let best = best.map(|at| ((api.fi_dupinfo)(infos[at]), offers.swap_remove(at)));
        (api.fi_freeinfo)(found);
        match (best, requirements.interface) {
            (Some((info, _)), _) if info.is_null() => Err(out_of_memory().into()),
            (Some(best), _) => {
                // Each put asks for this. As the default, it would slow every send.
                (*(*best.0).tx_attr).op_flags &= !FI_DELIVERY_COMPLETE;
                Ok(best)
            }
            (None, Some(name)) => Err(format!("libfabric has no provider for {name}").into()),
            (None, None) => Err("libfabric has no provider for this host's adapters".into()),
        }
    }
}

fn out_of_memory() -> CallError {
    CallError::new("fi_dupinfo", "Cannot allocate memory")
}

/// The list of reliable, tagged endpoints that also have `caps`, and need no local buffer to be registered.
fn ask(api: &Api, caps: u64) -> Result<*mut Info, CallError> {
    let mut found = null_mut();
    // SAFETY: a copy of nothing is a zeroed description with all its parts. It is freed once.
    unsafe {
        let hints = (api.fi_dupinfo)(null())
            .as_mut()
            .ok_or_else(out_of_memory)?;
        hints.caps = FI_TAGGED | FI_LOCAL_COMM | FI_REMOTE_COMM | caps;
        if caps & FI_RMA != 0 {
            (*hints.tx_attr).op_flags = FI_DELIVERY_COMPLETE;
        }
        hints.mode = FI_CONTEXT | FI_CONTEXT2;
        (*hints.ep_attr).r#type = FI_EP_RDM;
        let domain = &mut *hints.domain_attr;
        domain.threading = FI_THREAD_DOMAIN;
        domain.data_progress = FI_PROGRESS_MANUAL;
        domain.resource_mgmt = FI_RM_ENABLED;
        // These modes constrain only the memory that peers access.
        domain.mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
        let result = (api.fi_getinfo)(VERSION, null(), null(), 0, hints, &mut found);
        (api.fi_freeinfo)(hints);
        api.check("fi_getinfo", result)?;
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best(offers: &[(&str, &str)], requirements: &Requirements) -> Option<usize> {
        let offer = |&(provider, domain): &(&str, &str)| Offer {
            provider: provider.into(),
            domain: domain.into(),
            has_rdma: false,
        };
        super::best(&Vec::from_iter(offers.iter().map(offer)), requirements)
    }

    #[test]
    fn ranks_are_dealt_out_over_the_nearest_adapters() {
        let offers = [
            ("tcp", "hsn0"),
            ("cxi", "cxi0"),
            ("cxi", "cxi1"),
            ("cxi", "cxi2"),
            ("cxi", "cxi3"),
        ];
        let chosen = |near: &[usize]| {
            let adapters = [0, 1, 2, 3].map(|index| Adapter {
                name: format!("cxi{index}"),
                port: 1,
                family: Family::Slingshot,
                is_near: near.contains(&index),
            });
            [0, 1, 2, 3, 4].map(|host_rank| {
                let requirements = Requirements {
                    adapters: &adapters,
                    interface: None,
                    is_confined: false,
                    needs_hardware: true,
                    host_rank,
                    wants_rdma: None,
                };
                offers[best(&offers, &requirements).unwrap()].1
            })
        };
        assert_eq!(chosen(&[2, 3]), ["cxi2", "cxi3", "cxi2", "cxi3", "cxi2"]);
        assert_eq!(chosen(&[]), ["cxi0", "cxi1", "cxi2", "cxi3", "cxi0"]);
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
            host_rank: 0,
            wants_rdma: None,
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
            is_near: true,
        }];
        requirements.adapters = &adapters;
        assert_eq!(best(&offers, &requirements), Some(4));
    }
}
