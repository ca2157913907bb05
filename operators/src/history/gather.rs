//! Finds the keys that an epoch touches, and reads what each needs of the earlier epochs and no more.

use std::ops::RangeInclusive;

use shardmill_kernels::Keys;
use shardmill_kernels::history::{Feature, Spec};

use super::event::{EventOrder, Span, is_same_key};
use super::event_run::OpenRun;
use super::lists::{List, bytes_at, probe, scan};
use super::merge::{Merged, Sources};
use super::store::Stored;
use crate::runs::{self, Failure, SavedTotals, Tail};

/// The times that some features see from rows at these times.
pub(super) fn seen_from<'a>(features: impl IntoIterator<Item = &'a Feature>, rows: Span) -> Span {
    if rows.is_empty() {
        return rows;
    }
    let seen = |feature: &Feature| Span {
        first: feature.window.at(rows.first).start,
        last: feature.window.at(rows.last).end.saturating_sub(1),
    };
    features.into_iter().map(seen).fold(Span::default(), Span::join)
}

/// The time before which a row at this time sees every event, in each feature that has no earliest time.
pub(super) fn all_seen_before(spec: &Spec, time: i64) -> i64 {
    let unbounded = spec.features.iter().filter(|feature| !feature.window.is_bounded());
    unbounded.map(|feature| feature.window.at(time).end).min().unwrap_or(i64::MAX)
}

/// All that an epoch has to do with one key.
pub(super) struct KeyWork {
    /// Any of its lists, which stands for the key.
    pub name: List,
    /// The rows that want features, and their times.
    pub asked: Vec<List>,
    pub asked_times: Span,
    pub new_events: Vec<List>,
    /// The times of the events that come or go.
    pub changed: Span,
    pub loses_events: bool,
    pub old_events: Vec<List>,
    /// The earlier rows, and the times of those that may see a change.
    pub old_rows: Vec<List>,
    pub rechecked: Span,
    /// It has taken in no event if it is of no use to this epoch.
    pub tail: SavedTotals,
}

impl KeyWork {
    fn new(name: &List) -> Self {
        Self {
            name: name.clone(),
            asked: Vec::new(),
            asked_times: Span::default(),
            new_events: Vec::new(),
            changed: Span::default(),
            loses_events: false,
            old_events: Vec::new(),
            old_rows: Vec::new(),
            rechecked: Span::default(),
            tail: SavedTotals::default(),
        }
    }

    /// The times of the old events that its rows' windows need, and of those that its tail lacks.
    fn wanted(&self, spec: &Spec) -> [Span; 2] {
        let bounded = spec.features.iter().filter(|feature| feature.window.is_bounded());
        let windows = seen_from(bounded, self.asked_times).join(seen_from(&spec.features, self.rechecked));
        let mut after_tail = self.tail.latest.map_or(Span::default(), |last| Span { first: self.tail.until, last });
        if self.changed.is_empty() {
            after_tail.last = after_tail.last.min(seen_from(&spec.features, self.asked_times).last);
        }
        [windows, after_tail]
    }
}

#[derive(Clone, Copy)]
enum Role {
    Asked,
    New,
    /// An old run that has events of a removed source.
    Losing,
}

pub(super) struct Gatherer {
    pub stored: Stored,
    /// The runs whose every key has work.
    driving: Vec<(Role, OpenRun)>,
}

impl Gatherer {
    pub fn new(stored: Stored, asked: Vec<OpenRun>, new_events: Vec<OpenRun>) -> Self {
        let is_losing = |run: &&OpenRun| run.about.sources.keys().any(|source| stored.removed.contains(source));
        let mut driving: Vec<_> = asked.into_iter().map(|run| (Role::Asked, run)).collect();
        driving.extend(new_events.into_iter().map(|run| (Role::New, run)));
        driving.extend(stored.events.iter().filter(is_losing).map(|run| (Role::Losing, run.clone())));
        Self { stored, driving }
    }

    /// Into how many ranges these hashes have to be cut, so that [`keys_at`](Self::keys_at) takes about so many bytes.
    pub fn ranges_for(&self, hashes: &RangeInclusive<u32>, bytes: u64) -> u64 {
        let events: u64 = self.driving.iter().map(|(_, run)| run.about.events()).sum();
        let records: u64 = self.driving.iter().map(|(_, run)| bytes_at(&run.about.run, hashes)).sum();
        let tails: u64 = self.stored.tails.iter().map(|run| bytes_at(run, hashes)).sum();
        // A key with one event takes several times its record, once it has its work.
        (4 * records).div_ceil(bytes).max(tails.div_ceil(bytes).min(events))
    }

    /// The keys at some hashes that have work, in order, with their tails.
    pub fn keys_at(&self, spec: &Spec, hashes: &RangeInclusive<u32>) -> Result<Vec<KeyWork>, Failure> {
        let mut lists = Vec::new();
        for (role, run) in &self.driving {
            lists.extend(scan(run, hashes)?.into_iter().map(|list| (*role, list)));
        }
        lists.sort_by_key(|(_, list)| list.hash);
        let mut keys = Vec::new();
        for alike in lists.chunk_by_mut(|(_, own), (_, other)| own.hash == other.hash) {
            if alike.iter().any(|(_, list)| !is_same_key(list.key(), alike[0].1.key())) {
                alike.sort_by(|(_, own), (_, other)| own.key().cmp(other.key()));
            }
            for own in alike.chunk_by(|(_, own), (_, other)| is_same_key(own.key(), other.key())) {
                let work = self.work_of(own)?;
                if !work.asked.is_empty() || !work.changed.is_empty() {
                    keys.push(work);
                }
            }
        }
        if !self.stored.tails.is_empty() {
            self.add_tails(spec, &mut keys)?;
        }
        Ok(keys)
    }

    fn work_of(&self, lists: &[(Role, List)]) -> Result<KeyWork, Failure> {
        let mut work = KeyWork::new(&lists[0].1);
        for (role, list) in lists {
            match role {
                Role::Asked => {
                    work.asked_times = work.asked_times.join(list.times());
                    work.asked.push(list.clone());
                }
                Role::New => {
                    work.changed = work.changed.join(list.times());
                    work.new_events.push(list.clone());
                }
                Role::Losing => {
                    let removed = Sources::Only(self.stored.removed.clone());
                    let times = Merged::new([list], Span::ALL, removed, &EventOrder::of_rows())?.times(|_| true)?;
                    work.changed = work.changed.join(times);
                    work.loses_events |= !times.is_empty();
                }
            }
        }
        Ok(work)
    }

    fn add_tails(&self, spec: &Spec, keys: &mut [KeyWork]) -> Result<(), Failure> {
        let names: Keys = keys.iter().map(|work| Some(work.name.key())).collect();
        let tails = runs::probe::<Tail>(&*self.stored.tail_files, &self.stored.tails, &names)?;
        for (work, Tail(tail)) in keys.iter_mut().zip(tails) {
            let Some(tail) = tail else { continue };
            let is_too_late = !work.asked.is_empty() && tail.until > all_seen_before(spec, work.asked_times.first);
            work.tail = if is_too_late || work.loses_events || tail.until > work.changed.first {
                SavedTotals { latest: tail.latest, ..SavedTotals::default() }
            } else {
                tail
            };
        }
        Ok(())
    }

    /// At the most, about how many bytes [`add_old`](Self::add_old) reads for these keys.
    pub fn old_bytes(&self, spec: &Spec, keys: &[KeyWork], hashes: &RangeInclusive<u32>) -> u64 {
        let rows = self.rows_reached(spec, keys);
        let rechecked = rows.iter().map(|run| run.about.times).fold(Span::default(), Span::join);
        let wanted =
            keys.iter().flat_map(|work| work.wanted(spec)).fold(seen_from(&spec.features, rechecked), Span::join);
        let events = self.stored.events.iter().filter(|run| run.about.times.overlaps(wanted));
        events.chain(rows).map(|run| bytes_at(&run.about.run, hashes)).sum()
    }

    fn rows_reached(&self, spec: &Spec, keys: &[KeyWork]) -> Vec<&OpenRun> {
        let changed = keys.iter().map(|work| work.changed).fold(Span::default(), Span::join);
        self.stored.rows.iter().filter(|run| seen_from(&spec.features, run.about.times).overlaps(changed)).collect()
    }

    /// Gives keys their earlier rows and events.
    pub fn add_old(&self, spec: &Spec, keys: &mut [KeyWork]) -> Result<(), Failure> {
        for run in self.rows_reached(spec, keys) {
            let seen = seen_from(&spec.features, run.about.times);
            let reached: Vec<usize> = (0..keys.len()).filter(|&index| seen.overlaps(keys[index].changed)).collect();
            hand_out(run, keys, &reached, |work| &mut work.old_rows)?;
        }
        for work in keys.iter_mut().filter(|work| !work.old_rows.is_empty()) {
            let rows = Merged::new(&work.old_rows, Span::ALL, Sources::All, &EventOrder::of_rows())?;
            work.rechecked = rows.times(|time| seen_from(&spec.features, Span::at(time)).overlaps(work.changed))?;
        }
        let wanted: Vec<[Span; 2]> = keys.iter().map(|work| work.wanted(spec)).collect();
        let all_wanted = wanted.iter().flatten().copied().fold(Span::default(), Span::join);
        for run in self.stored.events.iter().filter(|run| run.about.times.overlaps(all_wanted)) {
            let wants = |index: &usize| wanted[*index].iter().any(|times| times.overlaps(run.about.times));
            let wanting: Vec<usize> = (0..keys.len()).filter(wants).collect();
            hand_out(run, keys, &wanting, |work| &mut work.old_events)?;
        }
        Ok(())
    }
}

/// Gives each of the `chosen` keys its list in a run, if it has one.
fn hand_out(
    run: &OpenRun,
    keys: &mut [KeyWork],
    mut chosen: &[usize],
    lists_of: fn(&mut KeyWork) -> &mut Vec<List>,
) -> Result<(), Failure> {
    let hashes: Vec<u32> = chosen.iter().map(|&index| keys[index].name.hash).collect();
    for list in probe(run, &hashes)? {
        chosen = &chosen[chosen.iter().take_while(|&&index| keys[index].name.hash < list.hash).count()..];
        let mut alike = chosen.iter().take_while(|&&index| keys[index].name.hash == list.hash);
        if let Some(&index) = alike.find(|&&index| is_same_key(keys[index].name.key(), list.key())) {
            lists_of(&mut keys[index]).push(list);
        }
    }
    Ok(())
}
