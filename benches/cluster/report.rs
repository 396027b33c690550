//! Results as text.

#[derive(Clone, Copy)]
pub struct Figure {
    pub name: &'static str,
    pub decimals: usize,
    /// None if it does not apply or could not be measured.
    pub value: Option<f64>,
}

pub const RATE: &str = "pods/s";

pub fn figure(name: &'static str, decimals: usize, value: impl Into<Option<f64>>) -> Figure {
    Figure { name, decimals, value: value.into() }
}

impl Figure {
    fn show(&self) -> String {
        self.value.map_or("-".into(), |value| format!("{value:.*}", self.decimals))
    }
}

/// The value below which `share` of the values lie, between neighbours if need be.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let place = values.len().checked_sub(1)? as f64 * share;
    let (below, above) = (values[place.floor() as usize], values[place.ceil() as usize]);
    Some(below + (above - below) * place.fract())
}

pub fn line(figures: &[Figure]) -> String {
    let known = figures.iter().filter(|figure| figure.value.is_some());
    known.map(|figure| format!("{}: {}", figure.name, figure.show())).collect::<Vec<_>>().join("; ")
}

/// A Markdown table with a column for each contender and a row for each figure.
pub fn table(mut columns: Vec<(String, Vec<Figure>)>) -> String {
    let rate = |figures: &[Figure]| figures.iter().find(|figure| figure.name == RATE)?.value;
    let ceiling = columns.iter().find(|(name, _)| name == "ceiling").and_then(|(_, it)| rate(it));
    if let Some(ceiling) = ceiling {
        for (_, figures) in &mut columns {
            let share = rate(figures).map(|rate| 100.0 * rate / ceiling);
            figures.insert(1, figure("% of the ceiling", 0, share));
        }
    }
    let row = |label: &str, cells: Vec<String>| {
        let cells: Vec<_> = cells.iter().map(|cell| format!("{cell:>14}")).collect();
        format!("| {label:28} | {} |", cells.join(" | "))
    };
    let mut rows = vec![
        row("", columns.iter().map(|(name, _)| name.clone()).collect()),
        row("---", vec!["---:".into(); columns.len()]),
    ];
    for (index, first) in columns.iter().take(1).flat_map(|(_, figures)| figures).enumerate() {
        rows.push(row(first.name, columns.iter().map(|(_, it)| it[index].show()).collect()));
    }
    rows.join("\n")
}

pub fn medians(runs: &[Vec<Figure>]) -> Vec<Figure> {
    let median = |(index, first): (usize, &Figure)| Figure {
        value: quantile(runs.iter().filter_map(|run| run[index].value), 0.5),
        ..*first
    };
    runs[0].iter().enumerate().map(median).collect()
}
