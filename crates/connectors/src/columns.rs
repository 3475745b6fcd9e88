//! Options that name a column of their table.

use weir_plan::{Options, PlanError, Table};

/// The position of the column that an option names.
pub(crate) fn column_option(
    options: &mut Options,
    name: &'static str,
    table: &Table,
) -> Result<Option<usize>, PlanError> {
    options.take(name).map(|column| find_column(options, name, table, &column)).transpose()
}

pub(crate) fn find_column(
    options: &Options,
    option: &str,
    table: &Table,
    name: &str,
) -> Result<usize, PlanError> {
    let names = || table.columns.iter().map(|column| column.name.as_str());
    names().position(|column| column == name).ok_or_else(|| {
        options
            .error(option, format!("`{}` has no column `{name}`", table.name))
            .with_help(weir_plan::suggestion(name, names()))
    })
}

/// The position of the `TIMESTAMP` column that an option names.
pub(crate) fn time_column_option(
    options: &mut Options,
    name: &'static str,
    table: &Table,
) -> Result<Option<usize>, PlanError> {
    match column_option(options, name, table)? {
        Some(column) if table.columns[column].data_type != weir_plan::TIMESTAMP => {
            Err(options.error(name, format!("`{name}` must name a TIMESTAMP column")))
        }
        column => Ok(column),
    }
}
