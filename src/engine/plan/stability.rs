//! Whether a plan would give a published id another meaning.

use std::collections::{BTreeSet, HashMap};

use arrow_schema::Metadata;
use shardmill_base::config::Node;
use shardmill_base::error::Result;

use super::edits;
use super::leaks::Compiled;
use crate::model::marks;
use crate::model::state::State;
use crate::pipeline::{Pipeline, Plan};
use crate::sink::Ids;
use crate::steps::{KeyUse, NO_FORM, Retyping, SignedLimits, input_lineage};

const REBUILD: &str = "pass `--rebuild` to rank the ids afresh";

/// An error if an edit has changed what ids stand for, other than those that are `reranked`. `before` is what the last
/// commit was made with, if that was something else and can still be had.
pub(super) fn check_published_stay(
    state: &State,
    before: Option<&Compiled>,
    (pipeline, plan): (&Pipeline, &Plan),
    reranked: &BTreeSet<usize>,
) -> Result<()> {
    let refusal = |name: &str, at: &Node, change: Option<String>| {
        let change =
            change.unwrap_or("a step before it, the order of the steps or a `vocabs` file has changed".to_owned());
        let is_vocabulary = plan.program.vocabularies.iter().any(|own| own.name == name);
        let only = if is_vocabulary { format!(", or `--rebuild={name}` for only these") } else { String::new() };
        at.error(format!("the published ids of `{name}` may no longer hold, since {change}"))
            .with_column(name)
            .with_remedy(format!("undo the edit, or {REBUILD}{only}"))
    };
    let refused = |name: &str, at: &Node| {
        Err(refusal(name, at, before.and_then(|(before, _)| edits::describe(before, pipeline, name))))
    };
    let had_values: BTreeSet<&String> =
        state.schema.fields().iter().filter(|field| !marks::is_empty(field)).map(|field| field.name()).collect();
    for (_, new) in plan.program.vocabularies.iter().enumerate().filter(|(index, _)| !reranked.contains(index)) {
        let Some(old) = state.vocabulary(&new.name) else { continue };
        if old.signature != new.signature {
            return refused(&new.name, &new.origin);
        }
        let earlier = before.and_then(|(_, plan)| plan.program.vocabularies.iter().find(|own| own.name == new.name));
        if let Some((earlier, now)) = earlier.zip(new.max_size)
            && earlier.max_size.is_none_or(|max_size| now < max_size)
        {
            let was = earlier.max_size.map_or("not given".to_owned(), |max_size| format!("`{max_size}`"));
            let change = format!("`max_size` of `categorify` was {was} and is now `{now}`, which leaves less room");
            return Err(refusal(&new.name, &new.origin, Some(change)));
        }
        // `1.50` and `1.5` were one float. Only what a step has put into an empty column is known to be spelled plainly.
        let types = new.key.type_names();
        let is_respelled = old.values.iter().zip(&types).any(|(old, new)| old == "float64" && new == "string")
            && new
                .sources
                .iter()
                .any(|source| source.is_none_or(|slot| had_values.contains(plan.input.field(slot).name())));
        if old.held() > 0 && (is_respelled || new.key.retyping(&old.values) == Retyping::Impossible) {
            let name = &new.name;
            let before = old.values.join(", ");
            let now = types.join(", ");
            return Err(new
                .origin
                .error(format!(
                    "the values of `{name}` were {before}, and the inputs or a joined table now make them {now}, \
                     which would move its published ids"
                ))
                .with_remedy(format!("give them their old type again, or {REBUILD}")));
        }
    }
    let is_reranked = |name: &String| {
        let mut columns = plan.sinks.spec.columns.iter().filter(|column| column.field.name() == name);
        columns.any(|column| matches!(column.ids, Some(Ids::Vocabulary(index)) if reranked.contains(&index)))
    };
    let mut staying = plan.ids.iter().filter(|(name, _)| !is_reranked(name));
    match staying.find(|(name, (new, _))| state.ids.get(*name).is_some_and(|old| old != new)) {
        Some((name, (_, origin))) => refused(name, origin),
        None => Ok(()),
    }
}

/// What the schema's metadata must keep so that an edit of `freq_threshold` or `max_size` changes no signature. `before`
/// is the last commit's plan, if the pipeline has been edited since.
pub(super) fn signed_limits(state: &State, before: Option<&Plan>) -> Metadata {
    let mut limits = state.schema.metadata().clone();
    limits.retain(|key, _| key.starts_with(SignedLimits::KEY));
    for vocabulary in before.iter().flat_map(|plan| &plan.program.vocabularies) {
        limits.insert(format!("{}{}", SignedLimits::KEY, vocabulary.name), vocabulary.signed.to_string());
    }
    limits
}

/// An error if a column's new type would send its values to other buckets, folds or splits than `before` did.
pub(super) fn check_hashes_stay(before: &Plan, plan: &Plan, is_edited: bool) -> Result<()> {
    let is_unfilled = |own: &KeyUse| {
        let is_input = |&slot: &usize| own.lineage == input_lineage(before.input.field(slot).name());
        own.form.as_deref() == Some(NO_FORM)
            || own.source.filter(is_input).is_some_and(|slot| marks::is_empty(before.input.field(slot)))
    };
    let earlier = before.key_uses.iter().filter(|own| !is_unfilled(own));
    let forms: HashMap<_, _> = earlier.filter_map(|own| Some(((own.step, &own.lineage), own.form.as_ref()?))).collect();
    for KeyUse { step, column, lineage, form, origin, .. } in &plan.key_uses {
        // Without ids, an edit may change what a cast gives, since all rows are then written again.
        let matters = !is_edited || *step != "cast" || plan.key_uses.iter().any(|other| other.step != "cast");
        if let Some((old, new)) = forms.get(&(*step, lineage)).zip(form.as_ref())
            && *old != new
            && matters
        {
            return Err(origin
                .error(format!(
                    "`{step}` took `{column}` as {old}, and would now take it as {new}, which changes its published \
                     values, ids or splits"
                ))
                .with_remedy(format!("give the column its old type again, or {REBUILD}")));
        }
    }
    Ok(())
}

/// The names of the vocabularies and tables of groups whose stored keys are not those that their values have today.
pub(crate) fn retyped<'a>(state: &State, plan: &'a Plan) -> Vec<(&'a str, Retyping)> {
    let vocabularies = plan.program.vocabularies.iter().filter_map(|new| {
        let old = state.vocabulary(&new.name).filter(|old| old.held() > 0)?;
        Some((new.name.as_str(), new.key.retyping(&old.values)))
    });
    let tables = plan.program.tables.iter().filter_map(|new| {
        let old = state.tables.iter().find(|old| old.signature == new.signature && old.groups > 0)?;
        Some((new.name.as_str(), new.key.retyping(&old.keys)))
    });
    vocabularies.chain(tables).filter(|(_, retyping)| *retyping != Retyping::SameBytes).collect()
}
