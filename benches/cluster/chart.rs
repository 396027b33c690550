//! Rates as a bar chart in SVG: a row for each shape, and a column for each size of cluster.

use crate::results::Comparison;

const LABEL_WIDTH: f64 = 110.0;
const COLUMN_WIDTH: f64 = 390.0;
/// Leaves room in the column for the longest bar's number.
const LONGEST_BAR: f64 = 330.0;
const BAR_HEIGHT: f64 = 13.0;
const HEADER_HEIGHT: f64 = 64.0;
const LEGEND_STEP: f64 = 130.0;
/// In the order of the contenders. They stay distinct to colour-blind readers.
const COLOURS: [&str; 5] = ["#bbbbbb", "#0072b2", "#e69f00", "#cc79a7", "#009e73"];

pub fn draw(comparisons: &[Comparison]) -> String {
    let rated = || comparisons.iter().filter(|it| it.rates().next().is_some());
    let shapes = distinct(rated().map(|it| it.shape.as_str()));
    let sizes = distinct(rated().map(|it| it.nodes));
    let contenders = distinct(rated().flat_map(Comparison::rates).map(|(name, _)| name));
    let fastest = rated().flat_map(Comparison::rates).map(|(_, rate)| rate).fold(1.0, f64::max);

    let row_height = (contenders.len() + 1) as f64 * BAR_HEIGHT;
    let left = |column: usize| LABEL_WIDTH + column as f64 * COLUMN_WIDTH;
    let top = |row: usize| HEADER_HEIGHT + row as f64 * row_height;
    let (width, height) = (left(sizes.len()), top(shapes.len()));
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11">"#
        ),
        format!(r#"<rect width="{width}" height="{height}" fill="white"/>"#),
        text(8.0, 10.0, "Pods a second"),
    ];
    for (index, name) in contenders.iter().enumerate() {
        parts.push(bar(LABEL_WIDTH + index as f64 * LEGEND_STEP, 10.0, BAR_HEIGHT, index, name));
    }
    for (column, nodes) in sizes.iter().enumerate() {
        parts.push(text(left(column), HEADER_HEIGHT - 20.0, &format!("{nodes} nodes")));
    }
    for (row, shape) in shapes.iter().enumerate() {
        parts.push(text(8.0, top(row) + row_height / 2.0 - BAR_HEIGHT, shape));
    }
    for comparison in rated() {
        let x = left(place(&sizes, &comparison.nodes));
        for (name, rate) in comparison.rates() {
            let contender = place(&contenders, &name);
            let y = top(place(&shapes, &comparison.shape.as_str())) + contender as f64 * BAR_HEIGHT;
            parts.push(bar(x, y, LONGEST_BAR * rate / fastest, contender, &format!("{rate:.0}")));
        }
    }
    parts.join("\n") + "\n</svg>\n"
}

fn bar(x: f64, y: f64, length: f64, contender: usize, label: &str) -> String {
    let (height, colour) = (BAR_HEIGHT - 2.0, COLOURS[contender % COLOURS.len()]);
    format!(r#"<rect x="{x}" y="{y}" width="{length:.1}" height="{height}" fill="{colour}"/>"#)
        + &text(x + length + 4.0, y, label)
}

/// `y` is the top of the text.
fn text(x: f64, y: f64, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.1}" y="{}">{words}</text>"#, y + 10.0)
}

fn distinct<T: PartialEq>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for value in values {
        if !seen.contains(&value) {
            seen.push(value);
        }
    }
    seen
}

fn place<T: PartialEq>(values: &[T], wanted: &T) -> usize {
    values.iter().position(|value| value == wanted).expect("`distinct` has every value")
}
