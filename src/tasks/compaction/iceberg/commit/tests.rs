//! Tests the decisions of a commit on the states of two snapshots.

use serde_json::{Value as Json, json};

use super::conflicts::{Comparison, Conflict};
use super::table_changes::{has_same_spec, layout_conflict};
use super::*;
use crate::iceberg::delete_index::partition_key;
use crate::iceberg::delete_index::tests::*;
use crate::tasks::compaction::iceberg::inputs::obstacle;

const START: i64 = 5;

/// Checks a group of all data files of `start`, whose output is in the partition 0 of [`BY_KEY`].
fn check_with(start: &[LiveFile], head: &[LiveFile], named: &NamedPaths) -> Result<(), Conflict> {
    let layout = layout();
    let start = shared(start.to_vec());
    let head = shared(head.to_vec());
    let mut inputs = start.clone();
    inputs.retain(|file| file.delete.is_none());
    let paths = inputs.iter().map(|file| file.path.as_str());
    let comparison = Comparison {
        start_deletes: &DeleteIndex::from_files(start.iter(), &layout).unwrap(),
        start_sequence_number: START,
        start_schema: &layout.schema().unwrap(),
        start_last_column_id: layout.last_column_id,
        head_files: FilesByPath::find(paths, head.iter()),
        head_deletes: &DeleteIndex::from_files(head.iter(), &layout).unwrap(),
        named_paths: named,
    };
    comparison.check(&inputs, &[partition_key(&data("/t/new", START))])
}

fn check(start: &[LiveFile], head: &[LiveFile]) -> Result<(), Conflict> {
    check_with(start, head, &NamedPaths::default())
}

fn check_after_adding(start: &[LiveFile], added: LiveFile) -> Result<(), Conflict> {
    check(start, &[start, &[added]].concat())
}

fn two_files() -> Vec<LiveFile> {
    vec![data("/t/a", 1), data("/t/b", 2), positions("/p", 3, None)]
}

#[test]
fn appends_and_deletes_that_follow_the_rows_do_not_conflict() {
    for added in [
        data("/t/c", 6),
        equality("/e", 6, KEY_FIELD),
        equality("/on-an-added-column", 6, DROPPED_FIELD + 1),
        in_partition(UNPARTITIONED, 0, equality("/e", 6, KEY_FIELD)),
        in_partition(BY_KEY, 1, positions("/q", 6, None)),
        positions("/q", 6, Some(["/t/c", "/t/d"])),
        vector("/v", 6, "/t/c"),
    ] {
        assert_eq!(check_after_adding(&two_files(), added), Ok(()));
    }
}

#[test]
fn a_delete_that_cannot_follow_the_rows_conflicts() {
    for added in [
        positions("/q", 6, None),
        positions("/q", 6, Some(["/t/a", "/t/b"])),
        positions("/q", 6, Some(["/t/b", "/t/b"])),
        vector("/v", 6, "/t/a"),
        equality("/from-another-branch", START, KEY_FIELD),
        equality("/e", 6, DROPPED_FIELD),
    ] {
        let verdict = check_after_adding(&two_files(), added.clone());
        assert!(verdict.is_err(), "{added:?}");
    }
}

#[test]
fn only_global_equality_deletes_follow_rows_to_another_spec() {
    let start = [in_partition(BY_BUCKET, 0, data("/t/a", 1))];
    let after_delete_in = |spec_id| {
        let delete = in_partition(spec_id, 0, equality("/e", 6, KEY_FIELD));
        check_after_adding(&start, delete)
    };
    assert_eq!(after_delete_in(UNPARTITIONED), Ok(()));
    assert!(after_delete_in(BY_BUCKET).is_err());
    assert!(after_delete_in(BY_KEY).is_err());
}

#[test]
fn an_input_must_be_live_once_and_unchanged() {
    let start = [data("/t/a", 1)];
    let with_row_ids = LiveFile {
        first_row_id: Some(0),
        ..data("/t/a", 1)
    };
    for head in [
        vec![],
        vec![data("/t/a", 1), data("/t/a", 1)],
        vec![data("/t/a", 6)],
        vec![with_row_ids],
    ] {
        assert!(check(&start, &head).is_err(), "{head:?}");
    }
}

#[test]
fn a_removed_delete_conflicts_unless_it_is_known_not_to_name_an_input() {
    let start = two_files();
    let head = &start[..2];
    assert!(check(&start, head).is_err());
    let mut named = NamedPaths::default();
    named.insert(&start[2], ["/t/b", "/t/c"].into_iter());
    assert!(check_with(&start, head, &named).is_err());
    named.insert(&start[2], ["/t/c"].into_iter());
    assert_eq!(check_with(&start, head, &named), Ok(()));
}

fn edited(edit: fn(&mut Json)) -> Layout {
    Layout::new(&version(edit)).unwrap()
}

#[test]
fn only_some_changes_of_the_metadata_conflict() {
    let conflicts = |head: &Layout| layout_conflict(&layout(), head).unwrap().is_some();
    let promoted = edited(|json| json["schemas"][1]["fields"][0]["type"] = json!("long"));
    let added_and_dropped = edited(|json| {
        json["schemas"][1]["fields"][1]["id"] = json!(4);
        json["last-column-id"] = json!(4);
    });
    assert!(!conflicts(&promoted));
    assert!(!conflicts(&added_and_dropped));
    assert!(layout_conflict(&promoted, &layout()).unwrap().is_some());
    assert!(conflicts(&edited(|json| json["format-version"] = json!(3))));
    let earlier_schema = edited(|json| json["current-schema-id"] = json!(0));
    assert!(conflicts(&earlier_schema));
    assert!(!conflicts(&edited(|json| {
        let mapping = r#"[{"field-id": 1, "names": ["k"]}]"#;
        json["properties"]["schema.name-mapping.default"] = json!(mapping);
    })));

    let reused_id =
        edited(|json| json["partition-specs"][2]["fields"][0]["transform"] = json!("bucket[8]"));
    assert!(has_same_spec(&layout(), &reused_id, BY_KEY));
    assert!(!has_same_spec(&layout(), &reused_id, BY_BUCKET));
}

/// Returns the delete files that are removed when `/t/a` is rewritten into the same partition.
fn obsolete(files: Vec<LiveFile>, named: &NamedPaths) -> Vec<String> {
    let layout = layout();
    let files = shared(files);
    let remainder = Remainder {
        files: files.iter().collect(),
        index: &DeleteIndex::from_files(files.iter(), &layout).unwrap(),
        layout: &layout,
        removed: &HashSet::from(["/t/a"]),
        added: HashMap::from([(partition_key(&data("/t/new", START)), START)]),
    };
    let verdicts = remainder.judge_by_metadata().unwrap();
    let unnamed = remainder.judge_by_content(&verdicts.undecided, named);
    let all = verdicts.obsolete.iter().chain(&unnamed);
    all.map(|delete| delete.path.clone()).collect()
}

#[test]
fn an_equality_delete_is_kept_while_any_file_in_its_scope_is_older() {
    let global = |delete| in_partition(UNPARTITIONED, 0, delete);
    let files = vec![
        data("/t/a", 1),
        in_partition(BY_BUCKET, 0, data("/t/b", 3)),
        equality("/applied", START, KEY_FIELD),
        equality("/for-the-output", START + 1, KEY_FIELD),
        global(equality("/as-old-as-b", 3, KEY_FIELD)),
        global(equality("/global-for-b", 4, KEY_FIELD)),
        in_partition(BY_BUCKET, 0, equality("/for-b", 4, KEY_FIELD)),
        in_partition(BY_BUCKET, 1, equality("/for-nothing", 9, KEY_FIELD)),
    ];
    let removed = obsolete(files, &NamedPaths::default());
    assert_eq!(removed, ["/applied", "/as-old-as-b", "/for-nothing"]);
}

#[test]
fn a_file_scoped_delete_is_removed_with_its_file_or_once_a_vector_overrides_it() {
    let files = vec![
        data("/t/a", 1),
        data("/t/b", 1),
        data("/t/c", 3),
        vector("/of-a", 2, "/t/a"),
        vector("/of-b", 3, "/t/b"),
        positions("/overridden", 2, Some(["/t/b", "/t/b"])),
        vector("/ambiguous", 2, "/t/c"),
    ];
    let removed = obsolete(files, &NamedPaths::default());
    assert_eq!(removed, ["/of-a", "/overridden"]);
}

#[test]
fn an_output_does_not_keep_a_position_delete_of_the_starting_snapshot_alive() {
    let wide = |path| positions(path, START, None);
    let alone = vec![data("/t/a", 1), wide("/p")];
    assert_eq!(obsolete(alone, &NamedPaths::default()), ["/p"]);

    let mut named = NamedPaths::default();
    named.insert(&wide("/spent"), ["/t/a", "/t/gone"].into_iter());
    named.insert(&wide("/needed"), ["/t/a", "/t/b"].into_iter());
    let files = vec![
        data("/t/a", 1),
        data("/t/b", START),
        data("/t/earlier-output", START),
        wide("/spent"),
        wide("/needed"),
        wide("/unreadable"),
        positions("/too-old", START - 1, None),
        positions("/out-of-bounds", START, Some(["/t/0", "/t/a"])),
    ];
    let removed = obsolete(files, &named);
    assert_eq!(removed, ["/too-old", "/out-of-bounds", "/spent"]);
}

#[test]
fn a_file_in_a_manifest_with_an_unknown_field_is_never_removed() {
    let fixed = |file| LiveFile {
        is_removable: false,
        ..file
    };
    let input = data("/t/a", 1);
    let delete = fixed(equality("/e", START, KEY_FIELD));
    assert!(obstacle(&fixed(input.clone()), &[]).is_some());
    assert!(obstacle(&input, &shared([fixed(vector("/v", 2, "/t/a"))])).is_some());
    assert_eq!(obstacle(&input, &shared([delete.clone()])), None);
    assert!(check(&[data("/t/a", 1)], &[fixed(input.clone())]).is_err());
    assert!(obsolete(vec![input, delete], &NamedPaths::default()).is_empty());
}
