//! The objects that a URL stands for.

use futures_util::TryStreamExt;
use percent_encoding::percent_decode_str;

use super::client::{describe, store, wait_for};
use super::{Object, stamp_of};
use crate::model::error::{Error, Result};
use crate::model::ledger::{FileKey, Stamp};
use crate::model::secrets::{bare_url, split_query};
use crate::model::text::suggestion;
use crate::source::{Found, Location};

const SCHEMES: [&str; 9] = ["s3", "gs", "az", "https", "http", "s3a", "azure", "abfs", "abfss"];

const IN_PATH: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');

pub(crate) fn is_url(written: &str) -> bool {
    written
        .split_once("://")
        .is_some_and(|(scheme, _)| scheme.chars().all(|character| character.is_ascii_alphanumeric()))
}

/// A written URL, cut where the names of its objects may begin.
pub(crate) struct Url {
    /// Up to the first wildcard's folder.
    start: Object,
    pub pattern: Option<String>,
    is_folder: bool,
}

impl Url {
    pub fn parse(written: &str) -> Result<Self> {
        let (scheme, rest) = written.split_once("://").unwrap_or_default();
        if !SCHEMES.contains(&scheme) {
            return Err(Error::usage(format!(
                "`{scheme}://` is no known kind of store{}",
                suggestion(scheme, SCHEMES)
            )));
        }
        let (rest, query) = split_query(scheme, rest);
        if scheme.starts_with("http") {
            if rest.ends_with('/') || rest.contains('*') {
                return Err(Error::usage("a web server cannot be listed; name each file").within(bare_url(written)));
            }
            return Ok(Self {
                start: Object { store: written.to_owned(), key: String::new() },
                pattern: None,
                is_folder: false,
            });
        }
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let parts: Vec<&str> = key.split('/').filter(|part| !part.is_empty()).collect();
        let (plain, wild) =
            parts.split_at(parts.iter().position(|part| part.contains(['*', '?', '['])).unwrap_or(parts.len()));
        let store = format!("{scheme}://{bucket}{}", query.map(|query| format!("?{query}")).unwrap_or_default());
        Ok(Self {
            is_folder: key.ends_with('/') || plain.is_empty() || !wild.is_empty(),
            start: Object { store, key: plain.join("/") },
            pattern: (!wild.is_empty()).then(|| wild.join("/")),
        })
    }

    /// One object in the folder that `written` names.
    pub fn below(written: &str, key: &str) -> Result<Object> {
        let (scheme, rest) = written.split_once("://").unwrap_or_default();
        let (folder, query) = split_query(scheme, rest);
        let (folder, query) =
            (folder.trim_end_matches('/'), query.map(|query| format!("?{query}")).unwrap_or_default());
        if scheme.starts_with("http") {
            let escaped: Vec<_> =
                key.split('/').map(|part| percent_encoding::utf8_percent_encode(part, IN_PATH).to_string()).collect();
            return Self::parse(&format!("{scheme}://{folder}/{}{query}", escaped.join("/"))).map(|url| url.start);
        }
        let Object { store, key: folder } = Self::parse(&format!("{scheme}://{folder}{query}"))?.start;
        Ok(Object { store, key: format!("{folder}/{key}").trim_start_matches('/').to_owned() })
    }

    /// The `root` that its objects have if it names a folder, and if it names one object.
    pub fn roots(&self) -> [String; 2] {
        let whole = self.start.to_string();
        [format!("{whole}/"), whole[..whole.rfind('/').map_or(0, |at| at + 1)].to_owned()]
    }

    /// The one object that it names, or else all below it, side files included. `None` if a web server has no such file.
    pub fn list(&self) -> Result<Option<Vec<Found>>> {
        let [folder, parent] = self.roots();
        let found = |root: &str, name: &str, object: Object, stamp: Stamp| {
            Found::new(FileKey { root: root.to_owned(), name: name.to_owned() }, Location::Remote(object), stamp)
        };
        let is_web = !self.is_folder && self.start.key.is_empty();
        let single = if self.is_folder { None } else { self.start.stamp()? };
        if is_web || single.as_ref().is_some_and(|stamp| stamp.bytes > 0) {
            let name = &self.start.to_string()[parent.len()..];
            let name = if is_web { percent_decode_str(name).decode_utf8_lossy() } else { name.into() };
            return Ok(single.map(|stamp| vec![found(&parent, &name, self.start.clone(), stamp)]));
        }
        let (store, prefix) = (store(&self.start.store)?, self.start.path()?);
        let listed: Vec<_> = wait_for(store.list(Some(&prefix)).try_collect())?
            .map_err(|error| describe(&error, "list").within(&folder))?;
        let object = |meta: &object_store::ObjectMeta| {
            let key = meta.location.to_string();
            let name = key.strip_prefix(&self.start.key)?.trim_start_matches('/').to_owned();
            (!name.is_empty()).then(|| found(&folder, &name, Object { key, ..self.start.clone() }, stamp_of(meta)))
        };
        Ok(Some(listed.iter().filter_map(object).collect()))
    }
}
