//! Text for terminals.

use crate::engine::views::Amounts;
pub use crate::model::printable;
use crate::model::{Amount, Resource};

const BAR_WIDTH: usize = 10;

/// Columns as kubectl lays them out. The first row is the heading.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    /// One very long name must not pad every other row.
    const WIDEST: usize = 80;
    let clean = |row: Vec<String>| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>();
    let rows: Vec<_> = rows.into_iter().map(clean).collect();
    let width = |column: usize| {
        let widths = rows.iter().filter_map(|row| Some(row.get(column)?.chars().count()));
        widths.filter(|width| *width <= WIDEST).max().unwrap_or_default()
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}   "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn heading(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// For reading: `4.25`, `1.4Gi`. Only memory is rounded.
pub fn rounded(resource: &Resource, amount: Amount) -> String {
    let (size, unit) = match resource {
        Resource::Cpu if amount % 100 != 0 && amount < 1000 => (1, "m"),
        Resource::Cpu => return (amount as f64 / 1000.0).to_string(),
        Resource::Memory => [(1 << 40, "Ti"), (1 << 30, "Gi"), (1 << 20, "Mi")]
            .into_iter()
            .find(|(size, _)| amount >= *size)
            .unwrap_or((1, "")),
        _ => return resource.show(amount),
    };
    format!("{}{unit}", (amount as f64 / size as f64 * 10.0).round() / 10.0)
}

/// `2 cpu, 1.4Gi`, and any extended resources. Of a limit, everything that it bounds.
pub fn brief(amounts: &Amounts, is_limit: bool) -> String {
    brief_with(amounts, |_| is_limit)
}

/// Pods and storage are shown only where they are limited.
pub fn brief_with(amounts: &Amounts, is_limited: impl Fn(&Resource) -> bool) -> String {
    let shown = amounts.iter().filter_map(|(resource, amount)| match resource {
        Resource::Pods | Resource::EphemeralStorage if !is_limited(resource) => None,
        Resource::Memory if amount > 0 => Some(rounded(resource, amount)),
        _ => Some(format!("{} {resource}", rounded(resource, amount))),
    });
    or_dash(Some(shown.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty()))
}

/// `████░░░░░░ 40%`.
pub fn bar(share: f64) -> String {
    let filled = ((share * BAR_WIDTH as f64).round() as usize).min(BAR_WIDTH);
    format!("{}{} {:3.0}%", "█".repeat(filled), "░".repeat(BAR_WIDTH - filled), share * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_act_on_the_terminal_or_add_a_row() {
        let shown =
            table([heading(&["NAME", "AGE"]), heading(&["a\x1b[2J\n\u{9b}\u{202e}é", "1s"])]);
        assert_eq!(shown.lines().nth(1).unwrap(), r"a\u001b[2J\u000a\u009b\u202eé   1s");
    }

    #[test]
    fn small_amounts_are_not_rounded_to_nothing() {
        assert_eq!(
            [10, 500, 2000, 4250].map(|it| rounded(&Resource::Cpu, it)),
            ["10m", "0.5", "2", "4.25"]
        );
        assert_eq!(rounded(&Resource::Memory, 1408 << 20), "1.4Gi");
    }
}
