//! Derives the memory for buffers from the limit of the process, and shares it out by bytes.

use std::num::NonZero;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::common::host::{self, MEMORY_LIMIT_VARIABLE};

const MIB: u64 = 1 << 20;
const DEFAULT_MEMORY_LIMIT: u64 = 512 * MIB;
/// What the process needs for its code, its stacks, its connections and the table's metadata.
const OWN_BYTES: u64 = 60 * MIB;
/// The share of the remaining memory for buffers. The rest covers the codecs, and the memory that
/// the allocator keeps after it has been freed.
const BUFFER_PERCENT: u64 = 55;
const MAX_BUFFER_BYTES: u64 = 3072 * MIB;
/// Version 1 of cgroups reports the lack of a limit as a number above this one.
const MAX_CGROUP_LIMIT: u64 = 1 << 60;

/// Returns the number of bytes that this process may fill with buffers.
pub fn buffer_limit() -> usize {
    static LIMIT: LazyLock<Option<u64>> =
        LazyLock::new(|| configured_limit().or_else(|| cgroup_limit(Path::new("/"))));
    let limit = LIMIT.filter(|_| !host::is_simulated());
    buffer_bytes(limit.unwrap_or(DEFAULT_MEMORY_LIMIT))
}

/// Limits the total size of the files that are in memory at once. Requests are served in order.
#[derive(Clone)]
pub struct MemoryBudget {
    /// Each permit stands for one KiB.
    permits: Arc<Semaphore>,
    pub bytes: u64,
}

impl MemoryBudget {
    /// Creates a budget of `percent` of the [`buffer_limit`], but of no more than `max_bytes`.
    pub fn new(percent: u64, max_bytes: u64) -> Self {
        let bytes = max_bytes.min(buffer_limit() as u64 / 100 * percent);
        Self {
            permits: Arc::new(Semaphore::new(bytes.div_ceil(1024) as usize)),
            bytes,
        }
    }

    /// Waits until `bytes` are free, and reserves them until the result is dropped. A request for
    /// more than the whole budget gets all of it.
    pub async fn reserve(&self, bytes: u64) -> Option<OwnedSemaphorePermit> {
        let permits = bytes.min(self.bytes).div_ceil(1024);
        let reservation = self.permits.clone().acquire_many_owned(permits as u32);
        reservation.await.ok()
    }
}

/// Returns how much of a process's memory limit may be filled with buffers.
fn buffer_bytes(limit: u64) -> usize {
    let share = limit.saturating_sub(OWN_BYTES) / 100 * BUFFER_PERCENT;
    // A limit that is too low for the process itself still gives buffers in proportion to it.
    share.max(limit / 8).min(MAX_BUFFER_BYTES) as usize
}

fn configured_limit() -> Option<u64> {
    let text = std::env::var(MEMORY_LIMIT_VARIABLE).ok()?;
    let limit = text.trim().parse().ok().map(NonZero::<u64>::get);
    if limit.is_none() {
        tracing::warn!(
            "{MEMORY_LIMIT_VARIABLE} is ignored, because {text:?} is not a positive number of \
             bytes."
        );
    }
    limit
}

/// Returns the lowest memory limit of this process's cgroup and its ancestors. `root` is the root
/// of the file system. A container may see its own cgroup at the top of the hierarchy although its
/// path is that of the host, so folders that do not exist are passed over.
fn cgroup_limit(root: &Path) -> Option<u64> {
    let memberships = std::fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
    let mut limits = Vec::new();
    for line in memberships.lines() {
        let [_, controllers, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
            continue;
        };
        let (hierarchy, file) = if controllers.is_empty() {
            ("sys/fs/cgroup", "memory.max")
        } else if controllers.split(',').any(|name| name == "memory") {
            ("sys/fs/cgroup/memory", "memory.limit_in_bytes")
        } else {
            continue;
        };
        for cgroup in Path::new(path.trim_start_matches('/')).ancestors() {
            let text = std::fs::read_to_string(root.join(hierarchy).join(cgroup).join(file));
            if let Some(limit) = text.ok().and_then(|text| text.trim().parse::<u64>().ok()) {
                limits.push(limit);
            }
        }
    }
    let lowest = limits.into_iter().min();
    lowest.filter(|limit| *limit < MAX_CGROUP_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_take_about_half_of_the_limit_up_to_a_cap() {
        assert_eq!(buffer_bytes(MIB), 128 << 10);
        assert_eq!(buffer_bytes(512 * MIB) >> 20, 248);
        assert_eq!(buffer_bytes(u64::MAX) >> 30, 3);
    }

    #[test]
    fn the_lowest_limit_of_the_cgroup_and_its_ancestors_applies() {
        let limit = |memberships: &str, files: &[(&str, &str)]| {
            let root = tempfile::tempdir().unwrap();
            let write = |path: &str, text: &str| {
                let path = root.path().join(path);
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, text).unwrap();
            };
            write("proc/self/cgroup", memberships);
            for (path, text) in files {
                write(&format!("sys/fs/cgroup/{path}"), text);
            }
            cgroup_limit(root.path())
        };
        assert_eq!(limit("0::/\n", &[("memory.max", "700\n")]), Some(700));
        assert_eq!(limit("0::/\n", &[("memory.max", "max\n")]), None);
        let nested = [("a/memory.max", "500\n"), ("a/b/memory.max", "900\n")];
        assert_eq!(limit("0::/a/b\n", &nested), Some(500));
        let version_1 = "5:cpu:/x\n4:memory:/docker/c\n0::/\n";
        let file = "memory/memory.limit_in_bytes";
        assert_eq!(limit(version_1, &[(file, "300\n")]), Some(300));
        assert_eq!(limit(version_1, &[(file, "9223372036854771712\n")]), None);
    }
}
