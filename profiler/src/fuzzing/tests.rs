use super::files::{self, RECORDING, SNAPSHOT};
use super::run;

#[test]
fn the_targets_reach_the_reports() {
    files::report(RECORDING, 0, &["html"]).unwrap();
    for choice in 0..files::OF_A_HEAP.len() as u8 {
        files::report(SNAPSHOT, choice, &files::OF_A_HEAP).unwrap();
    }
}

#[test]
fn random_bytes_cause_no_panic() {
    let mut random = fastrand::Rng::with_seed(3);
    for (target, runs) in [
        ("import", 50),
        ("recording", 50),
        ("snapshot", 50),
        ("heap", 4),
        ("stack", 50),
        ("probes", 50),
        ("statement", 500),
    ] {
        for _ in 0..runs {
            run(target, &std::iter::repeat_with(|| random.u8(..)).take(1025).collect::<Vec<_>>());
        }
    }
}
