//! A few rows of text, in aligned columns.

/// The first row is the header. Control characters are escaped, and a column of numbers is set to the right.
pub fn aligned(rows: &[Vec<String>]) -> String {
    let shown = |cell: &String| {
        String::from_iter(
            cell.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }),
        )
    };
    let rows = Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.iter().map(shown))));
    let mut lines = vec![String::new(); rows.len()];
    for column in 0..rows.first().map_or(0, Vec::len) {
        let width = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let is_number = |cell: &String| cell.chars().all(|c| c.is_ascii_digit() || c == ',');
        let are_numbers = rows[1..].iter().all(|row| is_number(&row[column]));
        for (line, row) in lines.iter_mut().zip(&rows) {
            let cell = &row[column];
            *line += &if are_numbers { format!("{cell:>width$}  ") } else { format!("{cell:width$}  ") };
        }
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}
