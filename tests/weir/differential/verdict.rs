//! Decides whether two answers are the same.

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Verdict {
    SameValue,
    BothFail,
    /// One engine's types end before the other's.
    OutOfReach,
    Differ,
}

/// A value, which may be null, or None for a failure.
pub type Outcome<'a> = Option<&'a Option<String>>;

pub fn judge(kind: &str, weir: Outcome, duckdb: Outcome) -> Verdict {
    match (weir, duckdb) {
        (None, None) => Verdict::BothFail,
        (Some(None), Some(None)) => Verdict::SameValue,
        (Some(Some(weir)), Some(Some(duckdb))) if is_same(kind, weir, duckdb) => Verdict::SameValue,
        (None, Some(Some(value))) if is_beyond_weir(kind, value) => Verdict::BothFail,
        // DuckDB's decimals end at 38 digits, and it fails where IEEE 754 gives infinity.
        (Some(_), None) if !matches!(kind, "int" | "unsigned") => Verdict::OutOfReach,
        _ => Verdict::Differ,
    }
}

fn is_same(kind: &str, weir: &str, duckdb: &str) -> bool {
    match kind {
        "money" | "decimal" => without_zeros(weir) == without_zeros(duckdb),
        "single" => is_near(weir.parse::<f32>().unwrap().into(), duckdb.parse::<f32>().unwrap().into(), 0.0),
        "float" => is_near(weir.parse().unwrap(), duckdb.parse().unwrap(), 0.0),
        "rough" => is_near(weir.parse().unwrap(), duckdb.parse().unwrap(), 1e-11),
        "seconds" => {
            let (weir, duckdb): (f64, f64) = (weir.parse().unwrap(), duckdb.parse().unwrap());
            is_near(weir, duckdb, 1e-11) || (weir - duckdb).abs() <= 1e-9
        }
        "time" | "local" | "span" => without_zeros(&weir.replace('T', " ")) == without_zeros(duckdb),
        _ => weir == duckdb,
    }
}

fn is_near(left: f64, right: f64, tolerance: f64) -> bool {
    left == right
        || (left.is_nan() && right.is_nan())
        || (left - right).abs() <= tolerance * left.abs().max(right.abs()).clamp(1e-3, f64::MAX)
}

fn without_zeros(number: &str) -> String {
    let number =
        if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number };
    // DuckDB leaves out the zero before the point of a decimal that has no room for one.
    let (sign, digits) = number.strip_prefix('-').map_or(("", number), |digits| ("-", digits));
    format!("{sign}{}", digits.trim_start_matches('0'))
}

fn is_beyond_weir(kind: &str, value: &str) -> bool {
    match kind {
        "int" => value.parse::<i64>().is_err(),
        "unsigned" => value.parse::<u64>().is_err(),
        "seconds" => value.parse::<f64>().unwrap().abs() > i64::MAX as f64 / 1e9,
        // The sum of a DECIMAL(38, 2).
        "decimal" => value.parse::<f64>().unwrap().abs() >= 1e36,
        "rough" => !value.parse::<f64>().unwrap().is_finite(),
        "time" | "span" => {
            value.find('-') != Some(4) || value.ends_with("(BC)") || !("1678".."2262").contains(&value)
        }
        _ => false,
    }
}
