//! Chooses the manifests to rewrite, from the manifest list alone.
//!
//! Manifests are rewritten for their size, or because their partition ranges overlap so much that
//! queries cannot prune them. A rewrite leaves at most one small manifest and little overlap, so a
//! second run chooses nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::data::transform::Transform;
use crate::data::value::Value;
use crate::iceberg::FormatError;
use crate::iceberg::layout::Layout;
use crate::iceberg::snapshot::{ListedManifest, ManifestContent, ManifestFormat, ManifestSettings};

/// The sizes between which a manifest is kept, as shares of a full one. Headers do not count.
const MIN_SIZE_PERCENT: u128 = 50;
const MAX_SIZE_PERCENT: u128 = 180;
/// Manifests are sorted again when more than this share of the bytes is in overlapping ones.
const MAX_OVERLAP_PERCENT: u128 = 25;
/// The limit for a run that rewrites some manifests anyway, whose outputs may overlap the others.
/// It is lower, so that those outputs do not exceed the first limit if they grow a little.
const MAX_OVERLAP_AFTER_REWRITE_PERCENT: u128 = 15;

/// Manifests of one spec and one content type that are rewritten together.
pub struct ManifestGroup {
    pub format: Arc<ManifestFormat>,
    pub manifests: Vec<ListedManifest>,
}

/// What the choice depends on.
pub(super) struct Candidate<K> {
    /// The length without the header.
    pub bytes: u64,
    pub live_files: Option<i64>,
    /// The lowest and the highest value of the first partition field, if they are known.
    pub range: Option<[K; 2]>,
}

/// Returns the groups to rewrite. The manifests of a spec with a transform or a type that we do not
/// know are left as they are.
pub fn select(
    manifests: Vec<ListedManifest>,
    layout: &Layout,
    settings: ManifestSettings,
) -> Result<Vec<ManifestGroup>, FormatError> {
    let mut by_kind: BTreeMap<(ManifestContent, i32), Vec<ListedManifest>> = BTreeMap::new();
    for manifest in manifests {
        let kind = (manifest.content, manifest.spec_id);
        by_kind.entry(kind).or_default().push(manifest);
    }
    let mut groups = Vec::new();
    for ((content, spec_id), manifests) in by_kind {
        let format = ManifestFormat::of_spec(layout, settings, spec_id, content)?;
        let (Some(format), Some(spec)) = (format, layout.specs.get(&spec_id)) else {
            tracing::info!("The manifests of the unsupported partition spec {spec_id} are kept.");
            continue;
        };
        let mut fields = spec.fields.iter();
        // The list has no ranges for most manifests of a spec with UUIDs, so only sizes count.
        let first_field = fields
            .position(|field| field.transform != Some(Transform::Void))
            .filter(|_| spec.uuid_positions().next().is_none());
        let candidates: Vec<_> = manifests
            .iter()
            .map(|manifest| describe(manifest, &format, first_field))
            .collect();
        let choices = choose(&candidates, format.capacity_bytes as u64);
        let chosen = manifests
            .into_iter()
            .zip(choices)
            .filter(|(_, is_chosen)| *is_chosen);
        let manifests: Vec<ListedManifest> = chosen.map(|(manifest, _)| manifest).collect();
        if !manifests.is_empty() {
            groups.push(ManifestGroup { format, manifests });
        }
    }
    Ok(groups)
}

fn describe(
    manifest: &ListedManifest,
    format: &ManifestFormat,
    first_field: Option<usize>,
) -> Candidate<Option<Value>> {
    let length = manifest
        .file
        .length
        .and_then(|length| u64::try_from(length).ok());
    Candidate {
        bytes: length
            .unwrap_or(0)
            .saturating_sub(format.header_bytes() as u64),
        live_files: manifest.file.live_files,
        range: match first_field {
            Some(position) => manifest.value_range(position, &format.partition_types[position]),
            None => Some([None, None]),
        },
    }
}

/// Returns for each candidate whether it is to be rewritten.
pub(super) fn choose<K: Ord>(candidates: &[Candidate<K>], capacity_bytes: u64) -> Vec<bool> {
    let percent = |candidate: &Candidate<K>| {
        u128::from(candidate.bytes) * 100 / u128::from(capacity_bytes.max(1))
    };
    // These manifests are worth rewriting even if they are alone.
    let is_unfit = |candidate: &Candidate<K>| match candidate.live_files {
        Some(0) => true,
        Some(1) => false,
        _ => percent(candidate) > MAX_SIZE_PERCENT,
    };
    let is_missized: Vec<bool> = candidates
        .iter()
        .map(|candidate| is_unfit(candidate) || percent(candidate) < MIN_SIZE_PERCENT)
        .collect();
    let missized_count = is_missized
        .iter()
        .filter(|is_missized| **is_missized)
        .count();
    let resizes = missized_count > 1 || candidates.iter().any(is_unfit);

    let is_in_order = find_ordered(candidates, &is_missized);
    let mut total_bytes: u128 = 0;
    let mut overlapping_bytes: u128 = 0;
    for (index, candidate) in candidates.iter().enumerate() {
        total_bytes += u128::from(candidate.bytes);
        if !is_in_order[index] && (resizes || !is_missized[index]) {
            overlapping_bytes += u128::from(candidate.bytes);
        }
    }
    let max_percent = if resizes {
        MAX_OVERLAP_AFTER_REWRITE_PERCENT
    } else {
        MAX_OVERLAP_PERCENT
    };
    if overlapping_bytes * 100 > total_bytes * max_percent && candidates.len() > 1 {
        return choose_within_hull(candidates, &is_in_order);
    }
    is_missized
        .into_iter()
        .map(|is_missized| is_missized && resizes)
        .collect()
}

/// Finds as many well-sized manifests as possible whose ranges do not overlap. Two ranges may share
/// an end, because a partition can continue in the next manifest.
fn find_ordered<K: Ord>(candidates: &[Candidate<K>], is_missized: &[bool]) -> Vec<bool> {
    let mut ranges = Vec::new();
    for (index, candidate) in candidates.iter().enumerate() {
        if let (Some([lowest, highest]), false) = (&candidate.range, is_missized[index]) {
            ranges.push((highest, lowest, index));
        }
    }
    ranges.sort();
    let mut is_in_order = vec![false; candidates.len()];
    let mut previous_end = None;
    for (highest, lowest, index) in ranges {
        if previous_end.is_none_or(|end| lowest >= end) {
            is_in_order[index] = true;
            previous_end = Some(highest);
        }
    }
    is_in_order
}

/// Chooses the manifests that are not in order, and all others that reach into the range which
/// those span together. The outputs then overlap no manifest that is kept.
fn choose_within_hull<K: Ord>(candidates: &[Candidate<K>], is_in_order: &[bool]) -> Vec<bool> {
    let mut ends = Vec::new();
    for (candidate, is_in_order) in candidates.iter().zip(is_in_order) {
        if *is_in_order || candidate.live_files == Some(0) {
            continue;
        }
        match &candidate.range {
            Some(range) => ends.extend(range),
            None => return vec![true; candidates.len()],
        }
    }
    let hull = ends.iter().copied().min().zip(ends.iter().copied().max());
    let reaches_into_hull = |candidate: &Candidate<K>| match (&candidate.range, hull) {
        (Some([lowest, highest]), Some((start, end))) => lowest < end && start < highest,
        _ => false,
    };
    let candidates = candidates.iter().zip(is_in_order);
    candidates
        .map(|(candidate, is_in_order)| !is_in_order || reaches_into_hull(candidate))
        .collect()
}
