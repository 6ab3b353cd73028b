#![cfg(test)]

use lakewarden::api::Reason;
use lakewarden::delta::row_id::*;
use lakewarden::delta::{Action, Metadata, Protocol};
use serde_json::{Value, from_value, json};

fn protocol(features: &[&str]) -> Protocol {
    from_value(json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": features}))
        .unwrap()
}

fn tracking() -> Protocol {
    protocol(&["domainMetadata", "rowTracking"])
}

fn metadata(configuration: Value) -> Metadata {
    from_value(json!({"id": "t", "configuration": configuration})).unwrap()
}

fn plain() -> Metadata {
    metadata(json!({}))
}

fn add(rows: Option<i64>, ids: Option<(i64, i64)>) -> Action {
    let stats = rows.map(|rows| json!({"numRecords": rows}).to_string());
    let (base, version) = ids.unzip();
    from_value(json!({"add": {"path": "f", "stats": stats, "baseRowId": base, "defaultRowCommitVersion": version}}))
        .unwrap()
}

fn mark(mark: i64) -> Action {
    let configuration = json!({"rowIdHighWaterMark": mark}).to_string();
    from_value(
        json!({"domainMetadata": {"domain": "delta.rowTracking", "configuration": configuration}}),
    )
    .unwrap()
}

#[test]
fn the_property_needs_the_feature_and_the_mark_is_only_read_with_it() {
    let (on, without) = (
        metadata(json!({"delta.enableRowTracking": "TRUE"})),
        protocol(&[]),
    );
    assert!(is_supported(&tracking()) && !is_supported(&without));
    assert_eq!(
        (
            is_enabled(&tracking(), &on),
            is_enabled(&tracking(), &plain())
        ),
        (Ok(true), Ok(false))
    );
    assert_eq!(
        is_enabled(&without, &on).unwrap_err().reason,
        Reason::UnsupportedTable
    );

    assert_eq!(
        extract_high_watermark(&tracking(), &mark(7).domain_metadata),
        Ok(Some(7))
    );
    assert_eq!(
        extract_high_watermark(&without, &mark(7).domain_metadata),
        Ok(None)
    );
    assert_eq!(extract_high_watermark(&tracking(), []), Ok(None));
    assert!(extract_high_watermark(&tracking(), &mark(-2).domain_metadata).is_err());
}

#[test]
fn fresh_ids_follow_the_mark_in_order_and_old_ones_stay() {
    let assigned = |protocol: &Protocol, metadata: &Metadata, start, mut actions: Vec<Action>| {
        assign_fresh_row_ids(protocol, metadata, start, 5, &mut actions).map(|()| actions)
    };
    let (old, new) = (add(Some(9), Some((0, 1))), |rows| add(Some(rows), None));
    assert_eq!(
        assigned(
            &tracking(),
            &plain(),
            Some(8),
            vec![new(3), old.clone(), new(0), new(2)]
        )
        .unwrap(),
        [
            add(Some(3), Some((9, 5))),
            old.clone(),
            add(Some(0), Some((12, 5))),
            add(Some(2), Some((12, 5))),
            mark(13)
        ]
    );
    assert_eq!(
        assigned(&tracking(), &plain(), None, vec![new(1)]).unwrap(),
        [add(Some(1), Some((0, 5))), mark(0)]
    );
    assert_eq!(
        assigned(&tracking(), &plain(), Some(8), vec![old.clone()]).unwrap(),
        std::slice::from_ref(&old)
    );
    assert_eq!(
        assigned(&protocol(&[]), &plain(), None, vec![new(1)]).unwrap(),
        [new(1)]
    );
    let suspended = metadata(json!({"delta.rowTrackingSuspended": "true"}));
    assert_eq!(
        assigned(&tracking(), &suspended, Some(8), vec![old]).unwrap(),
        [new(9)]
    );

    for wrong in [add(None, None), add(Some(-1), None), new(i64::MAX), mark(3)] {
        let mut actions = vec![new(1), wrong.clone()];
        assert!(assign_fresh_row_ids(&tracking(), &plain(), Some(8), 5, &mut actions).is_err());
        assert_eq!(actions, [new(1), wrong]);
    }
}

#[test]
fn statistics_are_asked_for_only_where_tracking_is_supported() {
    let check = |protocol, rows| {
        check_stats_collected_if_row_tracking_supported(&protocol, &[add(rows, None)]).is_ok()
    };
    assert!(check(tracking(), Some(1)) && check(protocol(&[]), None) && !check(tracking(), None));
}

#[test]
fn each_winner_moves_the_ids_the_mark_and_the_version() {
    let old = add(Some(9), Some((0, 1)));
    let (mut actions, mut read_mark) = (
        vec![old.clone(), add(Some(3), Some((9, 5))), mark(11)],
        Some(8),
    );
    for (version, winner, first) in [
        (5, vec![mark(19)], 20),
        (6, vec![], 20),
        (7, vec![mark(20)], 21),
    ] {
        reassign_overlapping_row_ids(
            &tracking(),
            &plain(),
            &mut read_mark,
            (version, &winner),
            &mut actions,
        )
        .unwrap();
        assert_eq!(
            actions,
            [
                old.clone(),
                add(Some(3), Some((first, version as i64 + 1))),
                mark(first + 2)
            ]
        );
        assert_eq!(read_mark, Some(first - 1));
    }

    // The winner has added the feature.
    let mut actions = vec![add(Some(3), None)];
    reassign_overlapping_row_ids(&tracking(), &plain(), &mut None, (1, &[]), &mut actions).unwrap();
    assert_eq!(actions, [add(Some(3), Some((0, 2))), mark(2)]);
}

#[test]
fn an_existing_table_is_enabled_only_once_every_file_has_ids() {
    let on = metadata(json!({
        "delta.enableRowTracking": "true",
        "delta.rowTracking.materializedRowIdColumnName": "a",
        "delta.rowTracking.materializedRowCommitVersionColumnName": "b",
    }));
    assert_eq!(
        verify_metadata(Some(&plain()), &tracking(), &on, 1)
            .unwrap_err()
            .reason,
        Reason::VerificationFailed
    );
    assert_eq!(verify_metadata(Some(&plain()), &tracking(), &on, 0), Ok(()));
    assert_eq!(
        verify_metadata(Some(&plain()), &tracking(), &plain(), 1),
        Ok(())
    );
    assert_eq!(verify_metadata(None, &tracking(), &on, 0), Ok(()));

    let mut suspended = on.clone();
    suspended
        .configuration
        .insert("delta.rowTrackingSuspended".to_owned(), "true".to_owned());
    let unnamed = metadata(json!({"delta.enableRowTracking": "true"}));
    for (protocol, metadata) in [
        (protocol(&[]), on.clone()),
        (protocol(&["rowTracking"]), on),
        (tracking(), suspended),
        (tracking(), unnamed),
    ] {
        assert_eq!(
            verify_metadata(None, &protocol, &metadata, 0)
                .unwrap_err()
                .reason,
            Reason::UnsupportedTable
        );
    }
}
