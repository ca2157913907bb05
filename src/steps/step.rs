//! What a step is to the pipeline.

use std::fmt::Debug;
use std::sync::Arc;

use shardmill_base::config::{Node, Setting, Value};
use shardmill_base::error::{Result, catch_panic};
use shardmill_base::shape::Key;
use shardmill_base::signature::signature;

use super::builder::{Builder, CurrentStep};
use super::needs::Needs;
use crate::model::state::StepVersion;

/// A step of a pipeline, with its options read. [`Registry::step`](crate::Registry::step) gives it a name.
///
/// ```
/// use std::sync::Arc;
///
/// use shardmill::arrow_array::{cast::AsArray, types::Float64Type};
/// use shardmill::arrow_schema::DataType;
/// use shardmill::{Builder, Registry, Result, Selector, Step};
///
/// #[derive(Debug)]
/// struct Sqrt(Selector);
///
/// impl Step for Sqrt {
///     fn compile(&self, builder: &mut Builder) -> Result<()> {
///         for column in self.0.columns(builder.columns())? {
///             let floats = builder.cast(&column, DataType::Float64)?;
///             let roots = builder.map(&[&floats], column.name(), DataType::Float64, |inputs| {
///                 Ok(Arc::new(inputs[0].as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::sqrt)))
///             })?;
///             builder.replace(roots)?;
///         }
///         Ok(())
///     }
/// }
///
/// let registry = Registry::default().step("sqrt", |options| {
///     Ok(Box::new(Sqrt(Selector::parse(options.table(&["columns"])?.require("columns")?)?)))
/// });
/// let text = "{inputs: {train: data}, steps: [{sqrt: {columns: price}}], output: {path: out}}";
/// let pipeline = shardmill::Pipeline::parse_with(text, ".", &registry)?;
/// # Ok::<(), shardmill::Error>(())
/// ```
pub trait Step: Debug + Send + Sync {
    /// Says how its results come from the columns so far. It is called often, in every process, and must always say
    /// the same of the same columns.
    fn compile(&self, builder: &mut Builder) -> Result<()>;

    /// The columns and the tables that it reads.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// Raise it when the step's code gives other values. That counts as an edit of the pipeline.
    fn version(&self) -> u32 {
        0
    }
}

type ParseStep = dyn Fn(Setting) -> Result<Box<dyn Step>> + Send + Sync;

/// A step as the registry has it.
#[derive(Clone)]
pub(crate) struct RegisteredStep {
    pub name: &'static str,
    pub parse: Arc<ParseStep>,
    pub is_custom: bool,
    /// What the schema says of a built-in one.
    pub options: Option<Key>,
}

/// A step as a pipeline file has it.
#[derive(Debug)]
pub(crate) struct NamedStep {
    pub name: &'static str,
    pub step: Box<dyn Step>,
    pub needs: Needs,
    /// The step's own, or for a stored pipeline, the one that it was run with.
    pub version: StepVersion,
    pub options: Node,
}

impl NamedStep {
    pub fn parse(registered: &RegisteredStep, options: Setting) -> Result<Self> {
        let &RegisteredStep { name, is_custom, .. } = registered;
        guarded(name, options.node, || {
            let step = (registered.parse)(options)?;
            let version = StepVersion { is_custom, number: step.version() };
            Ok(Self { name, needs: step.needs(), version, step, options: options.node.clone() })
        })
        .map_err(|error| error.with_step(name))
    }

    /// Compiles the step, and sees to it that an error names it.
    pub fn compile(&self, builder: &mut Builder) -> Result<()> {
        builder.begin(CurrentStep::new(self.name, self.options.clone(), self.signature()));
        let compiled = guarded(self.name, &self.options, || self.step.compile(builder));
        self.check_nothing_is_fitted_on_sequences(builder).and(compiled).map_err(|error| error.in_step(self.name))
    }

    /// A sequence's row changes with each new event, and what is fitted can only be taken back by whole files.
    fn check_nothing_is_fitted_on_sequences(&self, builder: &Builder) -> Result<()> {
        let program = builder.program();
        if program.sequence_node().is_none_or(|(_, node)| node.stage > program.fitting_stages()) {
            return Ok(());
        }
        let problem = format!("`{}` is fitted to the data, and no such step may come after `sequence`", self.name);
        Err(self.options.error(problem).with_remedy("move it before `sequence`, where it sees the events"))
    }

    /// It leaves out a `columns` that holds only names, so that naming one more column is no edit of the others.
    fn signature(&self) -> String {
        let mut options = self.options.clone();
        if let Value::Map(entries) = &mut options.value {
            entries.retain(|(key, value)| {
                let is_selection = key.text() == Some("columns") && is_names(value);
                !is_selection && !matches!(value.value, Value::Null)
            });
            entries.sort_by(|(a, _), (b, _)| a.text().cmp(&b.text()));
        }
        signature([self.version.number.to_string(), signature_of(&options)])
    }
}

/// Calls a step's code. A panic, and an error that names no file, become a mistake at the step's `options`.
fn guarded<T>(name: &str, options: &Node, call: impl FnOnce() -> Result<T>) -> Result<T> {
    match catch_panic(call) {
        Ok(Err(error)) if error.file().is_none() => Err(options.locate(error).in_step(name)),
        Ok(outcome) => outcome,
        Err(panic) => Err(options
            .error(format!("the step `{name}` panicked: {panic}"))
            .with_step(name)
            .with_remedy("mend its code")),
    }
}

/// Whether it is one name, or a flat list of names. Anything deeper may hold settings.
fn is_names(node: &Node) -> bool {
    match &node.value {
        Value::List(items) => items.iter().all(|item| item.text().is_some()),
        _ => node.text().is_some(),
    }
}

/// Comments, spaces and the style of YAML do not count.
fn signature_of(node: &Node) -> String {
    let parts = match &node.value {
        Value::Null => vec!["map".to_owned()],
        Value::Scalar { text, .. } => vec!["scalar".to_owned(), text.clone()],
        Value::List(items) => ["list".to_owned()].into_iter().chain(items.iter().map(signature_of)).collect(),
        Value::Map(entries) => {
            let entries = entries.iter().flat_map(|(key, value)| [signature_of(key), signature_of(value)]);
            ["map".to_owned()].into_iter().chain(entries).collect()
        }
    };
    signature(parts)
}
