//! The wrapper around the functions that libmpifort calls on the way to the program's own call.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;

use oxmpi_runtime::Result;

use crate::{Abi, Call, Context, Text, enter};

/// Runs a body that profiles and crash reports must not show. If it fails, the program's `call` has failed.
pub fn enter_hook<A: Abi>(
    call: Text,
    context: Context<A>,
    body: impl FnOnce() -> Result<()>,
) -> c_int {
    match body() {
        Ok(()) => A::SUCCESS,
        Err(error) => enter(call_named(call), context, || Err(error)),
    }
}

/// Reports outlive the call, so each name is kept, once.
fn call_named(name: Text) -> &'static Call {
    static CALLS: Mutex<BTreeMap<String, &Call>> = Mutex::new(BTreeMap::new());
    let name = String::from_utf8_lossy(name.get().unwrap_or_default());
    let mut calls = CALLS.lock().unwrap_or_else(|it| it.into_inner());
    calls.entry(name.into()).or_insert_with_key(|name| {
        let name = name.clone().leak();
        Box::leak(Box::new(Call { name }))
    })
}
