//! Charts, as inline SVG.

use maud::{Markup, html};

/// A label and a value that is not negative.
pub(super) type Bar = (String, f64);

const VIEW: &str = "0 0 460 200";

const LONGEST_LABEL: usize = 16;

fn shortened(label: &str) -> String {
    label.chars().take(LONGEST_LABEL).chain(label.chars().nth(LONGEST_LABEL).map(|_| '…')).collect()
}

fn largest(bars: &[Bar]) -> f64 {
    bars.iter().map(|(_, value)| *value).fold(f64::MIN_POSITIVE, f64::max)
}

/// Bars side by side, in the order given.
pub(super) fn upright(title: &str, bars: &[Bar], show: impl Fn(f64) -> String) -> Markup {
    const LEFT: f64 = 84.0;
    const BOTTOM: f64 = 175.0;
    const HEIGHT: f64 = 160.0;
    let top = largest(bars);
    let step = (370.0 / bars.len().max(1) as f64).min(60.0);
    let labelled = bars.len().div_ceil(8).max(1);
    html! {
        figure { figcaption { (title) } svg viewBox=(VIEW) role="img" aria-label=(title) {
            @for share in [0.0, 0.5, 1.0] {
                @let y = BOTTOM - HEIGHT * share;
                line x1=(LEFT) x2="454" y1=(y) y2=(y) {}
                text x=(LEFT - 6.0) y=(y + 4.0) text-anchor="end" { (show(top * share)) }
            }
            @for (index, (label, value)) in bars.iter().enumerate() {
                @let (x, height) = (LEFT + step * index as f64, HEIGHT * (value / top));
                rect x=(x + 0.1 * step) y=(BOTTOM - height) width=(0.8 * step) height=(height) {
                    title { (label) ": " (show(*value)) }
                }
                @if index % labelled == 0 { text x=(x + 0.5 * step) y="192" text-anchor="middle" { (label) } }
            }
        } }
    }
}

/// The largest bars, one below another.
pub(super) fn across(title: &str, mut bars: Vec<Bar>, show: impl Fn(f64) -> String) -> Markup {
    bars.sort_by(|a, b| b.1.total_cmp(&a.1));
    bars.truncate(10);
    let top = largest(&bars);
    html! {
        figure { figcaption { (title) } svg viewBox=(VIEW) role="img" aria-label=(title) {
            @for (index, (label, value)) in bars.iter().enumerate() {
                @let (y, width) = (6 + 19 * index, 240.0 * (value / top));
                text x="124" y=(y + 11) text-anchor="end" { (shortened(label)) }
                rect x="130" y=(y) width=(width) height="14" { title { (label) } }
                text x=(136.0 + width) y=(y + 11) { (show(*value)) }
            }
        } }
    }
}

/// A cell for each version in each of the rows with the largest values. The larger its value, the darker it is.
pub(super) fn shaded(
    title: &str,
    versions: &[u64],
    mut rows: Vec<(String, Vec<f64>)>,
    show: impl Fn(f64) -> String,
) -> Markup {
    let peak = |values: &[f64]| values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    rows.sort_by(|a, b| peak(&b.1).total_cmp(&peak(&a.1)));
    rows.truncate(10);
    let top = rows.first().map_or(1.0, |(_, values)| peak(values));
    let step = (260.0 / versions.len().max(1) as f64).min(40.0);
    let labelled = versions.len().div_ceil(6).max(1);
    html! {
        figure { figcaption { (title) } svg viewBox=(VIEW) role="img" aria-label=(title) {
            @for (row, (label, values)) in rows.iter().enumerate() {
                @let y = 4 + 17 * row;
                text x="124" y=(y + 11) text-anchor="end" { (shortened(label)) }
                @for (index, value) in values.iter().enumerate().filter(|(_, value)| **value > 0.0) {
                    rect x=(130.0 + step * index as f64) y=(y) width=(step) height="15" fill-opacity=(0.1 + 0.9 * value / top) {
                        title { (label) ", version " (versions[index]) ": " (show(*value)) }
                    }
                }
                text x="396" y=(y + 11) { (show(peak(values))) }
            }
            @for (index, version) in versions.iter().enumerate().step_by(labelled) {
                text x=(130.0 + step * (index as f64 + 0.5)) y="192" text-anchor="middle" { (version) }
            }
        } }
    }
}
