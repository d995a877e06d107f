//! Which transports a job may use, and opening them.

use std::sync::Arc;

use crate::{Address, Component, Fault, Network, Setup};

/// The user's lists of transports to include and to exclude.
#[derive(Clone, Debug)]
pub struct Selection {
    include: Vec<String>,
    exclude: Vec<String>,
}

/// A network, and the name of the component that gave it.
pub struct Opened {
    /// The component's name.
    pub transport: &'static str,
    /// The network, which has not been started.
    pub network: Box<dyn Network>,
}

/// A transport that has declined, though the host has an adapter for it.
pub struct Unopened {
    /// The component's name.
    pub transport: &'static str,
    /// Why it declined.
    pub cause: Fault,
}

impl Opened {
    /// Its entry in this process's card.
    pub fn address(&self) -> Address {
        Address {
            transport: self.transport.into(),
            label: self.network.label().into(),
            bytes: self.network.address(),
        }
    }
}

pub(crate) const INCLUDE: &str = "OXMPI_TRANSPORT_INCLUDE";
pub(crate) const EXCLUDE: &str = "OXMPI_TRANSPORT_EXCLUDE";

impl Selection {
    /// Reads two comma lists of the `known` names, in any case. If both have names, include wins.
    pub fn new(known: &[&str], include: &str, exclude: &str) -> Result<Self, Fault> {
        let read = |variable: &str, list: &str| -> Result<Vec<_>, Fault> {
            let names = list.split(',').map(|name| name.trim().to_ascii_lowercase());
            let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
            match names.iter().find(|name| !known.contains(&name.as_str())) {
                None => Ok(names),
                Some(name) => Err(format!(
                    "{variable} names {name:?}, which is not a transport; choose from {}",
                    known.join(", ")
                )
                .into()),
            }
        };
        Ok(Self {
            include: read(INCLUDE, include)?,
            exclude: read(EXCLUDE, exclude)?,
        })
    }

    /// Whether the user asked for `transport`.
    pub fn names(&self, transport: &str) -> bool {
        self.include.iter().any(|name| name == transport)
    }

    /// The reason why `transport` is ruled out, if it is.
    pub fn objection(&self, transport: &str) -> Option<String> {
        if self.include.is_empty() {
            let is_excluded = self.exclude.iter().any(|name| name == transport);
            is_excluded.then(|| format!("it is in {EXCLUDE}"))
        } else {
            (!self.names(transport)).then(|| format!("it is not in {INCLUDE}"))
        }
    }

    /// Opens every component that may be used, and returns their networks, best first. `report` is
    /// told what became of each. It fails if there is none, or if one that the user named declines.
    /// If the host has adapters and none has opened, it also returns the components that should have.
    pub fn open(
        &self,
        components: &[Arc<dyn Component>],
        setup: impl Fn(&'static str) -> Setup,
        mut report: impl FnMut(&str),
    ) -> Result<(Vec<Opened>, Vec<Unopened>), Fault> {
        let mut components: Vec<_> = components.iter().collect();
        components.sort_by_key(|it| (std::cmp::Reverse(it.priority()), it.name()));
        let (mut opened, mut refusals) = (Vec::new(), Vec::new());
        let (mut unopened, mut is_adapter_open) = (Vec::new(), false);
        for component in components {
            let transport = component.name();
            if let Some(objection) = self.objection(transport) {
                report(&format!("{transport} is not tried: {objection}"));
                continue;
            }
            let setup = setup(transport);
            let has_adapter = component.has_adapter(&setup);
            let networks = component.open(&setup).and_then(|networks| {
                let some = Some(networks).filter(|networks| !networks.is_empty());
                some.ok_or_else(|| "it found no interface".into())
            });
            is_adapter_open |= has_adapter && networks.is_ok();
            match networks {
                Ok(networks) => opened.extend(networks.into_iter().map(|network| {
                    report(format!("{transport} is open {}", network.label()).trim_end());
                    Opened { transport, network }
                })),
                Err(cause) if self.names(transport) => {
                    return Err(
                        format!("{INCLUDE} names {transport}, which declined: {cause}").into(),
                    );
                }
                Err(cause) => {
                    let refusal = format!("{transport} declined: {cause}");
                    report(&refusal);
                    refusals.push(refusal + "; ");
                    unopened.extend(has_adapter.then_some(Unopened { transport, cause }));
                }
            }
        }
        if opened.is_empty() {
            let advice = if self.include.is_empty() {
                format!("take tcp out of {EXCLUDE}, or name a transport in {INCLUDE}")
            } else {
                format!("add one, such as tcp, to {INCLUDE}")
            };
            return Err(format!(
                "no network transport is open: {}{advice}",
                refusals.concat()
            )
            .into());
        }
        unopened.retain(|_| !is_adapter_open);
        Ok((opened, unopened))
    }
}
