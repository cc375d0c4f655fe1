use std::path::Path;

use super::{circles, graph, upward};

/// Of a crate in which `high` is above `low`.
fn faults(files: &[(&str, &str)]) -> Vec<String> {
    let files = [&[("src/lib.rs", "mod high; mod low;")], files].concat();
    let read = |path: &Path| files.iter().rfind(|(name, _)| path == Path::new(name)).map(|(_, text)| text.to_string());
    let imports = graph::imports("src/lib.rs".as_ref(), &read).unwrap();
    let faults = [upward(&imports, &[&["high"], &["low"]]), circles(&imports)].concat();
    faults.iter().map(|fault| fault.split([',', ';']).next().unwrap().to_owned()).collect()
}

#[test]
fn an_import_may_point_only_down_however_it_is_written() {
    assert_eq!(
        faults(&[("src/high.rs", "use crate::low::Low;"), ("src/low.rs", "use log::log; pub struct Low;")]),
        [""; 0]
    );
    for low in [
        "use crate::high::f;",
        "fn g() -> G { G { ..crate::high::f() } }",
        "use super::{high::f as g};",
        "use crate::high; fn g() { high::f() }",
        r#"fn g() { println!("{:?}", crate::high::f()) }"#,
        "pub use crate::high::f; fn g() { f() }",
    ] {
        assert_eq!(faults(&[("src/high.rs", "pub fn f() {}"), ("src/low.rs", low)]), ["low imports high"], "{low}");
    }
}

#[test]
fn a_new_module_must_be_given_a_layer() {
    assert_eq!(faults(&[("src/lib.rs", "mod new;"), ("src/new.rs", "")]), ["new is in no layer"]);
}

#[test]
fn a_circle_is_seen_through_a_re_export() {
    let files = [
        ("src/high/mod.rs", "mod a; mod b; pub use a::A; pub use b::B;"),
        ("src/high/a.rs", "use super::B; pub struct A(B);"),
        ("src/high/b.rs", "pub struct B(Box<super::A>);"),
    ];
    assert_eq!(faults(&files), ["high::a -> high::b -> high::a is a circle"]);
}

#[test]
fn a_child_may_import_its_parent_only_to_go_on_with_its_methods() {
    let parent = ("src/high.rs", "mod part; pub struct Whole(part::Part);");
    assert_eq!(faults(&[parent, ("src/high/part.rs", "use super::Whole; pub struct Part; impl Whole {}")]), [""; 0]);
    let circle = faults(&[parent, ("src/high/part.rs", "use super::Whole; pub struct Part(Box<Whole>);")]);
    assert_eq!(circle, ["high -> high::part -> high is a circle"]);
}
