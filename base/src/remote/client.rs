//! The client for a bucket, set up from the usual environment variables and AWS's profiles.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig, path};

use super::network::{CLIENT_SETTINGS, Client, Network};
use super::patience::{Patience, Trouble, send};
use super::profile::{variable, with_profile};
use crate::error::{Error, ErrorKind, Result};
use crate::secrets::bare_url;

/// The wait for an answer includes the sending of a body, or the copy that the store makes.
const WRITE_TIMEOUT: Duration = Duration::from_secs(300);
/// A smaller body is sent within the usual wait, on any link.
const LARGE_BODY: usize = 256 << 10;

/// Has requests to the bucket at `url` go to another store. Tests use it to make them fail.
pub fn serve_from(url: &str, store: Arc<dyn ObjectStore>) -> Result<()> {
    Network::get().map(|network| network.replace_client(url, Client { store, signer: None }))
}

pub(super) fn store(url: &str) -> Result<Arc<dyn ObjectStore>> {
    client(url).map(|client| client.store)
}

pub(super) fn client(url: &str) -> Result<Client> {
    Network::get()?.client(url, || {
        let parsed = url::Url::parse(url)
            .map_err(|error| Error::usage(format!("this is no valid URL ({error})")).in_file(bare_url(url)))?;
        connect(parsed).map_err(|error| error.in_file(bare_url(url)))
    })
}

fn connect(url: url::Url) -> Result<Client> {
    // Requests are repeated by `PatientClient`. This only says how often a download that was cut is resumed.
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: 10, retry_timeout: Duration::from_secs(3600) };
    let bare = bare_url(url.as_str());
    macro_rules! build {
        ($builder:expr, $key:expr) => {
            Arc::new(
                CLIENT_SETTINGS
                    .iter()
                    .fold($builder.with_retry(retry), |builder, &(key, value)| builder.with_config($key(key), value))
                    .with_http_connector(PatientConnector)
                    .build()
                    .map_err(|error| describe(&error, "set up a client"))?,
            )
        };
    }
    Ok(match url.scheme() {
        "s3" | "s3a" => {
            let mut builder = checked(with_profile(AmazonS3Builder::from_env().with_url(bare))?)?;
            let has_no_source = [
                "AWS_WEB_IDENTITY_TOKEN_FILE",
                "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
                "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            ]
            .map(variable)
            .iter()
            .all(Option::is_none);
            let has_no_key = builder.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_none_or(|key| key.is_empty());
            if has_no_source
                && has_no_key
                && variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
            {
                builder = builder.with_skip_signature(true);
            }
            let is_signed =
                builder.get_config_value(&AmazonS3ConfigKey::SkipSignature).is_none_or(|skip| skip == "false");
            let store = build!(builder, AmazonS3ConfigKey::Client);
            Client { signer: is_signed.then(|| store.clone() as _), store }
        }
        "gs" => {
            let mut builder = GoogleCloudStorageBuilder::from_env().with_url(bare);
            if let Some(host) = variable("STORAGE_EMULATOR_HOST") {
                let base = if host.contains("://") { host } else { format!("http://{host}") };
                builder = builder.with_base_url(&base).with_skip_signature(true);
            }
            Client { store: build!(builder, GoogleConfigKey::Client), signer: None }
        }
        _ => {
            let mut builder = MicrosoftAzureBuilder::from_env().with_url(bare);
            if let Some(signature) = url.query() {
                builder = builder.with_config(AzureConfigKey::SasKey, signature);
            }
            Client { store: build!(builder, AzureConfigKey::Client), signer: None }
        }
    })
}

/// Takes the spaces and line ends from around the settings that go into a request. `object_store` panics on the rest of
/// what cannot be sent, so that is refused here, without being shown.
fn checked(mut builder: AmazonS3Builder) -> Result<AmazonS3Builder> {
    use AmazonS3ConfigKey::{AccessKeyId, DefaultRegion, Endpoint, Region, S3Endpoint, SecretAccessKey, Token};

    for (key, variable, setting) in [
        (AccessKeyId, "AWS_ACCESS_KEY_ID", "aws_access_key_id"),
        (SecretAccessKey, "AWS_SECRET_ACCESS_KEY", "aws_secret_access_key"),
        (Token, "AWS_SESSION_TOKEN", "aws_session_token"),
        (Region, "AWS_REGION", "region"),
        (DefaultRegion, "AWS_DEFAULT_REGION", "region"),
        (Endpoint, "AWS_ENDPOINT_URL", "endpoint_url"),
        (S3Endpoint, "AWS_ENDPOINT_URL_S3", "endpoint_url"),
    ] {
        let Some(value) = builder.get_config_value(&key).filter(|value| !value.is_empty()) else { continue };
        let value = value.trim();
        let refused = |problem: &str| Error::usage(format!("`{variable}`, or the profile's `{setting}`, {problem}"));
        // The secret key only signs, and is never sent.
        if key != SecretAccessKey && !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(refused("has a space, a line break or an invisible character in it")
                .with_remedy("write it again on one line, and in a profile do not indent the next"));
        }
        let is_url = || value.parse::<http::Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")));
        if matches!(key, Endpoint | S3Endpoint) && !is_url() {
            return Err(refused("is no URL").with_remedy("start it with `https://` or `http://`"));
        }
        builder = builder.with_config(key, value);
    }
    Ok(builder)
}

#[derive(Debug)]
struct PatientConnector;

impl HttpConnector for PatientConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let plain = ReqwestConnector::default().connect(options)?;
        let options = options.clone().with_read_timeout(WRITE_TIMEOUT);
        Ok(HttpClient::new(PatientClient { plain, for_writes: ReqwestConnector::default().connect(&options)? }))
    }
}

/// For requests that are signed already.
pub(super) fn patient_client() -> Result<HttpClient> {
    let plain = Network::get()?.web()?;
    Ok(HttpClient::new(PatientClient { for_writes: plain.clone(), plain }))
}

/// Repeats a request as is done for web servers. `object_store` by itself does not heed `Retry-After`.
#[derive(Debug)]
struct PatientClient {
    plain: HttpClient,
    for_writes: HttpClient,
}

impl PatientClient {
    async fn try_once(&self, request: &HttpRequest) -> Result<HttpResponse, Trouble> {
        let is_copy = request.headers().keys().any(|name| name.as_str().ends_with("-copy-source"));
        let is_slow = is_copy || request.body().content_length() > LARGE_BODY;
        let client = if is_slow { &self.for_writes } else { &self.plain };
        let (mut head, body) = send(client, request.clone()).await?.into_parts();
        // `object_store` fails on a header that is not ASCII, such as a file's name in `Content-Disposition`.
        let not_ascii = head.headers.iter().filter(|(_, value)| value.to_str().is_err());
        let unusable: Vec<_> = not_ascii.map(|(name, _)| name.clone()).collect();
        for name in unusable {
            head.headers.remove(name);
        }
        // It resumes a range that was cut, but not a page of a listing.
        if request.headers().contains_key(http::header::RANGE) {
            return Ok(HttpResponse::from_parts(head, body));
        }
        let bytes = body.bytes().await.map_err(Trouble::cut)?;
        Ok(HttpResponse::from_parts(head, bytes.into()))
    }
}

#[async_trait]
impl HttpService for PatientClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // `object_store` does not try again after an error of this kind.
        let last_word = |error: Error| HttpError::new(HttpErrorKind::Unknown, error);
        let mut patience = Patience::with(request.uri()).map_err(last_word)?;
        loop {
            match self.try_once(&request).await {
                Ok(response) => return Ok(response),
                Err(trouble) => patience.wait(trouble).await.map_err(last_word)?,
            }
        }
    }
}

/// A server's answer may repeat the request's credentials, so only its status and its error code are passed on.
pub fn describe(error: &object_store::Error, action: &str) -> Error {
    let is_secret = |name: &str| {
        ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|start| name.starts_with(start))
            && ["KEY", "SECRET", "TOKEN", "SAS"].iter().any(|word| name.contains(word))
    };
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let secrets = variables.filter(|(name, value)| is_secret(name) && value.len() >= 8);
    let mut described = problem_of(error).within(format!("cannot {action}"));
    for (name, value) in secrets {
        described = described.respelled(|text| text.replace(&value, &format!("${name}")));
    }
    described
}

fn problem_of(error: &object_store::Error) -> Error {
    let failed = |problem: String, remedy: &str| Error::new(ErrorKind::Io, problem).with_remedy(remedy);
    let causes: Vec<_> = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).collect();
    if let Some(own) = causes.iter().find_map(|cause| cause.downcast_ref::<Error>()) {
        return own.clone().with_kind(ErrorKind::Io);
    }
    match causes.iter().find_map(|cause| cause.downcast_ref::<path::Error>()) {
        Some(path::Error::EmptySegment { path }) => {
            return failed(
                format!("the key `{path}` has `//` in it, which is not supported"),
                "rename or delete that object",
            );
        }
        Some(path::Error::BadSegment { path, .. }) => {
            let key = path.escape_debug();
            let problem = format!(
                "the key `{key}` has a control character, or a part that is `.` or `..`, which is not supported"
            );
            return failed(problem, "rename or delete that object");
        }
        _ => {}
    }
    let whole = error.to_string();
    let Some(status) = whole.split_once("status code: ").and_then(|(_, rest)| rest.split(':').next()) else {
        let last = causes.last().map(ToString::to_string).unwrap_or_default();
        let cause = last.lines().next().unwrap_or_default().to_owned();
        return failed(cause, "check the network, the endpoint and the credentials");
    };
    let code = whole.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    let code = code.map(|(code, _)| code);
    let shown = code.map(|code| format!(" ({code})")).unwrap_or_default();
    failed(format!("the server answered {}{shown}", status.trim()), remedy_for(status, code.unwrap_or_default()))
}

/// By the error codes of S3, Google Cloud Storage and Azure.
fn remedy_for(status: &str, code: &str) -> &'static str {
    match code {
        "NoSuchBucket" | "ContainerNotFound" => "check the bucket and the path; shardmill creates no bucket",
        "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "AuthenticationFailed" | "AuthorizationFailure" => {
            "check the credentials, which the store does not accept, and the endpoint"
        }
        "ExpiredToken" | "TokenRefreshRequired" => "renew the credentials, which have expired",
        "RequestTimeTooSkewed" => "set this machine's clock",
        "AccessDenied" | "AuthorizationPermissionMismatch" => {
            "check the credentials: an input needs the rights to list and read, and an output also to write and delete"
        }
        _ if status.starts_with("404") => "check the bucket and the path",
        _ => "check the credentials, the region and the endpoint",
    }
}
