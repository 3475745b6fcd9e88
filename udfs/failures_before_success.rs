use arroyo_udf_plugin::udf;

/// How many attempts failed at or before the latest one that succeeded. Null if none did.
/// `successes` holds 1 for a success and 0 for a failure.
#[udf]
fn failures_before_success(times: Vec<i64>, successes: Vec<i64>) -> Option<i64> {
    let times_of = |wanted: i64| {
        times.iter().zip(&successes).filter(move |(_, success)| **success == wanted).map(|(time, _)| *time)
    };
    let latest_success = times_of(1).max()?;
    Some(times_of(0).filter(|time| *time <= latest_success).count() as i64)
}
