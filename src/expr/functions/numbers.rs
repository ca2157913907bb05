//! Functions of numbers. Those that cannot be exact come from `libm`, so that every machine gives the same bits.

use std::f64::consts::PI;

use arrow_schema::DataType;

use super::arithmetic::of_floats;
use super::entry::{Function, Overload, Site, overload};
use crate::expr::cast::rounded;
use crate::expr::datum::Scalar;
use crate::expr::kernel::OVERFLOW;
use crate::expr::kind::Kind::{Float, Int};
use crate::expr::mistake::Checked;
use crate::expr::tree::Expr;

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        names: &["abs"],
        usage: "abs(x)",
        about: "The value without its sign.",
        example: "abs(-3)",
        build: |site| site.choose(&[of_int(i64::checked_abs), of_float(f64::abs)]),
    },
    Function {
        names: &["sign"],
        usage: "sign(x)",
        about: "-1, 0 or 1.",
        example: "sign(-0.5)",
        build: |site| {
            site.choose(&[overload(&[Float], Int, |args| {
                let floats = args.floats(0);
                args.map(|row| i64::from(floats.at(row) > 0.0) - i64::from(floats.at(row) < 0.0))
            })])
        },
    },
    Function {
        names: &["round"],
        usage: "round(x); round(x, decimals)",
        about: "The nearest value with so many decimals. A half goes away from zero, and -1 rounds to tens.",
        example: "round(2.5)",
        build: round,
    },
    Function {
        names: &["floor"],
        usage: "floor(x)",
        about: "The nearest whole float at or below it.",
        example: "floor(-1.5)",
        build: |site| site.choose(&[of_float(f64::floor).rising()]),
    },
    Function {
        names: &["ceil", "ceiling"],
        usage: "ceil(x)",
        about: "The nearest whole float at or above it.",
        example: "ceil(1.2)",
        build: |site| site.choose(&[of_float(f64::ceil).rising()]),
    },
    Function {
        names: &["trunc"],
        usage: "trunc(x)",
        about: "The value without its fraction.",
        example: "trunc(-1.7)",
        build: |site| site.choose(&[of_int(Some), of_float(f64::trunc)]),
    },
    Function {
        names: &["sqrt"],
        usage: "sqrt(x)",
        about: "The square root, or null below zero.",
        example: "sqrt(-1)",
        build: |site| site.choose(&[of_float(f64::sqrt)]),
    },
    Function {
        names: &["pow", "power", "^", "**"],
        usage: "pow(x, y)",
        about: "`x` to the power of `y`, as a float.",
        example: "pow(2, 10)",
        // Zero to a negative power is a division by zero.
        build: |site| site.choose(&[of_floats(|x, y| if x == 0.0 && y < 0.0 { f64::NAN } else { libm::pow(x, y) })]),
    },
    Function {
        names: &["exp"],
        usage: "exp(x)",
        about: "e to the power of `x`.",
        example: "exp(0)",
        build: |site| site.choose(&[of_float(libm::exp)]),
    },
    Function {
        names: &["ln"],
        usage: "ln(x)",
        about: "The natural logarithm, or null up to zero.",
        example: "ln(0)",
        build: |site| site.choose(&[logarithm(libm::log)]),
    },
    Function {
        names: &["log2"],
        usage: "log2(x)",
        about: "The logarithm to base 2, or null up to zero.",
        example: "log2(8)",
        build: |site| site.choose(&[logarithm(libm::log2)]),
    },
    Function {
        names: &["log"],
        usage: "log(x); log(base, x)",
        about: "The logarithm to base 10 or to this base, or null up to zero.",
        example: "log(2, 8)",
        build: |site| {
            let is_defined = |base: f64, x: f64| base > 0.0 && base != 1.0 && x > 0.0;
            let to_base = of_floats(
                move |base, x| if is_defined(base, x) { libm::log10(x) / libm::log10(base) } else { f64::NAN },
            );
            site.choose(&[logarithm(libm::log10), to_base])
        },
    },
    Function {
        names: &["log10"],
        usage: "log10(x)",
        about: "The logarithm to base 10, or null up to zero.",
        example: "log10(1000)",
        build: |site| site.choose(&[logarithm(libm::log10)]),
    },
    Function {
        names: &["pi"],
        usage: "pi()",
        about: "The number π.",
        example: "pi()",
        build: |mut site| site.exactly::<0>().map(|_| Expr::constant(Scalar::Float(PI), DataType::Float64, site.span)),
    },
    Function {
        names: &["radians"],
        usage: "radians(degrees)",
        about: "The angle in radians.",
        example: "radians(180)",
        build: |site| site.choose(&[of_float(|degrees| degrees * (PI / 180.0))]),
    },
    Function {
        names: &["sin"],
        usage: "sin(x)",
        about: "The sine of an angle in radians.",
        example: "sin(2 * pi() * 6 / 24)",
        build: |site| site.choose(&[of_float(libm::sin)]),
    },
    Function {
        names: &["cos"],
        usage: "cos(x)",
        about: "The cosine.",
        example: "cos(pi())",
        build: |site| site.choose(&[of_float(libm::cos)]),
    },
    Function {
        names: &["tan"],
        usage: "tan(x)",
        about: "The tangent.",
        example: "tan(0)",
        build: |site| site.choose(&[of_float(libm::tan)]),
    },
    Function {
        names: &["asin"],
        usage: "asin(x)",
        about: "The angle with this sine, or null if there is none.",
        example: "asin(2)",
        build: |site| site.choose(&[of_float(libm::asin)]),
    },
    Function {
        names: &["acos"],
        usage: "acos(x)",
        about: "The angle with this cosine, or null if there is none.",
        example: "acos(1)",
        build: |site| site.choose(&[of_float(libm::acos)]),
    },
    Function {
        names: &["atan2"],
        usage: "atan2(y, x)",
        about: "The angle of a point, from -π to π.",
        example: "atan2(0, -1)",
        build: |site| site.choose(&[of_floats(libm::atan2)]),
    },
];

/// NaN becomes null.
fn of_float(compute: fn(f64) -> f64) -> Overload {
    overload(&[Float], Float, move |args| {
        let floats = args.floats(0);
        args.map(|row| compute(floats.at(row)))
    })
}

fn of_int(compute: fn(i64) -> Option<i64>) -> Overload {
    overload(&[Int], Int, move |args| {
        let ints = args.ints(0);
        args.map_or(OVERFLOW, |row| compute(ints.at(row)))
    })
}

fn logarithm(compute: fn(f64) -> f64) -> Overload {
    overload(&[Float], Float, move |args| {
        let floats = args.floats(0);
        args.try_map(|row| Ok((floats.at(row) > 0.0).then(|| compute(floats.at(row)))))
    })
}

fn round(site: Site) -> Checked<Expr> {
    site.choose(&[
        overload(&[Int, Int], Int, |args| {
            let (ints, decimals) = (args.ints(0), args.ints(1));
            args.map_or(OVERFLOW, |row| {
                let value = i128::from(ints.at(row));
                let step = 10i128.pow(decimals.at(row).clamp(-30, 0).unsigned_abs() as u32);
                i64::try_from((value + value.signum() * (step / 2)) / step * step).ok()
            })
        })
        .optional(1),
        of_float(f64::round),
        overload(&[Float, Int], Float, |args| {
            let (floats, decimals) = (args.floats(0), args.ints(1));
            args.map(|row| rounded(floats.at(row), decimals.at(row)))
        }),
    ])
}
