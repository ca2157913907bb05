//! Input files that are to be opened, in a form that another process can be given.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use shardmill_base::error::Result;

use crate::options::Options;
use crate::pipeline::Pipeline;
use crate::source::{Found, Hints, InputFile, ReadOptions, Survey};

#[derive(Serialize, Deserialize)]
pub(crate) struct Opening {
    /// Each with the number of its input.
    pub files: Vec<(usize, Found)>,
    /// The columns that are expected.
    pub names: BTreeSet<String>,
    pub as_first_released: bool,
    /// The leader's, so that a file is cut alike whichever process opens it.
    pub batch_bytes: u64,
}

impl Opening {
    /// The same for the files at these places.
    pub fn of(&self, places: &[usize]) -> Self {
        let files = places.iter().map(|&place| self.files[place].clone()).collect();
        Self { files, names: self.names.clone(), ..*self }
    }

    /// In this process. The results are in the files' order.
    pub fn open(&self, pipeline: &Pipeline, options: &Options) -> Vec<Result<InputFile>> {
        let readings = self.readings(pipeline);
        let files: Vec<_> = self.files.iter().map(|(input, found)| (found, &readings[*input])).collect();
        pipeline.registry.sources.open_all(&files, self.hints(options))
    }

    /// For the leader. A file has no survey if it is bad, or if this process sees another file at its path.
    pub fn survey(&self, pipeline: &Pipeline, options: &Options) -> Vec<Option<Survey>> {
        let is_the_same = |file: &InputFile| file.found.check_unchanged().is_ok();
        self.open(pipeline, options).into_iter().map(|file| file.ok().filter(is_the_same)?.survey()).collect()
    }

    /// Opens the file at `place` without reading it again.
    pub fn open_surveyed(
        &self,
        place: usize,
        survey: &Survey,
        pipeline: &Pipeline,
        options: &Options,
    ) -> Result<InputFile> {
        let (input, found) = &self.files[place];
        let reading = self.reading(pipeline, *input);
        pipeline.registry.sources.open_surveyed(found, &reading, self.hints(options), survey)
    }

    fn readings(&self, pipeline: &Pipeline) -> Vec<ReadOptions> {
        (0..pipeline.inputs.len()).map(|input| self.reading(pipeline, input)).collect()
    }

    fn reading(&self, pipeline: &Pipeline, input: usize) -> ReadOptions {
        ReadOptions { as_first_released: self.as_first_released, ..pipeline.inputs[input].reading.clone() }
    }

    fn hints<'a>(&'a self, options: &'a Options) -> Hints<'a> {
        Hints { batch_bytes: self.batch_bytes, ..Hints::new(options, &self.names) }
    }
}
