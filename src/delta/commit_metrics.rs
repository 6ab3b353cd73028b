//! Compares a commit's file actions with the `operationMetrics` in its own `commitInfo`.
//!
//! A commit that is truncated between two lines is still valid JSON. Without a checksum file, its
//! metrics are the only sign that actions are missing. The protocol does not define them, so we
//! check only the engines and operations whose way of counting we know, and only for a shortage: a
//! commit often has more actions than its metrics count.

use serde_json::Value;

/// How many actions of each kind a commit holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct ActionCounts {
    pub add: u64,
    pub remove: u64,
    pub cdc: u64,
    pub metadata: u64,
}

/// What an operation's metric for added files counts.
#[derive(Clone, Copy, PartialEq)]
enum AddedMetric {
    DataFiles,
    /// Data files and change data files.
    AllFiles,
    /// All files, and the `metaData` action of a merge that evolves the schema.
    AllFilesAndMetadata,
    /// All files that Spark's write job produced. Its first task writes a file even if it has no
    /// rows, and Delta then leaves that file out of the commit.
    WrittenFiles,
}

/// The names of an operation's metrics for added and for removed files.
struct Metrics {
    added: &'static str,
    counting: AddedMetric,
    removed: &'static str,
}

fn spark_metrics(operation: &str) -> Option<Metrics> {
    let (added, counting, removed) = match operation {
        "WRITE"
        | "CREATE TABLE AS SELECT"
        | "REPLACE TABLE AS SELECT"
        | "CREATE OR REPLACE TABLE AS SELECT" => {
            ("numFiles", AddedMetric::WrittenFiles, "numRemovedFiles")
        }
        "STREAMING UPDATE" => ("numAddedFiles", AddedMetric::AllFiles, "numRemovedFiles"),
        "DELETE" | "UPDATE" | "OPTIMIZE" | "REORG" | "TRUNCATE" => {
            ("numAddedFiles", AddedMetric::DataFiles, "numRemovedFiles")
        }
        "MERGE" => (
            "numTargetFilesAdded",
            AddedMetric::DataFiles,
            "numTargetFilesRemoved",
        ),
        "RESTORE" => (
            "numRestoredFiles",
            AddedMetric::DataFiles,
            "numRemovedFiles",
        ),
        _ => return None,
    };
    Some(Metrics {
        added,
        counting,
        removed,
    })
}

fn delta_rs_metrics(operation: &str) -> Option<Metrics> {
    let (added, counting, removed) = match operation {
        "WRITE" | "DELETE" | "UPDATE" => (
            "num_added_files",
            AddedMetric::AllFiles,
            "num_removed_files",
        ),
        "MERGE" => (
            "num_target_files_added",
            AddedMetric::AllFilesAndMetadata,
            "num_target_files_removed",
        ),
        "OPTIMIZE" => ("numFilesAdded", AddedMetric::DataFiles, "numFilesRemoved"),
        "RESTORE" => ("numRestoredFile", AddedMetric::DataFiles, "numRemovedFile"),
        _ => return None,
    };
    Some(Metrics {
        added,
        counting,
        removed,
    })
}

fn known_metrics(commit_info: &Value) -> Option<Metrics> {
    let engine = commit_info["engineInfo"].as_str()?;
    let operation = commit_info["operation"].as_str()?;
    let is_spark = engine.starts_with("Apache-Spark/") && engine.contains(" Delta-Lake/");
    if engine.starts_with("delta-rs:") {
        delta_rs_metrics(operation)
    } else if is_spark || engine.starts_with("Lakewarden/") {
        spark_metrics(operation)
    } else {
        None
    }
}

/// Spark writes its metrics as strings, and delta-rs as numbers.
fn metric(commit_info: &Value, name: &str) -> Option<u64> {
    let value = &commit_info["operationMetrics"][name];
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

/// Evidence that a commit has lost actions.
#[derive(Debug, PartialEq)]
pub struct Shortage {
    /// The rest of a sentence whose subject is the commit.
    pub problem: String,
    /// This is set if the one missing file may be the empty file that Spark leaves out. The commit
    /// is then complete if its data files hold this many rows.
    pub complete_row_count: Option<u64>,
}

/// Returns `None` if the commit has every action that its metrics count, or if its engine or
/// operation is unknown.
pub fn find_shortage(commit_info: &Value, counts: ActionCounts) -> Option<Shortage> {
    let metrics = known_metrics(commit_info)?;
    let describe = |found: u64, verb: &str, name: &str, recorded: u64| {
        format!("{verb} {found} files, but its own metric {name} counts {recorded}")
    };
    if let Some(recorded) =
        metric(commit_info, metrics.removed).filter(|recorded| *recorded > counts.remove)
    {
        let problem = describe(counts.remove, "removes", metrics.removed, recorded);
        return Some(Shortage {
            problem,
            complete_row_count: None,
        });
    }

    let found = match metrics.counting {
        AddedMetric::DataFiles => counts.add,
        AddedMetric::AllFiles | AddedMetric::WrittenFiles => counts.add + counts.cdc,
        AddedMetric::AllFilesAndMetadata => counts.add + counts.cdc + counts.metadata,
    };
    let recorded = metric(commit_info, metrics.added).filter(|recorded| *recorded > found)?;
    let problem = describe(found, "adds", metrics.added, recorded);
    if metrics.counting != AddedMetric::WrittenFiles || recorded - found > 1 {
        return Some(Shortage {
            problem,
            complete_row_count: None,
        });
    }
    // The row count may include change data, whose files have no statistics.
    let rows = metric(commit_info, "numOutputRows").filter(|_| counts.cdc == 0)?;
    Some(Shortage {
        problem,
        complete_row_count: Some(rows),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SPARK: &str = "Apache-Spark/4.0.1 Delta-Lake/4.0.0";

    fn shortage(
        engine: &str,
        operation: &str,
        metrics: Value,
        counts: ActionCounts,
    ) -> Option<Shortage> {
        find_shortage(
            &json!({"engineInfo": engine, "operation": operation, "operationMetrics": metrics}),
            counts,
        )
    }

    #[test]
    fn only_known_engines_and_operations_are_checked() {
        let metrics = || json!({"numRemovedFiles": "3"});
        let counts = ActionCounts {
            remove: 2,
            ..Default::default()
        };
        assert!(shortage(SPARK, "DELETE", metrics(), counts).is_some());
        assert_eq!(shortage(SPARK, "CLONE", metrics(), counts), None);
        assert_eq!(
            shortage("Databricks-Runtime/17", "DELETE", metrics(), counts),
            None
        );
    }

    #[test]
    fn delta_rs_counts_change_data_and_a_merged_schema_as_added_files() {
        let counts = ActionCounts {
            add: 1,
            cdc: 1,
            metadata: 1,
            remove: 0,
        };
        let merge = |added: u64| {
            shortage(
                "delta-rs:1",
                "MERGE",
                json!({"num_target_files_added": added}),
                counts,
            )
        };
        assert_eq!(merge(3), None);
        assert!(merge(4).is_some());
    }

    #[test]
    fn only_the_row_count_tells_sparks_empty_file_from_a_lost_one() {
        let counts = ActionCounts {
            add: 2,
            ..Default::default()
        };
        let write = |files: &str| {
            shortage(
                SPARK,
                "WRITE",
                json!({"numFiles": files, "numOutputRows": "7"}),
                counts,
            )
        };
        assert_eq!(write("2"), None);
        assert_eq!(write("3").unwrap().complete_row_count, Some(7));
        assert_eq!(write("4").unwrap().complete_row_count, None);
    }
}
