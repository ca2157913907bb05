//! `window`: only the newest files or partitions of an input count.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use chrono::NaiveDate;
use percent_encoding::percent_decode_str;
use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use crate::source::natural_order;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

const KEYS: &[Key] = &[
    Key::optional("last", Shape::Text, "How many files or partitions to keep, or a time such as `7d`."),
    Key::optional("skip_last", Shape::Text, "How many of the newest to leave out."),
    Key::optional("partition", Shape::TEXTS, "The columns of the hive folders to go by."),
];

#[derive(Clone, Debug)]
pub(crate) struct Window {
    /// The hive keys that make a partition. With none, each file stands alone.
    partition: Vec<String>,
    last: u64,
    skip_last: u64,
    /// Those two are seconds back from the newest partition's date, and no counts.
    is_by_date: bool,
    pub origin: Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    TooOld,
    Inside,
    TooNew,
}

impl Window {
    pub const SHAPE: Shape = Shape::Table(KEYS);

    pub fn parse(setting: Setting) -> Result<Self> {
        let options = setting.table_of(KEYS)?;
        let is_duration = |own: &Setting| own.node.text().is_some_and(|text| text.ends_with(char::is_alphabetic));
        let is_by_date = ["last", "skip_last"].iter().filter_map(|key| options.get(key)).any(|own| is_duration(&own));
        let span = |own: Setting, least: u64| match is_by_date {
            true if own.node.text() == Some("0") && least == 0 => Ok(0),
            true if !is_duration(&own) => Err(own.must_be("a time such as `7d`, since the window's other end is")),
            true => Some(own.duration()?.as_secs()).filter(|&span| span >= least).ok_or_else(|| own.must_be("longer")),
            false => own.whole(least..=u64::MAX),
        };
        let last = options.read("last", |last| span(last, 1))?;
        let skip_last = options.read("skip_last", |skip_last| span(skip_last, 0))?;
        if last.or(skip_last).is_none() {
            return Err(setting.error("`window` needs `last`, `skip_last` or both"));
        }
        let keys = options.get("partition").map(Setting::items).unwrap_or_default();
        let partition: Vec<String> =
            keys.into_iter().map(|key| key.text().map(str::to_owned)).collect::<Result<_>>()?;
        if is_by_date && partition.is_empty() {
            let error = setting.error("a `window` of a length of time goes by the dates of hive folders");
            return Err(error.with_remedy("name their key, such as `partition: dt`, or give a number of files"));
        }
        Ok(Self {
            partition,
            last: last.unwrap_or(u64::MAX),
            skip_last: skip_last.unwrap_or(0),
            is_by_date,
            origin: setting.node.clone(),
        })
    }

    /// Where each path stands, or why it has no place.
    pub fn standings<'a>(&self, paths: impl Iterator<Item = &'a String>) -> Vec<Result<Standing, String>> {
        let units: Vec<_> = paths.map(|path| self.unit_of(path)).collect();
        if self.is_by_date {
            let times: Vec<_> = units.into_iter().map(|unit| self.time_of(&unit?)).collect();
            let newest = times.iter().flatten().flatten().max().copied().unwrap_or(0);
            let standing = |time: Option<i64>| time.map_or(Standing::TooOld, |time| self.at_age(newest.abs_diff(time)));
            return times.into_iter().map(|time| time.map(standing)).collect();
        }
        let mut newest_first: Vec<&Vec<&str>> = units.iter().flatten().collect();
        newest_first.sort_by(|a, b| compare(b, a));
        newest_first.dedup();
        let standing =
            |unit: &Vec<&str>| self.at_age(newest_first.partition_point(|newer| compare(newer, unit).is_gt()) as u64);
        units.iter().map(|unit| unit.as_ref().map(standing).map_err(String::clone)).collect()
    }

    /// A mistyped year takes all other partitions out of a window that goes by date, and keeps the next ones out.
    pub fn warning<'a>(&self, paths: impl Iterator<Item = &'a String>, now: i64) -> Option<String> {
        let dated = |path: &'a String| Some((self.time_of(&self.unit_of(path).ok()?).ok()??, path));
        let times: BTreeMap<i64, &String> = paths.filter(|_| self.is_by_date).filter_map(dated).collect();
        let mut newest_first = times.into_iter().rev();
        let ((newest, path), (next, _)) = (newest_first.next()?, newest_first.next()?);
        (newest > now && self.at_age(newest.abs_diff(next)) == Standing::TooOld).then(|| {
            format!("{path} is dated in the future, so every other partition is outside the `window`; if that is a mistake, rename its folder")
        })
    }

    fn at_age(&self, age: u64) -> Standing {
        match age.checked_sub(self.skip_last) {
            None => Standing::TooNew,
            Some(age) if age < self.last => Standing::Inside,
            Some(_) => Standing::TooOld,
        }
    }

    /// In seconds since 1970. A null partition has none.
    fn time_of(&self, values: &[&str]) -> Result<Option<i64>, String> {
        if values.contains(&NULL) {
            return Ok(None);
        }
        time_in_folders(values).map(Some).ok_or_else(|| {
            format!(
                "`window` goes by date, but `{}` of `{}` is none; name such folders from the year down, as in \
                 `2026-01-31`, or give `last` as a number of partitions",
                values.join("`, `"),
                self.partition.join("`, `")
            )
        })
    }

    fn unit_of<'a>(&self, path: &'a str) -> Result<Vec<&'a str>, String> {
        let value_of = |key: &String| {
            let value =
                path.rsplit('/').skip(1).find_map(|folder| folder.strip_prefix(key.as_str())?.strip_prefix('='));
            value.ok_or_else(|| {
                format!(
                    "`window` goes by `{key}`, but it is in no folder named `{key}=…`; move it, or check `partition`"
                )
            })
        };
        if self.partition.is_empty() { Ok(vec![path]) } else { self.partition.iter().map(value_of).collect() }
    }
}

/// A null partition is the oldest, or it would never leave.
fn compare(a: &[&str], b: &[&str]) -> Ordering {
    let has_value = |value: &str| value != NULL;
    let by_key = a.iter().zip(b).map(|(a, b)| has_value(a).cmp(&has_value(b)).then_with(|| natural_order(a, b)));
    by_key.fold(Ordering::Equal, Ordering::then)
}

/// The seconds since 1970 of a date that runs from the year down, in one value or several: `2026-01-31`, `20260131`,
/// `2026-01-31T09`, or `2026`, `1` and `31`.
pub(crate) fn time_in_folders(values: &[&str]) -> Option<i64> {
    let joined = values.join("-");
    let text = percent_decode_str(&joined).decode_utf8_lossy();
    let groups = text.trim_end_matches('Z').split(['-', '_', '/', '.', ':', ' ', 'T']);
    let mut numbers = Vec::<u32>::new();
    for mut digits in groups {
        if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        // What follows the seconds is their fraction.
        while !digits.is_empty() && numbers.len() < 6 {
            let width = if numbers.is_empty() { 4 } else { digits.len().min(2) };
            let (own, rest) = digits.split_at_checked(width).filter(|(_, rest)| rest.len() % 2 == 0)?;
            numbers.push(own.parse().ok()?);
            digits = rest;
        }
    }
    let part = |place: usize, default: u32| numbers.get(place).copied().unwrap_or(default);
    let year = Some(part(0, 0)).filter(|year| (1900..3000).contains(year))?;
    let date = NaiveDate::from_ymd_opt(year as i32, part(1, 1), part(2, 1))?;
    Some(date.and_hms_opt(part(3, 0), part(4, 0), part(5, 0))?.and_utc().timestamp())
}

#[cfg(test)]
mod tests {
    use super::time_in_folders;

    #[test]
    fn dates_are_read_from_the_year_down_and_nothing_else_is() {
        let day = 1_769_817_600;
        for values in [&["2026-01-31"][..], &["20260131"], &["2026%2F1%2F31"], &["2026", "1", "31"], &["2026_01_31"]] {
            assert_eq!(time_in_folders(values), Some(day), "{values:?}");
        }
        for values in [&["2026-01-31", "9"][..], &["2026013109"], &["2026-01-31 09%3A00%3A00.000"], &["2026-01-31T09Z"]]
        {
            assert_eq!(time_in_folders(values), Some(day + 9 * 3600), "{values:?}");
        }
        for value in ["31-01-2026", "01022026", "2026-02-30", "2026131", "7", "", "monday", "1769817600"] {
            assert_eq!(time_in_folders(&[value]), None, "{value}");
        }
    }
}
