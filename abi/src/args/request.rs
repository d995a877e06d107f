//! Requests as C has them.

use oxmpi_runtime::Result;
use oxmpi_runtime::request::Request;

use crate::{Abi, CHandle, CRequest, IntoC};

impl<A: Abi> CRequest<A> {
    /// The runtime's request. Null and other kinds are refused.
    #[inline(always)]
    pub(crate) fn request(self) -> Result<Request> {
        self.index().map(of_caller)
    }

    /// As [`Self::request`], but null is `None`.
    #[inline(always)]
    pub(crate) fn optional_request(self) -> Result<Option<Request>> {
        Ok(self.optional_index()?.map(of_caller))
    }
}

#[inline(always)]
fn of_caller(index: u32) -> Request {
    // SAFETY: a body that completes, frees or starts a request gets it through a pointer, whose
    // maker guarantees that the caller keeps the standard's rules.
    unsafe { Request::from_index(index) }
}

impl<A: Abi> IntoC<CRequest<A>> for Request {
    #[inline(always)]
    fn into_c(self) -> CRequest<A> {
        CHandle::from_index(self.index())
    }
}
