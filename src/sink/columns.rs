//! The columns of the output, and what they are to a model.

use arrow_schema::FieldRef;

use crate::model::state::Vocabulary;

#[derive(Clone, Debug)]
pub(crate) struct OutputColumn {
    pub field: FieldRef,
    pub tag: Option<Tag>,
    /// The user's own, which only Merlin's schema shows.
    pub more_tags: Vec<String>,
    pub ids: Option<Ids>,
    /// The statistic of the lengths of its lists.
    pub lengths: Option<usize>,
}

impl OutputColumn {
    /// For a column of ids, how many rows its embedding table needs, and its vocabulary if it has one.
    pub(super) fn domain<'a>(&self, vocabularies: &'a [Vocabulary]) -> Option<(u64, Option<&'a Vocabulary>)> {
        Some(match self.ids? {
            Ids::Vocabulary(index) => (vocabularies[index].cardinality, Some(&vocabularies[index])),
            Ids::Buckets(count) => (count.into(), None),
        })
    }
}

/// What a column's ids stand for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ids {
    /// The values of the vocabulary at this index.
    Vocabulary(usize),
    Buckets(u32),
}

/// What a column is to a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    Label,
    Categorical,
    Continuous,
}

impl Tag {
    /// Merlin's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Label => "target",
            Self::Categorical => "categorical",
            Self::Continuous => "continuous",
        }
    }
}
