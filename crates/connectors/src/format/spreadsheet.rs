//! Text in a CSV file that a spreadsheet may open.

/// The text in quotes, behind an apostrophe if a spreadsheet could take it for a formula.
pub fn defused_cell(text: &str) -> String {
    format!("\"{}{}\"", if is_risky(text) { "'" } else { "" }, text.replace('"', "\"\""))
}

/// The text of a cell without the apostrophe that [`defused_cell`] gave it.
pub fn without_defusing(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| is_risky(rest)).unwrap_or(text)
}

fn is_risky(text: &str) -> bool {
    text.starts_with(['\t', '\r', '\n', '\''])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
