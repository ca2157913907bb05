//! Many Zarr stores and NetCDF files as one source, joined along time.

mod contents;
mod reader;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use shardmill_base::error::{Error, Result};
use shardmill_base::stop::Stop;

pub(super) use self::contents::Contents;
use self::contents::holds_times;
use self::reader::{Holder, JoinedReader, Members};
use super::coordinate::{Coordinate, Values};
use super::dataset::{Attributes, Format, Source, Wanted, complete_times};
use super::listing::Member;
use super::variable::{Stored, Variable};
use crate::calendar::Calendar;
use crate::kind::Kind;

struct Archive {
    members: Arc<Members>,
    /// By member, the first that has each wanted variable. All that does not change with time is taken from these.
    firsts: BTreeMap<usize, Source>,
    time: Option<String>,
    along_time: BTreeMap<String, Values>,
    /// The wanted variables that have time.
    joined: BTreeMap<String, Joined>,
}

struct Joined {
    first: usize,
    kind: Kind,
    valid: (f64, f64),
    holders: Arc<Vec<Vec<Holder>>>,
}

type Surveyed = (Member, Arc<Contents>);

pub(super) fn join(place: String, mut all: Vec<Surveyed>, wanted: &Wanted, stop: &Stop) -> Result<Source> {
    // With no variable in any file, the first says what there is.
    if all.iter().any(|(_, own)| !own.variables.is_empty()) {
        all.retain(|(_, own)| !own.variables.is_empty());
    }
    let mut warnings = check_alike(&all)?;
    let timed = all.iter().find_map(|(_, own)| own.time.clone().zip(own.times().map(|(_, calendar)| calendar)));
    let first_with = |name: &String| all.iter().position(|(_, own)| own.variables.contains_key(name));
    let first_timed = all.iter().position(|(_, own)| own.time.is_some()).unwrap_or(0);
    let firsts: BTreeSet<usize> = wanted.variables.iter().filter_map(first_with).chain([first_timed]).collect();
    let firsts = firsts.into_iter().map(|member| Ok((member, all[member].0.open(stop, true)?)));
    let members = all.iter().map(|(member, _)| member.clone()).collect();
    let mut archive = Archive {
        members: Arc::new(Members { all: members, stop: stop.clone(), open: Default::default() }),
        firsts: firsts.collect::<Result<_>>()?,
        time: None,
        along_time: BTreeMap::new(),
        joined: BTreeMap::new(),
    };
    if let Some((time, calendar)) = timed {
        warnings.extend(archive.join_steps(&all, time, calendar, &place)?);
    }
    Ok(Source { warnings, ..Source::new(place, archive) })
}

/// Returns warnings about units, which may differ only in their spelling.
fn check_alike(all: &[Surveyed]) -> Result<Vec<String>> {
    let mut fixed = BTreeMap::new();
    let mut units = BTreeMap::new();
    let mut calendar = None;
    let mut warnings = BTreeMap::new();
    for (member, own) in all {
        let differ =
            |first: &Member, what: String| format!("{} and {} differ in {what}", first.place(), member.place());
        let refused =
            |problem| Error::input(problem).with_remedy("the files of an input may differ only in their times");
        for (name, digest) in &own.fixed {
            let (first, known) = *fixed.entry(name).or_insert((member, digest));
            if known != digest {
                let what = if own.variables.contains_key(name) { "the dimensions of" } else { "the coordinate" };
                return Err(refused(differ(first, format!("{what} `{name}`"))));
            }
        }
        for (name, form) in &own.variables {
            let (first, known) = *units.entry(name).or_insert((member, &form.units));
            if *known != form.units {
                let what = || format!("the units of `{name}`, `{known}` and `{}`, and none is converted", form.units);
                warnings.entry(name).or_insert_with(|| differ(first, what()));
            }
        }
        if let Some(kind) = own.time.as_ref().zip(own.times().map(|(_, calendar)| calendar)) {
            let (first, known) = *calendar.get_or_insert((member, kind));
            if known != kind {
                return Err(refused(differ(first, "their calendar, or the name of their times".to_owned())));
            }
        }
    }
    Ok(warnings.into_values().collect())
}

/// By time, the members that have it, of those that `is_wanted` takes.
fn holders(all: &[Surveyed], is_wanted: impl Fn(&Contents) -> bool) -> BTreeMap<i64, Vec<Holder>> {
    let mut holders = BTreeMap::<i64, Vec<Holder>>::new();
    for (member, (_, own)) in all.iter().enumerate().filter(|(_, (_, own))| is_wanted(own)) {
        for (index, &time) in own.times().into_iter().flat_map(|(times, _)| times).enumerate() {
            holders.entry(time).or_default().push((member, index));
        }
    }
    holders
}

impl Archive {
    fn join_steps(
        &mut self,
        all: &[Surveyed],
        time: String,
        calendar: Calendar,
        place: &str,
    ) -> Result<Option<String>> {
        let forms = all.iter().flat_map(|(_, own)| &own.variables);
        let names: BTreeSet<&String> = forms.filter(|(_, form)| form.has_time).map(|(name, _)| name).collect();
        let by_variable: BTreeMap<&String, _> =
            names.into_iter().map(|name| (name, holders(all, |own| own.variables.contains_key(name)))).collect();
        let of_any = holders(all, |_| true);
        let (times, warning) = if by_variable.is_empty() {
            (of_any.keys().copied().collect(), None)
        } else {
            let times = by_variable.iter().map(|(name, own)| (*name, own.keys().copied().collect())).collect();
            complete_times(&times, |time| calendar.spell(time), place)?
        };
        for (name, mut own) in by_variable {
            let forms = || all.iter().filter_map(|(_, own)| own.variables.get(name));
            let widest = |a: (f64, f64), b: (f64, f64)| (a.0.min(b.0), a.1.max(b.1));
            let joined = Joined {
                first: all.iter().position(|(_, own)| own.variables.contains_key(name)).unwrap_or(0),
                kind: forms().map(|form| form.kind).reduce(Kind::with).unwrap_or(Kind::F32),
                valid: forms().map(|form| form.valid).reduce(widest).unwrap_or_default(),
                holders: Arc::new(times.iter().filter_map(|time| own.remove(time)).collect()),
            };
            self.joined.insert(name.clone(), joined);
        }
        // A coordinate that some file lacks is left out.
        for name in
            all.iter().find(|(_, own)| own.time.is_some()).into_iter().flat_map(|(_, own)| own.along_time.keys())
        {
            let value_at = |time: &i64| {
                let (member, index) = of_any[time][0];
                Some(all[member].1.along_time.get(name)?.take([index].into_iter()))
            };
            let values = times.iter().map(value_at).reduce(|all, next| all?.followed_by(&next?)).flatten();
            self.along_time.extend(values.map(|values| (name.clone(), values)));
        }
        self.along_time.insert(time.clone(), Values::Time(times, calendar));
        self.time = Some(time);
        Ok(warning)
    }

    fn joined_variable(&self, name: &str, joined: &Joined, time: &String, place: &str) -> Result<Option<Variable>> {
        let first = self.firsts[&joined.first].require(name)?;
        let (mut dims, mut shape, mut chunks) = (first.dims.clone(), first.shape.clone(), first.chunks.clone());
        if !dims.contains(time) {
            dims.insert(0, time.clone());
            shape.insert(0, 1);
            chunks.insert(0, 1);
        }
        let at = dims.iter().position(|dim| dim == time).unwrap_or(0);
        // A chunk may be longer than its file.
        chunks[at] = chunks[at].min(shape[at]).max(1);
        shape[at] = joined.holders.len();
        let reader = Box::new(JoinedReader {
            members: self.members.clone(),
            name: name.to_owned(),
            dims: dims.clone(),
            time: at,
            kind: joined.kind,
            times: self.along_time[time].clone(),
            holders: joined.holders.clone(),
        });
        let stored =
            Stored { chunks, ..Stored::plain(dims, shape, Some(joined.kind), first.attributes.clone(), reader) };
        let mut variable = Variable::found(name, place, Ok(Some(stored)))?;
        if let Some(variable) = &mut variable {
            variable.valid = joined.valid;
            variable.unwritten = first.unwritten;
        }
        Ok(variable)
    }
}

impl Format for Archive {
    fn attributes(&self) -> Attributes {
        self.firsts.values().next().map(|first| first.attributes.clone()).unwrap_or_default()
    }

    fn listing(&self) -> BTreeMap<String, String> {
        self.firsts.values().flat_map(|first| first.listing.clone()).collect()
    }

    fn variable(&self, name: &str, place: &str) -> Result<Option<Variable>> {
        if let Some((joined, time)) = self.joined.get(name).zip(self.time.as_ref()) {
            return self.joined_variable(name, joined, time, place);
        }
        let mut found = self.firsts.values().filter_map(|first| first.format.variable(name, &first.place).transpose());
        let Some(first) = found.next().transpose()? else { return Ok(None) };
        let Some(time) = &self.time else { return Ok(Some(first)) };
        if let Some(values) = self.along_time.get(name) {
            let attributes = Coordinate::load(&first)?.attributes;
            return Coordinate { attributes, ..Coordinate::along(time, values.clone()) }.into_variable(name, place);
        }
        // What else has to do with time is true of that file alone.
        let has_time = first.dims.contains(time) || (first.dims.is_empty() && holds_times(&first));
        Ok((!has_time).then_some(first))
    }
}
