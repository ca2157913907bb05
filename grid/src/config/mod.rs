//! A config of mllam-data-prep, checked as far as it can be without the data.

mod input;
pub(crate) mod name_format;
pub(crate) mod provenance;
mod spelling;

use std::path::Path;

use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_base::wording::quoted_list;
use shardmill_base::yaml;

pub(crate) use self::input::{Derived, Input, Levels};
use crate::op::Op;

const VERSIONS: [&str; 3] = ["v0.2.0", "v0.5.0", "v0.6.0"];

pub(crate) struct Config {
    pub schema_version: String,
    pub dataset_version: String,
    /// All of it, as the store records it.
    pub text: String,
    /// Each with its dimensions.
    pub targets: Vec<(Node, Vec<String>)>,
    pub ranges: Vec<Bounds>,
    /// With no size, the whole dimension.
    pub chunking: Vec<(Node, Option<usize>)>,
    pub splitting: Option<Splitting>,
    pub cropping: Option<Cropping>,
    pub inputs: Vec<Input>,
}

/// Labels of a coordinate, as written. Both ends are included.
#[derive(Clone)]
pub(crate) struct Bounds {
    /// The coordinate, or the split.
    pub name: Node,
    pub start: Node,
    pub end: Node,
    pub step: Option<Node>,
    /// Only the times that lie a multiple of this after `start` are taken.
    pub every: Option<Node>,
}

pub(crate) struct Splitting {
    pub dim: Node,
    pub splits: Vec<Split>,
}

pub(crate) struct Split {
    pub bounds: Bounds,
    /// Each with whether it is of differences.
    pub ops: Vec<(bool, Op)>,
    pub dims: Vec<Node>,
}

pub(crate) struct Cropping {
    pub margin_degrees: f64,
    pub interior: Node,
    pub includes_interior: bool,
}

/// The text of a node that has been checked to have some.
pub(crate) fn text(node: &Node) -> &str {
    node.text().unwrap_or_default()
}

fn scalar(setting: Setting) -> Result<Node> {
    setting.text().map(|_| setting.node.clone())
}

fn names(setting: Setting) -> Result<Vec<String>> {
    let names: Vec<String> =
        setting.items().into_iter().map(|name| name.text().map(str::to_owned)).collect::<Result<_>>()?;
    match (1..names.len()).find(|&index| names[..index].contains(&names[index])) {
        Some(index) => {
            Err(setting.error(format!("`{}` has `{}` twice", setting.key, names[index])).with_remedy("take one out"))
        }
        None => Ok(names),
    }
}

/// The entries of a mapping that may be absent.
fn each<'a, T>(setting: Option<Setting<'a>>, read: impl Fn(&'a Node, Setting<'a>) -> Result<T>) -> Result<Vec<T>> {
    setting.map_or(Ok(Vec::new()), Setting::entries)?.into_iter().map(|(key, value)| read(key, value)).collect()
}

fn range(name: &Node, setting: Setting) -> Result<Bounds> {
    let options = setting.table(&["start", "end", "step", "every"])?;
    let start = scalar(options.require("start")?)?;
    let end = scalar(options.require("end")?)?;
    if text(&start) == text(&end) {
        return Err(setting
            .error(format!("the range of `{}` has the same `start` and `end`", text(name)))
            .with_remedy("move one"));
    }
    Ok(Bounds {
        name: name.clone(),
        start,
        end,
        step: options.read("step", scalar)?,
        every: options.read("every", scalar)?,
    })
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let mut document = yaml::parse(&yaml::read(path, "read the config")?, &path.display().to_string())?;
        spelling::with_underscores(&mut document);
        let top = Setting { key: "the config", node: &document }.table(&[
            "schema_version",
            "dataset_version",
            "output",
            "inputs",
            "extra",
        ])?;
        let version = top.require("schema_version")?;
        let known = VERSIONS.iter().position(|known| version.node.text() == Some(known));
        if let (0, Some(extra)) =
            (known.ok_or_else(|| version.must_be(format!("one of {}", quoted_list(&VERSIONS))))?, top.get("extra"))
        {
            return Err(extra
                .error("`extra` came with `schema_version` v0.5.0")
                .with_remedy("raise that, or take `extra` out"));
        }
        let output =
            top.require("output")?.table(&["variables", "coord_ranges", "chunking", "splitting", "domain_cropping"])?;
        let chunk = |dim: &Node, size: Setting| match size.node.text() {
            None | Some("-1") if !size.is_list() && !size.is_map() => Ok((dim.clone(), None)),
            _ => size.whole(1..=u64::from(u32::MAX)).map(|size| (dim.clone(), Some(size as usize))),
        };
        let mut config = Self {
            schema_version: version.text()?.to_owned(),
            dataset_version: top.require("dataset_version")?.text()?.to_owned(),
            text: provenance::to_yaml(&document),
            targets: each(Some(output.require("variables")?), |name, dims| Ok((name.clone(), names(dims)?)))?,
            ranges: each(output.get("coord_ranges"), range)?,
            chunking: each(output.get("chunking"), chunk)?,
            splitting: output.read("splitting", splitting)?,
            cropping: output.read("domain_cropping", cropping)?,
            inputs: each(Some(top.require("inputs")?), input::parse)?,
        };
        if config.inputs.is_empty() {
            return Err(top.require("inputs")?.error("`inputs` is empty").with_remedy("add one"));
        }
        config.inputs.iter_mut().try_for_each(|input| input.check_against(&config.targets))?;
        Ok(config)
    }

    /// The first that some input fills.
    pub fn first_target(&self) -> &str {
        let mut names = self.targets.iter().map(|(name, _)| text(name));
        names.find(|name| self.inputs.iter().any(|input| text(&input.target) == *name)).unwrap_or_default()
    }
}

fn splitting(setting: Setting) -> Result<Splitting> {
    let options = setting.table(&["dim", "splits"])?;
    Ok(Splitting { dim: scalar(options.require("dim")?)?, splits: each(Some(options.require("splits")?), split)? })
}

fn split(name: &Node, setting: Setting) -> Result<Split> {
    let options = setting.table(&["start", "end", "compute_statistics"])?;
    let bounds = Bounds {
        name: name.clone(),
        start: scalar(options.require("start")?)?,
        end: scalar(options.require("end")?)?,
        step: None,
        every: None,
    };
    let Some(statistics) = options.read("compute_statistics", |wanted| wanted.table(&["ops", "dims"]))? else {
        return Ok(Split { bounds, ops: Vec::new(), dims: Vec::new() });
    };
    let choices: Vec<(String, (bool, Op))> =
        [false, true].into_iter().flat_map(|is_diff| Op::ALL.map(|op| (op.name(is_diff), (is_diff, op)))).collect();
    let choices: Vec<(&str, (bool, Op))> = choices.iter().map(|(name, op)| (name.as_str(), *op)).collect();
    let ops = statistics.require("ops")?;
    let dims = statistics.require("dims")?;
    names(ops)?;
    Ok(Split {
        bounds,
        ops: ops.items().into_iter().map(|op| op.choice(&choices)).collect::<Result<_>>()?,
        dims: dims.items().into_iter().map(scalar).collect::<Result<_>>()?,
    })
}

fn cropping(setting: Setting) -> Result<Cropping> {
    let options =
        setting.table(&["margin_width_degrees", "interior_dataset_config_path", "include_interior_points"])?;
    let margin = options.require("margin_width_degrees")?;
    Ok(Cropping {
        margin_degrees: Some(margin.number()?.real())
            .filter(|degrees| (0.0..=180.0).contains(degrees))
            .ok_or_else(|| margin.must_be("from 0 to 180"))?,
        interior: options.require("interior_dataset_config_path")?.path()?,
        includes_interior: options.read("include_interior_points", spelling::flag)?.unwrap_or(false),
    })
}
