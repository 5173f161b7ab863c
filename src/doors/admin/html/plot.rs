//! A small plot of rows over versions.

use maud::{Markup, html};

use super::count;

const WIDTH: f64 = 540.0;
const TOP: f64 = 10.0;
const BASELINE: f64 = 92.0;
const MARGIN: f64 = 6.0;
const DIGIT_WIDTH: f64 = 7.0;

/// `points` are labels with their rows, oldest first. Fewer than two make no plot.
pub(in crate::doors::admin) fn plot(points: &[(String, u64)]) -> Markup {
    let [(first, _), .., (last, _)] = points else { return html! {} };
    let most = points.iter().map(|(_, rows)| *rows).max().unwrap_or(0).max(1);
    let (left, right) = (count(most).len() as f64 * DIGIT_WIDTH + 2.0 * MARGIN, WIDTH - MARGIN);
    let place = |(n, (_, rows)): (usize, &(String, u64))| {
        let x = left + (right - left) * n as f64 / (points.len() - 1) as f64;
        (x.round(), (BASELINE - (BASELINE - TOP) * *rows as f64 / most as f64).round())
    };
    let places: Vec<_> = points.iter().enumerate().map(place).collect();
    let line: String = places.iter().map(|(x, y)| format!("{x},{y} ")).collect();
    html! {
        div.card {
            svg.plot viewBox={ "0 0 " (WIDTH) " 112" } role="img" aria-label="Rows over versions" {
                @for (y, rows) in [(TOP, most), (BASELINE, 0)] {
                    line x1=(left) x2=(right) y1=(y) y2=(y) {}
                    text x=(left - MARGIN) y=(y + 4.0) text-anchor="end" { (count(rows)) }
                }
                polygon points={ (line) (right) "," (BASELINE) " " (left) "," (BASELINE) } {}
                polyline points=(line) {}
                @for ((x, y), (label, rows)) in places.iter().zip(points) {
                    circle cx=(x) cy=(y) r="3" { title { (label) ": " (count(*rows)) " rows" } }
                }
                text x=(left) y="109" { (first) }
                text x=(right) y="109" text-anchor="end" { (last) }
            }
        }
    }
}
