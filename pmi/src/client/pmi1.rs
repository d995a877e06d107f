//! The PMI-1 client. It asks for nothing until it is needed, to keep start-up short.

use super::Client;
use super::channel::{Channel, escape, escape_within, found, unescape};
use crate::wire::Message;
use crate::{Limits, Result, Spawn};

/// No server has smaller limits, so shorter strings are sent without asking.
const LEAST_LIMITS: Limits = Limits {
    name: 16,
    key: 32,
    value: 256,
};

pub(super) struct Pmi1 {
    channel: Channel,
    rank: usize,
    size: usize,
    job_name: Option<String>,
    limits: Option<Limits>,
}

impl Pmi1 {
    /// Takes over a channel on which `init` has succeeded.
    pub fn new(channel: Channel, rank: usize, size: usize) -> Self {
        Self {
            channel,
            rank,
            size,
            job_name: None,
            limits: None,
        }
    }

    fn ask(&mut self, command: &str, reply: &str) -> Result<Message> {
        self.channel.call(&Message::new(command), reply)
    }

    fn word(&mut self, bytes: &[u8], limit: fn(Limits) -> usize) -> Result<String> {
        escape_within(bytes, limit(LEAST_LIMITS))
            .or_else(|_| escape_within(bytes, limit(self.limits()?)))
    }

    fn about_key(&mut self, command: &str, key: &str) -> Result<Message> {
        let request = Message::new(command).with("kvsname", self.job_name()?);
        Ok(request.with("key", self.word(key.as_bytes(), |limits| limits.key)?))
    }
}

impl Client for Pmi1 {
    fn protocol(&self) -> &'static str {
        "pmi1"
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn spawned(&self) -> bool {
        std::env::var_os("PMI_SPAWNED").is_some_and(|value| value == "1")
    }

    fn job_name(&mut self) -> Result<String> {
        let name = match self.job_name.take() {
            Some(name) => name,
            None => self.ask("get_my_kvsname", "my_kvsname")?.parse("kvsname")?,
        };
        Ok(self.job_name.insert(name).clone())
    }

    fn limits(&mut self) -> Result<Limits> {
        if let Some(limits) = self.limits {
            return Ok(limits);
        }
        let reply = self.ask("get_maxes", "maxes")?;
        Ok(*self.limits.insert(Limits {
            name: reply.parse("kvsname_max")?,
            key: reply.parse("keylen_max")?,
            value: reply.parse("vallen_max")?,
        }))
    }

    fn appnum(&mut self) -> Result<Option<usize>> {
        Ok(self.ask("get_appnum", "appnum")?.parse("appnum").ok())
    }

    fn universe_size(&mut self) -> Result<Option<usize>> {
        let reply = self.ask("get_universe_size", "universe_size")?;
        Ok(reply.parse("size").ok())
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        let value = self.word(value, |limits| limits.value)?;
        let request = self.about_key("put", key)?.with("value", value);
        self.channel.call(&request, "put_result").map(drop)
    }

    fn barrier(&mut self) -> Result<()> {
        self.ask("barrier_in", "barrier_out").map(drop)
    }

    fn get(&mut self, _owner: Option<usize>, key: &str) -> Result<Option<Vec<u8>>> {
        let request = self.about_key("get", key)?;
        let reply = found(self.channel.call(&request, "get_result"))?;
        Ok(reply.and_then(|reply| reply.get("value").map(unescape)))
    }

    fn publish(&mut self, service: &[u8], port: &[u8]) -> Result<()> {
        let request = Message::new("publish_name").with("service", escape(service));
        let request = request.with("port", escape(port));
        self.channel.call(&request, "publish_result").map(drop)
    }

    fn unpublish(&mut self, service: &[u8]) -> Result<()> {
        let request = Message::new("unpublish_name").with("service", escape(service));
        self.channel.call(&request, "unpublish_result").map(drop)
    }

    fn lookup(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>> {
        let request = Message::new("lookup_name").with("service", escape(service));
        let reply = found(self.channel.call(&request, "lookup_result"))?;
        Ok(reply.and_then(|reply| reply.get("port").map(unescape)))
    }

    fn spawn(&mut self, request: &Spawn) -> Result<()> {
        self.channel.spawn(request, "spawn_result")
    }

    fn abort(&mut self, status: i32, message: &str) {
        let request = Message::new("abort").with("exitcode", status);
        self.channel.abort(request, "message", message);
    }

    fn finalize(&mut self) -> Result<()> {
        self.ask("finalize", "finalize_ack").map(drop)
    }
}
