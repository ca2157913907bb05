//! Uploads in parts that were begun in S3 and never ended. No listing of objects shows them, and they are paid for.
//!
//! `object_store` has no request that lists them, so it is made here, with a link that `object_store` signs.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, StatusCode};
use object_store::client::HttpRequestBody;
use object_store::signer::SignedUrlOptions;
use serde::Deserialize;

use super::Object;
use super::bucket::path_of;
use super::client::{client, patient_client};
use super::network::wait_for;
use crate::error::{Error, ErrorKind, Result};
use crate::stop::Stop;

const LINK_LIFE: Duration = Duration::from_secs(900);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct UnfinishedUpload {
    /// Its path from the folder that was listed.
    #[serde(rename = "Key")]
    pub name: String,
    upload_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Page {
    upload: Vec<UnfinishedUpload>,
    is_truncated: bool,
    next_key_marker: String,
    next_upload_id_marker: String,
}

impl Object {
    /// Those that have it as their folder. There are none in another store, or if the credentials may not list them.
    pub fn unfinished_uploads(&self) -> Result<Vec<UnfinishedUpload>> {
        let bucket = Self { store: self.store.clone(), key: String::new() };
        let prefix = if self.key.is_empty() { String::new() } else { format!("{}/", self.key) };
        let mut uploads = Vec::new();
        let mut after = Vec::new();
        loop {
            let query = [vec![("uploads", String::new()), ("prefix", prefix.clone())], after.clone()].concat();
            let Some(answer) = bucket.signed_request(Method::GET, query)? else { return Ok(uploads) };
            let page: Page = quick_xml::de::from_reader(&answer[..]).unwrap_or_default();
            for UnfinishedUpload { name, upload_id } in page.upload {
                uploads
                    .extend(name.strip_prefix(&prefix).map(|name| UnfinishedUpload { name: name.into(), upload_id }));
            }
            let next = vec![("key-marker", page.next_key_marker), ("upload-id-marker", page.next_upload_id_marker)];
            if !page.is_truncated || next == after {
                return Ok(uploads);
            }
            after = next;
        }
    }

    /// Ends one of [`unfinished_uploads`](Self::unfinished_uploads), if the credentials allow it.
    pub fn abort(&self, upload: &UnfinishedUpload) -> Result<()> {
        self.join(&upload.name).signed_request(Method::DELETE, vec![("uploadId", upload.upload_id.clone())]).map(drop)
    }

    /// `None` if the request cannot be signed, or is refused.
    fn signed_request(&self, method: Method, query: Vec<(&str, String)>) -> Result<Option<Bytes>> {
        let Some(signer) = client(&self.store)?.signer else { return Ok(None) };
        let path = path_of(self)?;
        let sender = patient_client()?;
        let failed = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Io, format!("cannot clear unfinished uploads: {cause}")).in_file(self)
        };
        let exchange = async {
            let options = SignedUrlOptions::new().with_query(query);
            let link = signer.signed_url_opts(method.clone(), &path, LINK_LIFE, &options).await;
            let link = link.map_err(|error| self.failed("sign a request", &error))?;
            let request = Request::builder().method(method).uri(link.as_str()).body(HttpRequestBody::empty());
            let response = sender.execute(request.map_err(|error| failed(&error))?).await;
            let (head, body) = response.map_err(|error| failed(&error))?.into_parts();
            let body = body.bytes().await.map_err(|error| failed(&error))?;
            Ok((head.status == StatusCode::OK).then_some(body))
        };
        wait_for(&Stop::default(), exchange)?
    }
}
