//! The sources by their names, and which of them reads a file.

use shardmill_base::config::Setting;
use shardmill_base::error::{Error, Result};
use shardmill_base::remote::REQUESTS_AT_ONCE;

use super::files::list::Lister;
use super::files::location::Found;
use super::input_file::{InputFile, Survey};
use super::options::ReadOptions;
use super::reader::{Hints, NamedSource, Source};

/// A file's ending may stand before one of these.
const COMPRESSED: [&str; 7] = [".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2", ".zip"];
/// The source that reads the files which a table's log has named, whatever the input's `format`.
pub(crate) const TABLE_SOURCE: &str = "delta";

#[derive(Clone)]
pub(crate) struct Sources {
    /// Where two claim a file, the later one reads it.
    named: Vec<NamedSource>,
    /// For the files that none of them claims. No pipeline can name it.
    fallback: NamedSource,
}

impl Sources {
    pub fn new(fallback: impl Source + 'static) -> Self {
        Self { named: Vec::new(), fallback: NamedSource::builtin("", fallback) }
    }

    pub fn add(&mut self, source: NamedSource) {
        self.named.retain(|other| !other.name.eq_ignore_ascii_case(source.name));
        self.named.push(source);
    }

    pub fn mark_as_builtin(&mut self) {
        self.named.iter_mut().for_each(|source| source.is_custom = false);
    }

    pub fn get(&self, name: &str) -> Option<&NamedSource> {
        self.named.iter().chain([&self.fallback]).find(|own| own.name == name)
    }

    /// Reads an input's `format`.
    pub fn names(&self) -> Vec<&'static str> {
        self.named.iter().map(|own| own.name).collect()
    }

    pub fn parse_name(&self, format: Setting) -> Result<&'static str> {
        let names: Vec<_> = self.named.iter().map(|own| (own.name, own.name)).collect();
        format.choice(&names)
    }

    pub fn list(&self, path: &str, options: &ReadOptions, lister: &Lister) -> Result<Option<Vec<Found>>> {
        self.given(options).unwrap_or(&self.fallback).source.list(path, lister)
    }

    pub fn detects_partial_files(&self, found: &Found, options: &ReadOptions) -> bool {
        self.by_name(found, options).source.detects_partial_files()
    }

    /// Reads the footer of a Parquet file, and all of a text file.
    pub fn open(&self, found: &Found, options: &ReadOptions, hints: Hints) -> Result<InputFile> {
        InputFile::open(self.choose(found, options)?, found, Hints { reading: options, ..hints })
    }

    /// Whether the file goes by its name for one that has to be read whole to be opened.
    pub fn is_surveyed(&self, found: &Found, options: &ReadOptions) -> bool {
        self.by_name(found, options).source.is_text()
    }

    /// Opens a text file that another process has read.
    pub fn open_surveyed(
        &self,
        found: &Found,
        options: &ReadOptions,
        hints: Hints,
        survey: &Survey,
    ) -> Result<InputFile> {
        let hints = Hints { reading: options, ..hints };
        InputFile::open_saved(self.require(&survey.source)?, found, hints, Some(&survey.reader))
    }

    /// Opens files side by side, and returns the results in their order.
    pub fn open_all(&self, files: &[(&Found, &ReadOptions)], hints: Hints) -> Vec<Result<InputFile>> {
        let is_remote = files.iter().any(|(found, _)| found.location.as_local().is_none());
        let at_once = if is_remote { hints.threads.max(REQUESTS_AT_ONCE) } else { hints.threads }.min(files.len());
        let hints = Hints { threads: (hints.threads / at_once.max(1)).max(2).min(hints.threads), ..hints };
        super::parallel::map(at_once, files.iter(), |(found, options)| {
            hints.stop.check()?;
            self.open(found, options, hints)
        })
    }

    /// The source that another process has opened a file with.
    pub fn require(&self, name: &str) -> Result<&NamedSource> {
        self.get(name).ok_or_else(|| {
            Error::usage(format!("this process has no source `{name}`")).with_remedy("run the same program everywhere")
        })
    }

    /// As given, else by the name, else by the content. A binary format's first bytes outweigh the name of a text format.
    fn choose(&self, found: &Found, options: &ReadOptions) -> Result<&NamedSource> {
        if found.is_broken_link() {
            return Err(found.bad("this link leads nowhere").with_remedy("mend it, or remove it"));
        }
        let named = self.by_name(found, options);
        if !named.source.is_text() {
            return Ok(named);
        }
        let start = found.read(0..8)?;
        Ok(self.named.iter().rfind(|own| own.source.recognizes(&start)).unwrap_or(named))
    }

    fn given(&self, options: &ReadOptions) -> Option<&NamedSource> {
        self.get(options.format?)
    }

    fn by_name(&self, found: &Found, options: &ReadOptions) -> &NamedSource {
        if let Some(source) = self.get(TABLE_SOURCE).filter(|_| found.is_of_table()) {
            return source;
        }
        let whole = found.key.name.to_lowercase();
        let unpacked = COMPRESSED.iter().find_map(|ending| whole.strip_suffix(ending)).unwrap_or(&whole);
        let has_ending = |extension: &&str| {
            let ending = format!(".{}", extension.trim_start_matches('.').to_lowercase());
            whole.ends_with(&ending) || unpacked.ends_with(&ending)
        };
        let claimed = || self.named.iter().rfind(|own| own.source.extensions().iter().any(has_ending));
        self.given(options).or_else(claimed).unwrap_or(&self.fallback)
    }
}
