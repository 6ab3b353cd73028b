//! Steers some seeds towards hazards that need several unlikely events in a row.
//!
//! Without this, fewer than one seed in a thousand would depend on the safeguards against these
//! hazards, and mutation testing would find or miss them by luck.

/// One of this many consecutive seeds has each focus. It is a multiple of four, so that those seeds
/// use Iceberg tables.
const PERIOD: u64 = 20;

/// A focused seed has the highest fault rate, and its maintainers run only the relevant task during
/// the fault phase.
#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    /// Writers keep one earlier metadata file and delete the rest, while expiries lose their
    /// responses. A commit can then succeed and disappear from the history before it is resolved.
    ShortHistory,
    /// The replica is in a REST catalog, and the source mostly replaces its statistics files. A
    /// late duplicate of a commit request then meets its requirements, because no ref has moved,
    /// and makes the replica reference an earlier statistics file again.
    ReplacedStatistics,
}

impl Focus {
    pub fn of_seed(seed: u64) -> Option<Self> {
        match seed % PERIOD {
            0 => Some(Self::ShortHistory),
            10 => Some(Self::ReplacedStatistics),
            _ => None,
        }
    }
}
