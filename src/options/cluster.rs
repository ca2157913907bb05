//! This process's place in a cluster.

use std::fmt;
use std::time::Duration;

use shardmill_base::error::{Error, ErrorKind, Result};

const MOST_PROCESSES: usize = 256;

/// This process's place among several that run the same pipeline. They share storage, and their traffic is encrypted.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) hosts: Vec<String>,
    pub(crate) process: usize,
    pub(crate) key: Vec<u8>,
    pub(crate) timeout: Duration,
}

impl Cluster {
    /// `hosts` has one `HOST:PORT` for each process, and this one is at index `process`. All must hold the same `key`.
    pub fn new(
        hosts: impl IntoIterator<Item = impl Into<String>>,
        process: usize,
        key: impl Into<Vec<u8>>,
    ) -> Result<Self> {
        let hosts: Vec<String> = hosts.into_iter().map(Into::into).collect();
        let key = key.into();
        check_hosts(&hosts)?;
        if process >= hosts.len() {
            return Err(Error::usage(format!(
                "`--process` is {process}, but the hosts are numbered from 0 to {}",
                hosts.len() - 1
            )));
        }
        if key.is_empty() && hosts.len() > 1 {
            return Err(Error::usage("a cluster needs a secret")
                .with_remedy("set `SHARDMILL_CLUSTER_KEY` to the same random text for every process"));
        }
        Ok(Self { hosts, process, key, timeout: Duration::from_secs(45) })
    }

    /// How long a peer may take to come, or stay silent. The default is 45 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.clamp(Duration::from_millis(100), Duration::from_secs(7 * 86_400)), ..self }
    }

    pub(crate) fn name(&self, process: usize) -> String {
        format!("process {process} ({})", self.hosts[process])
    }

    /// An error that names a process.
    pub(crate) fn blame(&self, process: usize, problem: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Cluster, format!("{} {problem}", self.name(process)))
    }

    pub(crate) fn lost(&self, process: usize, cause: &std::io::Error) -> Error {
        let how = match cause.kind() {
            std::io::ErrorKind::WouldBlock | std::io::ErrorKind::TimedOut => {
                format!("has been silent for {}", humantime::format_duration(self.timeout))
            }
            std::io::ErrorKind::InvalidData => "sent a message that was changed on its way".to_owned(),
            _ => "has ended, or its connection is lost".to_owned(),
        };
        self.blame(process, how)
            .with_remedy("start each process that has ended again, and they will go on from the last commit")
    }
}

pub(super) fn check_hosts(hosts: &[String]) -> Result<()> {
    if !(1..=MOST_PROCESSES).contains(&hosts.len()) {
        return Err(Error::usage(format!("there are {} hosts", hosts.len()))
            .with_remedy(format!("give from 1 to {MOST_PROCESSES}")));
    }
    for (index, host) in hosts.iter().enumerate() {
        let is_whole = |(name, port): (&str, &str)| {
            !name.is_empty() && !name.contains(['/', ' ']) && port.parse::<u16>().is_ok_and(|port| port > 0)
        };
        if !host.rsplit_once(':').is_some_and(is_whole) {
            return Err(
                Error::usage(format!("the host `{host}` is not `HOST:PORT`")).with_remedy("write it as `node1:7400`")
            );
        }
        if hosts[..index].contains(host) {
            return Err(
                Error::usage(format!("the host `{host}` is there twice")).with_remedy("give each process its own port")
            );
        }
    }
    Ok(())
}

impl fmt::Debug for Cluster {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Cluster")
            .field("hosts", &self.hosts)
            .field("process", &self.process)
            .finish_non_exhaustive()
    }
}
