//! A translated pipeline, before a deployment gives it its topics.

use weir_plan::Place;

use super::statement::Statement;
use super::udf::Udf;
use crate::route::Route;

pub struct Translation {
    pub route: Route,
    /// Those that the queries call. Generated columns are computed by the relay.
    pub udfs: Vec<Udf>,
    /// The setting `kafka_password`.
    pub(super) password: String,
    pub(super) views: Vec<Statement>,
    pub(super) inserts: Vec<Insert>,
}

pub(super) struct Insert {
    /// An index into the route's outputs.
    pub output: usize,
    /// Holds `columns` and the time.
    pub view: String,
    pub columns: Vec<String>,
    pub place: Place,
}
