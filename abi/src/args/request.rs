//! Requests as C has them.

use oxmpi_runtime::Result;
use oxmpi_runtime::request::Request;

use crate::{Abi, CHandle, CRequest, IntoC};

impl<A: Abi> CRequest<A> {
    /// The runtime's request. Null and other kinds are refused.
    #[inline(always)]
    pub fn request(self) -> Result<Request> {
        self.index().map(Request::from_index)
    }

    /// As [`Self::request`], but null is `None`.
    #[inline(always)]
    pub fn optional_request(self) -> Result<Option<Request>> {
        Ok(self.optional_index()?.map(Request::from_index))
    }
}

impl<A: Abi> IntoC<CRequest<A>> for Request {
    #[inline(always)]
    fn into_c(self) -> CRequest<A> {
        CHandle::from_index(self.index())
    }
}
