//! One client for each store, set up from the usual environment variables.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::{BackoffConfig, ClientConfigKey, ClientOptions, HeaderMap, ObjectStore, RetryConfig};
use percent_encoding::percent_decode_str;

use crate::model::error::{Error, ErrorKind, Result};
use crate::model::secrets::bare_url;

/// A large read may take its time, as long as bytes keep coming.
const CLIENT: [(ClientConfigKey, &str); 3] =
    [(ClientConfigKey::AllowHttp, "true"), (ClientConfigKey::Timeout, "1h"), (ClientConfigKey::ReadTimeout, "30s")];

pub(super) fn wait_for<T>(work: impl Future<Output = T>) -> Result<T> {
    static RUNTIME: LazyLock<std::io::Result<tokio::runtime::Runtime>> =
        LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build());
    let runtime = RUNTIME
        .as_ref()
        .map_err(|error| Error::new(ErrorKind::Io, format!("cannot start the network client: {error}")))?;
    Ok(runtime.block_on(work))
}

pub(super) fn store(url: &str) -> Result<Arc<dyn ObjectStore>> {
    static STORES: Mutex<BTreeMap<String, Arc<dyn ObjectStore>>> = Mutex::new(BTreeMap::new());
    let mut stores = STORES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(store) = stores.get(url) {
        return Ok(store.clone());
    }
    let parsed = url::Url::parse(url)
        .map_err(|error| Error::usage(format!("this is no valid URL ({error})")).within(bare_url(url)))?;
    let store = connect(parsed).map_err(|error| describe(&error, "set up a client").within(bare_url(url)))?;
    stores.insert(url.to_owned(), store.clone());
    Ok(store)
}

fn connect(mut url: url::Url) -> object_store::Result<Arc<dyn ObjectStore>> {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: 5, retry_timeout: Duration::from_secs(60) };
    let (bare, variable) =
        (bare_url(url.as_str()), |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty()));
    macro_rules! build {
        ($builder:expr, $key:expr) => {
            Arc::new(
                CLIENT
                    .iter()
                    .fold($builder.with_retry(retry), |builder, &(key, value)| builder.with_config($key(key), value))
                    .build()?,
            )
        };
    }
    Ok(match url.scheme() {
        "s3" | "s3a" => {
            let mut builder = AmazonS3Builder::from_env().with_url(bare);
            let has_no_source = [
                "AWS_ACCESS_KEY_ID",
                "AWS_WEB_IDENTITY_TOKEN_FILE",
                "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
                "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            ]
            .map(variable)
            .iter()
            .all(Option::is_none);
            if has_no_source
                && variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
            {
                builder = builder.with_skip_signature(true);
            }
            build!(builder, AmazonS3ConfigKey::Client)
        }
        "gs" => {
            let mut builder = GoogleCloudStorageBuilder::from_env().with_url(bare);
            if let Some(host) = variable("STORAGE_EMULATOR_HOST") {
                let base = if host.contains("://") { host } else { format!("http://{host}") };
                builder = builder.with_base_url(&base).with_skip_signature(true);
            }
            build!(builder, GoogleConfigKey::Client)
        }
        "http" | "https" => {
            let mut headers = HeaderMap::new();
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let basic = format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<u8>>()));
            if let Some(value) = basic.parse().ok().filter(|_| login != ":") {
                headers.insert("authorization", value);
            }
            _ = (url.set_username(""), url.set_password(None));
            let options = ClientOptions::new().with_default_headers(headers);
            build!(HttpBuilder::new().with_url(url).with_client_options(options), std::convert::identity)
        }
        _ => {
            let builder = MicrosoftAzureBuilder::from_env().with_url(bare);
            let builder =
                url.query().into_iter().fold(builder, |builder, sas| builder.with_config(AzureConfigKey::SasKey, sas));
            build!(builder, AzureConfigKey::Client)
        }
    })
}

/// A server's answer may repeat the request's credentials, so only its status and its error code are passed on.
pub(super) fn describe(error: &object_store::Error, action: &str) -> Error {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let (whole, last) = (error.to_string(), causes.last().map(ToString::to_string).unwrap_or_default());
    let status = whole.split_once("status code: ").and_then(|(_, rest)| rest.split(':').next());
    let code = whole.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map(|(code, _)| code);
    let problem = match status {
        Some(status) => {
            let remedy = if status.starts_with("404") {
                "check the bucket and the path"
            } else {
                "check the credentials, the region and the endpoint"
            };
            format!(
                "the server answered {}{}; {remedy}",
                status.trim(),
                code.map(|code| format!(" ({code})")).unwrap_or_default()
            )
        }
        None => {
            format!("{}; check the network, the endpoint and the credentials", last.lines().next().unwrap_or_default())
        }
    };
    let is_secret = |name: &str| {
        ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|start| name.starts_with(start))
            && ["KEY", "SECRET", "TOKEN", "SAS"].iter().any(|word| name.contains(word))
    };
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let secrets = variables.filter(|(name, value)| is_secret(name) && value.len() >= 8);
    Error::new(
        ErrorKind::Io,
        secrets.fold(format!("cannot {action}: {problem}"), |text, (name, value)| {
            text.replace(&value, &format!("${name}"))
        }),
    )
}
