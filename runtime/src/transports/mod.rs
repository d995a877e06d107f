//! The transports that the engine chooses from.

pub(crate) mod vendors;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use oxmpi_engine::links::{SHM, StopCheck, Transports};
use oxmpi_process::{Result, ensure, phase};
use oxmpi_transport::{Card, Component, Peer};
use oxmpi_transport_tcp::{Inquiry, Tcp};
use parking_lot::Mutex;

static ADDED: Mutex<Vec<Arc<dyn Component>>> = Mutex::new(Vec::new());

fn components() -> Vec<Arc<dyn Component>> {
    let mut all: Vec<Arc<dyn Component>> = vec![
        Arc::new(oxmpi_transport_tcp::Tcp),
        Arc::new(oxmpi_transport_udp::Udp),
    ];
    all.extend(vendors::components());
    all.extend(ADDED.lock().iter().cloned());
    all
}

/// The name of every transport, open or not.
pub fn transports() -> Vec<&'static str> {
    let networks = components().into_iter().map(|it| it.name());
    std::iter::once(SHM).chain(networks).collect()
}

/// Adds a transport to those that init chooses from. Every rank must add it.
pub fn add_transport(component: Arc<dyn Component>) -> Result<()> {
    let name = component.name();
    ensure!(
        !phase::is_initialized(),
        Other,
        "the transport {name} must be added before MPI is initialized"
    );
    ensure!(
        !transports().contains(&name),
        Arg,
        "there is a transport named {name} already"
    );
    ADDED.lock().push(component);
    Ok(())
}

/// What the engine needs in order to reach other hosts.
pub(crate) fn all() -> Transports {
    Transports {
        networks: components(),
        stop_check: Box::<Inquiries>::default(),
    }
}

/// Asks over TCP whether a silent peer has only been stopped.
#[derive(Default)]
struct Inquiries(Mutex<BTreeMap<Peer, Inquiry>>);

impl StopCheck for Inquiries {
    fn is_stopped(
        &self,
        peer: Peer,
        card: Option<&Card>,
        is_intra_node: bool,
        timeout: Duration,
    ) -> bool {
        let start = || {
            Inquiry::start(
                &card?.address(Tcp.name(), "")?.bytes,
                is_intra_node,
                timeout,
            )
            .ok()
        };
        let mut inquiries = self.0.lock();
        let Some(mut inquiry) = inquiries.remove(&peer).or_else(start) else {
            return false;
        };
        let is_stopped = inquiry.look();
        if !inquiry.is_over() {
            inquiries.insert(peer, inquiry);
        }
        is_stopped
    }

    fn forget(&self, peer: Peer) {
        self.0.lock().remove(&peer);
    }
}
