//! A set of named arrays, whatever it is stored in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use shardmill_base::error::{Error, Result};
use shardmill_base::wording::{counted, quoted_list};

use super::variable::Variable;
pub(crate) use super::variable::{Attributes, text_of};

/// What an input's config asks of its files.
#[derive(Serialize)]
pub(crate) struct Wanted {
    pub dims: Vec<String>,
    pub variables: Vec<String>,
}

pub(super) trait Format: Send + Sync {
    fn attributes(&self) -> Attributes;
    /// The variables that it can list, each with its `coordinates`.
    fn listing(&self) -> BTreeMap<String, String>;
    /// `place` is that of the source.
    fn variable(&self, name: &str, place: &str) -> Result<Option<Variable>>;
}

pub(crate) struct Source {
    pub place: String,
    pub attributes: Attributes,
    pub warnings: Vec<String>,
    pub(super) listing: BTreeMap<String, String>,
    pub(super) format: Box<dyn Format>,
}

impl Source {
    pub(super) fn new(place: String, format: impl Format + 'static) -> Self {
        let (attributes, listing) = (format.attributes(), format.listing());
        Self { place, attributes, warnings: Vec::new(), listing, format: Box::new(format) }
    }

    pub fn find(&self, name: &str) -> Result<Option<Arc<Variable>>> {
        Ok(self.format.variable(name, &self.place)?.map(Arc::new))
    }

    pub fn require(&self, name: &str) -> Result<Arc<Variable>> {
        self.find(name)?.ok_or_else(|| no_variable(name, self.listing.keys(), &self.place))
    }

    /// The names that it, any variable that it lists, or one of these gives as `coordinates`.
    pub fn auxiliary_names<'a>(&'a self, variables: impl Iterator<Item = &'a Variable>) -> BTreeSet<String> {
        let given = variables
            .map(|variable| &variable.attributes)
            .chain([&self.attributes])
            .map(|own| text_of(own, "coordinates"));
        given
            .chain(self.listing.values().map(String::as_str))
            .flat_map(str::split_whitespace)
            .map(str::to_owned)
            .collect()
    }
}

pub(super) fn no_variable<'a>(name: &str, known: impl Iterator<Item = &'a String>, place: &str) -> Error {
    Error::input(format!("it has no variable `{name}`")).suggesting(name, known.map(String::as_str)).in_file(place)
}

/// The times that all variables of an archive have, and a warning about the others.
pub(super) fn complete_times(
    by_variable: &BTreeMap<&String, BTreeSet<i64>>,
    spell: impl Fn(i64) -> String,
    place: &str,
) -> Result<(Vec<i64>, Option<String>)> {
    let all: BTreeSet<i64> = by_variable.values().flatten().copied().collect();
    let (complete, others): (Vec<i64>, Vec<i64>) =
        all.iter().partition(|time| by_variable.values().all(|own| own.contains(time)));
    let Some(&first) = others.first() else { return Ok((complete, None)) };
    let lacking: Vec<_> = by_variable.iter().filter(|(_, own)| own.len() < all.len()).map(|(name, _)| name).collect();
    if complete.is_empty() {
        return Err(Error::input(format!("no time has all of {}", quoted_list(&Vec::from_iter(by_variable.keys()))))
            .with_remedy("add the files that are missing, or move a variable to an input of its own")
            .in_file(place));
    }
    let warning = format!(
        "{place}: left out {}, the first at {}, for which no file has {}",
        counted(others.len() as u64, "step"),
        spell(first),
        quoted_list(&lacking)
    );
    Ok((complete, Some(warning)))
}

pub(super) fn overlap_differs(places: [&str; 2], time: &str) -> Error {
    if places[0] == places[1] {
        return Error::input(format!("{} has the step {time} twice, with different values", places[0]))
            .with_remedy("keep one of them; in GRIB they may be of two forecasts, or sums over two periods");
    }
    Error::input(format!("{} and {} both have the step {time}, with different values", places[0], places[1]))
        .with_remedy("remove one, or write the revised file over the old one")
}
