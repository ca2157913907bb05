//! A URL as it is written in a pipeline file.

use percent_encoding::percent_decode_str;

use super::Object;
use super::bucket::path_of;
use crate::error::{Error, Result};
use crate::file::FileKey;
use crate::secrets::{bare_url, query_identity, split_query};

const SCHEMES: [&str; 9] = ["s3", "gs", "az", "https", "http", "s3a", "azure", "abfs", "abfss"];

const LONGEST_KEY: usize = 1024;

const IN_PATH: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');

pub fn is_url(written: &str) -> bool {
    written
        .split_once("://")
        .is_some_and(|(scheme, _)| scheme.chars().all(|character| character.is_ascii_alphanumeric()))
}

fn split_scheme(written: &str) -> Result<(&str, &str)> {
    let (scheme, rest) = written.split_once("://").unwrap_or_default();
    if !SCHEMES.contains(&scheme) {
        return Err(Error::usage(format!("`{scheme}://` is no known kind of store")).suggesting(scheme, SCHEMES));
    }
    Ok((scheme, rest))
}

/// The object that a URL names, letter for letter: it has no wildcards.
pub(super) fn in_bucket(written: &str) -> Result<Object> {
    let (scheme, rest) = split_scheme(written)?;
    let refused = |problem: &str, remedy: &str| Error::usage(problem).with_remedy(remedy).in_file(bare_url(written));
    if scheme.starts_with("http") {
        let problem = "a web server cannot be listed or written to, so it cannot hold a dataset";
        return Err(refused(problem, "give a folder, or an `s3://`, `gs://` or `az://` URL"));
    }
    if bare_url(written) != written {
        return Err(refused(
            "this URL holds credentials, which would be stored with the dataset",
            "give them in the environment, such as a signature in `AZURE_STORAGE_SAS_TOKEN`",
        ));
    }
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    if bucket.is_empty() {
        return Err(refused("this URL names no bucket", &format!("write it as `{scheme}://bucket/folder`")));
    }
    let parts: Vec<&str> = key.split('/').filter(|part| !part.is_empty()).collect();
    let object = Object { store: format!("{scheme}://{bucket}"), key: parts.join("/") };
    if object.key.len() > LONGEST_KEY {
        return Err(refused(
            "a key in a bucket can have up to 1,024 bytes",
            "shorten the output's path, or take columns out of `partition_by`",
        ));
    }
    path_of(&object).map_err(|error| error.in_file(&object))?;
    Ok(object)
}

/// A written URL, cut where the names of its objects may begin.
pub struct Url {
    /// Up to the first wildcard's folder.
    start: Object,
    pub pattern: Option<String>,
    is_folder: bool,
}

impl Url {
    pub fn parse(written: &str) -> Result<Self> {
        let (scheme, rest) = split_scheme(written)?;
        let (rest, query) = split_query(scheme, rest);
        if scheme.starts_with("http") {
            if (rest.ends_with('/') && query.is_none()) || rest.contains('*') {
                return Err(Error::usage("a web server cannot be listed")
                    .with_remedy("name each file")
                    .in_file(bare_url(written)));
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
        let folder = folder.trim_end_matches('/');
        let query = query.map(|query| format!("?{query}")).unwrap_or_default();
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

    /// The object or the prefix that it names, up to the first wildcard.
    pub fn start(&self) -> &Object {
        &self.start
    }

    /// Whether it can only name a folder.
    pub fn is_folder(&self) -> bool {
        self.is_folder
    }

    pub fn is_whole_bucket(&self) -> bool {
        self.is_folder && self.start.key.is_empty()
    }

    /// The key that it has if it names one object.
    pub fn file_key(&self) -> FileKey {
        let [_, parent] = self.roots();
        let name = &self.start.to_string()[parent.len()..];
        if !self.start.is_on_web() {
            return FileKey::new(parent, name);
        }
        let name = percent_decode_str(name).decode_utf8_lossy().into_owned();
        FileKey { root: parent, name, query: query_identity(&self.start.store) }
    }

    /// Another object of the same bucket or server, with the same credentials. `path` is its URL without them.
    pub fn neighbour(&self, path: &str) -> Option<Object> {
        let store = &self.start.store;
        if !self.start.is_on_web() {
            let key = path.strip_prefix(&bare_url(store))?.strip_prefix('/')?;
            return Some(Object { store: store.clone(), key: key.trim_end_matches('/').to_owned() });
        }
        let mut own = url::Url::parse(store).ok()?;
        let other = url::Url::parse(path).ok()?;
        if own.origin() != other.origin() {
            return None;
        }
        own.set_path(other.path());
        Some(Object { store: own.into(), key: String::new() })
    }
}
