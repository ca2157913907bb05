//! One entry of `inputs`.

use shardmill_base::config::{Node, Setting, Value};
use shardmill_base::error::Result;
use shardmill_base::wording::quoted_list;

use super::{Bounds, each, name_format, names, range, scalar, text};

pub(crate) struct Input {
    pub name: Node,
    /// Stores, files, folders and globs.
    pub paths: Vec<String>,
    pub dims: Vec<String>,
    /// Those of `dims` that become none of the dimensions that the target lists.
    pub spare_dims: Vec<String>,
    pub target: Node,
    pub attributes: Vec<(Node, Node)>,
    pub ranges: Vec<Bounds>,
    /// Each with what it selects of some of its coordinates.
    pub variables: Vec<(Node, Vec<Levels>)>,
    pub derived: Vec<Derived>,
    /// In the order written.
    pub mappings: Vec<Mapping>,
    pub feature_dim: String,
    /// The dimension that is stacked with the variables.
    pub level_dim: Option<String>,
    pub name_format: Node,
}

pub(crate) struct Levels {
    pub coordinate: Node,
    /// With a range, none.
    pub values: Vec<Node>,
    pub range: Option<Bounds>,
    pub units: Option<Node>,
}

pub(crate) struct Derived {
    pub name: Node,
    pub function: Node,
    pub arguments: Vec<(Node, Node)>,
    pub units: Option<String>,
    pub long_name: Option<String>,
}

/// An output dimension, and the source's that it is made of.
pub(crate) struct Mapping {
    pub name: Node,
    pub dims: Vec<String>,
    pub is_stack: bool,
}

#[derive(Clone, Copy)]
enum Method {
    Rename,
    Stack,
    Features,
}

pub(super) fn parse(name: &Node, setting: Setting) -> Result<Input> {
    let options = setting.table(&[
        "path",
        "dims",
        "target_output_variable",
        "attributes",
        "coord_ranges",
        "variables",
        "derived_variables",
        "dim_mapping",
    ])?;
    let variables = match options.get("variables") {
        Some(listed) if !listed.is_map() => names(listed)
            .and_then(|_| listed.items().into_iter().map(|name| Ok((scalar(name)?, Vec::new()))).collect())?,
        chosen => each(chosen, |name, by| {
            Ok((name.clone(), each(Some(by).filter(|by| !matches!(by.node.value, Value::Null)), levels)?))
        })?,
    };
    let derived = each(options.get("derived_variables"), derived)?;
    if variables.is_empty() && derived.is_empty() {
        return Err(setting.error(format!("input `{}` needs `variables` or `derived_variables`", text(name))));
    }
    if let Some(own) = derived.iter().find(|own| variables.iter().any(|(name, _)| text(name) == text(&own.name))) {
        return Err(own
            .name
            .error(format!("`{}` is in both `variables` and `derived_variables`", text(&own.name)))
            .with_remedy("rename the derived one"));
    }

    let dims = names(options.require("dims")?)?;
    let all = options.require("dim_mapping")?;
    let (features, mappings): (Vec<_>, Vec<_>) =
        each(Some(all), mapping)?.into_iter().partition(|(_, template)| template.is_some());
    let mut unused = dims.clone();
    for (mapping, dim) in
        features.iter().chain(&mappings).flat_map(|(mapping, _)| mapping.dims.iter().map(move |dim| (mapping, dim)))
    {
        if let Some(place) = unused.iter().position(|own| own == dim) {
            unused.remove(place);
        } else if dims.contains(dim) {
            return Err(mapping.name.error(format!("dimension `{dim}` is mapped twice")).with_remedy("keep one"));
        } else {
            let error = mapping.name.error(format!("dimension `{dim}` is not in `dims`"));
            return Err(error.suggesting(dim, dims.iter().map(String::as_str)));
        }
    }
    let Ok([(feature, Some(name_format))]) = <[_; 1]>::try_from(features) else {
        return Err(all.error(format!(
            "input `{}` needs exactly one mapping with the method `stack_variables_by_var_name`",
            text(name)
        )));
    };
    let written = options.require("path")?;
    let paths = written.items().into_iter().map(|path| Ok(super::spelling::path(text(&path.path()?))));
    let paths = paths.collect::<Result<Vec<_>>>()?;
    if paths.is_empty() {
        return Err(written.error("`path` is empty").with_remedy("name a store, a file, a folder or a glob"));
    }
    Ok(Input {
        name: name.clone(),
        paths,
        dims,
        spare_dims: unused,
        target: scalar(options.require("target_output_variable")?)?,
        attributes: each(options.get("attributes"), |name, value| Ok((name.clone(), value.node.clone())))?,
        ranges: each(options.get("coord_ranges"), range)?,
        variables,
        derived,
        mappings: mappings.into_iter().map(|(mapping, _)| mapping).collect(),
        feature_dim: text(&feature.name).to_owned(),
        level_dim: feature.dims.into_iter().next(),
        name_format,
    })
}

fn levels(coordinate: &Node, setting: Setting) -> Result<Levels> {
    let options = setting.table(&["values", "units"])?;
    let values = options.require("values")?;
    let coordinate = coordinate.clone();
    let units = options.read("units", scalar)?;
    if values.is_map() {
        return Ok(Levels { range: Some(range(&coordinate, values)?), values: Vec::new(), coordinate, units });
    }
    if names(values)?.is_empty() {
        return Err(values.error("`values` is empty").with_remedy("list some"));
    }
    Ok(Levels {
        values: values.items().into_iter().map(scalar).collect::<Result<_>>()?,
        range: None,
        coordinate,
        units,
    })
}

fn derived(name: &Node, setting: Setting) -> Result<Derived> {
    let options = setting.table(&["function", "kwargs", "attrs"])?;
    let attributes = options.read("attrs", |attributes| attributes.table(&["units", "long_name"]))?;
    let attribute =
        |key: &str| attributes.as_ref().map_or(Ok(None), |all| all.read(key, |value| value.text().map(str::to_owned)));
    Ok(Derived {
        name: name.clone(),
        function: scalar(options.require("function")?)?,
        arguments: each(Some(options.require("kwargs")?), |name, value| Ok((name.clone(), scalar(value)?)))?,
        units: attribute("units")?,
        long_name: attribute("long_name")?,
    })
}

/// With its `name_format`, if it stacks the variables.
fn mapping(name: &Node, setting: Setting) -> Result<(Mapping, Option<Node>)> {
    let options = setting.table(&["method", "dim", "dims", "name_format", "coord_ranges"])?;
    let methods =
        [("rename", Method::Rename), ("stack", Method::Stack), ("stack_variables_by_var_name", Method::Features)];
    let made = |dims, is_stack| Mapping { name: name.clone(), dims, is_stack };
    match options.require("method")?.choice(&methods)? {
        Method::Rename => Ok((made(vec![options.require("dim")?.text()?.to_owned()], false), None)),
        Method::Stack => match names(options.require("dims")?)? {
            none if none.is_empty() => Err(setting.error("`stack` needs some `dims`")),
            dims => Ok((made(dims, true), None)),
        },
        Method::Features => {
            let dims = options.read("dims", names)?.unwrap_or_default();
            let template = options.require("name_format")?;
            if dims.len() > 1 {
                return Err(setting
                    .error("`stack_variables_by_var_name` takes at most one of `dims`")
                    .with_remedy("keep the level's"));
            }
            let wanted: Vec<String> = ["var_name".to_owned()].into_iter().chain(dims.clone()).collect();
            let is_right = |found: &Vec<String>| {
                found.iter().all(|name| wanted.contains(name)) && wanted.iter().all(|name| found.contains(name))
            };
            let braced: Vec<String> = wanted.iter().map(|name| format!("{{{name}}}")).collect();
            name_format::fields(template.text()?)
                .filter(is_right)
                .ok_or_else(|| template.must_be(format!("text with {} and no other field", quoted_list(&braced))))?;
            Ok((made(dims, true), Some(template.node.clone())))
        }
    }
}

impl Input {
    pub(super) fn check_against(&mut self, targets: &[(Node, Vec<String>)]) -> Result<()> {
        let name = text(&self.name);
        let target = text(&self.target);
        let Some((_, dims)) = targets.iter().find(|(own, _)| text(own) == target) else {
            let known = targets.iter().map(|(own, _)| text(own));
            return Err(self
                .target
                .error(format!("`{target}` is not in `output.variables`"))
                .suggesting(target, known));
        };
        let renamed =
            self.mappings.iter().filter(|own| !own.is_stack && !dims.iter().any(|dim| dim == text(&own.name)));
        self.spare_dims.extend(renamed.flat_map(|mapping| mapping.dims.clone()));
        let is_mapped = |dim: &&String| {
            **dim == self.feature_dim || self.mappings.iter().any(|mapping| text(&mapping.name) == *dim)
        };
        match dims.iter().find(|dim| !is_mapped(dim)) {
            Some(dim) => Err(self
                .name
                .error(format!("`{target}` has the dimension `{dim}`, but input `{name}` does not map it"))
                .with_remedy("add it to `dim_mapping`")),
            None => Ok(()),
        }
    }
}
