//! The socket to a PMI-1 or PMI-2 server.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use oxmpi_sys::{handoff, namespace};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

use crate::wire::{Message, Version, excerpt};
use crate::{Error, Result, Spawn};

/// How long an aborting rank waits to be killed. Exiting first could change the job's status.
const ABORT_WAIT: Duration = Duration::from_secs(1);

/// Bytes that some server would take for syntax.
const RESERVED: &AsciiSet = &CONTROLS.add(b' ').add(b';').add(b'\\').add(b'%');

/// Stands for the empty value, which some servers reject.
const EMPTY: &str = "%00";

pub(super) struct Channel {
    /// Any stream socket: only `send`, `recv` and time-outs are used.
    socket: UnixStream,
    input: Vec<u8>,
    /// A descriptor to pass with the next message. Other launchers than ours just close it.
    attachment: Option<OwnedFd>,
    pub version: Version,
}

impl Channel {
    pub fn new(socket: OwnedFd) -> Self {
        Self {
            socket: socket.into(),
            input: Vec::new(),
            attachment: None,
            version: Version::One,
        }
    }

    /// Uses a copy of the inherited descriptor, so that a later session can connect again.
    pub fn inherit(fd: RawFd) -> io::Result<Self> {
        // SAFETY: duplicating a descriptor number touches no memory, whether or not it is open.
        let copy = unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) };
        if copy < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the copy is new, so nothing else owns it.
        let mut channel = Self::new(unsafe { OwnedFd::from_raw_fd(copy) });
        // This fails unless it is a socket.
        channel.socket.take_error()?;
        // Programs that this rank starts must not inherit its connection to the launcher.
        // SAFETY: setting a descriptor's flag touches no memory.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        channel.attachment = namespace::open_channel(channel.socket.as_fd())?;
        Ok(channel)
    }

    pub fn dial(address: &str) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok(Self::new(stream.into()))
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        let bytes = message.encode(self.version)?;
        Ok(match self.attachment.take() {
            Some(it) => handoff::send(self.socket.as_fd(), &bytes, Some(it.as_fd())),
            None => self.socket.write_all(&bytes),
        }?)
    }

    /// The next message, which must be named `expected`.
    pub fn receive(&mut self, expected: &str) -> Result<Message> {
        let mut buffer = [0; 2048];
        loop {
            match Message::decode(&mut self.input, self.version)? {
                Some(reply) if reply.command() == expected => return Ok(reply),
                Some(reply) => {
                    let found = reply.command();
                    return Err(Error::Protocol(format!(
                        "the reply was {found:?}, not {expected:?}"
                    )));
                }
                None => {}
            }
            match self.socket.read(&mut buffer) {
                Ok(0) => {
                    let closed = io::Error::new(io::ErrorKind::UnexpectedEof, "it was closed");
                    return Err(closed.into());
                }
                Ok(count) => self.input.extend(&buffer[..count]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Sends a request, and fails unless the reply reports success.
    pub fn call(&mut self, request: &Message) -> Result<Message> {
        self.send(request)?;
        self.accepted(request.command())
    }

    /// The reply to `command`, if it reports success.
    fn accepted(&mut self, command: &str) -> Result<Message> {
        let reply = self.receive(&self.version.reply_to(command))?;
        // Slurm leaves `rc` out of some replies and says `info=fail`.
        if reply.text("rc").unwrap_or("0") == "0" && reply.text("info") != Some("fail") {
            return Ok(reply);
        }
        let reason = reply.get("msg").or(reply.get("errmsg")).map(unescape);
        Err(Error::Refused(match reason {
            Some(reason) => format!("{command}: {}", String::from_utf8_lossy(&reason)),
            None => command.into(),
        }))
    }

    /// Sends `init`, and tells whether the server supports `version`.
    pub fn greet(&mut self, version: Version) -> Result<bool> {
        let (major, minor) = match version {
            Version::One => ("1", 1),
            Version::Two => ("2", 0),
        };
        let request = Message::new("init").with("pmi_version", major);
        let reply = found(self.call(&request.with("pmi_subversion", minor)))?;
        let agreed = reply.is_some_and(|reply| reply.text("pmi_version").unwrap_or(major) == major);
        if agreed {
            self.version = version;
        }
        Ok(agreed)
    }

    pub fn spawn(&mut self, request: &Spawn) -> Result<()> {
        if request.commands.is_empty() {
            return Err(Error::Invalid("a spawn with no command".into()));
        }
        // Every block is encoded before any is sent, so a refusal leaves no half request.
        let messages = request.encode(self.version);
        let blocks = messages.iter().map(|message| message.encode(self.version));
        for block in blocks.collect::<Result<Vec<_>>>()? {
            self.socket.write_all(&block)?;
        }
        self.accepted("spawn").map(drop)
    }

    /// Sends `request`, with as much of `message` in the field `field` as any server takes.
    pub fn abort(&mut self, mut request: Message, field: &str, message: &str) {
        if !message.is_empty() {
            let start = &message.as_bytes()[..message.floor_char_boundary(300)];
            request = request.with(field, escape(start));
        }
        if self.send(&request).is_ok() && self.socket.set_read_timeout(Some(ABORT_WAIT)).is_ok() {
            let _ = self.socket.read(&mut [0]);
        }
    }
}

/// Turns a refused request into `None`.
pub(super) fn found<T>(reply: Result<T>) -> Result<Option<T>> {
    match reply {
        Err(Error::Refused(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// Escapes `bytes` so that both PMI-1 and PMI-2 carry them as one word. Ordinary words are unchanged.
pub(crate) fn escape(bytes: &[u8]) -> String {
    match bytes {
        [] => EMPTY.into(),
        _ => percent_encode(bytes, RESERVED).to_string(),
    }
}

/// Like [`escape`], for a word that with its closing zero must fit in `limit` bytes.
pub(super) fn escape_within(bytes: &[u8], limit: usize) -> Result<String> {
    let word = escape(bytes);
    if word.len() >= limit || bytes.contains(&0) {
        let what = excerpt(bytes);
        return Err(Error::Invalid(format!(
            "{what}: the limit is {limit} bytes, none zero"
        )));
    }
    Ok(word)
}

pub(crate) fn unescape(word: &[u8]) -> Vec<u8> {
    match word == EMPTY.as_bytes() {
        true => Vec::new(),
        false => percent_decode(word).collect(),
    }
}
