//! Records that have none of a table's columns, and would be read as a row of nulls.

use super::json::{self, Member, excerpt};
use super::names::{are_alike, differ_only_by_case};

/// Why `record` is not a row whose `columns` are all absent. Unless the table `needs_a_field`, that
/// takes a sign that the values are there after all.
pub(super) fn problem(record: &str, columns: &[String], needs_a_field: bool) -> Option<String> {
    let members = json::members(record).filter(|members| !members.is_empty())?;
    let cause = respelled(&members, columns).or_else(|| wrapped(&members, columns, needs_a_field));
    let cause = cause.or_else(|| {
        let names = Vec::from_iter(members.iter().map(|member| member.name.as_ref()));
        needs_a_field.then(|| format!("its fields are {}", excerpt(&names.join(", "))))
    })?;
    Some(format!("the record has none of the table's columns; {cause}"))
}

fn respelled(members: &[Member], columns: &[String]) -> Option<String> {
    members.iter().find_map(|member| {
        let column = columns.iter().find(|column| are_alike(column, &member.name))?;
        Some(format!(
            "declare `{column}` as \"{}\", which is how the record spells it",
            excerpt(&member.name)
        ))
    })
}

fn wrapped(members: &[Member], columns: &[String], needs_a_field: bool) -> Option<String> {
    let is_column = |field: &Member| columns.iter().any(|column| differ_only_by_case(column, &field.name));
    let wrapper = members.iter().find(|member| {
        let first_item = json::items(member.raw).ok().and_then(|mut items| items.next());
        // One name in common with an item of a list is too often chance.
        let object = first_item.filter(|_| needs_a_field).unwrap_or(member.raw);
        json::members(object).is_some_and(|fields| fields.iter().any(is_column))
    })?;
    Some(format!("they are inside `{}`, so declare that as a STRUCT or JSON column", excerpt(&wrapper.name)))
}
