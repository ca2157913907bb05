//! Functions of dates, times and intervals. A timestamp with a zone shows its parts in UTC.

use arrow_array::cast::AsArray;
use shardmill_base::error::Error;
use shardmill_base::wording::nearest;

use super::entry::{Function, Overload, Site, overload};
use crate::expr::cast::cast;
use crate::expr::datum::Scalar;
use crate::expr::kernel::{Fault, OUT_OF_CALENDAR};
use crate::expr::kind::Kind::{self, Float, Instant, Int, Interval, Text, TimeOfDay, Timestamp};
use crate::expr::mistake::{Checked, Span, shortened};
use crate::expr::time::calendar::{MILLISECOND, PARTS, Part, SECOND, UNITS, Unit, named};
use crate::expr::time::format::Format;
use crate::expr::time::interval;
use crate::expr::time::zone::Zone;
use crate::expr::tree::Expr;

/// The entry of a function that takes one part of a time.
macro_rules! part {
    ($name:literal $(| $alias:literal)*, $part:ident, $about:literal) => {
        Function {
            names: &[$name $(, $alias)*],
            usage: concat!($name, "(time)"),
            about: $about,
            example: concat!($name, "(timestamp '2024-12-29 18:30:05')"),
            build: |site| part(site, Part::$part),
        }
    };
}

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        names: &["interval of"],
        usage: "interval 3 day; interval (n) hour; interval '1 day 90 minutes'",
        about: "A length of time. Its [units](expressions.md#times) run from `microsecond` to `decade`.",
        example: "interval 90 minutes",
        build: interval_of,
    },
    Function {
        names: &["date"],
        usage: "date(time)",
        about: "The same as `time::date`.",
        example: "date(timestamp '2024-12-29 18:30:05')",
        build: |mut site| site.exactly().and_then(|[time]| cast(time, &Kind::Date.data_type(), false, site.span)),
    },
    part!("year", Year, "The year."),
    part!("quarter", Quarter, "From 1 to 4."),
    part!("month", Month, "From 1 to 12."),
    part!("week" | "weekofyear", Week, "The ISO week, from 1 to 53."),
    part!("day" | "dayofmonth", Day, "The day of the month."),
    part!("dayofweek" | "weekday", DayOfWeek, "From 0 for Sunday to 6."),
    part!("isodow", IsoDayOfWeek, "From 1 for Monday to 7."),
    part!("dayofyear", DayOfYear, "From 1 to 366."),
    part!("hour", Hour, "From 0 to 23."),
    part!("minute", Minute, "From 0 to 59."),
    part!("second", Second, "From 0 to 59."),
    Function {
        names: &["extract", "date_part", "datepart"],
        usage: "extract(part from time); date_part('part', time)",
        about: "Any of the parts above, or `isoyear`, `millisecond`, `microsecond` or `epoch`.",
        example: "extract(dow from date '2024-12-29')",
        build: |mut site| {
            if site.constant(0, "the part")?.0.eq_ignore_ascii_case("epoch") {
                site.args.remove(0);
                return epoch(site);
            }
            let wanted = take_named(&mut site, &PARTS, "part")?;
            part(site, wanted)
        },
    },
    Function {
        names: &["date_trunc", "datetrunc"],
        usage: "date_trunc('unit', time)",
        about: "The start of the unit that the time lies in. A week starts on Monday.",
        example: "date_trunc('week', date '2024-12-29')",
        build: |mut site| {
            let unit = take_named(&mut site, &UNITS, "unit")?;
            let start = of_time(&[Timestamp], Timestamp, move |time| unit.truncate(time)).rising();
            site.choose(&[start.also(&[Instant], Instant), start])
        },
    },
    Function {
        names: &["date_diff", "datediff"],
        usage: "date_diff('unit', start, end)",
        about: "How many units begin after `start` and up to `end`. Weeks count as whole runs of seven days.",
        example: "date_diff('day', timestamp '2024-12-29 23:00', timestamp '2024-12-30 01:00')",
        build: |mut site| {
            let unit = take_named(&mut site, &UNITS, "unit")?;
            site.choose(&[overload(&[Timestamp, Timestamp], Int, move |args| {
                let (starts, ends) = (args.ints(0), args.ints(1));
                args.map_or(OUT_OF_CALENDAR, |row| unit.between(starts.at(row), ends.at(row)))
            })])
        },
    },
    Function {
        names: &["epoch"],
        usage: "epoch(time); epoch(interval)",
        about: "The seconds since 1970, or in the interval, as a float.",
        example: "epoch(interval 2 minutes)",
        build: epoch,
    },
    Function {
        names: &["epoch_ms"],
        usage: "epoch_ms(time); epoch_ms(integer)",
        about: "The milliseconds since 1970, or the timestamp that lies so many after it.",
        example: "epoch_ms(1735497005000)",
        build: |site| {
            let nearest = |time: i64| time / MILLISECOND + time % MILLISECOND / (MILLISECOND / 2);
            site.choose(&[
                of_time(&[Timestamp], Int, move |time| Some(nearest(time))).rising(),
                of_time(&[Int], Timestamp, |count| count.checked_mul(MILLISECOND)).rising(),
            ])
        },
    },
    Function {
        names: &["to_timestamp"],
        usage: "to_timestamp(seconds)",
        about: "The timestamp with a zone that lies so many seconds after 1970.",
        example: "to_timestamp(1735497005)",
        build: |site| {
            let convert = overload(&[Float], Instant, |args| {
                let seconds = args.floats(0);
                let time = |row: usize| (seconds.at(row) * SECOND as f64).round_ties_even() as i128;
                args.map_or(OUT_OF_CALENDAR, |row| i64::try_from(time(row)).ok())
            });
            site.choose(&[convert.rising()])
        },
    },
    Function {
        names: &["strptime"],
        usage: "strptime(text, 'format'); strptime(text, ['format', 'other'])",
        about: "The time that the text spells in this [format](expressions.md#times). Other text makes its file bad.",
        example: "strptime('29.12.2024 18:30', '%d.%m.%Y %H:%M')",
        build: |site| strptime(site, false),
    },
    Function {
        names: &["try_strptime"],
        usage: "try_strptime(text, 'format')",
        about: "The same, with null for other text.",
        example: "try_strptime('soon', '%d.%m.%Y')",
        build: |site| strptime(site, true),
    },
    Function {
        names: &["strftime"],
        usage: "strftime(time, 'format')",
        about: "The time as text.",
        example: "strftime(date '2024-12-29', '%Y-%m')",
        build: |mut site| {
            // DuckDB takes the two in either order.
            if site.args.first().is_some_and(|first| first.text().is_some()) && !site.is_of(1, Text) {
                site.args.reverse();
            }
            let format = site.constant(1, "the format").and_then(|(text, span)| parsed_format(text, span))?;
            let is_instant = site.is_of(0, Instant);
            site.choose(&[overload(&[Timestamp, Text], Text, move |args| {
                let times = args.ints(0);
                args.try_write(|row, text| {
                    format.write(times.at(row), is_instant, text).map(Some).ok_or(OUT_OF_CALENDAR)
                })
            })])
        },
    },
    Function {
        names: &["timezone"],
        usage: "timezone(zone, time); time at time zone zone",
        about: "For a timestamp with a zone, what the clocks of `zone` show. For one without, the instant at which they show it.",
        example: "timezone('Europe/Oslo', timestamptz '2024-07-01 10:00:00Z')",
        build: timezone,
    },
];

const NO_ZONE: &Fault =
    &Fault { problem: "there is no such time zone", remedy: "give a name such as `Europe/Oslo`, or `filter` the row" };
const OTHER_FORMAT: &Fault = &Fault {
    problem: "the text is no time in that format",
    remedy: "mend the format or the value, or use `try_strptime`, which gives null",
};

/// Takes the first argument out, which names one of `all`.
fn take_named<T: Copy>(site: &mut Site, all: &[(&[&str], T)], what: &str) -> Checked<T> {
    let (name, span) = site.constant(0, &format!("the {what}"))?;
    let found = named(all, name).ok_or_else(|| {
        let error = Error::usage(format!("there is no {what} `{}`", shortened(name)));
        span.blame(error.suggesting(name, all.iter().map(|(names, _)| names[0])))
    })?;
    site.args.remove(0);
    Ok(found)
}

fn of_time(
    takes: &'static [Kind],
    gives: Kind,
    compute: impl Fn(i64) -> Option<i64> + Send + Sync + 'static,
) -> Overload {
    overload(takes, gives, move |args| {
        let times = args.ints(0);
        args.map_or(OUT_OF_CALENDAR, |row| compute(times.at(row)))
    })
}

fn part(site: Site, part: Part) -> Checked<Expr> {
    let of_timestamp = of_time(&[Timestamp], Int, move |time| part.of(time));
    let mut overloads = vec![if part == Part::Year { of_timestamp.rising() } else { of_timestamp }];
    if part.is_of_clock() {
        overloads.push(overloads[0].also(&[TimeOfDay], Int));
    }
    if interval::part(Default::default(), part).is_some() {
        overloads.push(overload(&[Interval], Int, move |args| {
            let lengths = args.intervals(0);
            args.try_map(|row| Ok(interval::part(lengths.at(row), part)))
        }));
    }
    site.choose(&overloads)
}

fn epoch(site: Site) -> Checked<Expr> {
    let of_timestamp = overload(&[Timestamp], Float, |args| {
        let times = args.ints(0);
        args.map(|row| times.at(row) as f64 / SECOND as f64)
    })
    .rising();
    // DuckDB rounds twice for a time with a zone, and this gives the same last bit.
    let of_instant = overload(&[Instant], Float, |args| {
        let times = args.ints(0);
        let seconds = |time: i64| time.div_euclid(MILLISECOND) as f64 / 1e3 + time.rem_euclid(MILLISECOND) as f64 / 1e6;
        args.map(|row| seconds(times.at(row)))
    });
    let of_interval = overload(&[Interval], Float, |args| {
        let lengths = args.intervals(0);
        args.map(|row| interval::seconds(lengths.at(row)))
    });
    site.choose(&[of_timestamp.clone(), of_timestamp.also(&[TimeOfDay], Float), of_instant.rising(), of_interval])
}

fn interval_of(mut site: Site) -> Checked<Expr> {
    let unit = take_named(&mut site, &UNITS, "unit")?;
    site.choose(&[
        overload(&[Int], Interval, move |args| {
            let counts = args.ints(0);
            args.map_or(OUT_OF_CALENDAR, |row| interval::of_units(counts.at(row), unit))
        }),
        overload(&[Float], Interval, move |args| {
            let counts = args.floats(0);
            // As in DuckDB, only seconds and milliseconds keep their fraction.
            let has_fraction = matches!(unit, Unit::Fixed(SECOND | MILLISECOND));
            let count = |row: usize| if has_fraction { counts.at(row) } else { counts.at(row).trunc() };
            args.map_or(OUT_OF_CALENDAR, |row| interval::of_fraction(count(row), unit))
        }),
    ])
}

fn parsed_format(text: &str, span: Span) -> Checked<Format> {
    let remedy = "use codes such as `%Y-%m-%d %H:%M:%S`, and `%%` for the sign itself";
    Format::parse(text).map_err(|code| span.mistake(format!("a format has no code `{code}`"), remedy))
}

/// The second argument is a format, or a list of them to try in turn.
fn strptime(site: Site, is_lenient: bool) -> Checked<Expr> {
    let mut formats = Vec::new();
    if let Some(list) = site.args.get(1)
        && let Some(Scalar::Other(array)) = list.value()
        && let Some(texts) = array.as_list_opt::<i32>().and_then(|lists| lists.values().as_string_opt::<i32>())
    {
        for text in texts.iter().flatten() {
            formats.push(parsed_format(text, list.span)?);
        }
    } else {
        let (text, span) = site.constant(1, "the format")?;
        formats.push(parsed_format(text, span)?);
    }
    let gives = if formats.iter().any(Format::has_zone) { Instant } else { Timestamp };
    let takes: &[Kind] = if site.is_of(1, Kind::List) { &[Text, Kind::List] } else { &[Text, Text] };
    let read = overload(takes, gives, move |args| {
        let texts = args.texts(0);
        args.map_or(OTHER_FORMAT, |row| formats.iter().find_map(|format| format.read(texts.at(row))))
    });
    site.choose(&[read.lenient(is_lenient)])
}

fn timezone(site: Site) -> Checked<Expr> {
    let mut given = None;
    if let Ok((name, span)) = site.constant(0, "the zone") {
        let remedy = || match nearest(name, &Zone::names().collect::<Vec<_>>()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "give a name such as `Europe/Oslo`".to_owned(),
        };
        let unknown = || span.mistake(format!("there is no time zone `{}`", shortened(name)), remedy());
        given = Some(Zone::named(name).ok_or_else(unknown)?);
    }
    let converted = |takes: &'static [Kind], gives: Kind, convert: fn(Zone, i64) -> Option<i64>| {
        overload(takes, gives, move |args| {
            let (names, times) = (args.texts(0), args.ints(1));
            args.try_map(|row| {
                let zone = given.or_else(|| Zone::named(names.at(row))).ok_or(NO_ZONE)?;
                convert(zone, times.at(row)).map(Some).ok_or(OUT_OF_CALENDAR)
            })
        })
    };
    site.choose(&[
        converted(&[Text, Timestamp], Instant, Zone::to_instant),
        converted(&[Text, Instant], Timestamp, Zone::to_local),
    ])
}
