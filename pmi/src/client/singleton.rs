//! The world of a process that has no launcher.

use std::collections::BTreeMap;

use super::socket::SocketClient;
use super::{Client, own_launcher};
use crate::store::Store;
use crate::wire::excerpt;
use crate::{Error, Result, Spawn};

/// Rank 0 of 1.
#[derive(Default)]
pub struct Singleton {
    values: Store,
    names: BTreeMap<Vec<u8>, Vec<u8>>,
    /// Started by the first spawn. From then on it keeps the names, so that the children see them.
    launcher: Option<SocketClient>,
}

impl Singleton {
    fn launcher(&mut self) -> Result<&mut SocketClient> {
        let mut launcher = self.launcher.take().map_or_else(own_launcher::start, Ok)?;
        for (service, port) in std::mem::take(&mut self.names) {
            launcher.publish(&service, &port)?;
        }
        Ok(self.launcher.insert(launcher))
    }
}

impl Client for Singleton {
    fn protocol(&self) -> &'static str {
        "singleton"
    }

    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn spawned(&self) -> bool {
        false
    }

    fn job_name(&mut self) -> Result<String> {
        Ok(format!("singleton-{}", std::process::id()))
    }

    fn appnum(&mut self) -> Result<Option<usize>> {
        Ok(None)
    }

    fn universe_size(&mut self) -> Result<Option<usize>> {
        Ok(None)
    }

    fn hosts(&mut self) -> Result<Option<Vec<u32>>> {
        Ok(Some(vec![0]))
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        self.values.insert(key.into(), value.into());
        Ok(())
    }

    fn barrier(&mut self) -> Result<()> {
        Ok(())
    }

    fn get(&mut self, _owner: Option<usize>, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.values.get(key).map(Vec::from))
    }

    fn key_at(&mut self, index: usize) -> Result<Option<String>> {
        Ok(self.values.key_at(index).map(Into::into))
    }

    fn publish(&mut self, service: &[u8], port: &[u8]) -> Result<()> {
        if let Some(launcher) = &mut self.launcher {
            return launcher.publish(service, port);
        }
        if self.names.contains_key(service) {
            return Err(Error::Refused(format!(
                "to publish {}, which is published already",
                excerpt(service)
            )));
        }
        self.names.insert(service.into(), port.into());
        Ok(())
    }

    fn unpublish(&mut self, service: &[u8]) -> Result<()> {
        if let Some(launcher) = &mut self.launcher {
            return launcher.unpublish(service);
        }
        let unknown = || {
            Error::Refused(format!(
                "to unpublish {}, which is not published",
                excerpt(service)
            ))
        };
        self.names.remove(service).map(drop).ok_or_else(unknown)
    }

    fn lookup(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>> {
        match &mut self.launcher {
            Some(launcher) => launcher.lookup(service),
            None => Ok(self.names.get(service).cloned()),
        }
    }

    fn spawn(&mut self, request: &Spawn) -> Result<()> {
        self.launcher()?.spawn(request)
    }

    /// A launcher that was started sees its connection break, and ends the children.
    fn abort(&mut self, _status: i32, _message: &str) {}

    fn finalize(&mut self) -> Result<()> {
        (self.launcher.take()).map_or(Ok(()), |mut launcher| launcher.finalize())
    }
}
