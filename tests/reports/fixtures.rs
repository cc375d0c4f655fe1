//! Files that earlier versions wrote still open, whole. The counts are those of `tests/fixtures/shop.php`, and
//! the totals are what the version that wrote each file reported.

use serde_json::Value;

use crate::support::{Scratch, assert_has, total};

#[test]
fn a_recording_of_format_1_opens() {
    let scratch = Scratch::new();
    scratch.write("v1.pbpf", include_bytes!("../fixtures/v1.pbpf"));
    for (metric, expected) in [("wall", 256_282), ("exceptions", 7), ("allocations", 1588), ("live", 444_672)] {
        assert_eq!(total(&scratch.folded(&format!("v1.pbpf --metric {metric}"))), expected, "{metric}");
    }
    assert_has(&scratch.folded("v1.pbpf --lines --metric exceptions"), "shop.php:17);[throw DomainException] 7");
    assert_has(&scratch.folded("v1.pbpf --metric wait"), "shop.php;checkout;usleep;[wait: sleep]");
    let requests: Value = serde_json::from_str(&scratch.ok("report v1.pbpf --view requests --format json")).unwrap();
    assert_eq!((&requests["routes"][0]["route"], &requests["routes"][0]["count"]), (&"/order/{n}".into(), &3.into()));
    assert_has(&scratch.ok("report v1.pbpf --view access"), "56 1851 0 0 18% 32 5 $note");
}

#[test]
fn a_snapshot_of_format_1_opens() {
    let scratch = Scratch::new();
    scratch.write("v1.phpsnap", include_bytes!("../fixtures/v1.phpsnap"));
    let report: Value = serde_json::from_str(&scratch.ok("report v1.phpsnap --view classes --format json")).unwrap();
    assert_eq!((&report["classes"][0]["name"], &report["classes"][0]["count"]), (&"Order".into(), &102.into()));
    assert_eq!((&report["summary"]["reached"], &report["summary"]["bad_pointers"]), (&444_672.into(), &0.into()));
    assert_eq!(total(&scratch.folded("v1.phpsnap")), 444_672);
    assert_has(&scratch.ok("report v1.phpsnap"), "allocated by order (/srv/shop/shop.php:7)");
    assert_has(&scratch.ok("report v1.phpsnap --view cycles"), "Order->self");
}
