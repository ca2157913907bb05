//! Shares the first pass over text files among the processes, since it reads each of them whole.

use std::cmp::Reverse;

use shardmill_base::error::{Error, Result};
use tracing::info;

use super::lead::Followers;
use crate::exec::opening::Opening;
use crate::options::Options;
use crate::pipeline::Pipeline;
use crate::source::InputFile;

/// The results are in the files' order.
pub(crate) fn open_together(
    followers: &Followers,
    opening: &Opening,
    pipeline: &Pipeline,
    options: &Options,
) -> Vec<Result<InputFile>> {
    let sources = &pipeline.registry.sources;
    let is_surveyed = |&place: &usize| {
        let (input, found) = &opening.files[place];
        sources.is_surveyed(found, &pipeline.inputs[*input].reading)
    };
    let (texts, others): (Vec<usize>, Vec<usize>) = (0..opening.files.len()).partition(is_surveyed);
    let sizes = texts.into_iter().map(|place| (place, opening.files[place].1.stamp.bytes));
    let shares = deal(sizes.collect(), followers.processes());
    let asked: Vec<usize> = (1..shares.len()).filter(|&process| !shares[process].is_empty()).collect();
    let orders = asked.iter().map(|&process| (process, opening.of(&shares[process])));
    let number = followers.order_surveys(orders);

    let mut opened: Vec<Option<Result<InputFile>>> = opening.files.iter().map(|_| None).collect();
    let open_here = |places: Vec<usize>| opening.of(&places).open(pipeline, options).into_iter().zip(places);
    for (file, place) in open_here([others, shares[0].clone()].concat()) {
        opened[place] = Some(file);
    }
    // Once the work is stopped no answer comes, and opening the rest here says why.
    for (process, surveys) in asked.iter().map_while(|_| followers.await_surveys(number, &options.stop)) {
        info!(process, files = surveys.iter().flatten().count(), "a follower has surveyed text files");
        for (&place, survey) in shares[process].iter().zip(surveys) {
            opened[place] = survey.map(|survey| opening.open_surveyed(place, &survey, pipeline, options));
        }
    }
    // A bad file is opened again here, so that its error is the one that a single process would give.
    for (file, place) in open_here((0..opened.len()).filter(|&place| opened[place].is_none()).collect()) {
        opened[place] = Some(file);
    }
    opened.into_iter().map(|file| file.unwrap_or_else(|| Err(Error::internal("a file was not opened")))).collect()
}

/// Each process's files, by their places. The largest file that is left goes to the process that has the fewest bytes.
fn deal(mut sizes: Vec<(usize, u64)>, processes: usize) -> Vec<Vec<usize>> {
    sizes.sort_by_key(|&(_, bytes)| Reverse(bytes));
    let mut shares = vec![Vec::new(); processes];
    let mut loads = vec![0; processes];
    for (place, bytes) in sizes {
        let lightest = (0..processes).min_by_key(|&process| loads[process]).unwrap_or(0);
        loads[lightest] += bytes;
        shares[lightest].push(place);
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_dealt_evenly_and_a_single_file_stays_with_the_leader() {
        assert_eq!(deal(vec![(0, 10), (1, 60), (2, 30), (3, 20)], 2), [vec![1], vec![2, 3, 0]]);
        assert_eq!(deal(vec![(7, 10)], 3), [vec![7], vec![], vec![]]);
    }
}
