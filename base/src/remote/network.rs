//! The threads and the connections that a process keeps for its requests.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::signer::Signer;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore};
use tokio::runtime::Runtime;

use crate::error::{Error, ErrorKind, Result};
use crate::stop::Stop;

/// A large read may take its time, as long as bytes keep coming.
pub(super) const CLIENT_SETTINGS: [(ClientConfigKey, &str); 3] =
    [(ClientConfigKey::AllowHttp, "true"), (ClientConfigKey::Timeout, "1h"), (ClientConfigKey::ReadTimeout, "30s")];

/// How often a waiting thread looks whether it has been asked to stop.
const STOP_CHECK: Duration = Duration::from_millis(100);
/// How many processes, each forked from the last, may use the network.
const MOST_FORKS: usize = 64;

/// The way to one bucket.
#[derive(Clone)]
pub(super) struct Client {
    pub store: Arc<dyn ObjectStore>,
    /// Signs the requests to S3 that `object_store` does not make itself.
    pub signer: Option<Arc<dyn Signer>>,
}

pub(super) struct Network {
    runtime: Runtime,
    stores: Mutex<BTreeMap<String, Client>>,
    web: OnceLock<Result<HttpClient>>,
    /// When a request to each server was last given up.
    pub given_up: Mutex<BTreeMap<String, Instant>>,
}

/// A forked process has its parent's memory but not its threads, so whatever it inherits here would wait for ever:
/// the runtime, the connections, and any lock that was held. Each process therefore takes the next slot, with no lock,
/// and leaves the others untouched.
struct PerProcess<T> {
    /// The id of the latest process in the high half, and its slot in the low half.
    latest: AtomicU64,
    slots: [OnceLock<T>; MOST_FORKS],
}

impl<T> PerProcess<T> {
    const fn new() -> Self {
        Self { latest: AtomicU64::new(0), slots: [const { OnceLock::new() }; MOST_FORKS] }
    }

    fn slot(&self, process: u32) -> Option<&OnceLock<T>> {
        let process = u64::from(process);
        let claim = |latest: u64| (latest >> 32 != process).then(|| (process << 32) | u64::from(latest as u32 + 1));
        _ = self.latest.fetch_update(Ordering::SeqCst, Ordering::SeqCst, claim);
        self.slots.get(self.latest.load(Ordering::SeqCst) as u32 as usize)
    }
}

impl Network {
    pub fn get() -> Result<&'static Self> {
        static NETWORKS: PerProcess<Result<Network>> = PerProcess::new();
        let Some(slot) = NETWORKS.slot(std::process::id()) else {
            return Err(cannot_start("this process stems from too many forks; start a fresh one"));
        };
        slot.get_or_init(Self::start).as_ref().map_err(Error::clone)
    }

    fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(cannot_start)?;
        Ok(Self { runtime, stores: Mutex::default(), web: OnceLock::new(), given_up: Mutex::default() })
    }

    /// The client for a bucket, which `connect` makes the first time.
    pub fn client(&self, url: &str, connect: impl FnOnce() -> Result<Client>) -> Result<Client> {
        let mut stores = self.stores.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(store) = stores.get(url) {
            return Ok(store.clone());
        }
        let store = connect()?;
        stores.insert(url.to_owned(), store.clone());
        Ok(store)
    }

    pub fn replace_client(&self, url: &str, client: Client) {
        self.stores.lock().unwrap_or_else(PoisonError::into_inner).insert(url.to_owned(), client);
    }

    /// The client for all web servers.
    pub fn web(&self) -> Result<HttpClient> {
        let connect = || {
            let mut options = ClientOptions::new();
            for (key, value) in CLIENT_SETTINGS {
                options = options.with_config(key, value);
            }
            ReqwestConnector::default().connect(&options).map_err(cannot_start)
        };
        self.web.get_or_init(connect).clone()
    }
}

fn cannot_start(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format!("cannot start the network client: {cause}"))
}

/// The threads on which this process's requests run.
pub fn runtime() -> Result<tokio::runtime::Handle> {
    Network::get().map(|network| network.runtime.handle().clone())
}

/// Blocks until the work is done, or until `stop` is requested.
pub(super) fn wait_for<T>(stop: &Stop, work: impl Future<Output = T>) -> Result<T> {
    Network::get()?.runtime.block_on(async {
        let mut work = std::pin::pin!(work);
        loop {
            stop.check()?;
            if let Ok(done) = tokio::time::timeout(STOP_CHECK, &mut work).await {
                return Ok(done);
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forked_process_shares_nothing_with_those_before_it() {
        let values = PerProcess::new();
        let value = |process: u32, new: &'static str| *values.slot(process).unwrap().get_or_init(|| new);
        assert_eq!([value(7, "parent"), value(7, "again"), value(8, "child")], ["parent", "parent", "child"]);
        // The system may give the id of a process that has ended to one of its descendants.
        assert_eq!(value(7, "grandchild"), "grandchild");
    }
}
