//! Real pipelines, as several replicas, against models of ClickHouse and Pub/Sub on a paused clock.
//! A seed decides all that happens, so `SIMULATE=SEED..SEED+1` runs a failure again.

mod cluster;
mod connection;
mod schedule;
mod subscription;

use std::ops::Range;

use connection::Bug;
use schedule::Violation;

/// `cargo xtask simulate` sets the variable.
fn seeds() -> Range<u64> {
    let text = std::env::var("SIMULATE").unwrap_or("0..200".into());
    let (first, end) = text.split_once("..").expect("SIMULATE is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_schedule_loses_doubles_or_stalls_a_row() {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || {
                let seeds = seeds().skip(thread).step_by(threads);
                let failed =
                    seeds.filter_map(|seed| Some((seed, schedule::run(seed, None).err()?)));
                assert_eq!(Vec::from_iter(failed.take(5)), []);
            });
        }
    });
}

#[test]
fn a_planted_bug_is_caught_in_each_of_the_five_steps() {
    for (bug, harm) in [
        (Bug::ClaimOmitsAMessage, Violation::Doubled),
        (Bug::ClaimsAreReadWithoutSync, Violation::Doubled),
        (Bug::TableIsAskedWithoutSync, Violation::Doubled),
        (Bug::TableIsAskedWhileAnInsertRuns, Violation::Doubled),
        (Bug::InsertHasNoDeadline, Violation::Doubled),
        (Bug::AckFollowsAnUnknownOutcome, Violation::Lost),
        (Bug::ReleaseFollowsAnUnknownOutcome, Violation::Doubled),
    ] {
        let seed = (0..2000).find(|seed| schedule::run(*seed, Some(bug)) == Err(harm));
        println!(
            "{bug:?}: {harm:?} with seed {}",
            seed.unwrap_or_else(|| panic!("{bug:?} is missed"))
        );
    }
}
