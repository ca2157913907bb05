//! The types of numbers in arrays.

use serde::{Deserialize, Serialize};
use shardmill_kernels::numeric::AsPrimitive;

/// In NumPy's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Kind {
    pub class: Class,
    /// In bytes.
    pub width: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Class {
    Signed,
    Unsigned,
    Float,
}

impl Kind {
    pub const I64: Self = Self { class: Class::Signed, width: 8 };
    pub const F32: Self = Self { class: Class::Float, width: 4 };
    pub const F64: Self = Self { class: Class::Float, width: 8 };

    /// From a name of Zarr v2, such as `<f4`, or of v3, such as `float32`. A bool is a byte.
    pub fn named(name: &str) -> Option<Self> {
        let (word, digits) = name.trim_start_matches(['<', '>', '|', '=']).split_at_checked(
            name.trim_start_matches(['<', '>', '|', '=']).find(|c: char| c.is_ascii_digit()).unwrap_or(4),
        )?;
        let size: usize = digits.parse().unwrap_or(8);
        let (class, width) = match word {
            "i" => (Class::Signed, size),
            "u" | "b" => (Class::Unsigned, size),
            "f" => (Class::Float, size),
            "int" => (Class::Signed, size / 8),
            "uint" | "bool" => (Class::Unsigned, size / 8),
            "float" => (Class::Float, size / 8),
            _ => return None,
        };
        ([2, 4, 8].contains(&width) || (width == 1 && class != Class::Float)).then_some(Self { class, width })
    }

    pub fn is_float(self) -> bool {
        self.class == Class::Float
    }

    pub fn name(self, in_v3: bool) -> String {
        let word = ["int", "uint", "float"][self.class as usize];
        if in_v3 {
            format!("{word}{}", 8 * self.width)
        } else {
            format!("{}{}{}", if self.width == 1 { '|' } else { '<' }, &word[..1], self.width)
        }
    }

    /// The narrowest float that holds it.
    pub fn as_float(self) -> Self {
        if self.width <= if self.is_float() { 4 } else { 2 } { Self::F32 } else { Self::F64 }
    }

    /// NumPy's promotion.
    pub fn with(self, other: Self) -> Self {
        let signed_width = |kind: Self| if kind.class == Class::Unsigned { 2 * kind.width } else { kind.width };
        match signed_width(self).max(signed_width(other)) {
            _ if self.class == other.class => Self { width: self.width.max(other.width), ..self },
            _ if self.is_float() || other.is_float() => self.as_float().with(other.as_float()),
            16 => Self::F64,
            width => Self { class: Class::Signed, width },
        }
    }

    /// The values in this type, little-endian.
    pub fn bytes_of<T: Element>(self, values: &[T]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(values.len() * self.width);
        for &value in values {
            match self {
                Self::F32 => bytes.extend(AsPrimitive::<f32>::as_(value).to_le_bytes()),
                Self::F64 => bytes.extend(AsPrimitive::<f64>::as_(value).to_le_bytes()),
                _ => bytes.extend(&AsPrimitive::<i64>::as_(value).to_le_bytes()[..self.width]),
            }
        }
        bytes
    }
}

/// What values are worked on as. Every integer is an `i64`.
pub(crate) trait Element:
    bytemuck::Pod + Default + PartialOrd + Send + AsPrimitive<f32> + AsPrimitive<f64> + AsPrimitive<i64>
{
    const KIND: Kind;
    fn of<S: AsPrimitive<f32> + AsPrimitive<f64> + AsPrimitive<i64>>(value: S) -> Self;
}

macro_rules! elements {
    ($($element:ty = $kind:expr),*) => {
        $(impl Element for $element {
            const KIND: Kind = $kind;
            #[inline(always)]
            fn of<S: AsPrimitive<f32> + AsPrimitive<f64> + AsPrimitive<i64>>(value: S) -> Self {
                AsPrimitive::<$element>::as_(value)
            }
        })*
    };
}
elements!(f32 = Kind::F32, f64 = Kind::F64, i64 = Kind::I64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn promotion_is_that_of_numpy() {
        let cases = "i2 f4 float32, i4 f4 float64, u1 i1 int16, u4 i2 int64, u8 i1 float64, u1 u4 uint32, bool <f4 float32, >f8 float32 float64";
        for case in
            cases.split(", ").map(|case| case.split(' ').map(|name| Kind::named(name).unwrap()).collect::<Vec<_>>())
        {
            assert_eq!((case[0].with(case[1]), case[1].with(case[0])), (case[2], case[2]));
        }
        assert_eq!(["<c8", "<U3", "string", "|O"].map(Kind::named), [None; 4]);
    }
}
