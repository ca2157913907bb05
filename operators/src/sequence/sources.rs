//! The files that events have come from: their order, and the views that have them.

/// The bit for the view of the last epoch, whose sequences have been given out.
pub const BEFORE: u8 = 1;
/// The bit for the view of this epoch.
pub const AFTER: u8 = 2;
pub(super) const BOTH: u8 = BEFORE | AFTER;

/// 1 for each view that is among `views`, and else 0.
#[inline(always)]
pub(super) fn by_view(views: u8) -> [u8; 2] {
    [BEFORE, AFTER].map(|view| u8::from(views & view != 0))
}

/// The other way round.
#[inline(always)]
pub(super) fn views_where([before, after]: [bool; 2]) -> u8 {
    u8::from(before) * BEFORE + u8::from(after) * AFTER
}

/// Tables by the number of a source. One that is not listed is in neither view.
#[derive(Debug, Default)]
pub struct Sources {
    first: u64,
    views: Vec<u8>,
    places: Vec<u64>,
}

impl Sources {
    /// Each source with its views, in the order of the input.
    pub fn new(sources: &[(u64, u8)]) -> Self {
        let numbers = || sources.iter().map(|(source, _)| *source);
        let first = numbers().min().unwrap_or(0);
        let count = numbers().max().map_or(0, |last| (last - first) as usize + 1);
        let mut all = Self { first, views: vec![0; count], places: vec![0; count] };
        for (place, &(source, views)) in (0..).zip(sources) {
            all.views[(source - first) as usize] = views;
            all.places[(source - first) as usize] = place;
        }
        all
    }

    /// Sources that are numbered from 0, and have these places in the input.
    pub(super) fn with_places(places: Vec<u64>) -> Self {
        Self { first: 0, views: vec![AFTER; places.len()], places }
    }

    #[inline(always)]
    pub(super) fn views_of(&self, source: u64) -> u8 {
        self.views.get(source.wrapping_sub(self.first) as usize).copied().unwrap_or(0)
    }

    /// The unlisted ones come last. They too need an order, in which no two tie.
    pub(super) fn place_of(&self, source: u64) -> (bool, u64) {
        match self.views_of(source) {
            0 => (true, source),
            _ => (false, self.places[(source - self.first) as usize]),
        }
    }
}
