//! Messages that hold any serde value.

mod format;
mod read;
mod write;

use std::any::type_name;

use oxmpi_runtime::error;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Comm, Dest, Error, Level, Request, Result, Root, Scope, Source, Status, Tag};

fn encode<T: Serialize + ?Sized>(call: &'static str, value: &T) -> Result<Vec<u8>> {
    write::to_bytes(value).map_err(|cause| {
        let name = type_name::<T>();
        Error::new(
            call,
            error!(Conversion, "a `{name}` cannot be serialized: {cause}"),
        )
    })
}

fn decode<T: DeserializeOwned>(call: &'static str, bytes: &[u8]) -> Result<T> {
    read::from_bytes(bytes).map_err(|cause| {
        let (len, name) = (bytes.len(), type_name::<T>());
        let cause = match len {
            0 => error!(
                Conversion,
                "a message is empty, as when its sender could not serialize its `{name}`"
            ),
            _ => error!(
                Conversion,
                "a message of {len} bytes cannot be deserialized as a `{name}`: {cause}"
            ),
        };
        Error::new(call, cause)
    })
}

fn decode_each<T: DeserializeOwned>(call: &'static str, messages: Vec<Vec<u8>>) -> Result<Vec<T>> {
    messages
        .into_iter()
        .map(|bytes| decode(call, &bytes))
        .collect()
}

/// Runs a collective on the encodings of `values`. A rank that cannot encode one takes part all the
/// same, with no bytes, so that the others get an error and not a hang.
fn with_encoded<'a, T: Serialize + 'a, R>(
    call: &'static str,
    values: impl IntoIterator<Item = &'a T>,
    collective: impl FnOnce(Vec<Vec<u8>>) -> Result<R>,
) -> Result<R> {
    let mut failure = None;
    let encoded = values.into_iter().map(|value| {
        encode(call, value).unwrap_or_else(|error| {
            failure.get_or_insert(error);
            Vec::new()
        })
    });
    let result = collective(encoded.collect());
    failure.map_or(result, Err)
}

impl<L: Level> Comm<L> {
    /// Sends any serde value, for [`recv_value`](Self::recv_value). It may nest 512 levels deep.
    pub fn send_value<T: Serialize + ?Sized>(
        &self,
        value: &T,
        dest: impl Dest,
        tag: i32,
    ) -> Result<()> {
        self.send(&encode("MPI_Send", value)?, dest, tag)
    }

    /// Receives a serde value. The status counts its bytes.
    ///
    /// # Errors
    /// If the message is not a `T`. It is gone all the same.
    pub fn recv_value<T: DeserializeOwned>(
        &self,
        source: impl Source<Rank = usize>,
        tag: impl Tag,
    ) -> Result<(T, Status)> {
        let (bytes, status) = self.recv_vec(source, tag)?;
        Ok((decode("MPI_Mrecv", &bytes)?, status))
    }

    /// As [`recv_value`](Self::recv_value), in the manner of [`recv_vec_async`](Self::recv_vec_async).
    pub async fn recv_value_async<T: DeserializeOwned>(
        &self,
        source: impl Source<Rank = usize>,
        tag: impl Tag,
    ) -> Result<(T, Status)> {
        let (bytes, status) = self.recv_vec_async(source, tag).await?;
        Ok((decode("MPI_Imrecv", &bytes)?, status))
    }

    /// Makes every rank's `value` equal to the root's.
    pub fn broadcast_value<T: Serialize + DeserializeOwned>(
        &self,
        value: &mut T,
        root: impl Into<Root>,
    ) -> Result<()> {
        let root = root.into();
        let own = self.is_root(root).then_some(&*value);
        let bytes = with_encoded("MPI_Bcast", own, |mut encoded| {
            let mut bytes = encoded.pop().unwrap_or_default();
            self.broadcast_vec(&mut bytes, root).map(|()| bytes)
        })?;
        if own.is_none() && root != Root::Beside {
            *value = decode("MPI_Bcast", &bytes)?;
        }
        Ok(())
    }

    /// On the root, every rank's `value`, in rank order.
    pub fn gather_values<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        root: impl Into<Root>,
    ) -> Result<Option<Vec<T>>> {
        let all = with_encoded("MPI_Gatherv", [value], |own| self.gather_vec(&own[0], root))?;
        all.map(|all| decode_each("MPI_Gatherv", all)).transpose()
    }

    /// Every rank's `value`, in rank order.
    pub fn allgather_values<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        let all = with_encoded("MPI_Allgatherv", [value], |own| self.allgather_vec(&own[0]))?;
        decode_each("MPI_Allgatherv", all)
    }

    /// Gives rank `i` the root's `values[i]`. Elsewhere `values` is not used. For one group only.
    pub fn scatter_values<T: Serialize + DeserializeOwned>(
        &self,
        values: &[T],
        root: usize,
    ) -> Result<T> {
        if self.is_inter() {
            let cause = error!(Comm, "values cannot be scattered over an intercommunicator");
            return Err(Error::new("MPI_Scatterv", cause));
        }
        let values = values.iter().filter(|_| root == self.rank());
        let own = with_encoded("MPI_Scatterv", values, |all| self.scatter_vec(&all, root))?;
        decode("MPI_Scatterv", &own)
    }

    /// Sends `values[i]` to rank `i`, and gives what each rank sent to this one.
    pub fn alltoall_values<T: Serialize + DeserializeOwned>(&self, values: &[T]) -> Result<Vec<T>> {
        let all = with_encoded("MPI_Alltoallv", values, |all| self.alltoall_vec(&all))?;
        decode_each("MPI_Alltoallv", all)
    }
}

impl<'scope, L: Level> Scope<'scope, '_, L> {
    /// Starts a [`send_value`](Comm::send_value). The request holds the value's bytes.
    pub fn isend_value<T: Serialize + ?Sized>(
        &self,
        value: &T,
        dest: impl Dest,
        tag: i32,
    ) -> Result<Request<'scope, Vec<u8>, L>> {
        self.isend(encode("MPI_Isend", value)?, dest, tag)
    }
}
