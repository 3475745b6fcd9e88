//! When a name in the data stands for a column.

/// True of equal names too.
#[inline]
pub(super) fn differ_only_by_case(one: &str, other: &str) -> bool {
    // Every field that no column takes comes here, so most must leave at the first test.
    one.len() == other.len()
        && (one.eq_ignore_ascii_case(other)
            || !other.is_ascii() && one.to_lowercase() == other.to_lowercase())
}

/// Whether the names have the same letters and digits, as `User ID`, `user-id` and `userId` do.
pub(crate) fn are_alike(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().flat_map(char::to_lowercase).filter(|c| c.is_alphanumeric())
    }
    one == other || letters(one).next().is_some() && letters(one).eq(letters(other))
}

/// The position of each of `columns` in a file's `header`. The closest spelling wins, and a name
/// serves one column only.
pub(super) fn positions(columns: &[&str], header: &[String]) -> Result<Vec<Option<usize>>, String> {
    let closest_first: [fn(&str, &str) -> bool; 3] =
        [|one, other| one == other, differ_only_by_case, are_alike];
    let mut positions = vec![None; columns.len()];
    for is_match in closest_first {
        for (index, column) in columns.iter().enumerate() {
            if positions[index].is_some() {
                continue;
            }
            let free = (0..header.len()).filter(|position| !positions.contains(&Some(*position)));
            match Vec::from_iter(free.filter(|&position| is_match(column, &header[position])))[..] {
                [] => {}
                [position] => positions[index] = Some(position),
                [first, second, ..] => {
                    return Err(format!(
                        "it has the column `{column}` twice, as `{}` and `{}`; rename or remove one",
                        header[first], header[second]
                    ));
                }
            }
        }
    }
    Ok(positions)
}
