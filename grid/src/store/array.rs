//! An array of the output, and its metadata in either version of Zarr.

use std::ops::Range;

use serde_json::{Value, json};

use crate::kind::Kind;
use crate::plan::{FEATURE, Plan, Target, projection_of};
use crate::source::Attributes;

/// As mllam-data-prep has it in v2.
pub(super) const ZSTD_LEVEL: u8 = 1;
/// NaN, as xarray writes it in v3.
const NAN_IN_BASE64: &str = "AAAAAAAA+H8=";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Number(Kind),
    /// Of so many code points.
    Text(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Array {
    pub name: String,
    pub dims: Vec<String>,
    pub shape: Vec<usize>,
    pub chunks: Vec<usize>,
    pub item: Item,
    pub attributes: Attributes,
}

impl Item {
    pub fn width(self) -> usize {
        match self {
            Self::Number(kind) => kind.width,
            Self::Text(points) => 4 * points,
        }
    }

    fn is_float(self) -> bool {
        matches!(self, Self::Number(kind) if kind.is_float())
    }

    /// What a chunk has past the array's end.
    pub(crate) fn fill(self) -> Vec<u8> {
        match self {
            Self::Number(kind) if kind.is_float() => kind.bytes_of(&[f64::NAN]),
            _ => vec![0; self.width()],
        }
    }

    /// Blosc shuffles by it.
    pub(super) fn unit(self) -> usize {
        if matches!(self, Self::Text(_)) { 4 } else { self.width() }
    }
}

impl Array {
    /// A variable, which names the coordinates that go with it.
    pub fn new(plan: &Plan, name: String, dims: Vec<String>, item: Item) -> Self {
        let others = plan
            .coordinates
            .iter()
            .filter(|(name, own)| own.dims != [name.as_str()] && own.dims.iter().all(|dim| dims.contains(dim)));
        let others = others.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" ");
        let attributes = (!others.is_empty()).then(|| ("coordinates".to_owned(), others.into())).into_iter().collect();
        Self { name, shape: plan.shape(&dims), chunks: plan.chunks(&dims), dims, item, attributes }
    }

    pub fn of_target(plan: &Plan, target: &Target) -> Self {
        let mut array = Self::new(plan, target.name.clone(), target.dims.clone(), Item::Number(target.kind));
        array.attributes.insert("variables_mapping_dim".to_owned(), target.axes[FEATURE].as_str().into());
        let mut projections = target.features.iter().filter_map(|feature| projection_of(feature.variable()?));
        if let Some(name) = projections.next().filter(|name| plan.coordinates.contains_key(*name))
            && projections.all(|other| other == name)
        {
            array.attributes.insert("grid_mapping".to_owned(), name.into());
        }
        array
    }

    /// The path from the store of the chunk that has these ranges.
    pub fn chunk_path(&self, is_v3: bool, chunk: &[Range<usize>]) -> String {
        let indices = chunk.iter().zip(&self.chunks).map(|(range, size)| range.start / size);
        let parts: Vec<String> =
            is_v3.then(|| "c".to_owned()).into_iter().chain(indices.map(|index| index.to_string())).collect();
        format!("{}/{}", self.name, if parts.is_empty() { "0".to_owned() } else { parts.join(".") })
    }

    /// Its files of metadata, by name.
    pub(super) fn documents(&self, is_v3: bool) -> Vec<(&'static str, Value)> {
        let mut attributes = self.attributes.clone();
        if !is_v3 {
            attributes.insert("_ARRAY_DIMENSIONS".to_owned(), json!(self.dims));
            let dtype = match self.item {
                Item::Number(kind) => kind.name(false),
                Item::Text(points) => format!("<U{points}"),
            };
            let array = json!({
                "zarr_format": 2, "shape": self.shape, "chunks": self.chunks, "dtype": dtype, "order": "C", "filters": null,
                // xarray takes it for a mask, so only floats have one.
                "fill_value": self.item.is_float().then_some("NaN"),
                "compressor": {"id": "blosc", "cname": "zstd", "clevel": ZSTD_LEVEL, "shuffle": 2, "blocksize": 0},
            });
            return vec![(".zarray", array), (".zattrs", attributes.into())];
        }
        attributes.extend(self.item.is_float().then(|| ("_FillValue".to_owned(), NAN_IN_BASE64.into())));
        let (data_type, fill) = match self.item {
            Item::Number(kind) => (json!(kind.name(true)), if kind.is_float() { json!("NaN") } else { json!(0) }),
            Item::Text(points) => {
                (json!({"name": "fixed_length_utf32", "configuration": {"length_bytes": 4 * points}}), json!(""))
            }
        };
        let blosc = json!({"cname": "zstd", "clevel": ZSTD_LEVEL, "shuffle": "bitshuffle", "typesize": self.item.unit(), "blocksize": 0});
        let array = json!({
            "zarr_format": 3, "node_type": "array", "shape": self.shape, "data_type": data_type, "fill_value": fill,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "blosc", "configuration": blosc}],
            "dimension_names": self.dims, "attributes": attributes,
        });
        vec![("zarr.json", array)]
    }
}
