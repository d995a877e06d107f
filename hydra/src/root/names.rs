//! Services that ranks publish by name.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use oxmpi_pmi::server::Answer;

/// The port of each service.
#[derive(Default)]
pub struct Names(HashMap<Vec<u8>, Vec<u8>>);

impl Names {
    pub fn publish(&mut self, service: Vec<u8>, port: Vec<u8>) -> Answer {
        match self.0.entry(service) {
            Entry::Vacant(entry) => drop(entry.insert(port)),
            Entry::Occupied(_) => return Err("service_already_published".into()),
        }
        Ok(Vec::new())
    }

    pub fn unpublish(&mut self, service: &[u8]) -> Answer {
        self.0.remove(service).ok_or("service_not_found".into())
    }

    pub fn lookup(&self, service: &[u8]) -> Answer {
        self.0
            .get(service)
            .cloned()
            .ok_or("service_not_found".into())
    }
}
