//! The lookup tables of a check. They are read just before its store is asked.

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use weir_connectors::LookupSpec;
use weir_engine::{Admission, Fault, Lookup, Origin, RawBatch};

use crate::values::Values;

/// In the order of the check's joins.
#[derive(Default)]
pub struct Lookups(Vec<Connected>);

struct Connected {
    name: String,
    service: Box<dyn Lookup>,
    admission: Admission,
}

impl Lookups {
    pub fn connect(
        specs: &[LookupSpec],
        mut service: impl FnMut(&LookupSpec) -> Result<Box<dyn Lookup>, Fault>,
    ) -> Result<Self, Fault> {
        let mut connected = Vec::new();
        for spec in specs {
            let admission =
                Admission::new(&spec.table, spec.format.decoder(&spec.table)).map_err(internal)?;
            connected.push(Connected { name: spec.table.name.clone(), service: service(spec)?, admission });
        }
        Ok(Self(connected))
    }

    /// The columns of the table for each of `keys`, null where it has no row. A request whose key or
    /// value is unreadable gets its entry in `failures`.
    pub(crate) fn fetch(
        &self,
        table: usize,
        keys: &Values,
        failures: &mut [Option<String>],
    ) -> Result<Vec<ArrayRef>, Fault> {
        let Connected { name, service, admission } = &self.0[table];
        let mut asked = Vec::new();
        for (row, failure) in failures.iter_mut().enumerate() {
            match keys.text(row) {
                Ok(key) => asked.extend(key.map(|key| (row, key))),
                Err(cause) => *failure = Some(cause),
            }
        }
        let found = service.fetch(&Vec::from_iter(asked.iter().map(|(_, key)| key.as_ref())))?;
        let mut unreadable = |index: usize, cause: &str| {
            let (row, key) = &asked[index];
            failures[*row] = Some(format!("the value of `{key}` in `{name}` is unreadable: {cause}"));
        };
        let mut batch = RawBatch::new(Origin::Topic(name.as_str().into()), 0);
        for (index, ((_, key), value)) in asked.iter().zip(found).enumerate() {
            let record = value.transpose().inspect_err(|cause| unreadable(index, cause)).unwrap_or_default();
            batch.push(0, None, Some(key.as_bytes()), record.as_deref());
        }
        let admitted = admission.admit(&batch, None).map_err(internal)?;
        admitted.rejected.iter().for_each(|(index, cause)| unreadable(*index, cause));
        let mut matches = vec![None; failures.len()];
        for (found_row, index) in (0..).zip(admitted.records()) {
            matches[asked[index].0] = Some(found_row);
        }
        take_arrays(admitted.rows.batch.columns(), &UInt32Array::from(matches), None).map_err(internal)
    }
}

pub(crate) fn internal(error: impl ToString) -> Fault {
    Fault::Permanent(error.to_string())
}
