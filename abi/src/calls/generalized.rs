//! Generalized requests.

use std::sync::Arc;

use oxmpi_runtime::p2p::Status;
use oxmpi_runtime::request::Callbacks;

use crate::prelude::*;

struct UsersCallbacks<A: Abi> {
    query: GrequestQueryFunction<A>,
    free: GrequestFreeFunction,
    cancel: GrequestCancelFunction,
    extra_state: usize,
}

impl<A: Abi> UsersCallbacks<A> {
    fn call(&self, name: &str, call: impl FnOnce(*mut c_void) -> c_int) -> Result<()> {
        match call(std::ptr::with_exposed_provenance_mut(self.extra_state)) {
            code if code == A::SUCCESS => Ok(()),
            code => Err(Error::from_callback(name, code)),
        }
    }
}

impl<A: Abi> Callbacks for UsersCallbacks<A> {
    fn query(&self) -> (Status, Result<()>) {
        let mut status = CStatus::from(Status::EMPTY);
        // SAFETY: the user gave this function for this state.
        let result = self.call("query", |state| unsafe { (self.query)(state, &mut status) });
        (status.get(), result)
    }

    fn free(&self) -> Result<()> {
        // SAFETY: as in `query`.
        self.call("free", |state| unsafe { (self.free)(state) })
    }

    fn cancel(&self, is_complete: bool) -> Result<()> {
        // SAFETY: as in `query`.
        self.call("cancel", |state| unsafe {
            (self.cancel)(state, is_complete.into())
        })
    }
}

pub fn grequest_start<A: Abi>(
    query: Option<GrequestQueryFunction<A>>,
    free: Option<GrequestFreeFunction>,
    cancel: Option<GrequestCancelFunction>,
    extra_state: *mut c_void,
    request: Out<CRequest<A>>,
) -> Result<()> {
    let null = |name| error!(Arg, "{name} is a null pointer");
    request.set(Request::generalized(Arc::new(UsersCallbacks {
        query: query.ok_or_else(|| null("query_fn"))?,
        free: free.ok_or_else(|| null("free_fn"))?,
        cancel: cancel.ok_or_else(|| null("cancel_fn"))?,
        extra_state: extra_state.expose_provenance(),
    }))?);
    Ok(())
}

pub fn grequest_complete<A: Abi>(request: CRequest<A>) -> Result<()> {
    request.request()?.complete()
}
