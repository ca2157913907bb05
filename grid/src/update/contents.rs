//! What the store holds besides its targets: coordinates, splits, statistics and provenance.

use std::collections::BTreeSet;
use std::time::SystemTime;

use shardmill_base::error::Result;
use shardmill_base::wording::quoted_list;

use crate::boxes::{strides, whole};
use crate::build::Work;
use crate::calendar::Calendar;
use crate::config::{Config, text};
use crate::kind::Kind;
use crate::op::Op;
use crate::plan::{FEATURE, Plan, STEP};
use crate::source::{Attributes, Coordinate, Values};
use crate::statistics::{Cells, Reduction};
use crate::store::Store;
use crate::store::array::{Array, Item};

/// The release whose stores these are like. neural-lam and mllam-data-prep look for it.
const MDP_VERSION: &str = "v0.7.0";

pub(crate) fn provenance(config: &Config) -> Attributes {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let attributes = [
        ("schema_version", config.schema_version.as_str()),
        ("dataset_version", &config.dataset_version),
        ("created_on", now.trim_end_matches('Z')),
        ("created_with", concat!("shardmill ", env!("CARGO_PKG_VERSION"))),
        ("mdp_version", MDP_VERSION),
        ("creation_config", &config.text),
    ];
    attributes.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect()
}

/// The coordinates, and the bounds of the splits.
pub(crate) fn write_labels(store: &Store, config: &Config, plan: &Plan) -> Result<Vec<Array>> {
    let mut more = Vec::new();
    if let Some(splits) =
        config.splitting.as_ref().map(|splitting| &splitting.splits).filter(|splits| !splits.is_empty())
    {
        let texts = |texts: Vec<&str>| Values::Text(texts.into_iter().map(str::to_owned).collect());
        let names =
            Coordinate::along("split_name", texts(splits.iter().map(|split| text(&split.bounds.name)).collect()));
        let parts = Coordinate::along("split_part", texts(vec!["start", "end"]));
        let values =
            texts(splits.iter().flat_map(|split| [text(&split.bounds.start), text(&split.bounds.end)]).collect());
        let bounds = Coordinate {
            dims: [&names.dims[..], &parts.dims].concat(),
            shape: vec![splits.len(), 2],
            values,
            attributes: Attributes::new(),
        };
        more = vec![("split_name", names), ("split_part", parts), ("splits", bounds)];
    }
    let all = plan
        .coordinates
        .iter()
        .map(|(name, own)| (name.as_str(), own))
        .chain(more.iter().map(|(name, own)| (*name, own)));
    all.map(|(name, coordinate)| write_coordinate(store, plan, name, coordinate)).collect()
}

fn write_coordinate(store: &Store, plan: &Plan, name: &str, coordinate: &Coordinate) -> Result<Array> {
    let Coordinate { dims, shape, values, mut attributes } = coordinate.clone();
    let (item, bytes) = match values {
        Values::Whole(values, kind) => (Item::Number(kind), kind.bytes_of(&values)),
        Values::Real(values, kind) => (Item::Number(kind), kind.bytes_of(&values)),
        Values::Time(times, calendar) => {
            let (units, counts) = calendar.encode(&times);
            let (key, value) = if calendar == Calendar::Elapsed {
                ("dtype", "timedelta64[ns]")
            } else {
                ("calendar", calendar.name())
            };
            attributes.extend([("units".to_owned(), units.into()), (key.to_owned(), value.into())]);
            (Item::Number(Kind::I64), Kind::I64.bytes_of(&counts))
        }
        Values::Text(texts) => {
            let points = texts.iter().map(|text| text.chars().count()).fold(1, usize::max);
            let padded =
                texts.iter().flat_map(|text| text.chars().map(u32::from).chain(std::iter::repeat(0)).take(points));
            (Item::Text(points), padded.flat_map(u32::to_le_bytes).collect())
        }
    };
    let chunks = if dims == [name] || !dims.iter().all(|dim| plan.sizes.contains_key(dim)) {
        shape.clone()
    } else {
        plan.chunks(&dims)
    };
    let array = Array { name: name.to_owned(), dims, shape, chunks, item, attributes };
    store.add_folder(&array)?;
    store.write_box(&array, &array.dims, &whole(&array.shape), &bytes).map(|_| array)
}

/// One for each of its ops.
pub(crate) fn statistic_arrays(plan: &Plan, reduction: &Reduction) -> Vec<(Op, Kind, Array)> {
    let target = &plan.targets[reduction.target];
    let is_kept =
        |dim: &&String| target.axes.iter().zip(&reduction.kept).any(|(axis, &is_kept)| is_kept && axis == *dim);
    let dims: Vec<String> = target.dims.iter().filter(is_kept).cloned().collect();
    // Only floats can be NaN, at the steps outside the split.
    let has_gaps = reduction.steps.is_empty() || (reduction.kept[STEP] && reduction.steps.len() < plan.steps());
    let array = |&op: &Op| {
        let kind = Some(op.kind(target.kind, reduction.is_diff))
            .filter(|kind| kind.is_float() || !has_gaps || (op == Op::Count && !reduction.kept[STEP]))
            .unwrap_or(Kind::F64);
        (
            op,
            kind,
            Array::new(
                plan,
                format!("{}__{}__{}", target.name, reduction.split, op.name(reduction.is_diff)),
                dims.clone(),
                Item::Number(kind),
            ),
        )
    };
    reduction.ops.iter().map(array).collect()
}

/// `totals` are by reduction and column. Returns a warning about the features that do not vary.
pub(crate) fn write_statistics(work: &Work, totals: Vec<Vec<Cells>>) -> Result<Option<String>> {
    let mut constant = BTreeSet::new();
    for (reduction, totals) in work.reductions.iter().zip(totals) {
        let target = &work.plan.targets[reduction.target];
        let shape = work.plan.shape(&target.axes);
        let columns = work.tilings[reduction.target].columns.iter().map(Vec::as_slice).zip(totals);
        let mut cells = reduction.join(&shape, columns);
        if reduction.kept[FEATURE] && reduction.ops.iter().any(|op| matches!(op, Op::Std | Op::Var)) {
            let stride = strides(&reduction.reduced(&shape))[FEATURE];
            let ends = cells.results(Op::Min).into_iter().zip(cells.results(Op::Max));
            let flat = ends.enumerate().filter(|(_, (least, greatest))| least == greatest && least.is_finite());
            constant.extend(flat.map(|(cell, _)| &target.features[cell / stride % shape[FEATURE]].name));
        }
        for (op, kind, array) in statistic_arrays(&work.plan, reduction) {
            let mut results = cells.results(op);
            let steps = results.chunks_mut(reduction.cells_in_step(&shape)).enumerate();
            steps
                .filter(|(step, _)| reduction.kept[STEP] && !reduction.steps.contains(step))
                .for_each(|(_, outside)| outside.fill(f64::NAN));
            work.store.write_box(&array, &target.axes, &whole(&reduction.reduced(&shape)), &kind.bytes_of(&results))?;
        }
    }
    let names = Vec::from_iter(constant);
    Ok((!names.is_empty()).then(|| {
        format!("there is a spread of 0 in {}, and a model that scales by it divides by 0", quoted_list(&names))
    }))
}
