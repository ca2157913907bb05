//! The operators on numbers, times and intervals.

use arrow_buffer::IntervalMonthDayNano as Length;

use super::entry::{Function, Overload, Site, overload};
use crate::expr::kernel::{OUT_OF_CALENDAR, OVERFLOW};
use crate::expr::kind::Kind::{self, Date, Float, Instant, Int, Interval, TimeOfDay, Timestamp};
use crate::expr::mistake::Checked;
use crate::expr::time::calendar::{DAY, date_of_day};
use crate::expr::time::interval;
use crate::expr::tree::Expr;

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        names: &["+"],
        usage: "a + b",
        about: "The sum. It also adds days to a date, a time of day to a date, and an interval to a time.",
        example: "date '2024-01-31' + interval 1 month",
        build: add,
    },
    Function {
        names: &["-"],
        usage: "a - b; -a",
        about: "The difference. That of two dates is a number of days, and that of two timestamps is an interval.",
        example: "date '2024-03-01' - date '2024-02-01'",
        build: subtract,
    },
    Function {
        names: &["*"],
        usage: "a * b",
        about: "The product. An interval can be multiplied by an integer.",
        example: "2 * 1.5",
        build: multiply,
    },
    Function {
        names: &["/"],
        usage: "a / b",
        about: "The quotient as a float, or null if `b` is zero.",
        example: "7 / 2",
        build: |site| site.choose(&[of_floats(|a, b| if b == 0.0 { f64::NAN } else { a / b })]),
    },
    Function {
        names: &["//"],
        usage: "a // b",
        about: "The quotient as an integer, rounded towards zero, or null if `b` is zero.",
        example: "-7 // 2",
        build: divide,
    },
    Function {
        names: &["%", "mod"],
        usage: "a % b",
        about: "The remainder, with the sign of `a`, or null if `b` is zero.",
        example: "-7 % 2",
        build: |site| {
            site.forms.note_arithmetic(&site.args);
            let of_ints = overload(&[Int, Int], Int, |args| {
                let (a, b) = (args.ints(0), args.ints(1));
                args.try_map(|row| Ok((b.at(row) != 0).then(|| a.at(row).wrapping_rem(b.at(row)))))
            });
            site.choose(&[of_ints, of_floats(libm::fmod)])
        },
    },
];

/// NaN becomes null.
pub(super) fn of_floats(compute: impl Fn(f64, f64) -> f64 + Send + Sync + 'static) -> Overload {
    overload(&[Float, Float], Float, move |args| {
        let (a, b) = (args.floats(0), args.floats(1));
        args.map(|row| compute(a.at(row), b.at(row)))
    })
}

/// For integers, and for the times that are held as such. `None` is an overflow.
fn of_counts(
    takes: &'static [Kind],
    gives: Kind,
    compute: impl Fn(i64, i64) -> Option<i64> + Send + Sync + 'static,
) -> Overload {
    let fault = if gives == Int { OVERFLOW } else { OUT_OF_CALENDAR };
    overload(takes, gives, move |args| {
        let (a, b) = (args.ints(0), args.ints(1));
        args.map_or(fault, |row| compute(a.at(row), b.at(row)))
    })
}

/// For a time and an interval, in the order of `takes`.
fn shifted(takes: &'static [Kind], gives: Kind, shift: fn(i64, Length) -> Option<i64>) -> Overload {
    let place = usize::from(takes[0] == Interval);
    overload(takes, gives, move |args| {
        let (times, lengths) = (args.ints(place), args.intervals(1 - place));
        args.map_or(OUT_OF_CALENDAR, |row| shift(times.at(row), lengths.at(row)))
    })
}

fn of_intervals(compute: fn(Length, Length) -> Option<Length>) -> Overload {
    overload(&[Interval, Interval], Interval, move |args| {
        let (a, b) = (args.intervals(0), args.intervals(1));
        args.map_or(OUT_OF_CALENDAR, |row| compute(a.at(row), b.at(row)))
    })
}

fn in_calendar(day: Option<i64>) -> Option<i64> {
    day.filter(|&day| date_of_day(day).is_some())
}

/// A time of day goes round the clock.
fn on_clock(time: i64, length: Length) -> Option<i64> {
    Some((time + length.nanoseconds / 1_000).rem_euclid(DAY))
}

fn add(site: Site) -> Checked<Expr> {
    site.forms.note_arithmetic(&site.args);
    let unchanged = overload(&[Int], Int, |args| Ok(args.values[0].clone()));
    let later_day = of_counts(&[Date, Int], Date, |a, b| in_calendar(a.checked_add(b)));
    site.choose(&[
        of_counts(&[Int, Int], Int, i64::checked_add).rising(),
        of_floats(|a, b| a + b),
        later_day.also(&[Int, Date], Date),
        later_day,
        shifted(&[Timestamp, Interval], Timestamp, interval::add_to),
        shifted(&[Interval, Timestamp], Timestamp, interval::add_to),
        shifted(&[Instant, Interval], Instant, interval::add_to_instant),
        shifted(&[Interval, Instant], Instant, interval::add_to_instant),
        shifted(&[TimeOfDay, Interval], TimeOfDay, on_clock),
        of_counts(&[Date, TimeOfDay], Timestamp, |day, time| day.checked_mul(DAY)?.checked_add(time)),
        of_intervals(Length::checked_add),
        unchanged.also(&[Float], Float),
        unchanged,
    ])
}

fn subtract(site: Site) -> Checked<Expr> {
    site.forms.note_arithmetic(&site.args);
    let between = overload(&[Timestamp, Timestamp], Interval, |args| {
        let (a, b) = (args.ints(0), args.ints(1));
        args.map_or(OUT_OF_CALENDAR, |row| a.at(row).checked_sub(b.at(row)).map(interval::of_microseconds))
    });
    let difference = of_counts(&[Int, Int], Int, i64::checked_sub);
    site.choose(&[
        difference.clone(),
        of_floats(|a, b| a - b),
        difference.also(&[Date, Date], Int),
        of_counts(&[Date, Int], Date, |a, b| in_calendar(a.checked_sub(b))),
        between.also(&[Instant, Instant], Interval),
        between,
        shifted(&[Timestamp, Interval], Timestamp, |time, length| interval::add_to(time, length.checked_neg()?)),
        shifted(&[Instant, Interval], Instant, |time, length| interval::add_to_instant(time, length.checked_neg()?)),
        shifted(&[TimeOfDay, Interval], TimeOfDay, |time, length| on_clock(time, length.checked_neg()?)),
        of_intervals(Length::checked_sub),
        overload(&[Int], Int, |args| {
            let ints = args.ints(0);
            args.map_or(OVERFLOW, |row| ints.at(row).checked_neg())
        }),
        overload(&[Float], Float, |args| {
            let floats = args.floats(0);
            args.map(|row| -floats.at(row))
        }),
        overload(&[Interval], Interval, |args| {
            let lengths = args.intervals(0);
            args.map_or(OUT_OF_CALENDAR, |row| lengths.at(row).checked_neg())
        }),
    ])
}

fn multiply(site: Site) -> Checked<Expr> {
    site.forms.note_arithmetic(&site.args);
    let scaled = |takes: &'static [Kind], place: usize| {
        overload(takes, Interval, move |args| {
            let (lengths, factors) = (args.intervals(place), args.ints(1 - place));
            args.map_or(OUT_OF_CALENDAR, |row| interval::times(lengths.at(row), factors.at(row)))
        })
    };
    site.choose(&[
        of_counts(&[Int, Int], Int, i64::checked_mul),
        of_floats(|a, b| a * b),
        scaled(&[Interval, Int], 0),
        scaled(&[Int, Interval], 1),
    ])
}

fn divide(site: Site) -> Checked<Expr> {
    site.forms.note_arithmetic(&site.args);
    site.choose(&[
        overload(&[Int, Int], Int, |args| {
            let (a, b) = (args.ints(0), args.ints(1));
            args.try_map(|row| match b.at(row) {
                0 => Ok(None),
                divisor => a.at(row).checked_div(divisor).map(Some).ok_or(OVERFLOW),
            })
        }),
        overload(&[Float, Float], Int, |args| {
            let (a, b) = (args.floats(0), args.floats(1));
            args.try_map(|row| match a.at(row) / b.at(row) {
                quotient if quotient.is_nan() || b.at(row) == 0.0 => Ok(None),
                quotient => i64::try_from(quotient as i128).map(Some).map_err(|_| OVERFLOW),
            })
        }),
    ])
}
