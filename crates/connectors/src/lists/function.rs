//! `listed(list, value)`: whether the value is on that list now. It is never null.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use chrono::Utc;
use datafusion::arrow::array::{AsArray, BooleanArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, internal_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use weir_plan::LISTED;

use super::entries::Lists;

#[derive(Debug)]
struct Listed {
    lists: Arc<Lists>,
    signature: Signature,
}

pub fn listed(lists: &Arc<Lists>) -> Arc<ScalarUDF> {
    let signature = Signature::user_defined(Volatility::Volatile);
    Arc::new(Listed { lists: Arc::clone(lists), signature }.into())
}

impl ScalarUDFImpl for Listed {
    fn name(&self) -> &str {
        LISTED
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        match arguments {
            [_, value] if !value.is_nested() => Ok(vec![DataType::Utf8; 2]),
            _ => plan_err!("write {LISTED}('blocked_users', user_id)"),
        }
    }

    fn return_type(&self, _arguments: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let Some(name) = call.scalar_arguments.first().and_then(|name| (*name)?.try_as_str()?) else {
            return plan_err!("{LISTED}() takes the name of a list in quotes");
        };
        let list = self.lists.find(name).map_err(|problem| plan_datafusion_err!("{problem}"))?;
        self.lists.called().insert(list.name.clone());
        Ok(Arc::new(Field::new(LISTED, DataType::Boolean, false)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [ColumnarValue::Scalar(list), values] = &call.args[..] else {
            return internal_err!("{LISTED}() was given no constant name");
        };
        let (list, now_ms) = (list.try_as_str().flatten().unwrap_or_default(), Utc::now().timestamp_millis());
        let values = values.to_array(call.number_rows)?;
        let expiries = values.as_string::<i32>().iter().map(|value| self.lists.expiry_ms(list, value?));
        let are_listed = expiries.map(|expiry_ms| expiry_ms.is_some_and(|expiry_ms| expiry_ms > now_ms));
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(are_listed.collect(), None))))
    }
}

impl PartialEq for Listed {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.lists, &other.lists)
    }
}

impl Eq for Listed {}

impl Hash for Listed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        LISTED.hash(state);
    }
}
