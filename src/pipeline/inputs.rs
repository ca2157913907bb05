//! `inputs` and `fit`.

use crate::model::config::{Node, Setting};
use crate::model::error::Result;
use crate::model::text::suggestion;
use crate::source::Window;

/// Names in the output folder that a split's folder cannot take.
const RESERVED: [&str; 3] = ["categories", "manifest.json", "stats.json"];

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub split: String,
    pub fit: bool,
    /// Files, folders and globs, as written.
    pub paths: Vec<String>,
    pub window: Option<Window>,
    pub ready: Option<String>,
    pub on_missing: OnMissing,
    /// The default depends on the command.
    pub on_bad_file: Option<OnBadFile>,
    pub origin: Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnMissing {
    Retract,
    Keep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnBadFile {
    Fail,
    Skip,
}

pub(super) fn parse(setting: Setting, fit: Option<Setting>) -> Result<Vec<Input>> {
    let entries = setting
        .entries()
        .map_err(|_| setting.must_be("a mapping from split names to paths, such as `train: data/`"))?;
    let mut inputs = entries.into_iter().map(|(key, input)| parse_input(key, input)).collect::<Result<Vec<_>>>()?;
    if inputs.is_empty() {
        return Err(setting.error("`inputs` is empty; add a split, such as `train: data/`"));
    }
    let fitted = match fit {
        Some(fit) if fit.items().is_empty() => return Err(fit.error("`fit` is empty; name a split, or leave it out")),
        Some(fit) => {
            fit.items().into_iter().map(|item| find_split(item.text()?, item.node, &inputs)).collect::<Result<_>>()?
        }
        None => inputs
            .iter()
            .position(|input| input.split == "train")
            .map_or((0..inputs.len()).collect(), |train| vec![train]),
    };
    fitted.into_iter().for_each(|index| inputs[index].fit = true);
    Ok(inputs)
}

pub(super) fn find_split(name: &str, at: &Node, inputs: &[Input]) -> Result<usize> {
    let hint = || suggestion(name, inputs.iter().map(|input| input.split.as_str()));
    inputs
        .iter()
        .position(|input| input.split == name)
        .ok_or_else(|| at.error(format!("there is no split `{name}`{}", hint())))
}

fn check_split_name(name: &str, at: &Node) -> Result<()> {
    let allowed = |character: char| character.is_alphanumeric() || "_-.".contains(character);
    if RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(name)) {
        return Err(at.error(format!("a split cannot be called `{name}`, which the output folder uses; rename it")));
    }
    if !name.starts_with(char::is_alphanumeric) || !name.chars().all(allowed) || name.len() > 128 {
        return Err(at.error(format!(
            "`{name}` cannot name a split, since it names a folder; start with a letter or a digit, and go on with up to \
             127 of those, `_`, `-` or `.`"
        )));
    }
    Ok(())
}

fn parse_input(key: &Node, setting: Setting) -> Result<Input> {
    check_split_name(setting.key, key)?;
    let mut input = Input {
        split: setting.key.to_owned(),
        fit: false,
        paths: Vec::new(),
        window: None,
        ready: None,
        on_missing: OnMissing::Retract,
        on_bad_file: None,
        origin: key.clone(),
    };
    let mut paths = setting;
    if setting.is_map() {
        let options = setting.table(&["path", "format", "window", "ready", "on_missing", "on_bad_file"])?;
        paths = options.require("path")?;
        options.read("format", |format| format.choice(&[("parquet", ())]))?;
        input.window = options.read("window", Window::parse)?;
        input.ready = options.read("ready", Setting::text)?.map(str::to_owned);
        let on_missing = options.read("on_missing", |choice| {
            choice.choice(&[("retract", OnMissing::Retract), ("keep", OnMissing::Keep)])
        })?;
        input.on_missing = on_missing.unwrap_or(OnMissing::Retract);
        input.on_bad_file = options
            .read("on_bad_file", |choice| choice.choice(&[("fail", OnBadFile::Fail), ("skip", OnBadFile::Skip)]))?;
    }
    let path = |item: Setting| match item.node.text() {
        Some(text) if !text.is_empty() => Ok(text.to_owned()),
        _ => Err(item.must_be("a file, a folder, a glob, or a list of them")),
    };
    input.paths = paths.items().into_iter().map(path).collect::<Result<_>>()?;
    if input.paths.is_empty() {
        return Err(paths.error(format!("`{}` lists no path; add one", setting.key)));
    }
    Ok(input)
}
