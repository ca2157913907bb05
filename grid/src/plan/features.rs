//! An input's variables and levels, as the features of its target.

use std::collections::BTreeMap;
use std::sync::Arc;

use shardmill_base::error::{Error, Result};

use super::labels;
use super::view::{Selection, View};
use crate::config::name_format::{self, Label};
use crate::config::{self, Levels, text};
use crate::derived::Formula;
use crate::kind::Kind;
use crate::source::{self, Context, Coordinate, Variable, Wanted, text_of};

pub(crate) struct Feature {
    pub name: String,
    pub units: String,
    pub long_name: String,
    /// Its input's place in the config.
    pub view: usize,
    pub kind: Kind,
    pub field: Field,
}

#[derive(Clone)]
pub(crate) enum Field {
    /// With its level: which of the variable's dimensions, and the index there.
    Stored(Arc<Variable>, Option<(usize, usize)>),
    Derived(Arc<Formula>),
}

impl Feature {
    /// The source's array that it is read from, unless it is derived.
    pub fn variable(&self) -> Option<&Arc<Variable>> {
        if let Field::Stored(variable, _) = &self.field { Some(variable) } else { None }
    }
}

pub(super) fn of_input(input: &config::Input, view: usize, context: Context) -> Result<(View, Vec<Feature>)> {
    let names = input.variables.iter().map(|(name, _)| text(name).to_owned());
    let source = source::open(&input.paths, &Wanted { dims: input.dims.clone(), variables: names.collect() }, context)?;
    let variables = input.variables.iter().map(|(name, _)| source.require(text(name))).collect::<Result<Vec<_>>>()?;
    let formulas = input.derived.iter().map(|derived| Formula::new(derived, &source)).collect::<Result<Vec<_>>>()?;
    let read: Vec<_> =
        variables.iter().chain(formulas.iter().flat_map(|formula| &formula.arguments)).cloned().collect();
    let mut selection = Selection::new(input, &source, &read, context.may_grow)?;
    let mut features = Vec::new();

    let mut shared: Option<BTreeMap<String, Vec<u32>>> = None;
    for (variable, (name, chosen)) in variables.iter().zip(&input.variables) {
        let mut own = chosen
            .iter()
            .map(|levels| Ok((text(&levels.coordinate).to_owned(), choose(&selection, variable, levels)?)))
            .collect::<Result<BTreeMap<_, _>>>()?;
        let kind = variable.kind().ok_or_else(|| variable.bad("it holds text, and a feature needs numbers"))?;
        let at = input.level_dim.as_ref().map(|dim| {
            let missing = || {
                name.error(format!("`{}` has no dimension `{dim}` to stack", text(name)))
                    .with_remedy("move it to an input of its own")
            };
            variable.dims.iter().position(|own| own == dim).ok_or_else(missing)
        });
        let at = at.transpose()?;
        let levels = input.level_dim.as_ref().and_then(|dim| own.remove(dim));
        let [units, long_name] = ["units", "long_name"].map(|key| {
            variable
                .attributes
                .get(key)
                .map_or(String::new(), |value| value.as_str().map_or(value.to_string(), str::to_owned))
        });
        for (name, level) in named(&selection, &variable.name, levels)? {
            features.push(Feature {
                name,
                units: units.clone(),
                long_name: long_name.clone(),
                view,
                kind,
                field: Field::Stored(variable.clone(), at.zip(level)),
            });
        }
        if *shared.get_or_insert_with(|| own.clone()) != own {
            return Err(name
                .error("variables of one input may differ only in the levels that are stacked with them")
                .with_remedy("select the same of every other dimension"));
        }
    }
    selection.indices.extend(shared.unwrap_or_default());
    for (formula, derived) in formulas.into_iter().map(Arc::new).zip(&input.derived) {
        if formula
            .arguments
            .iter()
            .any(|argument| argument.dims.iter().any(|dim| input.level_dim.as_ref() == Some(dim)))
        {
            return Err(derived
                .name
                .error("its arguments may not have the dimension that is stacked with the variables"));
        }
        let units = derived.units.as_ref().unwrap_or(&formula.units);
        let long_name = derived.long_name.as_ref().unwrap_or(&formula.long_name);
        for (name, _) in named(&selection, text(&derived.name), None)? {
            features.push(Feature {
                name,
                units: units.clone(),
                long_name: long_name.clone(),
                view,
                kind: Kind::F64,
                field: Field::Derived(formula.clone()),
            });
        }
    }
    Ok((selection.into_view(&variables)?, features))
}

/// The indices that a variable selects of one of its dimensions.
fn choose(selection: &Selection, variable: &Variable, levels: &Levels) -> Result<Vec<u32>> {
    let name = text(&levels.coordinate);
    let all = selection.labels(&levels.coordinate)?;
    let own_units = text_of(&all.attributes, "units");
    let allowed = &selection.indices[name];
    if let Some(units) = levels.units.as_ref().filter(|units| !own_units.is_empty() && text(units) != own_units) {
        return Err(Error::input(
            units
                .error(format!("`units` is `{}`, but those of `{name}` are `{own_units}`", text(units)))
                .with_remedy("give its levels in those"),
        ));
    }
    let values = all.values.take(allowed.iter().map(|&index| index as usize));
    let allowed_labels = Coordinate { attributes: all.attributes.clone(), ..Coordinate::along(name, values) };
    let places = match &levels.range {
        Some(bounds) => labels::range(&allowed_labels, bounds, selection.may_grow),
        None => levels
            .values
            .iter()
            .map(|level| labels::find(&allowed_labels.values, level, name))
            .collect::<Result<Vec<_>>>(),
    };
    Ok(places.map_err(|error| error.within(&variable.place))?.into_iter().map(|place| allowed[place]).collect())
}

/// A name for each of a variable's levels, with its index. With none chosen, it has all.
fn named(selection: &Selection, variable: &str, levels: Option<Vec<u32>>) -> Result<Vec<(String, Option<usize>)>> {
    let template = &selection.input.name_format;
    let dim = selection.input.level_dim.as_ref();
    let name = |level: Option<Label>| {
        let label = |field: &str| match &level {
            Some(level) if field != "var_name" => level.clone(),
            _ => Label::Text(variable.to_owned()),
        };
        name_format::format(text(template), label).ok_or_else(|| {
            template
                .error("a format in `name_format` does not suit its value")
                .with_remedy("use one such as `:04d`, `:.1f` or `:g`")
        })
    };
    let Some(dim) = dim else { return Ok(vec![(name(None)?, None)]) };
    let levels = levels.unwrap_or_else(|| selection.indices[dim].clone());
    let labels = selection.labels_of(dim, levels.iter().max().map_or(0, |&last| last as usize + 1));
    levels
        .into_iter()
        .map(|level| Ok((name(Some(labels.values.label(level as usize)))?, Some(level as usize))))
        .collect()
}
