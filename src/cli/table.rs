//! Text for terminals.

use crate::engine::views::Amounts;
use crate::model::{Amount, Resource};

const BAR_WIDTH: usize = 10;

/// Tenants choose names and messages, so nothing in one may move the cursor or reorder a line.
/// The escapes are JSON's, so this is safe on a line of JSON too.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for it in text.chars() {
        if it.is_control() || matches!(it, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown += &format!("\\u{:04x}", u32::from(it));
        } else {
            shown.push(it);
        }
    }
    shown
}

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

/// Rounded for reading: `2.5`, `1.4Gi`.
pub fn rounded(resource: &Resource, amount: Amount) -> String {
    let (size, unit) = match resource {
        Resource::Cpu if amount % 100 != 0 && amount < 1000 => (1, "m"),
        Resource::Cpu => (1000, ""),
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
    let shown = amounts.iter().filter_map(|(resource, amount)| match resource {
        Resource::Pods | Resource::EphemeralStorage if !is_limit => None,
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
        assert_eq!([10, 500, 2000].map(|it| rounded(&Resource::Cpu, it)), ["10m", "0.5", "2"]);
        assert_eq!(rounded(&Resource::Memory, 1408 << 20), "1.4Gi");
    }
}
