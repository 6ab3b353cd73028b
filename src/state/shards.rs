//! Where the Jobs of a sharded task store the records through which they communicate.

use uuid::Uuid;

use super::StateLocation;
use crate::common::location::Location;

/// A folder that holds the records of sharded runs while they run. Each name in it starts with the
/// id of its run.
pub struct ShardFolder(Location);

impl StateLocation {
    pub fn copy_shards(&self) -> ShardFolder {
        ShardFolder(self.0.join("replica/shards"))
    }

    pub fn compaction_shards(&self) -> ShardFolder {
        ShardFolder(self.0.join("compaction/shards"))
    }
}

impl ShardFolder {
    pub fn location(&self) -> &Location {
        &self.0
    }

    /// Returns a plan, or a file that it refers to, by the file's digest.
    pub fn file(&self, run: &str, digest: &str) -> Location {
        self.0.join(&format!("{run}-{digest}.json"))
    }

    /// Returns the file that a shard writes when it has finished.
    pub fn receipt(&self, run: &str, shard: usize) -> Location {
        self.0.join(&format!("{run}-done-{shard}.json"))
    }

    /// Returns one of the receipts of a shard that reports its work piece by piece.
    pub fn added_receipt(&self, run: &str, shard: usize, id: Uuid) -> Location {
        self.0.join(&format!("{run}-done-{shard}-{id}.json"))
    }

    /// Returns the file by which one pod takes the run's records for itself.
    pub fn claim(&self, run: &str) -> Location {
        self.0.join(&format!("{run}-claim.json"))
    }
}

pub fn is_file_of(name: &str, run: &str) -> bool {
    name.starts_with(run)
}

pub fn is_added_receipt_of(name: &str, run: &str, shard: usize) -> bool {
    name.starts_with(&format!("{run}-done-{shard}-")) && name.ends_with(".json")
}
