//! Choosing places along a coordinate by their labels.

use std::cmp::Ordering;
use std::ops::Range;

use shardmill_base::config::{Node, Number};
use shardmill_base::error::{Error, Result};

use crate::calendar::{Calendar, SECOND, parse_length};
use crate::config::{Bounds, text};
use crate::kind::Kind;
use crate::source::{Coordinate, Values, text_of};

const TURN: f64 = 360.0;
/// Longitudes that are closer than this are one.
const SLACK: f64 = 1e-4;

/// A label as something that sorts. Times and integers keep every digit.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Key<'a> {
    Whole(i128),
    Real(f64),
    Text(&'a str),
}

fn key_at(values: &Values, place: usize) -> Key<'_> {
    match values {
        Values::Whole(values, _) | Values::Time(values, _) => Key::Whole(values[place].into()),
        Values::Real(values, _) => Key::Real(values[place]),
        Values::Text(values) => Key::Text(&values[place]),
    }
}

/// The order of two labels, each at its place.
pub(crate) fn compare(one: (&Values, usize), other: (&Values, usize)) -> Ordering {
    key_at(one.0, one.1).partial_cmp(&key_at(other.0, other.1)).unwrap_or(Ordering::Equal)
}

/// The least and the greatest key that a written label covers. Between two integers, the least is the greater.
fn keys_of<'a>(values: &Values, label: &'a Node, name: &str) -> Result<[Key<'a>; 2]> {
    let written = text(label);
    let keys = match (values, Number::parse(written)) {
        (Values::Text(_), _) => Some([Key::Text(written); 2]),
        (Values::Time(_, calendar), _) => calendar
            .parse(written)
            .map(|time| [time.start, time.start + time.length - 1].map(|end| Key::Whole(end.into()))),
        (Values::Whole(..), Some(Number::Whole(whole))) => Some([Key::Whole(whole); 2]),
        (Values::Whole(..), Some(Number::Real(real))) => {
            Some([real.ceil(), real.floor()].map(|end| Key::Whole(end as i128)))
        }
        (Values::Real(_, Kind::F32), number) => number.map(|number| [Key::Real(f64::from(number.real() as f32)); 2]),
        (_, number) => number.map(|number| [Key::Real(number.real()); 2]),
    };
    let wanted = match values {
        Values::Time(_, Calendar::Elapsed) => "a length of time such as `PT3H`",
        Values::Time(..) => "a time such as `2020-01-31T06:00`",
        _ => "a number",
    };
    keys.ok_or_else(|| {
        label.error(format!("`{written}` is no label of `{name}`")).with_remedy(format!("give {wanted}"))
    })
}

pub(super) fn extent(values: &Values) -> String {
    values
        .len()
        .checked_sub(1)
        .map_or("it is empty".to_owned(), |last| format!("it runs from {} to {}", values.spell(0), values.spell(last)))
}

pub(super) fn find(values: &Values, label: &Node, name: &str) -> Result<usize> {
    let [key, last] = keys_of(values, label, name)?;
    let found = (0..values.len()).find(|&place| key <= last && key_at(values, place) == key);
    found.ok_or_else(|| {
        Error::input(
            label
                .error(format!("`{name}` has no value {}: {}", text(label), extent(values)))
                .with_remedy("choose one that it has"),
        )
    })
}

/// Whether they rise. It is an error if they neither rise nor fall.
pub(crate) fn direction(values: &Values, name: &str) -> Result<bool> {
    let is_rising = values.len() < 2 || matches!(values, Values::Time(..)) || key_at(values, 0) < key_at(values, 1);
    let follows = |place: usize| {
        if is_rising {
            key_at(values, place - 1) < key_at(values, place)
        } else {
            key_at(values, place - 1) > key_at(values, place)
        }
    };
    match (1..values.len()).find(|&place| !follows(place)) {
        None => Ok(is_rising),
        Some(place) => Err(Error::input(format!(
            "coordinate `{name}` is not sorted, or repeats a value: {} follows {}",
            values.spell(place),
            values.spell(place - 1)
        ))
        .with_remedy("sort the source")),
    }
}

/// In the coordinate's own direction. With `to_its_end`, an end that is a date covers that whole day.
pub(super) fn between(values: &Values, bounds: &Bounds, name: &str, to_its_end: bool) -> Result<Range<usize>> {
    let start = keys_of(values, &bounds.start, name)?;
    let mut end = keys_of(values, &bounds.end, name)?;
    if matches!(values, Values::Time(..)) && !to_its_end {
        end[1] = end[0];
    }
    let (low, high) = if direction(values, name)? { (start[0], end[1]) } else { (end[0], start[1]) };
    let is_within = |place: &usize| (low..=high).contains(&key_at(values, *place));
    let first = (0..values.len()).find(is_within);
    let last = (0..values.len()).rfind(is_within);
    Ok(first.zip(last).map_or(0..0, |(first, last)| first..last + 1))
}

/// The places of a `coord_ranges` entry. While the sources `may_grow`, its ends need not be there.
pub(super) fn range(labels: &Coordinate, bounds: &Bounds, may_grow: bool) -> Result<Vec<usize>> {
    let name = text(&bounds.name);
    let values = &labels.values;
    if let Some(places) = around_the_globe(labels, bounds) {
        return Ok(places);
    }
    let places = admitted(values, bounds)?;
    if name == "time" && !may_grow {
        find(values, &bounds.start, name)?;
        find(values, &bounds.end, name)?;
    }
    if places.is_empty() {
        let problem =
            format!("no value of `{name}` is in this range: {}; give `start` and `end` in that order", extent(values));
        return Err(Error::input(bounds.name.error(problem)));
    }
    if let (Some(every), Values::Time(times, _), false) = (&bounds.every, values, may_grow)
        && let Some((length, least)) = parse_length(text(every)).zip(least_step(times))
        && length % least != 0
    {
        let problem =
            format!("`every` is {}, which is no multiple of the {} s between the steps", text(every), least / SECOND);
        return Err(Error::input(
            every.error(problem).with_remedy("choose one that is, since nothing is interpolated"),
        ));
    }
    bounds.step.iter().try_for_each(|step| check_step(&values.take(places.iter().copied()), step, name))?;
    Ok(places)
}

/// The places that lie in a range, and at which its `every` holds.
pub(crate) fn admitted(values: &Values, bounds: &Bounds) -> Result<Vec<usize>> {
    let name = text(&bounds.name);
    let places = between(values, bounds, name, false)?;
    let Some(every) = &bounds.every else { return Ok(places.collect()) };
    let (Values::Time(times, _), [Key::Whole(start), _]) = (values, keys_of(values, &bounds.start, name)?) else {
        return Err(every.error(format!("`every` is for times, and `{name}` holds none")).with_remedy("take it out"));
    };
    let length = parse_length(text(every)).filter(|&length| length > 0).ok_or_else(|| {
        every.error(format!("`every` is `{}`", text(every))).with_remedy("give a length of time such as `PT3H` or `3h`")
    })?;
    Ok(places.filter(|&place| (i128::from(times[place]) - start) % i128::from(length) == 0).collect())
}

/// For a range of longitudes that reaches past the coordinate's own end, such as -10 to 30 or 350 to 30 where it runs from
/// 0 to 360: its places from west to east. `None` for any other range.
fn around_the_globe(labels: &Coordinate, bounds: &Bounds) -> Option<Vec<usize>> {
    let units = text_of(&labels.attributes, "units").to_lowercase();
    let names = [text(&bounds.name), text_of(&labels.attributes, "standard_name")].map(str::to_lowercase);
    let is_longitude = (units.starts_with("degree") && units.ends_with(['e', 't']) && units != "degree")
        || names.iter().any(|name| ["lon", "longitude", "grid_longitude"].contains(&name.as_str()));
    let east = labels.values.reals().filter(|east| is_longitude && east.is_sorted() && bounds.every.is_none())?;
    let [start, end] = [&bounds.start, &bounds.end].map(|own| Number::parse(text(own)).map(Number::real));
    let (start, end) = (start?, end?);
    let width = if end > start { end - start } else { end - start + TURN };
    let distance = |place: &usize| (east[*place] - start + SLACK).rem_euclid(TURN) - SLACK;
    let mut places: Vec<usize> = (0..east.len()).filter(|place| distance(place) <= width + SLACK).collect();
    places.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
    // Some grids have the first meridian again as their last.
    places.dedup_by(|a, b| distance(a) - distance(b) < SLACK);
    let is_plain = width > TURN || places.iter().all(|&place| (start - SLACK..=end + SLACK).contains(&east[place]));
    // The two edges of a regional grid do not meet, so there the ends are more likely in the wrong order.
    let widest = east.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max);
    let is_whole = places.windows(2).all(|pair| distance(&pair[1]) - distance(&pair[0]) <= 1.5 * widest);
    (!is_plain && is_whole).then_some(places)
}

fn check_step(values: &Values, step: &Node, name: &str) -> Result<()> {
    let unknown = |wanted: &str| {
        step.error(format!("`step` of `{name}` is `{}`", text(step))).with_remedy(format!("give {wanted}"))
    };
    let uneven = match (values, values.reals()) {
        (Values::Time(times, _), _) => {
            let length = parse_length(text(step)).ok_or_else(|| unknown("a length of time such as `PT3H` or `3h`"))?;
            times.windows(2).position(|pair| pair[1] - pair[0] != length)
        }
        (_, Some(reals)) => {
            let length = Number::parse(text(step)).ok_or_else(|| unknown("a number"))?.real().abs();
            reals.windows(2).position(|pair| ((pair[1] - pair[0]).abs() - length).abs() > 1e-3 * length)
        }
        _ => return Err(unknown("none, since its labels are text")),
    };
    uneven.map_or(Ok(()), |place| {
        let from = values.spell(place);
        let to = values.spell(place + 1);
        Err(Error::input(
            step.error(format!("`step` is {}, but `{name}` goes from {from} to {to}", text(step)))
                .with_remedy("`step` only checks the spacing, so mend it or the source"),
        ))
    })
}

fn least_step(times: &[i64]) -> Option<i64> {
    times.windows(2).map(|pair| pair[1] - pair[0]).min()
}

/// The places of the times that come after a gap.
pub(crate) fn after_gaps(values: &Values) -> Vec<usize> {
    let Values::Time(times, _) = values else { return Vec::new() };
    let least = least_step(times);
    (1..times.len()).filter(|&place| Some(times[place] - times[place - 1]) != least).collect()
}

/// A warning, if times are unevenly spaced.
pub(super) fn gap(values: &Values, name: &str) -> Option<String> {
    let Values::Time(times, _) = values else { return None };
    let least = least_step(times)?;
    let place = after_gaps(values).first()? - 1;
    let from = values.spell(place);
    let to = values.spell(place + 1);
    Some(format!(
        "`{name}` has a gap from {from} to {to}, where its least step is {} s; a `step` in its range would make that an error",
        least / SECOND
    ))
}
