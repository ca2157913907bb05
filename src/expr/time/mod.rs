//! Dates, times, zones and intervals, as functions of single values.

pub(super) mod calendar;
pub(super) mod format;
pub(super) mod interval;
pub(super) mod iso;
pub(super) mod zone;
