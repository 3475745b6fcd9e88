//! Small tables of Weir's own design, which are read whole. One bad record fails the reading.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, TimestampNanosecondType};
use weir_engine::{Admission, Fault, Origin, Source};
use weir_plan::{Column, Place, Table};

use crate::format::Format;

pub struct SmallRow<'a> {
    table: &'a Table,
    columns: &'a [ArrayRef],
    row: usize,
}

impl SmallRow<'_> {
    pub fn text(&self, column: &str) -> Option<&str> {
        Some(self.values(column)?.as_string_opt::<i32>()?.value(self.row))
    }

    pub fn time_ms(&self, column: &str) -> Option<i64> {
        let times = self.values(column)?.as_primitive_opt::<TimestampNanosecondType>()?;
        Some(times.value(self.row).div_euclid(1_000_000))
    }

    /// None where this row has null.
    fn values(&self, column: &str) -> Option<&ArrayRef> {
        let position = self.table.columns.iter().position(|known| known.name == column)?;
        Some(&self.columns[position]).filter(|values| values.is_valid(self.row))
    }
}

pub fn small_table(name: &str, required: &[(&str, DataType)], optional: &[(&str, DataType)]) -> Table {
    let column =
        |(name, data_type): &(&str, DataType)| Column::plain(name, data_type.clone(), Place::default());
    let required = required.iter().map(|declared| Column { nullable: false, ..column(declared) });
    Table::unconnected(name, required.chain(optional.iter().map(column)).collect(), Place::default())
}

/// A problem that `visit` returns is reported with the row's line.
pub fn each_row(
    source: &mut dyn Source,
    table: &Table,
    mut visit: impl FnMut(&SmallRow) -> Result<(), String>,
) -> Result<(), Fault> {
    let internal = |error: datafusion::error::DataFusionError| Fault::Permanent(error.to_string());
    let admission = Admission::new(table, Format::JSON.decoder(table)).map_err(internal)?;
    while !source.open_partitions().is_empty() {
        for batch in source.poll(&[], 1)? {
            let (Origin::File(name) | Origin::Topic(name)) = &batch.origin;
            let at_line = |record: usize, problem: &str| {
                Fault::Permanent(format!("line {} of {name}: {problem}", batch.records[record].position))
            };
            let admitted = admission.admit(&batch, None).map_err(internal)?;
            if let Some((record, problem)) = admitted.rejected.iter().min() {
                return Err(at_line(*record, problem));
            }
            for (row, record) in admitted.records().into_iter().enumerate() {
                let visited = visit(&SmallRow { table, columns: admitted.rows.batch.columns(), row });
                visited.map_err(|problem| at_line(record, &problem))?;
            }
        }
    }
    Ok(())
}
