//! Tests the public functions for Delta's row tracking.

#![cfg(test)]

use lakewarden::api::Reason;
use lakewarden::delta::row_id::*;
use lakewarden::delta::{Action, Metadata, Protocol};
use serde_json::{Value, from_value, json};

fn protocol(features: &[&str]) -> Protocol {
    from_value(json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": features}))
        .unwrap()
}

fn tracking_protocol() -> Protocol {
    protocol(&["domainMetadata", "rowTracking"])
}

fn metadata(configuration: Value) -> Metadata {
    from_value(json!({"id": "t", "configuration": configuration})).unwrap()
}

fn plain_metadata() -> Metadata {
    metadata(json!({}))
}

/// Returns an `add` action. `ids` holds its `baseRowId` and its `defaultRowCommitVersion`.
fn add(rows: Option<i64>, ids: Option<(i64, i64)>) -> Action {
    let stats = rows.map(|rows| json!({"numRecords": rows}).to_string());
    let (base_row_id, commit_version) = ids.unzip();
    let add = json!({
        "path": "f",
        "stats": stats,
        "baseRowId": base_row_id,
        "defaultRowCommitVersion": commit_version,
    });
    from_value(json!({"add": add})).unwrap()
}

/// Returns the action that sets the row id high water mark.
fn high_water_mark(value: i64) -> Action {
    let configuration = json!({"rowIdHighWaterMark": value}).to_string();
    from_value(
        json!({"domainMetadata": {"domain": "delta.rowTracking", "configuration": configuration}}),
    )
    .unwrap()
}

#[test]
fn the_property_and_the_high_water_mark_require_the_table_feature() {
    let enabled = metadata(json!({"delta.enableRowTracking": "TRUE"}));
    let without_feature = protocol(&[]);
    assert!(is_supported(&tracking_protocol()));
    assert!(!is_supported(&without_feature));
    assert_eq!(is_enabled(&tracking_protocol(), &enabled), Ok(true));
    assert_eq!(
        is_enabled(&tracking_protocol(), &plain_metadata()),
        Ok(false)
    );
    assert_eq!(
        is_enabled(&without_feature, &enabled).unwrap_err().reason,
        Reason::UnsupportedTable
    );

    assert_eq!(
        extract_high_watermark(&tracking_protocol(), &high_water_mark(7).domain_metadata),
        Ok(Some(7))
    );
    assert_eq!(
        extract_high_watermark(&without_feature, &high_water_mark(7).domain_metadata),
        Ok(None)
    );
    assert_eq!(extract_high_watermark(&tracking_protocol(), []), Ok(None));
    assert!(
        extract_high_watermark(&tracking_protocol(), &high_water_mark(-2).domain_metadata).is_err()
    );
}

#[test]
fn new_row_ids_start_after_the_high_water_mark_and_existing_ones_are_kept() {
    let assigned = |protocol: &Protocol, metadata: &Metadata, start, mut actions: Vec<Action>| {
        assign_fresh_row_ids(protocol, metadata, start, 5, &mut actions).map(|()| actions)
    };
    let with_ids = add(Some(9), Some((0, 1)));
    let without_ids = |rows| add(Some(rows), None);
    assert_eq!(
        assigned(
            &tracking_protocol(),
            &plain_metadata(),
            Some(8),
            vec![
                without_ids(3),
                with_ids.clone(),
                without_ids(0),
                without_ids(2)
            ]
        )
        .unwrap(),
        [
            add(Some(3), Some((9, 5))),
            with_ids.clone(),
            add(Some(0), Some((12, 5))),
            add(Some(2), Some((12, 5))),
            high_water_mark(13)
        ]
    );
    assert_eq!(
        assigned(
            &tracking_protocol(),
            &plain_metadata(),
            None,
            vec![without_ids(1)]
        )
        .unwrap(),
        [add(Some(1), Some((0, 5))), high_water_mark(0)]
    );
    assert_eq!(
        assigned(
            &tracking_protocol(),
            &plain_metadata(),
            Some(8),
            vec![with_ids.clone()]
        )
        .unwrap(),
        std::slice::from_ref(&with_ids)
    );
    assert_eq!(
        assigned(
            &protocol(&[]),
            &plain_metadata(),
            None,
            vec![without_ids(1)]
        )
        .unwrap(),
        [without_ids(1)]
    );
    let suspended = metadata(json!({"delta.rowTrackingSuspended": "true"}));
    assert_eq!(
        assigned(&tracking_protocol(), &suspended, Some(8), vec![with_ids]).unwrap(),
        [without_ids(9)]
    );

    for invalid in [
        add(None, None),
        add(Some(-1), None),
        without_ids(i64::MAX),
        high_water_mark(3),
    ] {
        let mut actions = vec![without_ids(1), invalid.clone()];
        assert!(
            assign_fresh_row_ids(
                &tracking_protocol(),
                &plain_metadata(),
                Some(8),
                5,
                &mut actions
            )
            .is_err()
        );
        assert_eq!(actions, [without_ids(1), invalid]);
    }
}

#[test]
fn statistics_are_required_only_if_row_tracking_is_supported() {
    let check = |protocol, rows| {
        check_stats_collected_if_row_tracking_supported(&protocol, &[add(rows, None)]).is_ok()
    };
    assert!(check(tracking_protocol(), Some(1)));
    assert!(check(protocol(&[]), None));
    assert!(!check(tracking_protocol(), None));
}

#[test]
fn row_ids_are_reassigned_after_each_winning_commit() {
    let with_ids = add(Some(9), Some((0, 1)));
    let mut actions = vec![
        with_ids.clone(),
        add(Some(3), Some((9, 5))),
        high_water_mark(11),
    ];
    let mut read_mark = Some(8);
    for (version, winner, base_row_id) in [
        (5, vec![high_water_mark(19)], 20),
        (6, vec![], 20),
        (7, vec![high_water_mark(20)], 21),
    ] {
        reassign_overlapping_row_ids(
            &tracking_protocol(),
            &plain_metadata(),
            &mut read_mark,
            (version, &winner),
            &mut actions,
        )
        .unwrap();
        assert_eq!(
            actions,
            [
                with_ids.clone(),
                add(Some(3), Some((base_row_id, version as i64 + 1))),
                high_water_mark(base_row_id + 2)
            ]
        );
        assert_eq!(read_mark, Some(base_row_id - 1));
    }

    // The winning commit added the row tracking feature.
    let mut actions = vec![add(Some(3), None)];
    reassign_overlapping_row_ids(
        &tracking_protocol(),
        &plain_metadata(),
        &mut None,
        (1, &[]),
        &mut actions,
    )
    .unwrap();
    assert_eq!(actions, [add(Some(3), Some((0, 2))), high_water_mark(2)]);
}

#[test]
fn an_existing_table_is_enabled_only_once_every_file_has_ids() {
    let enabled = metadata(json!({
        "delta.enableRowTracking": "true",
        "delta.rowTracking.materializedRowIdColumnName": "a",
        "delta.rowTracking.materializedRowCommitVersionColumnName": "b",
    }));
    assert_eq!(
        verify_metadata(Some(&plain_metadata()), &tracking_protocol(), &enabled, 1)
            .unwrap_err()
            .reason,
        Reason::VerificationFailed
    );
    assert_eq!(
        verify_metadata(Some(&plain_metadata()), &tracking_protocol(), &enabled, 0),
        Ok(())
    );
    assert_eq!(
        verify_metadata(
            Some(&plain_metadata()),
            &tracking_protocol(),
            &plain_metadata(),
            1
        ),
        Ok(())
    );
    assert_eq!(
        verify_metadata(None, &tracking_protocol(), &enabled, 0),
        Ok(())
    );

    let mut suspended = enabled.clone();
    suspended
        .configuration
        .insert("delta.rowTrackingSuspended".to_owned(), "true".to_owned());
    let without_column_names = metadata(json!({"delta.enableRowTracking": "true"}));
    for (protocol, metadata) in [
        (protocol(&[]), enabled.clone()),
        (protocol(&["rowTracking"]), enabled),
        (tracking_protocol(), suspended),
        (tracking_protocol(), without_column_names),
    ] {
        assert_eq!(
            verify_metadata(None, &protocol, &metadata, 0)
                .unwrap_err()
                .reason,
            Reason::UnsupportedTable
        );
    }
}
