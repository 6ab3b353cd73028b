//! Checks that ranges of row ids do not overlap, for both table formats.

/// The first and last row id of each file or snapshot.
#[derive(Default)]
pub struct IdRanges(Vec<(i64, i64)>);

impl IdRanges {
    /// Adds the range of `rows` ids that starts at `first`. An empty range is ignored.
    pub fn push(&mut self, first: i64, rows: i64) {
        if rows > 0 {
            self.0.push((first, first.saturating_add(rows - 1)));
        }
    }

    /// Describes the first overlap between two ranges, or else an id above the high-water mark.
    /// Returns `None` if the ranges are valid.
    ///
    /// `field` is the format's name for the first id of a range, and is used in the description.
    pub fn find_violation(mut self, field: &str, high_water_mark: Option<i64>) -> Option<String> {
        self.0.sort_unstable();
        for [(first, last), (next, _)] in self.0.array_windows() {
            if next <= last {
                return Some(format!(
                    "the ids from {field} {first} run to {last}, and overlap those from {field} \
                     {next}"
                ));
            }
        }
        // Row ids start at 0, so the mark is -1 until the first one is assigned.
        let mark = high_water_mark.unwrap_or(-1);
        let (first, last) = self.0.last()?;
        if *last <= mark {
            return None;
        }
        Some(format!(
            "the ids from {field} {first} run to {last}, above the high-water mark {mark}"
        ))
    }
}
