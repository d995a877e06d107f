//! Services that ranks publish by name.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use oxmpi_pmi::wire::MAX_MESSAGE;

/// The root does nothing else while it waits for a name server.
const TIMEOUT: Duration = Duration::from_secs(5);

/// `None` if the request was refused. Otherwise it holds the port, which only a lookup uses.
type Reply = Result<Option<Vec<u8>>>;

pub enum Names {
    /// The port of each service, known to this job only.
    Own(HashMap<Vec<u8>, Vec<u8>>),
    /// The host and port of MPICH's `hydra_nameserver`, which jobs share.
    Server((String, u16)),
}

impl Names {
    pub fn publish(&mut self, service: Vec<u8>, port: Vec<u8>) -> Reply {
        match self {
            Self::Own(ports) if ports.contains_key(&service) => Ok(None),
            Self::Own(ports) => Ok(Some(ports.entry(service).or_insert(port).clone())),
            Self::Server(server) => ask(server, &[b"PUBLISH", &service, &port]).map(if_success),
        }
    }

    pub fn unpublish(&mut self, service: &[u8]) -> Reply {
        match self {
            Self::Own(ports) => Ok(ports.remove(service)),
            Self::Server(server) => ask(server, &[b"UNPUBLISH", service]).map(if_success),
        }
    }

    pub fn lookup(&self, service: &[u8]) -> Reply {
        match self {
            Self::Own(ports) => Ok(ports.get(service).cloned()),
            Self::Server(server) => {
                Ok(Some(ask(server, &[b"LOOKUP", service])?).filter(|port| !port.is_empty()))
            }
        }
    }
}

fn if_success(reply: Vec<u8>) -> Option<Vec<u8>> {
    (reply == b"SUCCESS").then_some(reply)
}

fn ask(server: &(String, u16), words: &[&[u8]]) -> Result<Vec<u8>> {
    exchange(server, words).with_context(|| format!("name server {}:{}", server.0, server.1))
}

/// A request is a count of strings; a string is its length, with its closing zero, and its bytes.
fn exchange(server: &(String, u16), words: &[&[u8]]) -> Result<Vec<u8>> {
    let mut stream = Err(io::Error::other("it has no address"));
    for address in server.to_socket_addrs()? {
        stream = stream.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT));
    }
    let mut stream = stream?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    let mut request = Vec::from((words.len() as u32).to_ne_bytes());
    for word in words {
        request.extend([&(word.len() as u32 + 1).to_ne_bytes(), *word, b"\0"].concat());
    }
    stream.write_all(&request)?;
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = u32::from_ne_bytes(length) as usize;
    ensure!(length <= MAX_MESSAGE, "it announced {length} bytes");
    let mut reply = vec![0; length];
    stream.read_exact(&mut reply)?;
    reply.pop_if(|last| *last == 0);
    Ok(reply)
}
