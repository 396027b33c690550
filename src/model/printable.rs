//! Tenants' text on a terminal.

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
