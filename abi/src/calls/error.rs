//! Error handlers, classes and codes.

use oxmpi_runtime::errhandler::{self, Code};

use crate::prelude::*;
use crate::tools;

/// Makes a handler for objects of kind `T`, which C holds as `H`.
pub fn create_errhandler<A: Abi, T: Object + Kind<A>, H: 'static>(
    function: Option<unsafe extern "C-unwind" fn(*mut H, *mut c_int, ...)>,
    errhandler: Out<CErrhandler<A>>,
) -> Result<()>
where
    Option<Handle<T>>: IntoC<H>,
{
    let function = function.ok_or_else(|| {
        let kind = T::NAME.trim_start_matches("MPI_").to_lowercase();
        error!(Arg, "{kind}_errhandler_fn is a null pointer")
    })?;
    errhandler.set(Errhandler::create::<T>(move |object, mut code| {
        // SAFETY: the program gave this function to be called in this way.
        unsafe { function(&mut object.into_c(), &mut code) };
        code
    })?);
    Ok(())
}

/// The message for a code that the program gives to a handler by way of `call`.
pub(super) fn describe_code<A: Abi>(call: &str, code: c_int) -> String {
    let string = decode_code::<A>(code).map_or(Vec::new(), Code::string);
    errhandler::describe_code(call, code, &string)
}

pub fn comm_set_errhandler<A: Abi>(comm: CComm<A>, errhandler: CErrhandler<A>) -> Result<()> {
    comm.get()?
        .set_errhandler(errhandler.get()?.suited_to::<Comm>()?);
    Ok(())
}

pub fn comm_get_errhandler<A: Abi>(comm: CComm<A>) -> Result<Handle<Errhandler>> {
    let handler = comm.get()?.errhandler.lock().clone();
    handler.hold()
}

/// Succeeds if the handler returns, whatever the code.
pub fn comm_call_errhandler<A: Abi>(comm: CComm<A>, errorcode: c_int) -> Result<()> {
    let message = describe_code::<A>("MPI_Comm_call_errhandler", errorcode);
    errhandler::call(Some(comm.get()?), errorcode, &message);
    Ok(())
}

pub fn errhandler_free<A: Abi>(errhandler: CErrhandler<A>) -> Result<()> {
    errhandler.get()?.release()
}

pub fn error_class<A: Abi>(errorcode: c_int) -> Result<c_int> {
    if tools::error_string::<A>(errorcode).is_some() {
        return Ok(errorcode);
    }
    let class = decode_code::<A>(errorcode)?.class();
    Ok(class.map_or(A::ERR_UNKNOWN, encode_code::<A>))
}

pub fn error_string<A: Abi>(errorcode: c_int, string: OutText) -> Result<usize> {
    let text = match tools::error_string::<A>(errorcode) {
        Some(text) => text.into(),
        None => decode_code::<A>(errorcode)?.string(),
    };
    string.set(text, A::MAX_ERROR_STRING)
}

pub fn add_error_class<A: Abi>() -> Result<c_int> {
    Ok(encode_code::<A>(Code::add_class()?))
}

pub fn add_error_code<A: Abi>(errorclass: c_int) -> Result<c_int> {
    change::<A, _>(errorclass, Code::add_code).map(encode_code::<A>)
}

pub fn add_error_string<A: Abi>(errorcode: c_int, string: Text) -> Result<()> {
    let string = string.at_most(A::MAX_ERROR_STRING)?;
    change::<A, _>(errorcode, |code| code.add_string(string))
}

pub fn remove_error_class<A: Abi>(errorclass: c_int) -> Result<()> {
    change::<A, _>(errorclass, Code::remove_class)
}

pub fn remove_error_code<A: Abi>(errorcode: c_int) -> Result<()> {
    change::<A, _>(errorcode, Code::remove_code)
}

pub fn remove_error_string<A: Abi>(errorcode: c_int) -> Result<()> {
    change::<A, _>(errorcode, Code::remove_string)
}

/// Puts the offending value at the start of an error's message, since only the ABI knows its
/// number.
fn change<A: Abi, T>(raw: c_int, change: impl FnOnce(Code) -> Result<T>) -> Result<T> {
    change(decode_code::<A>(raw)?)
        .map_err(|cause| Error::new(cause.class(), format_args!("{raw} {cause}")))
}
