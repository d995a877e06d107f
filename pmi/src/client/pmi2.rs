//! The PMI-2 client.

use super::channel::{Channel, escape, escape_within, found, unescape};
use super::{Client, hosts_from};
use crate::wire::Message;
use crate::{Limits, Result, Spawn, mapping};

pub(super) struct Pmi2 {
    channel: Channel,
    rank: usize,
    size: usize,
    appnum: Option<usize>,
    spawned: bool,
    job_name: Option<String>,
}

impl Pmi2 {
    /// Takes over a channel on which `init` has succeeded.
    pub fn new(mut channel: Channel, rank: usize) -> Result<Self> {
        let job_name = std::env::var("PMI_JOBID").ok();
        let mut request = Message::new("fullinit");
        if let Some(name) = &job_name {
            request = request.with("pmijobid", name);
        }
        let request = request.with("pmirank", rank).with("threaded", "FALSE");
        let reply = channel.call(&request, "fullinit-response")?;
        Ok(Self {
            channel,
            rank: reply.parse("rank")?,
            size: reply.parse("size")?,
            appnum: reply.parse("appnum").ok(),
            spawned: reply.get("spawner-jobid").is_some(),
            job_name,
        })
    }

    fn call(&mut self, request: Message) -> Result<Message> {
        let expected = format!("{}-response", request.command());
        self.channel.call(&request, &expected)
    }

    fn find(&mut self, request: Message) -> Result<Option<Vec<u8>>> {
        let reply = found(self.call(request))?.filter(|reply| reply.text("found") != Some("FALSE"));
        // Hydra calls the result of a lookup `port`, and Slurm `value`.
        Ok(reply.and_then(|reply| reply.get("value").or(reply.get("port")).map(unescape)))
    }

    fn job_attribute(&mut self, key: &str) -> Result<Option<Vec<u8>>> {
        self.find(Message::new("info-getjobattr").with("key", key))
    }
}

fn about_name(command: &str, service: &[u8]) -> Message {
    Message::new(command).with("name", escape(service))
}

impl Client for Pmi2 {
    fn protocol(&self) -> &'static str {
        "pmi2"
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
        let name = match self.job_name.take() {
            Some(name) => name,
            None => self.call(Message::new("job-getid"))?.parse("jobid")?,
        };
        Ok(self.job_name.insert(name).clone())
    }

    fn appnum(&mut self) -> Result<Option<usize>> {
        Ok(self.appnum)
    }

    fn universe_size(&mut self) -> Result<Option<usize>> {
        let text = self.job_attribute("universeSize")?;
        Ok(text.and_then(|text| str::from_utf8(&text).ok()?.parse().ok()))
    }

    fn hosts(&mut self) -> Result<Option<Vec<u32>>> {
        Ok(hosts_from(self.job_attribute(mapping::KEY)?, self.size))
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        let request = Message::new("kvs-put")
            .with("key", escape_within(key.as_bytes(), Limits::USUAL.key)?)
            .with("value", escape_within(value, Limits::USUAL.value)?);
        self.call(request).map(drop)
    }

    fn barrier(&mut self) -> Result<()> {
        self.call(Message::new("kvs-fence")).map(drop)
    }

    fn get(&mut self, _owner: Option<usize>, key: &str) -> Result<Option<Vec<u8>>> {
        let request = Message::new("kvs-get")
            .with("jobid", self.job_name()?)
            .with("srcid", -1)
            .with("key", escape_within(key.as_bytes(), Limits::USUAL.key)?);
        self.find(request)
    }

    fn publish(&mut self, service: &[u8], port: &[u8]) -> Result<()> {
        let request = about_name("name-publish", service).with("port", escape(port));
        self.call(request.with("infokeycount", 0)).map(drop)
    }

    fn unpublish(&mut self, service: &[u8]) -> Result<()> {
        let request = about_name("name-unpublish", service);
        self.call(request.with("infokeycount", 0)).map(drop)
    }

    fn lookup(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>> {
        self.find(about_name("name-lookup", service).with("infokeycount", 0))
    }

    fn spawn(&mut self, request: &Spawn) -> Result<()> {
        self.channel.spawn(request, "spawn-response")
    }

    fn abort(&mut self, status: i32, message: &str) {
        let request = Message::new("abort").with("isworld", "TRUE");
        self.channel
            .abort(request.with("exitcode", status), "msg", message);
    }

    fn finalize(&mut self) -> Result<()> {
        self.call(Message::new("finalize")).map(drop)
    }
}
