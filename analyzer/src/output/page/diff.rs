//! The data that only a comparison's page has. `page/src/types.d.ts` explains each field.

use serde::Serialize;

/// The base's figure, the new one, and the error of their difference.
pub type Figure = [u64; 3];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub verdict: String,
    pub has_failed: bool,
    pub limits: Vec<(String, bool)>,
    /// What each row is about, then what holds for the base and for the new run.
    pub compared: Vec<(&'static str, String, String)>,
    pub metrics: Vec<(String, Figure)>,
    pub run_page: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TabChange {
    pub total: Figure,
    /// What one sample weighs on each side.
    pub periods: [f64; 2],
    pub is_exact: bool,
    pub has_schedules: bool,
    pub is_flat: bool,
    pub stack_floor: u64,
    pub floors: [u64; 2],
    pub min_notable_change: u64,
    pub schedule_sensitive: Vec<String>,
    /// Each function's own, self and total cost.
    pub functions: Vec<(String, [Figure; 3])>,
    pub causes: Vec<Cause>,
    /// Each reason's function, its text and its call path.
    pub reasons: Vec<(String, String, Vec<String>)>,
    pub lines: Vec<(String, Vec<ChangedLine>)>,
}

#[derive(Serialize)]
pub struct Cause {
    pub name: String,
    pub callers: Vec<String>,
}

/// A line's file and number, its text, the function that is inlined there, and its cost.
pub type ChangedLine = (String, String, String, Figure);
