//! Compares the sort with a stable sort of all rows in memory.

use std::cmp::Ordering;

use arrow_array::builder::{Int32Builder, ListBuilder, MapBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{
    ArrayRef, BooleanArray, FixedSizeBinaryArray, Float32Array, Float64Array, Int32Array,
    Int64Array, NullArray, RecordBatch, StringArray, StructArray, UInt32Array,
};
use arrow_select::take::take_record_batch;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::common::ErrorKind;
use crate::data::schema::{Field, Type};
use crate::data::value::Value;

/// The sort takes the types from the batches, so the field is a placeholder.
fn column(position: usize) -> Column {
    Column {
        positions: vec![position],
        field: Field::optional(1, "column", Type::Unknown),
    }
}

fn by(position: usize) -> SortField {
    SortField {
        term: identity(&column(position)),
        is_descending: false,
        nulls_first: true,
    }
}

/// Appends a column with the number of each row.
fn numbered(mut columns: Vec<ArrayRef>) -> RecordBatch {
    columns.push(Arc::new(Int64Array::from_iter_values(
        0..columns[0].len() as i64,
    )));
    let columns = columns.into_iter().enumerate();
    RecordBatch::try_from_iter(columns.map(|(position, values)| (format!("c{position}"), values)))
        .unwrap()
}

fn row_numbers(batches: &[RecordBatch]) -> Vec<i64> {
    let numbers = batches.iter().map(|batch| batch.columns().last().unwrap());
    numbers
        .flat_map(|numbers| numbers.as_primitive::<Int64Type>().values().to_vec())
        .collect()
}

async fn sorted(
    input: &RecordBatch,
    partition_terms: &[Term],
    order: &RowOrder,
    memory_bytes: usize,
) -> Vec<RecordBatch> {
    let mut batches = vec![Ok(input.slice(0, 0))];
    for start in (0..input.num_rows()).step_by(97) {
        batches.push(Ok(input.slice(start, 97.min(input.num_rows() - start))));
    }
    let resources = Resources {
        threads: 3,
        memory_bytes,
    };
    let output = sort(
        stream::iter(batches).boxed(),
        partition_terms,
        order,
        resources,
    );
    output.try_collect().await.unwrap()
}

/// The first four columns are fit for keys, and have many ties.
fn random_rows(random: &mut StdRng, rows: usize) -> RecordBatch {
    let doubles = [
        f64::NAN,
        -f64::NAN,
        f64::from_bits(0xfff0_0000_0000_0001),
        f64::INFINITY,
        f64::NEG_INFINITY,
        -0.0,
        0.0,
        1.0,
    ];
    let mut choose = |count: usize| -> Vec<Option<usize>> {
        (0..rows)
            .map(|_| random.random_range(0..=count).checked_sub(1))
            .collect()
    };
    let ints = choose(20)
        .into_iter()
        .map(|choice| Some(choice? as i32 - 10));
    let doubles = choose(doubles.len())
        .into_iter()
        .map(|choice| Some(doubles[choice?]));
    let texts = choose(60)
        .into_iter()
        .map(|choice| Some("x".repeat(choice? / 3 * 2) + ["", "\0", "é"][choice? % 3]));
    let flags: BooleanArray = choose(2)
        .into_iter()
        .map(|choice| Some(choice? == 1))
        .collect();
    let fixed = choose(9).into_iter().map(|choice| Some([choice? as u8; 3]));
    let mut lists = ListBuilder::new(StringBuilder::new());
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for length in choose(3) {
        for element in 0..length.unwrap_or(0) {
            lists.values().append_value(element.to_string());
            maps.keys().append_value(element.to_string());
            maps.values()
                .append_option(length.map(|length| length as i32));
        }
        lists.append(length.is_some());
        maps.append(length.is_some()).unwrap();
    }
    let lists: ArrayRef = Arc::new(lists.finish());
    let field = Field::optional(7, "lists", Type::Unknown)
        .to_arrow()
        .with_data_type(lists.data_type().clone());
    let is_valid = choose(3).iter().map(Option::is_some).collect();
    numbered(vec![
        Arc::new(ints.collect::<Int32Array>()),
        Arc::new(doubles.collect::<Float64Array>()),
        Arc::new(texts.collect::<StringArray>()),
        Arc::new(flags),
        Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(fixed, 3).unwrap()),
        Arc::new(StructArray::new(
            vec![field].into(),
            vec![lists],
            Some(is_valid),
        )),
        Arc::new(maps.finish()),
        Arc::new(NullArray::new(rows)),
    ])
}

fn model(input: &RecordBatch, fields: &[SortField]) -> RecordBatch {
    let mut order: Vec<u32> = (0..input.num_rows() as u32).collect();
    for field in fields.iter().rev() {
        let values = field.term.evaluate(input).unwrap();
        let values: Vec<_> = (0..values.len())
            .map(|row| Value::from_array(&values, row).unwrap())
            .collect();
        order.sort_by(
            |left, right| match (&values[*left as usize], &values[*right as usize]) {
                (None, None) => Ordering::Equal,
                (Some(left), Some(right)) if field.is_descending => right.cmp(left),
                (Some(left), Some(right)) => left.cmp(right),
                (left, _) if left.is_none() == field.nulls_first => Ordering::Less,
                _ => Ordering::Greater,
            },
        );
    }
    take_record_batch(input, &UInt32Array::from(order)).unwrap()
}

#[tokio::test]
async fn the_rows_and_their_order_are_the_same_with_any_budget() {
    let budgets = [
        (0, 20),
        (20_000, 200),
        (100_000, 600),
        (300_000, 2000),
        (64 << 20, 1000),
    ];
    for (seed, (memory_bytes, rows)) in budgets.into_iter().cycle().take(10).enumerate() {
        let mut random = StdRng::seed_from_u64(seed as u64);
        let input = random_rows(&mut random, rows);
        let mut positions = [0, 1, 2, 3];
        positions.shuffle(&mut random);
        let mut fields = Vec::new();
        for position in &positions[..=seed % 3] {
            fields.push(SortField {
                is_descending: random.random(),
                nulls_first: random.random(),
                ..by(*position)
            });
        }
        let order = RowOrder::Sorted(fields.clone());
        let mut partition_terms = Vec::new();
        if seed % 2 == 1 {
            let mut field = by(0);
            field.term.transform = Transform::Bucket(3);
            partition_terms.push(field.term.clone());
            fields.insert(0, field);
        }
        let output = sorted(&input, &partition_terms, &order, memory_bytes).await;
        // Arrow compares the bits of floats, so this also covers the payloads of NaNs.
        assert_eq!(
            concatenate(output).unwrap(),
            model(&input, &fields),
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn several_threads_keep_equal_rows_in_order() {
    let input = random_rows(&mut StdRng::seed_from_u64(1), 2000);
    let resources = Resources {
        threads: 1,
        memory_bytes: 200_000,
    };
    let budget = Budget {
        threads: 4,
        ..Budget::new(resources)
    };
    let key = Key {
        parts: vec![ascending(by(3).term)],
    };
    let output = sort_by_key(stream::iter([Ok(input.clone())]).boxed(), key, budget);
    let output = output.await.unwrap().try_collect().await.unwrap();
    assert_eq!(concatenate(output).unwrap(), model(&input, &[by(3)]));
}

#[tokio::test]
async fn wide_rows_that_sort_together_do_not_make_a_huge_batch() {
    let is_wide = |row: usize| row.is_multiple_of(50);
    let texts = (0..500).map(|row| "x".repeat(if is_wide(row) { 1 << 20 } else { 1 }));
    let input = numbered(vec![
        Arc::new(
            (0..500)
                .map(|row| Some(is_wide(row)))
                .collect::<BooleanArray>(),
        ),
        Arc::new(StringArray::from_iter_values(texts)),
    ]);
    let output = sorted(&input, &[], &RowOrder::Sorted(vec![by(0)]), 2 << 20).await;
    assert!(
        output
            .iter()
            .all(|batch| batch.get_array_memory_size() < 2 << 20)
    );
    assert_eq!(concatenate(output).unwrap(), model(&input, &[by(0)]));
}

#[tokio::test]
async fn runs_are_spilled_and_merged_until_they_fit() {
    let budget = Budget::new(Resources {
        threads: 1,
        memory_bytes: 100_000,
    });
    let key = Key {
        parts: vec![ascending(by(0).term)],
    };
    let mut runs = Runs::default();
    for _ in 0..60 {
        let rows = numbered(vec![Arc::new(Int32Array::from_iter_values(0..100))]);
        runs.push(key.sort(rows).unwrap(), budget).await.unwrap();
    }
    let total = |runs: &[runs::SpilledRun]| runs.iter().map(|run| run.merge_bytes).sum::<usize>();
    assert!(total(&runs.spilled) > 4 * budget.merge_bytes);
    let merged = merge_until_runs_fit(runs.spilled, budget).await.unwrap();
    assert!(total(&merged) <= budget.merge_bytes);
}

#[tokio::test]
async fn an_error_in_the_input_ends_the_output_and_no_input_gives_no_output() {
    let input = random_rows(&mut StdRng::seed_from_u64(1), 10);
    for order in [
        RowOrder::Sorted(vec![by(0)]),
        RowOrder::ZOrder(vec![column(0)]),
    ] {
        assert!(
            sorted(&input.slice(0, 0), &[], &order, 1000)
                .await
                .is_empty()
        );
        let batches = [
            Ok(input.clone()),
            Err(Error::new(ErrorKind::ReadFailed, "No.")),
        ];
        let resources = Resources {
            threads: 2,
            memory_bytes: 1000,
        };
        let output: Vec<_> = sort(stream::iter(batches).boxed(), &[], &order, resources)
            .collect()
            .await;
        assert!(matches!(&output[..], [Err(error)] if error.kind == ErrorKind::ReadFailed));
    }
}

#[tokio::test]
async fn a_z_order_keeps_neighbouring_floats_in_order() {
    let mut floats = vec![f32::NEG_INFINITY, -0.0, 0.0, f32::INFINITY, -f32::NAN];
    for step in 0..300 {
        floats.push(f32::from_bits(1.0_f32.to_bits() + step));
        floats.push(f32::from_bits((-1.0_f32).to_bits() + step));
    }
    floats.shuffle(&mut StdRng::seed_from_u64(1));
    let doubles = Float64Array::from_iter_values(floats.iter().copied().map(f64::from));
    let input = numbered(vec![
        Arc::new(Float32Array::from(floats)),
        Arc::new(doubles),
    ]);
    let output = sorted(
        &input,
        &[],
        &RowOrder::ZOrder(vec![column(0), column(1)]),
        50_000,
    )
    .await;
    assert_eq!(concatenate(output).unwrap(), model(&input, &[by(0)]));
}

/// The input is a grid in the order of its first column, so its first rows are no fair sample.
#[tokio::test]
async fn a_z_order_clusters_on_columns_of_any_width_and_range() {
    const SIDE: i64 = 48;
    const FILES: usize = 16;
    let xs = || (0..SIDE * SIDE).map(|row| row / SIDE);
    let ys = || (0..SIDE * SIDE).map(|row| row % SIDE);
    let input = numbered(vec![
        Arc::new(Int64Array::from_iter_values(xs())),
        Arc::new(Int32Array::from_iter_values(ys().map(|y| y as i32))),
        Arc::new(Int64Array::from_iter_values(
            xs().map(|x| 1_790_000_000_000_000 + (1 << x)),
        )),
        Arc::new(StringArray::from_iter_values(
            ys().map(|y| format!("https://example.com/a/{y:03}")),
        )),
    ]);
    for (first, memory_bytes) in [(0, 64 << 20), (2, 200_000)] {
        let order = RowOrder::ZOrder(vec![column(first), column(first + 1)]);
        let mut rows = row_numbers(&sorted(&input, &[], &order, memory_bytes).await);
        for coordinate in [|row: &i64| row / SIDE, |row: &i64| row % SIDE] {
            let mut spans = 0;
            for file in rows.chunks(rows.len() / FILES) {
                spans += file.iter().map(coordinate).max().unwrap()
                    - file.iter().map(coordinate).min().unwrap();
            }
            // A file spans a quarter of each column at best, and all of one in a plain sort.
            assert!(spans / (FILES as i64) < SIDE * 6 / 10, "{first}: {spans}");
        }
        rows.sort_unstable();
        assert!(rows.into_iter().eq(0..SIDE * SIDE));
    }
}
