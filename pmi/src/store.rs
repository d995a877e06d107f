//! A key-value space.

use std::collections::HashMap;

use crate::Pair;

/// Values by key, which also remembers the order in which keys first came.
#[derive(Debug, Default)]
pub(crate) struct Store {
    values: HashMap<String, Vec<u8>>,
    keys: Vec<String>,
}

impl Store {
    pub fn insert(&mut self, key: String, value: Vec<u8>) {
        if self.values.insert(key.clone(), value).is_none() {
            self.keys.push(key);
        }
    }

    pub fn extend(&mut self, pairs: impl IntoIterator<Item = Pair>) {
        for (key, value) in pairs {
            self.insert(key, value);
        }
    }

    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.values.get(key).map(Vec::as_slice)
    }

    pub fn key_at(&self, index: usize) -> Option<&str> {
        self.keys.get(index).map(String::as_str)
    }
}
