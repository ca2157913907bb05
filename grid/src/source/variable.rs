//! An array of a source, with its fill values and packing undone as xarray undoes them.

use std::ops::Range;

use arrow_array::ArrowPrimitiveType;
use arrow_array::types::Float16Type;
use serde_json::Value;
use shardmill_base::error::{Error, Result, catch_panic};

use crate::kind::{Class, Element, Kind};

pub(crate) type Attributes = serde_json::Map<String, Value>;

const MOST_DIMENSIONS: usize = 32;
/// Of one dimension, one coordinate, and one read.
pub(crate) const MOST_ELEMENTS: usize = (1 << 31) - 1;
const ENCODING: [&str; 6] =
    ["_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned", "_ARRAY_DIMENSIONS"];

pub(super) trait Reader: Send + Sync {
    /// The bytes of a box of numbers, in this machine's order.
    fn numbers(&self, ranges: &[Range<usize>]) -> Result<Vec<u8>>;

    fn texts(&self) -> Result<Vec<String>> {
        Err(Error::internal("numbers were read as text"))
    }

    /// For each slice, a digest that changes when its values may have. No value is read for it.
    fn versions(&self, slices: Slices) -> Result<Vec<u64>>;
}

/// A box of an array, at some indices of one dimension.
#[derive(Clone, Copy)]
pub(crate) struct Slices<'a> {
    /// With none, each slice is the whole box.
    pub dim: Option<usize>,
    pub indices: &'a [usize],
    pub held: &'a [Range<usize>],
}

/// What a place reads as before anything has been written there.
#[derive(Clone, Copy)]
pub(crate) struct Unwritten {
    pub value: f64,
    /// Real data seldom has it, unlike the 0 of many a Zarr store.
    pub is_rare: bool,
}

pub(super) struct Stored {
    pub dims: Vec<String>,
    pub shape: Vec<usize>,
    pub chunks: Vec<usize>,
    /// With none, it is text.
    pub kind: Option<Kind>,
    pub attributes: Attributes,
    /// Whether `scale_factor` and `add_offset` are `float32`.
    pub is_packed_narrow: bool,
    /// As it is stored.
    pub unwritten: Option<Unwritten>,
    pub reader: Box<dyn Reader>,
}

impl Stored {
    /// One that is not packed, and of which any part can be read alone.
    pub fn plain(
        dims: Vec<String>,
        shape: Vec<usize>,
        kind: Option<Kind>,
        attributes: Attributes,
        reader: Box<dyn Reader>,
    ) -> Self {
        Self {
            chunks: vec![1; dims.len()],
            dims,
            shape,
            kind,
            attributes,
            is_packed_narrow: false,
            unwritten: None,
            reader,
        }
    }
}

pub(crate) struct Variable {
    pub name: String,
    pub place: String,
    pub dims: Vec<String>,
    pub shape: Vec<usize>,
    pub chunks: Vec<usize>,
    /// Less those that say how it is encoded.
    pub attributes: Attributes,
    /// The least and the greatest value that it declares valid, as read. Both are finite.
    pub valid: (f64, f64),
    /// As read.
    pub unwritten: Option<Unwritten>,
    /// As stored, and as read.
    kinds: Option<(Kind, Kind)>,
    missing: Vec<f64>,
    packing: Option<(f64, f64)>,
    reader: Box<dyn Reader>,
}

fn numbers_in(value: Option<&Value>) -> Vec<f64> {
    match value {
        Some(Value::Array(items)) => items.iter().flat_map(|item| numbers_in(Some(item))).collect(),
        Some(Value::String(text)) => text.parse().into_iter().collect(),
        other => other.and_then(Value::as_f64).into_iter().collect(),
    }
}

/// Empty if it is absent.
pub(crate) fn text_of<'a>(attributes: &'a Attributes, name: &str) -> &'a str {
    attributes.get(name).and_then(|value| value.as_str()).unwrap_or_default()
}

impl Variable {
    /// `source` is the place of its file or store.
    pub(super) fn found(name: &str, source: &str, stored: Result<Option<Stored>>) -> Result<Option<Self>> {
        let place = format!("{source}, variable `{name}`");
        stored.map_err(|error| error.in_file(&place))?.map(|stored| Self::new(name, place, stored)).transpose()
    }

    fn new(name: &str, place: String, stored: Stored) -> Result<Self> {
        let Stored { dims, shape, chunks, kind, mut attributes, is_packed_narrow, mut unwritten, reader } = stored;
        let is_repeated = (1..dims.len()).any(|index| dims[..index].contains(&dims[index]));
        if dims.len() != shape.len()
            || is_repeated
            || dims.len() > MOST_DIMENSIONS
            || shape.iter().any(|&size| size > MOST_ELEMENTS)
        {
            let problem = format!(
                "each of its dimensions needs a name of its own, as xarray gives, and it may have up to {MOST_DIMENSIONS}, of under 2^31 each"
            );
            return Err(Error::input(problem).in_file(place));
        }
        let [scale, offset] =
            ["scale_factor", "add_offset"].map(|key| numbers_in(attributes.get(key)).first().copied());
        let mut missing: Vec<f64> = ["_FillValue", "missing_value"]
            .iter()
            .flat_map(|key| numbers_in(attributes.get(*key)))
            .filter(|value| !value.is_nan())
            .collect();
        let mut limits = declared_limits(&attributes);
        let kinds = kind.map(|mut stored| {
            let span = 2f64.powi(8 * stored.width as i32);
            let marks = missing.iter_mut().chain(unwritten.as_mut().map(|own| &mut own.value));
            let marks = marks.chain(limits.iter_mut().flatten().map(|(limit, _)| limit));
            match (stored.class, text_of(&attributes, "_Unsigned").to_lowercase().as_str()) {
                (Class::Signed, "true") => {
                    stored.class = Class::Unsigned;
                    marks.filter(|value| **value < 0.0).for_each(|value| *value += span);
                }
                (Class::Unsigned, "false") => {
                    stored.class = Class::Signed;
                    marks.filter(|value| **value >= span / 2.0).for_each(|value| *value -= span);
                }
                _ => {}
            }
            if stored == Kind::F32 {
                for value in &mut missing {
                    *value = f64::from(*value as f32);
                }
            }
            let is_narrow =
                is_packed_narrow && (offset.is_none() || (scale.is_some() && (stored.is_float() || stored.width != 4)));
            match scale.or(offset) {
                Some(_) => (stored, if is_narrow { Kind::F32 } else { Kind::F64 }),
                None => (stored, if stored.is_float() || !missing.is_empty() { stored.as_float() } else { stored }),
            }
        });
        attributes.retain(|key, _| !ENCODING.contains(&key.as_str()));
        let packing = scale.or(offset).map(|_| (scale.unwrap_or(1.0), offset.unwrap_or(0.0)));
        let valid = valid_range(limits, packing);
        let name = name.to_owned();
        let mut own =
            Self { name, place, dims, shape, chunks, attributes, valid, unwritten, kinds, missing, packing, reader };
        if let Some((unwritten, decoded)) = unwritten.zip(own.kind()) {
            let value = own.decode::<f64, f64>([unwritten.value].into_iter(), decoded)[0];
            own.unwritten = Some(Unwritten { value, ..unwritten });
        }
        Ok(own)
    }

    pub fn versions(&self, slices: Slices) -> Result<Vec<u64>> {
        self.guarded(|| self.reader.versions(slices))
    }

    /// With none, it is text.
    pub fn kind(&self) -> Option<Kind> {
        self.kinds.map(|(_, decoded)| decoded)
    }

    /// The type that it is stored in, if only its fill values set it apart from that.
    pub(super) fn unpacked_kind(&self) -> Option<Kind> {
        if self.packing.is_some() { None } else { self.kinds.map(|(stored, _)| stored) }
    }

    pub fn bad(&self, problem: impl std::fmt::Display) -> Error {
        Error::input(problem).within(&self.place)
    }

    fn guarded<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_panic(read)
            .unwrap_or_else(|cause| Err(Error::input(format!("it is damaged ({cause})")).with_remedy("write it again")))
            .map_err(|error| error.within(&self.place))
    }

    pub(super) fn texts(&self) -> Result<Vec<String>> {
        self.guarded(|| self.reader.texts())
    }

    /// A box of it, in the order of its dimensions.
    pub fn read<T: Element>(&self, ranges: &[Range<usize>]) -> Result<Vec<T>> {
        self.with_box(ranges, <[T]>::to_vec)
    }

    /// The same for a look, with no copy if it is stored as it is wanted.
    pub fn with_box<T: Element, R>(&self, ranges: &[Range<usize>], look: impl FnOnce(&[T]) -> R) -> Result<R> {
        let (stored, decoded) = self.kinds.ok_or_else(|| self.bad("it holds text, and numbers are needed"))?;
        let count = ranges
            .iter()
            .try_fold(1usize, |count, range| count.checked_mul(range.len()))
            .filter(|&count| count <= MOST_ELEMENTS);
        let count = count.ok_or_else(|| {
            self.bad("over 2^31 of its values would be read at once").with_remedy("give smaller `chunking`")
        })?;
        let bytes = if count == 0 { Vec::new() } else { self.guarded(|| self.reader.numbers(ranges))? };
        if bytes.len() != count * stored.width {
            return Err(self.bad("it holds less than its shape says").with_remedy("write it again"));
        }
        let has = |values: &[T], mark: T| values.iter().fold(false, |found, value| found | (*value == mark));
        if let Some(values) = bytemuck::try_cast_slice(&bytes).ok()
            && stored == T::KIND
            && self.packing.is_none()
            && !self.missing.iter().any(|&mark| has(values, T::of(mark)))
        {
            return Ok(look(values));
        }
        macro_rules! decode {
            ($number:ty) => {
                decode!($number, |value| value)
            };
            ($number:ty, $widen:expr) => {
                self.decode(
                    bytes.as_chunks().0.iter().map(|&bytes| <$number>::from_ne_bytes(bytes)).map($widen),
                    decoded,
                )
            };
        }
        let values: Vec<T> = match (stored.class, stored.width) {
            (Class::Float, 2) => {
                decode!(u16, |bits| <Float16Type as ArrowPrimitiveType>::Native::from_bits(bits).to_f32())
            }
            (Class::Float, 4) => decode!(f32),
            (Class::Float, _) => decode!(f64),
            (Class::Signed, 1) => decode!(i8, i64::from),
            (Class::Signed, 2) => decode!(i16, i64::from),
            (Class::Signed, 4) => decode!(i32, i64::from),
            (Class::Signed, _) => decode!(i64),
            (Class::Unsigned, 1) => decode!(u8, i64::from),
            (Class::Unsigned, 2) => decode!(u16, i64::from),
            (Class::Unsigned, 4) => decode!(u32, i64::from),
            (Class::Unsigned, _) if T::KIND.is_float() => decode!(u64, |value| value as f64),
            (Class::Unsigned, _) => Some(decode!(i64))
                .filter(|values: &Vec<T>| values.iter().all(|value| *value >= T::default()))
                .ok_or_else(|| self.bad("it has a value of 2^63 or more, which is past the limit"))?,
        };
        drop(bytes);
        Ok(look(&values))
    }

    fn decode<S: Element, T: Element>(&self, values: impl Iterator<Item = S>, decoded: Kind) -> Vec<T> {
        let unless_missing =
            |value: S, unpacked: T| if self.missing.contains(&f64::of(value)) { T::of(f64::NAN) } else { unpacked };
        match self.packing {
            None if self.missing.is_empty() => values.map(T::of).collect(),
            None => values.map(|value| unless_missing(value, T::of(value))).collect(),
            Some((scale, offset)) if decoded == Kind::F32 => values
                .map(|value| unless_missing(value, T::of(f32::of(value) * scale as f32 + offset as f32)))
                .collect(),
            Some((scale, offset)) => {
                values.map(|value| unless_missing(value, T::of(f64::of(value) * scale + offset))).collect()
            }
        }
    }
}

/// The lower and the upper one, each with whether it is written as an integer.
fn declared_limits(attributes: &Attributes) -> [Option<(f64, bool)>; 2] {
    [(0, "valid_min"), (1, "valid_max")].map(|(end, name)| {
        let limit = attributes.get("valid_range").and_then(|range| range.get(end)).or(attributes.get(name))?;
        Some((limit.as_f64()?, !limit.is_f64()))
    })
}

/// Where values are packed, a limit that is an integer is packed too.
fn valid_range(limits: [Option<(f64, bool)>; 2], packing: Option<(f64, f64)>) -> (f64, f64) {
    let mut range = (f64::MIN, f64::MAX);
    for (limit, outwards) in limits.into_iter().zip([-1.0, 1.0]) {
        let (limit, outwards) = match (limit, packing) {
            (None, _) => continue,
            (Some((limit, true)), Some((scale, offset))) => {
                ((limit + outwards / 2.0) * scale + offset, outwards * scale.signum())
            }
            // A float32 that is the limit, rounded, is valid.
            (Some((limit, _)), _) => (limit + outwards * limit.abs() * f64::from(f32::EPSILON), outwards),
        };
        if outwards < 0.0 { range.0 = limit.max(f64::MIN) } else { range.1 = limit.min(f64::MAX) }
    }
    range
}
