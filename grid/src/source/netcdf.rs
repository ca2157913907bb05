//! NetCDF-3 and NetCDF-4.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use netcdf_reader::{
    NcAttrValue, NcAttribute, NcFile, NcMetadataMode, NcOpenOptions, NcSliceInfo, NcSliceInfoElem, NcType,
};
use serde_json::Value;
use shardmill_base::error::{Error, Result, catch_panic};

use super::dataset::{Attributes, Format, Source, text_of};
use super::file::File;
use super::variable::{Reader, Slices, Stored, Unwritten, Variable};
use crate::digest::digest;
use crate::kind::Kind;

/// What the library keeps for itself.
const HIDDEN: [&str; 4] = ["_NCProperties", "_Netcdf4Dimid", "_Netcdf4Coordinates", "_Encoding"];

/// What NetCDF gives for a float that has not been written, unless its variable has a `_FillValue`.
const DEFAULT_FILL: f64 = 9.969_209_968_386_869e36;
/// For each file of an archive, of which several are open at once.
const SMALL_CACHE: usize = 8 << 20;

struct NetCdf {
    file: Arc<NcFile>,
    version: u64,
    needs_chunks: bool,
}

fn guarded<T>(work: impl FnOnce() -> netcdf_reader::Result<T>) -> Result<T> {
    let outcome = catch_panic(work).and_then(|outcome| outcome.map_err(|error| error.to_string()));
    outcome.map_err(|cause| {
        Error::input(format!("it cannot be read as NetCDF ({cause})"))
            .with_remedy("check that it is whole, and has no compression but deflate")
    })
}

fn attributes_of(attributes: &[NcAttribute]) -> Attributes {
    let value = |value: &NcAttrValue| {
        let items: Vec<Value> = match value {
            NcAttrValue::Chars(text) => vec![text.trim_end_matches('\0').into()],
            NcAttrValue::Strings(texts) => texts.iter().map(|text| text.as_str().into()).collect(),
            NcAttrValue::Floats(_) | NcAttrValue::Doubles(_) => value
                .as_f64_vec()?
                .into_iter()
                .map(|real| if real.is_finite() { real.into() } else { real.to_string().into() })
                .collect(),
            NcAttrValue::Int64s(wholes) => wholes.iter().map(|&whole| whole.into()).collect(),
            NcAttrValue::UInt64s(wholes) => wholes.iter().map(|&whole| whole.into()).collect(),
            other => other.as_f64_vec()?.into_iter().map(|whole| (whole as i64).into()).collect(),
        };
        Some(<[Value; 1]>::try_from(items).map_or_else(Value::Array, |[only]| only))
    };
    let shown = attributes.iter().filter(|attribute| !HIDDEN.contains(&attribute.name.as_str()));
    shown.filter_map(|attribute| Some((attribute.name.clone(), value(&attribute.value)?))).collect()
}

pub(super) fn open(file: &File, needs_chunks: bool) -> Result<Source> {
    let storage = file.storage()?;
    let open = |metadata_mode| {
        let mut options = NcOpenOptions { metadata_mode, ..NcOpenOptions::default() };
        if !needs_chunks {
            options.chunk_cache_bytes = SMALL_CACHE;
        }
        let opened = NcFile::from_storage_with_options(storage.clone(), options)?;
        opened.variables().map(drop).map(|()| opened)
    };
    // The lossy mode leaves out an attribute in another encoding. It also guesses dimensions, so it is not the first choice.
    let opened = guarded(|| match open(NcMetadataMode::Strict) {
        Err(error) if error.to_string().to_lowercase().contains("utf-8") => open(NcMetadataMode::Lossy),
        opened => opened,
    });
    let opened = Arc::new(opened.map_err(|error| error.in_file(&file.place))?);
    Ok(Source::new(file.place.clone(), NetCdf { file: opened, version: file.version(), needs_chunks }))
}

/// The default for an integer. It is not taken for missing, since packers that know nothing of it use the whole range.
fn default_fill(data_type: &NcType) -> Option<f64> {
    match data_type {
        NcType::Short => Some(-32_767.0),
        NcType::UShort => Some(65_535.0),
        NcType::Int => Some(-2_147_483_647.0),
        NcType::UInt => Some(4_294_967_295.0),
        NcType::Int64 => Some(i64::MIN as f64),
        _ => None,
    }
}

impl Format for NetCdf {
    fn attributes(&self) -> Attributes {
        attributes_of(self.file.global_attributes().unwrap_or_default())
    }

    fn listing(&self) -> BTreeMap<String, String> {
        let all = self.file.variables().unwrap_or_default().iter();
        all.map(|variable| {
            (variable.name.clone(), text_of(&attributes_of(&variable.attributes), "coordinates").to_owned())
        })
        .collect()
    }

    fn variable(&self, name: &str, place: &str) -> Result<Option<Variable>> {
        Variable::found(name, place, self.stored(name))
    }
}

impl NetCdf {
    fn stored(&self, name: &str) -> Result<Option<Stored>> {
        use NcType::*;
        let Some(variable) = self.file.variables().unwrap_or_default().iter().find(|variable| variable.name == name)
        else {
            return Ok(None);
        };
        let numbers = [
            (Byte, "i1"),
            (Short, "i2"),
            (Int, "i4"),
            (Int64, "i8"),
            (UByte, "u1"),
            (UShort, "u2"),
            (UInt, "u4"),
            (UInt64, "u8"),
            (Float, "f4"),
            (Double, "f8"),
        ];
        let kind = numbers.iter().find(|(own, _)| *own == variable.dtype).and_then(|(_, name)| Kind::named(name));
        if kind.is_none() && !matches!(variable.dtype, Char | String) {
            return Err(Error::input("its type is not read").with_remedy("store it as numbers or as text"));
        }
        // The last dimension of characters runs along each text.
        let dims =
            &variable.dimensions[..variable.dimensions.len().saturating_sub(usize::from(variable.dtype == Char))];
        let is_packing = |attribute: &&NcAttribute| ["scale_factor", "add_offset"].contains(&attribute.name.as_str());
        let first_chunk = || catch_panic(|| self.file.iter_variable_chunks(name).ok()?.next()?.ok()).ok().flatten();
        let chunks = (self.needs_chunks && dims.len() > 2)
            .then(first_chunk)
            .flatten()
            .map(|chunk| chunk.shape().iter().map(|&size| size as usize).collect());
        let mut attributes = attributes_of(&variable.attributes);
        let has_fill = attributes.contains_key("_FillValue");
        if !has_fill && kind.is_some_and(Kind::is_float) {
            attributes.insert("_FillValue".to_owned(), DEFAULT_FILL.into());
        }
        Ok(Some(Stored {
            dims: dims.iter().map(|dim| dim.name.clone()).collect(),
            shape: dims.iter().map(|dim| dim.size as usize).collect(),
            chunks: chunks.unwrap_or_else(|| vec![1; dims.len()]),
            kind,
            attributes,
            unwritten: default_fill(&variable.dtype)
                .filter(|_| !has_fill)
                .map(|value| Unwritten { value, is_rare: true }),
            is_packed_narrow: variable
                .attributes
                .iter()
                .filter(is_packing)
                .all(|attribute| matches!(attribute.value, NcAttrValue::Floats(_))),
            reader: Box::new(VariableReader {
                file: self.file.clone(),
                version: self.version,
                name: name.to_owned(),
                data_type: variable.dtype.clone(),
            }),
        }))
    }
}

struct VariableReader {
    file: Arc<NcFile>,
    version: u64,
    name: String,
    data_type: NcType,
}

impl Reader for VariableReader {
    fn numbers(&self, ranges: &[Range<usize>]) -> Result<Vec<u8>> {
        let slice =
            |range: &Range<usize>| NcSliceInfoElem::Slice { start: range.start as u64, end: range.end as u64, step: 1 };
        let selection = NcSliceInfo { selections: ranges.iter().map(slice).collect() };
        macro_rules! read {
            ($($variant:ident $number:ty),*) => {
                match self.data_type {
                    $(NcType::$variant => guarded(|| {
                        let values = if ranges.is_empty() { self.file.read_variable::<$number>(&self.name) } else { self.file.read_variable_slice(&self.name, &selection) }?;
                        Ok(bytemuck::cast_slice(values.as_standard_layout().as_slice().unwrap_or_default()).to_vec())
                    }),)*
                    _ => Ok(Vec::new()),
                }
            };
        }
        read!(Byte i8, Short i16, Int i32, Int64 i64, UByte u8, UShort u16, UInt u32, UInt64 u64, Float f32, Double f64)
    }

    fn texts(&self) -> Result<Vec<String>> {
        guarded(|| self.file.read_variable_as_strings(&self.name))
    }

    fn versions(&self, slices: Slices) -> Result<Vec<u64>> {
        Ok(slices.indices.iter().map(|index| digest(&(self.version, index))).collect())
    }
}
