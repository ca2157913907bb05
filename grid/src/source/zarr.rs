//! Zarr v2 and v3, as xarray writes them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use shardmill_base::error::{Error, Result, catch_panic};
use shardmill_base::remote::is_url;
use shardmill_base::secrets::bare_url;
use shardmill_base::stop::Stop;
use zarrs::array::{Array, ArrayBytes, ArraySubset, CodecOptions};

use super::dataset::{Attributes, Format, Source, text_of};
use super::storage::Files;
use super::variable::{MOST_ELEMENTS, Reader, Slices, Stored, Unwritten, Variable};
use crate::boxes::cut;
use crate::digest::digest;
use crate::kind::Kind;

/// A folder that has one of these is a store.
pub(super) const GROUP_FILES: [&str; 3] = ["zarr.json", ".zmetadata", ".zgroup"];

struct Zarr {
    files: Arc<Files>,
    is_v3: bool,
    attributes: Attributes,
    /// By key. xarray writes it last, so it never shows steps that are still being appended.
    consolidated: Option<Attributes>,
}

/// These change values as they are written, and leave nothing to undo.
const ROUNDINGS: [&str; 5] = ["bitround", "numcodecs.bitround", "quantize", "numcodecs.quantize", "zarrs.bitround"];

/// Leaves out the roundings, and gives numcodecs' compressors the names of the standard, also within shards.
fn standardize(codecs: Option<&mut Value>) {
    let is_rounding = |codec: &Value| {
        let settings = codec.get("configuration").unwrap_or(codec);
        let keeps_type = settings["astype"].is_null() || settings["astype"] == settings["dtype"];
        keeps_type && ROUNDINGS.iter().any(|name| codec["id"] == *name || codec["name"] == *name)
    };
    let Some(codecs) = codecs.and_then(Value::as_array_mut) else { return };
    codecs.retain(|codec| !is_rounding(codec));
    for codec in codecs {
        // Each of these says in its own header how it was written, so any settings will read it.
        let blosc = json!({"cname": "lz4", "clevel": 5, "shuffle": "noshuffle", "blocksize": 0});
        match codec["name"].as_str() {
            Some("numcodecs.blosc") => *codec = json!({"name": "blosc", "configuration": blosc}),
            Some("numcodecs.zstd") => {
                *codec = json!({"name": "zstd", "configuration": {"level": 1, "checksum": false}})
            }
            Some("numcodecs.gzip") => *codec = json!({"name": "gzip", "configuration": {"level": 1}}),
            Some("numcodecs.zlib") => *codec = json!({"name": "numcodecs.zlib", "configuration": {"level": 1}}),
            _ => standardize(codec.pointer_mut("/configuration/codecs")),
        }
    }
}

/// For one of NumPy's types of time, the attributes with which xarray would store it as integers.
fn time_attributes(data_type: &Value) -> Result<Option<Attributes>> {
    let settings = &data_type["configuration"];
    let of_v2 = |name: &str, start: &str| Some(name.strip_prefix(start)?.trim_end_matches(']').to_owned());
    let of_v3 = || format!("{}{}", settings["scale_factor"], settings["unit"].as_str().unwrap_or_default());
    let (is_date, unit) = match (data_type.as_str(), data_type["name"].as_str()) {
        (Some(name), _) => (name.starts_with("<M"), of_v2(name, "<M8[").or_else(|| of_v2(name, "<m8["))),
        (_, Some("numpy.datetime64")) => (true, Some(of_v3())),
        (_, Some("numpy.timedelta64")) => (false, Some(of_v3())),
        _ => (false, None),
    };
    let Some(written) = unit else { return Ok(None) };
    let unit = written.strip_prefix('1').unwrap_or(&written);
    if !["W", "D", "h", "m", "s", "ms", "us", "ns"].contains(&unit) {
        return Err(
            Error::input(format!("its unit of time `{written}` is not read")).with_remedy("store it in days or less")
        );
    }
    let attributes = if is_date {
        json!({"units": format!("{unit} since 1970-01-01"), "calendar": "proleptic_gregorian"})
    } else {
        json!({"units": unit, "dtype": "timedelta64[ns]"})
    };
    Ok(Some(object(&attributes)))
}

fn unknown(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("it is stored in a way that is not read ({cause})"))
        .with_remedy("write it with Blosc, zstd, gzip or zlib")
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("it cannot be read ({cause})")).with_remedy("if it is damaged, write it again")
}

/// Python writes NaN and the infinities bare, which JSON does not allow.
pub(crate) fn parse_json(bytes: &[u8]) -> serde_json::Result<Value> {
    let mut mended = Vec::with_capacity(bytes.len());
    let mut rest = bytes;
    let mut in_text = false;
    while let Some(&first) = rest.first() {
        let word = [&b"NaN"[..], b"Infinity", b"-Infinity"].into_iter().find(|word| !in_text && rest.starts_with(word));
        let (piece, after) = rest.split_at(word.map_or(1 + usize::from(first == b'\\'), <[u8]>::len).min(rest.len()));
        let quote = word.map(|_| b'"');
        mended.extend(quote.iter().chain(piece).chain(&quote));
        rest = after;
        in_text ^= first == b'"';
    }
    serde_json::from_slice(&mended)
}

fn object(value: &Value) -> Attributes {
    value.as_object().cloned().unwrap_or_default()
}

fn sizes(value: &Value) -> Vec<usize> {
    value.as_array().into_iter().flatten().map(|size| size.as_u64().unwrap_or(0) as usize).collect()
}

pub(crate) fn open(written: &str, stop: &Stop) -> Result<Source> {
    let place = if is_url(written) { bare_url(written) } else { written.to_owned() };
    let zarr = Zarr::open(written, stop).map_err(|error| error.in_file(&place))?;
    Ok(Source::new(place, zarr))
}

pub(super) fn is_at(url: &str, stop: &Stop) -> Result<bool> {
    let files = Files { place: url.to_owned(), stop: stop.clone() };
    let mut found = GROUP_FILES.iter().filter_map(|name| files.document(name).transpose());
    // Some servers answer any path below a file with that file.
    Ok(found.next().transpose()?.is_some_and(|bytes| parse_json(&bytes).is_ok()))
}

impl Zarr {
    fn open(written: &str, stop: &Stop) -> Result<Self> {
        let mut zarr = Self {
            files: Arc::new(Files { place: written.to_owned(), stop: stop.clone() }),
            is_v3: false,
            attributes: Attributes::new(),
            consolidated: None,
        };
        if let Some(group) = zarr.document("zarr.json")?.filter(|node| node["node_type"] == "group") {
            let listed = group["consolidated_metadata"]["metadata"].as_object();
            zarr.consolidated =
                listed.map(|all| all.iter().map(|(name, node)| (format!("{name}/zarr.json"), node.clone())).collect());
            return Ok(Self { is_v3: true, attributes: object(&group["attributes"]), ..zarr });
        }
        zarr.consolidated = zarr.document(".zmetadata")?.map(|all| object(&all["metadata"]));
        if zarr.document(".zgroup")?.is_none() {
            // A refusal is the better explanation.
            zarr.files.whole(".zgroup")?;
            return Err(Error::input("it is no Zarr group, since it has neither `zarr.json` nor `.zgroup`")
                .with_remedy("name the store's own folder"));
        }
        Ok(Self { attributes: object(&zarr.document(".zattrs")?.unwrap_or_default()), ..zarr })
    }

    fn document(&self, key: &str) -> Result<Option<Value>> {
        match &self.consolidated {
            Some(all) => Ok(all.get(key).cloned()),
            None => self
                .files
                .document(key)?
                .map(|bytes| parse_json(&bytes).map_err(|cause| damaged(cause).within(key)))
                .transpose(),
        }
    }

    /// An array's metadata and its attributes.
    fn node(&self, name: &str) -> Result<Option<(Value, Attributes)>> {
        let Some(node) = self.document(&format!("{name}/{}", if self.is_v3 { "zarr.json" } else { ".zarray" }))? else {
            return Ok(None);
        };
        let attributes = if self.is_v3 {
            node["attributes"].clone()
        } else {
            self.document(&format!("{name}/.zattrs"))?.unwrap_or_default()
        };
        Ok(node["shape"].is_array().then(|| (node, object(&attributes))))
    }
}

impl Format for Zarr {
    fn attributes(&self) -> Attributes {
        self.attributes.clone()
    }

    fn listing(&self) -> BTreeMap<String, String> {
        let listed = self
            .consolidated
            .as_ref()
            .map(|all| all.keys().filter_map(|key| Some(key.split_once('/')?.0.to_owned())).collect());
        let entry = |name: String| {
            Some((text_of(&self.node(&name).ok()??.1, "coordinates").to_owned(), name))
                .map(|(given, name)| (name, given))
        };
        listed.unwrap_or_else(|| self.files.names()).into_iter().filter_map(entry).collect()
    }

    fn variable(&self, name: &str, place: &str) -> Result<Option<Variable>> {
        Variable::found(name, place, self.stored(name, place))
    }
}

impl Zarr {
    fn stored(&self, name: &str, place: &str) -> Result<Option<Stored>> {
        if name.split('/').any(|part| ["", ".", ".."].contains(&part)) {
            return Ok(None);
        }
        let Some((mut node, mut attributes)) = self.node(name)? else { return Ok(None) };
        standardize(node.get_mut(if self.is_v3 { "codecs" } else { "filters" }));
        let files = sizes(node.pointer("/chunk_grid/configuration/chunk_shape").unwrap_or(&node["chunks"]));
        let (type_key, dims, chunks) = if self.is_v3 {
            (
                "data_type",
                node["dimension_names"].clone(),
                Some(sizes(&node["codecs"][0]["configuration"]["chunk_shape"]))
                    .filter(|inner| !inner.is_empty())
                    .unwrap_or_else(|| files.clone()),
            )
        } else {
            ("dtype", attributes.get("_ARRAY_DIMENSIONS").cloned().unwrap_or_default(), sizes(&node["chunks"]))
        };
        let mut type_name = node[type_key].as_str().or(node[type_key]["name"].as_str()).unwrap_or_default().to_owned();
        if let Some(of_time) = time_attributes(&node[type_key])? {
            attributes.extend(of_time);
            type_name = Kind::I64.name(self.is_v3);
            node[type_key] = json!(type_name);
            node["fill_value"] = if self.is_v3 { json!(i64::MIN) } else { Value::Null };
        }
        let kind = Kind::named(&type_name);
        let is_fixed_text = type_name.starts_with("<U") || type_name == "fixed_length_utf32";
        if kind.is_none() && !is_fixed_text && !["|O", "string"].contains(&type_name.as_str()) {
            return Err(Error::input(format!("its type `{type_name}` is not read"))
                .with_remedy("store it as numbers or as text"));
        }
        if chunks
            .iter()
            .try_fold(1usize, |count, &size| count.checked_mul(size))
            .is_none_or(|count| count > MOST_ELEMENTS)
        {
            return Err(Error::input("a chunk of it has over 2^31 values, which is the limit")
                .with_remedy("write it in smaller chunks"));
        }
        if let Some(bytes) =
            attributes.get("_FillValue").and_then(|fill| BASE64_STANDARD.decode(fill.as_str()?).ok()?.try_into().ok())
        {
            attributes.insert("_FillValue".to_owned(), f64::from_le_bytes(bytes).to_string().into());
        }
        match &node["fill_value"] {
            _ if self.is_v3 => {}
            fill if kind.is_none() && !fill.is_string() => node["fill_value"] = json!(""),
            Value::Null => node["fill_value"] = if type_name == "|b1" { json!(false) } else { json!(0) },
            // In v2, xarray takes it for a mask.
            fill => _ = attributes.insert("_FillValue".to_owned(), fill.clone()),
        }
        let unwritten = node["fill_value"].as_f64().map(|value| Unwritten { value, is_rare: false });
        let encoding =
            ["scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"].map(|key| attributes.get(key));
        let version = digest(&(place, json!([encoding, node[type_key], node["fill_value"], dims]).to_string()));
        let shape = sizes(&node["shape"]);
        let opened = catch_panic(|| {
            Array::new_with_metadata(
                self.files.clone(),
                &format!("/{name}"),
                serde_json::from_value(node).map_err(damaged)?,
            )
            .map_err(unknown)
        });
        let reader = Box::new(ArrayReader {
            array: opened.map_err(damaged)??,
            name: name.to_owned(),
            is_fixed_text,
            files,
            version,
        });
        let dims = dims.as_array().into_iter().flatten().filter_map(|dim| dim.as_str().map(str::to_owned)).collect();
        Ok(Some(Stored { dims, shape, chunks, kind, attributes, is_packed_narrow: false, unwritten, reader }))
    }
}

struct ArrayReader {
    array: Array<Files>,
    name: String,
    is_fixed_text: bool,
    /// The shape of what one file holds, which is a chunk or a shard.
    files: Vec<usize>,
    /// Of the store's place, and of how the values are encoded.
    version: u64,
}

impl Reader for ArrayReader {
    fn numbers(&self, ranges: &[Range<usize>]) -> Result<Vec<u8>> {
        let subset = ArraySubset::new_with_ranges(
            &ranges.iter().map(|range| range.start as u64..range.end as u64).collect::<Vec<_>>(),
        );
        // The workers are the threads.
        let options = CodecOptions::default().with_concurrent_target(1).with_chunk_concurrent_minimum(1);
        let bytes: ArrayBytes = self.array.retrieve_array_subset_opt(&subset, &options).map_err(damaged)?;
        Ok(bytes.into_fixed().map_err(damaged)?.into_owned())
    }

    fn versions(&self, Slices { dim, indices, held }: Slices) -> Result<Vec<u64>> {
        let in_files = |(range, &size): (&Range<usize>, &usize)| range.start / size..range.end.div_ceil(size);
        let mut slab: Vec<_> = held.iter().zip(&self.files).map(in_files).collect();
        let slab_of = |index: usize| dim.map_or(0, |dim| index / self.files[dim]);
        let slabs = Vec::from_iter(indices.iter().map(|&index| slab_of(index)).collect::<BTreeSet<_>>());
        let mut keys = Vec::new();
        for &number in &slabs {
            dim.inspect(|&dim| slab[dim] = number..number + 1);
            for file in cut(&slab, &vec![1; slab.len()]) {
                let indices: Vec<u64> = file.iter().map(|range| range.start as u64).collect();
                keys.push(self.array.chunk_key(&indices).as_str().to_owned());
            }
        }
        let counts = self.array.shape().iter().zip(&self.files).map(|(&size, &each)| (size as usize).div_ceil(each));
        let found = self.array.storage().versions(&self.name, &keys, counts.fold(1, usize::saturating_mul))?;
        let of_slabs: BTreeMap<usize, u64> = slabs
            .iter()
            .copied()
            .zip(found.chunks((keys.len() / slabs.len().max(1)).max(1)).map(|own| digest(&own)))
            .collect();
        Ok(indices.iter().map(|&index| digest(&(self.version, of_slabs.get(&slab_of(index)), index))).collect())
    }

    fn texts(&self) -> Result<Vec<String>> {
        if !self.is_fixed_text {
            return self.array.retrieve_array_subset(&self.array.subset_all()).map_err(damaged);
        }
        let ranges: Vec<_> = self.array.shape().iter().map(|&size| 0..size as usize).collect();
        let bytes = self.numbers(&ranges)?;
        let count = ranges.iter().map(Range::len).product::<usize>();
        let text = |cell: &[u8]| {
            cell.as_chunks()
                .0
                .iter()
                .filter_map(|&point| char::from_u32(u32::from_ne_bytes(point)))
                .take_while(|&point| point != '\0')
                .collect()
        };
        Ok(bytes.chunks((bytes.len() / count.max(1)).max(1)).map(text).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_nan_is_read_and_text_is_left_alone() {
        let parsed = parse_json(br#"{"a": [NaN, -Infinity, -1], "b": "say \"NaN\\", "c": Infinity}"#).unwrap();
        assert_eq!(parsed, json!({"a": ["NaN", "-Infinity", -1], "b": "say \"NaN\\", "c": "Infinity"}));
    }
}
