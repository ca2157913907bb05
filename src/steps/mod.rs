//! The steps of a pipeline. Each reads its own options, and compiles to nodes of a [`Program`].

mod builder;
mod categorify;
mod clip;
mod fill_missing;
mod keys;
mod log;
mod normalize;
mod numbers;
mod program;
mod select;

use std::fmt::Debug;

pub(crate) use self::builder::{Builder, Column, Role};
pub(crate) use self::keys::{KeyType, to_keys};
pub(crate) use self::numbers::moments_of;
pub(crate) use self::program::{Action, Node, Program, Slot, VocabularyPlan, signature};
pub(crate) use self::select::Selector;
use crate::model::config::Setting;
use crate::model::error::Result;
use crate::model::text::suggestion;

/// A step with its options read, not yet checked against any columns.
pub(crate) trait Step: Debug + Send + Sync {
    fn compile(&self, builder: &mut Builder) -> Result<()>;
}

type Parser = fn(Setting) -> Result<Box<dyn Step>>;

const STEPS: &[(&str, Parser)] = &[
    ("categorify", categorify::parse),
    ("clip", clip::parse),
    ("fill_missing", fill_missing::parse),
    ("log", log::parse),
    ("normalize", normalize::parse),
];

/// Reads one item of `steps`: a step's name, over its options.
pub(crate) fn parse(item: Setting) -> Result<Box<dyn Step>> {
    let shape = || item.error("each step is one name with its options, such as `- log: {columns: price}`");
    let entries = item.entries().map_err(|_| shape())?;
    let Some(&(key, options)) = entries.first() else { return Err(shape()) };
    let Some((_, parse)) = STEPS.iter().find(|(name, _)| *name == options.key) else {
        let hint = suggestion(options.key, STEPS.iter().map(|(name, _)| *name));
        return Err(key.error(format!("unknown step `{}`{hint}", options.key)));
    };
    match entries.get(1) {
        Some((key, extra)) => Err(key.error(format!(
            "`{}` stands beside `{}`; indent it further if it is an option, or start a new step with `-`",
            extra.key, options.key
        ))),
        None => parse(options),
    }
}
