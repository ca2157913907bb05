//! When a failed request is repeated, and when it is given up. Buckets and web servers share these rules.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use http::{Method, StatusCode, Uri};
use object_store::client::{HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse};

use super::headers::retry_after;
use super::network::Network;
use crate::error::{Error, ErrorKind, Result};

/// For how long a request is repeated, from its first failure.
const LIMIT: Duration = Duration::from_secs(60);
/// Likewise if the server cannot be reached, which is more often a wrong address than an outage.
const LIMIT_UNREACHED: Duration = Duration::from_secs(15);
/// The longest wait that a server may ask for.
const LONGEST_ASKED: Duration = Duration::from_secs(120);
/// Otherwise the waits double from the first to the longest.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// For this long after a request was given up, others to that server get one try. Else each file would wait in its turn.
const REMEMBERED: Duration = Duration::from_secs(10);

/// Why one try has failed.
#[derive(Debug)]
pub(super) enum Trouble {
    /// The status may pass, and the server may have said when.
    Busy(StatusCode, Option<Duration>),
    Unreached(String),
    /// The answer is not whole.
    Cut(String),
    /// Another try would end the same way.
    Lasting(String),
}

impl Trouble {
    pub fn cut(error: HttpError) -> Self {
        Self::Cut(cause_of(&error))
    }
}

fn causes(error: &HttpError) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
}

/// Whether the server closed the connection just as the request was to be sent on it.
fn is_cancelled(error: &HttpError) -> bool {
    causes(error).any(|cause| cause.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_canceled))
}

/// The innermost cause is the telling one, and holds no URL.
fn cause_of(error: &HttpError) -> String {
    let last = causes(error).last().map(ToString::to_string).unwrap_or_default();
    last.lines().next().unwrap_or_default().to_owned()
}

/// One try, up to the headers of its answer.
pub(super) async fn send(client: &HttpClient, request: HttpRequest) -> Result<HttpResponse, Trouble> {
    let is_read = [Method::GET, Method::HEAD].contains(request.method());
    let response = client.execute(request).await.map_err(|error| match error.kind() {
        HttpErrorKind::Connect | HttpErrorKind::Timeout => Trouble::Unreached(cause_of(&error)),
        HttpErrorKind::Request | HttpErrorKind::Interrupted => Trouble::cut(error),
        _ if is_cancelled(&error) => Trouble::cut(error),
        _ => Trouble::Lasting(cause_of(&error)),
    })?;
    let may_pass = match response.status() {
        // With 202 a server says that it is still making the file. To Azure's copies and deletions it means success.
        StatusCode::ACCEPTED => is_read,
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => true,
        StatusCode::NOT_IMPLEMENTED | StatusCode::HTTP_VERSION_NOT_SUPPORTED => false,
        status => status.is_server_error(),
    };
    if may_pass {
        return Err(Trouble::Busy(response.status(), retry_after(response.headers())));
    }
    Ok(response)
}

/// The failures of one request so far.
pub(super) struct Patience {
    network: &'static Network,
    server: String,
    has_one_try: bool,
    first_failure: Option<Instant>,
    failures: u32,
}

impl Patience {
    pub fn with(uri: &Uri) -> Result<Self> {
        let network = Network::get()?;
        let server = uri.authority().map(ToString::to_string).unwrap_or_default();
        let given_up = network.given_up.lock().unwrap_or_else(PoisonError::into_inner);
        let has_one_try = given_up.get(&server).is_some_and(|when| when.elapsed() < REMEMBERED);
        Ok(Self { network, server, has_one_try, first_failure: None, failures: 0 })
    }

    /// Starts afresh, since the request has got further.
    pub fn renew(&mut self) {
        self.first_failure = None;
        self.failures = 0;
    }

    /// Waits until the next try is due, or gives the request up.
    pub async fn wait(&mut self, trouble: Trouble) -> Result<()> {
        let failing_for = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        let wait = next_wait(&trouble, self.failures, failing_for);
        self.failures += 1;
        if let Some(wait) = wait
            && !self.has_one_try
        {
            tokio::time::sleep(wait).await;
            return Ok(());
        }
        if self.failures > 1 || self.has_one_try {
            let mut given_up = self.network.given_up.lock().unwrap_or_else(PoisonError::into_inner);
            given_up.insert(self.server.clone(), Instant::now());
        }
        Err(explain(&trouble))
    }
}

fn next_wait(trouble: &Trouble, earlier_failures: u32, failing_for: Duration) -> Option<Duration> {
    let usual = FIRST_WAIT.saturating_mul(2u32.saturating_pow(earlier_failures)).min(LONGEST_WAIT);
    match *trouble {
        Trouble::Lasting(_) => None,
        Trouble::Unreached(_) if failing_for >= LIMIT_UNREACHED => None,
        _ if failing_for >= LIMIT => None,
        Trouble::Busy(_, Some(asked)) if asked > LONGEST_ASKED => None,
        Trouble::Busy(_, Some(asked)) => Some(asked.max(usual)),
        _ => Some(usual),
    }
}

/// It does not say how long was waited, since a watch repeats a warning whenever its text changes.
fn explain(trouble: &Trouble) -> Error {
    let (problem, remedy) = match trouble {
        Trouble::Busy(status, Some(asked)) if *asked > LONGEST_ASKED => {
            let longest = LONGEST_ASKED.as_secs();
            let problem = format!(
                "the server answered {status}, and its `Retry-After` asks for a wait of more than {longest} seconds"
            );
            (problem, "run again later")
        }
        Trouble::Busy(status, _) => (format!("the server keeps answering {status}"), "run again later"),
        Trouble::Unreached(cause) => (cause.to_string(), "check the network, the address and the credentials"),
        Trouble::Cut(cause) => (format!("the answer keeps breaking off ({cause})"), "check the network, and run again"),
        Trouble::Lasting(cause) => (cause.to_string(), "check the address"),
    };
    Error::new(ErrorKind::Io, problem).with_remedy(remedy)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds until a request that always meets this trouble is given up.
    fn total(trouble: Trouble) -> u64 {
        let mut waited = Duration::ZERO;
        let mut failures = 0;
        while let Some(wait) = next_wait(&trouble, failures, waited) {
            waited += wait;
            failures += 1;
        }
        waited.as_secs()
    }

    #[test]
    fn every_wait_has_an_end() {
        let busy = |asked: Option<u64>| Trouble::Busy(StatusCode::TOO_MANY_REQUESTS, asked.map(Duration::from_secs));
        assert_eq!([None, Some(0), Some(25), Some(120), Some(121)].map(busy).map(total), [61, 61, 75, 120, 0]);
        assert_eq!(total(Trouble::Cut(String::new())), 61);
        assert_eq!(total(Trouble::Unreached(String::new())), 16);
        assert_eq!(total(Trouble::Lasting(String::new())), 0);
    }
}
