//! The PMI-1 and PMI-2 client. It asks for nothing until it is needed, to keep start-up short.

use super::channel::{Channel, escape, escape_within, found, unescape};
use super::{Client, hosts_from};
use crate::wire::{Message, Version};
use crate::{Limits, Result, Spawn, mapping};

/// No server has smaller limits, so shorter strings are sent without asking.
const LEAST_LIMITS: Limits = Limits {
    name: 16,
    key: 32,
    value: 256,
};

pub(super) struct SocketClient {
    channel: Channel,
    rank: usize,
    size: usize,
    spawned: bool,
    /// Only PMI-2 gives it at the start.
    appnum: Option<usize>,
    job_name: Option<String>,
    limits: Option<Limits>,
}

impl SocketClient {
    /// Takes over a channel on which `init` has succeeded.
    pub fn new(channel: Channel, rank: usize, size: usize) -> Result<Self> {
        let mut client = Self {
            channel,
            rank,
            size,
            spawned: std::env::var_os("PMI_SPAWNED").is_some_and(|value| value == "1"),
            appnum: None,
            job_name: None,
            limits: None,
        };
        if client.channel.version == Version::Two {
            client.finish_pmi2_init()?;
        }
        Ok(client)
    }

    fn finish_pmi2_init(&mut self) -> Result<()> {
        self.limits = Some(Limits::USUAL);
        self.job_name = std::env::var("PMI_JOBID").ok();
        let mut request = Message::new("fullinit");
        if let Some(name) = &self.job_name {
            request = request.with("pmijobid", name);
        }
        let request = request.with("pmirank", self.rank).with("threaded", "FALSE");
        let reply = self.channel.call(&request)?;
        (self.rank, self.size) = (reply.parse("rank")?, reply.parse("size")?);
        self.appnum = reply.parse("appnum").ok();
        self.spawned = reply.get("spawner-jobid").is_some();
        Ok(())
    }

    /// Of a name in PMI-1 and a name in PMI-2, the one that this server knows.
    fn either(&self, one: &'static str, two: &'static str) -> &'static str {
        match self.channel.version {
            Version::One => one,
            Version::Two => two,
        }
    }

    fn ask(&mut self, command: &str) -> Result<Message> {
        self.channel.call(&Message::new(command))
    }

    fn find(&mut self, request: &Message) -> Result<Option<Vec<u8>>> {
        let reply = found(self.channel.call(request))?;
        let reply = reply.filter(|reply| reply.text("found") != Some("FALSE"));
        // Hydra calls the result of a lookup `port`, and Slurm's PMI-2 calls it `value`.
        Ok(reply.and_then(|reply| reply.get("value").or(reply.get("port")).map(unescape)))
    }

    fn job_attribute(&mut self, key: &str) -> Result<Option<Vec<u8>>> {
        match self.channel.version {
            Version::One => self.get(None, key),
            Version::Two => self.find(&Message::new("info-getjobattr").with("key", key)),
        }
    }

    fn word(&mut self, bytes: &[u8], limit: fn(Limits) -> usize) -> Result<String> {
        escape_within(bytes, limit(LEAST_LIMITS))
            .or_else(|_| escape_within(bytes, limit(self.limits()?)))
    }

    fn about_key(&mut self, command: &str, key: &str) -> Result<Message> {
        let request = Message::new(command);
        let request = match command {
            "kvs-put" => request,
            "kvs-get" => request.with("jobid", self.job_name()?).with("srcid", -1),
            _ => request.with("kvsname", self.job_name()?),
        };
        Ok(request.with("key", self.word(key.as_bytes(), |limits| limits.key)?))
    }

    fn about_name(&self, command: &str, service: &[u8], port: Option<&[u8]>) -> Message {
        let mut request =
            Message::new(command).with(self.either("service", "name"), escape(service));
        if let Some(port) = port {
            request = request.with("port", escape(port));
        }
        match self.channel.version {
            Version::One => request,
            Version::Two => request.with("infokeycount", 0),
        }
    }
}

impl Client for SocketClient {
    fn protocol(&self) -> &'static str {
        self.either("pmi1", "pmi2")
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn spawned(&self) -> bool {
        self.spawned
    }

    fn job_name(&mut self) -> Result<String> {
        let name = match (self.job_name.take(), self.channel.version) {
            (Some(name), _) => name,
            (None, Version::One) => self.ask("get_my_kvsname")?.parse("kvsname")?,
            (None, Version::Two) => self.ask("job-getid")?.parse("jobid")?,
        };
        Ok(self.job_name.insert(name).clone())
    }

    fn limits(&mut self) -> Result<Limits> {
        if let Some(limits) = self.limits {
            return Ok(limits);
        }
        let reply = self.ask("get_maxes")?;
        Ok(*self.limits.insert(Limits {
            name: reply.parse("kvsname_max")?,
            key: reply.parse("keylen_max")?,
            value: reply.parse("vallen_max")?,
        }))
    }

    fn appnum(&mut self) -> Result<Option<usize>> {
        match self.channel.version {
            Version::One => Ok(self.ask("get_appnum")?.parse("appnum").ok()),
            Version::Two => Ok(self.appnum),
        }
    }

    fn universe_size(&mut self) -> Result<Option<usize>> {
        if self.channel.version == Version::One {
            return Ok(self.ask("get_universe_size")?.parse("size").ok());
        }
        let text = self.job_attribute("universeSize")?;
        Ok(text.and_then(|text| str::from_utf8(&text).ok()?.parse().ok()))
    }

    fn hosts(&mut self) -> Result<Option<Vec<u32>>> {
        Ok(hosts_from(self.job_attribute(mapping::KEY)?, self.size))
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        let value = self.word(value, |limits| limits.value)?;
        let request = self.about_key(self.either("put", "kvs-put"), key)?;
        self.channel.call(&request.with("value", value)).map(drop)
    }

    fn barrier(&mut self) -> Result<()> {
        self.ask(self.either("barrier_in", "kvs-fence")).map(drop)
    }

    fn get(&mut self, _owner: Option<usize>, key: &str) -> Result<Option<Vec<u8>>> {
        let request = self.about_key(self.either("get", "kvs-get"), key)?;
        self.find(&request)
    }

    fn publish(&mut self, service: &[u8], port: &[u8]) -> Result<()> {
        let command = self.either("publish_name", "name-publish");
        let request = self.about_name(command, service, Some(port));
        self.channel.call(&request).map(drop)
    }

    fn unpublish(&mut self, service: &[u8]) -> Result<()> {
        let command = self.either("unpublish_name", "name-unpublish");
        let request = self.about_name(command, service, None);
        self.channel.call(&request).map(drop)
    }

    fn lookup(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>> {
        let command = self.either("lookup_name", "name-lookup");
        self.find(&self.about_name(command, service, None))
    }

    fn spawn(&mut self, request: &Spawn) -> Result<()> {
        self.channel.spawn(request)
    }

    fn abort(&mut self, status: i32, message: &str) {
        let (request, field) = match self.channel.version {
            Version::One => (Message::new("abort"), "message"),
            Version::Two => (Message::new("abort").with("isworld", "TRUE"), "msg"),
        };
        let request = request.with("exitcode", status);
        self.channel.abort(request, field, message);
    }

    fn finalize(&mut self) -> Result<()> {
        self.ask("finalize").map(drop)
    }
}
