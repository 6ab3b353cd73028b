//! Checks that ranges of row ids do not overlap, for both table formats.

/// The first and last row id of each file or snapshot.
#[derive(Default)]
pub struct IdRanges(Vec<(i64, i64)>);

impl IdRanges {
    pub fn push(&mut self, first: i64, rows: i64) {
        self.0
            .extend((rows > 0).then(|| (first, first.saturating_add(rows - 1))));
    }

    /// The first overlap, or id above the mark. `field` is where the format keeps a range's first id.
    pub fn fault(mut self, field: &str, mark: Option<i64>) -> Option<String> {
        self.0.sort_unstable();
        if let Some([(first, last), (next, _)]) =
            self.0.array_windows().find(|[one, next]| next.0 <= one.1)
        {
            return Some(format!(
                "the ids from {field} {first} run to {last}, and overlap those from {field} {next}"
            ));
        }
        let (mark, (first, last)) = (mark.unwrap_or(-1), self.0.last()?);
        (*last > mark).then(|| {
            format!("the ids from {field} {first} run to {last}, above the high-water mark {mark}")
        })
    }
}
