//! On graphs that are made up. tests/heap_views.rs has real heaps.

use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};

use super::dominators::Dominators;
use super::{Analysis, Digest, Retainer, stack};
use crate::model::{Frame, FrameKind};
use crate::snapshot::file::{Layouts, Regions, Roots, Snapshot, SnapshotInfo, StackEntry};
use crate::snapshot::graph::{Builder, EdgeLabel, Graph, HeapTotals, NameId, NodeId, NodeKind, ROOT};

/// The root comes before `nodes`, which are a kind, a name and a size. An edge is written as in PHP:
/// `$name`, `->name` or `[]`; or is `weak`, or empty.
fn graph(nodes: &[(NodeKind, &str, u64)], edges: impl IntoIterator<Item = (NodeId, &'static str, NodeId)>) -> Graph {
    let mut builder = Builder::new();
    for &(kind, name, size) in nodes {
        let name = builder.name(name);
        builder.add(kind, name, 0, size);
    }
    for (from, label, to) in edges {
        let label = match label {
            "" => EdgeLabel::Through,
            "[]" => EdgeLabel::Index(0),
            "weak" => EdgeLabel::Weak(NameId::NONE),
            _ if label.starts_with('$') => EdgeLabel::Variable(builder.name(&label[1..])),
            _ => EdgeLabel::Property(builder.name(&label[2..])),
        };
        builder.edge_from(from, label, to);
    }
    builder.finish(HeapTotals { reached: nodes.iter().map(|node| node.2).sum(), ..HeapTotals::default() })
}

fn digest(graph: &Graph) -> Digest {
    let snapshot = Snapshot {
        taken: SnapshotInfo::default(),
        layouts: Layouts::of("8.2".parse().unwrap()).unwrap(),
        roots: Roots::default(),
        regions: Regions::new(Vec::new()),
        sites: None,
    };
    Analysis::new(graph, &snapshot, false).digest
}

#[track_caller]
fn at<'a>(digest: &'a Digest, path: &str) -> &'a Retainer {
    let paths: Vec<_> = digest.retainers.iter().map(|retainer| &retainer.path).collect();
    digest.retainers.iter().find(|retainer| retainer.path == path).unwrap_or_else(|| panic!("no {path} in {paths:?}"))
}

/// From sparse to dense, and from chains to bushes.
fn random_graph(seed: u64) -> Graph {
    let mut random = fastrand::Rng::with_seed(seed);
    let count = random.u32(1..80);
    let reach = random.u32(1..80);
    let mut node = || (NodeKind::Object, ["A", "B", "C"][random.usize(..3)], random.u64(1..1000));
    let nodes: Vec<_> = (0..count).map(|_| node()).collect();
    let mut edges: Vec<_> = (1..=count).map(|to| (random.u32(to.saturating_sub(reach)..to), to)).collect();
    edges.extend((0..random.u32(..2 * count)).map(|_| (random.u32(..=count), random.u32(1..=count))));
    random.shuffle(&mut edges);
    let mut label = || ["->a", "->b", "->c", "[]", "[]", "[]", "weak"][random.usize(..7)];
    graph(&nodes, edges.into_iter().map(|(from, to)| (from, label(), to)))
}

#[test]
fn dominators_and_retained_sizes_agree_with_petgraph() {
    for seed in 0..1000 {
        let graph = random_graph(seed);
        let mut other = DiGraph::<(), ()>::new();
        graph.nodes().for_each(|_| _ = other.add_node(()));
        other.extend_with_edges(graph.nodes().flat_map(|from| graph.held_by(from).map(move |to| (from, to))));
        let expected = simple_fast(&other, NodeIndex::new(0));
        let above = |node: NodeId| expected.dominators(node.into()).into_iter().flatten().map(|n| n.index() as NodeId);

        let dominators = Dominators::new(&graph, [].into_iter(), |_, _| true);
        let (immediate, retained) = dominators.by_node(&graph);
        let mut sums = vec![0; retained.len()];
        let mut by_type = vec![0; graph.types().len()];
        for node in graph.nodes() {
            above(node).for_each(|dominator| sums[dominator as usize] += graph.size(node));
            for (id, sum) in (0..).zip(&mut by_type) {
                *sum += graph.size(node) * u64::from(above(node).any(|dominator| graph.type_id(dominator) == id));
            }
        }
        for node in graph.nodes().filter(|&node| above(node).next().is_some()) {
            let found = (immediate[node as usize], retained[node as usize]);
            assert_eq!(found, (above(node).nth(1).unwrap_or(ROOT), sums[node as usize]), "seed {seed}, node {node}");
        }
        assert_eq!(
            dominators.retained_by(&graph, by_type.len(), |n| graph.type_id(n) as usize),
            by_type,
            "seed {seed}"
        );
    }
}

#[test]
fn every_byte_has_one_path() {
    for seed in 0..300 {
        let digest = digest(&random_graph(seed));
        let list = &digest.retainers;
        let under = |parent| list.iter().filter(|child| child.parent == parent).map(|child| child.total).sum::<u64>();
        assert_eq!(under(None), digest.whole(), "seed {seed}");
        for (id, retainer) in list.iter().enumerate() {
            assert_eq!(retainer.own.value + under(Some(id)), retainer.total, "seed {seed}");
            assert!(retainer.retained <= retainer.total, "seed {seed}");
        }
    }
}

/// The array lifts each payload to the root, which takes plain Semi-NCA a quadratic time.
#[test]
fn a_deep_list_with_an_index_folds_and_counts_once() {
    const DEEP: u32 = 150_000;
    let mut nodes = vec![(NodeKind::Array, "", 1000)];
    nodes.extend((0..DEEP).flat_map(|_| [(NodeKind::Object, "Item", 56), (NodeKind::String, "", 32)]));
    let items = || (1..=DEEP).map(|n| 2 * n);
    let links = items().skip(1).map(|item| (item - 2, "->next", item));
    let payloads = items().flat_map(|item| [(item, "->payload", item + 1), (1, "[]", item + 1)]);
    let digest = digest(&graph(&nodes, [(0, "$head", 2), (0, "$index", 1)].into_iter().chain(links).chain(payloads)));

    let deep = u64::from(DEEP);
    assert_eq!((digest.classes[0].count, digest.classes[0].retained), (deep, 56 * deep));
    let next = at(&digest, "$head->next");
    assert_eq!((next.count, next.total, next.is_recursive), (deep - 1, 56 * (deep - 1), true));
    assert!(digest.retainers.len() < 10);
    assert_eq!(at(&digest, "$index").retained, 1000);
    assert_eq!(at(&digest, "$index[*]").also.as_deref(), Some("$head->next->payload"));
}

#[test]
fn what_a_call_shares_with_a_global_goes_to_the_global() {
    let nodes = [
        (NodeKind::Frame, "load", 96),
        (NodeKind::Object, "App", 56),
        (NodeKind::Array, "", 5000),
        (NodeKind::String, "", 80),
    ];
    let edges = [(0, "", 1), (1, "$rows", 3), (1, "$line", 4), (0, "$app", 2), (2, "->cache", 3)];
    let digest = digest(&graph(&nodes, edges));
    assert_eq!((at(&digest, "$app").total, at(&digest, "$app").retained), (5056, 56));
    assert_eq!(at(&digest, "$app->cache").also.as_deref(), Some("load(): $rows"));
    assert_eq!((&*at(&digest, "$app->cache").name, at(&digest, "load(): $line").total), ("App->cache", 80));
    assert_eq!(digest.holders()[0].at.path, "$app->cache");
}

#[test]
fn a_cycle_takes_what_hangs_from_it_but_not_what_is_alive() {
    let object = |class| (NodeKind::Object, class, 100);
    let nodes =
        [object("Live"), object("Tag"), object("Order"), (NodeKind::Array, "", 50), object("Line"), object("Weak")];
    let cycle = [(3, "->lines", 4), (4, "[]", 5), (5, "->order", 3), (5, "->tag", 2), (5, "->live", 1)];
    let digest = digest(&graph(&nodes, cycle.into_iter().chain([(0, "$live", 1), (1, "weak", 3), (1, "weak", 6)])));
    let [cycle] = &digest.cycles[..] else { panic!("{:?}", digest.cycles) };
    assert_eq!((&*cycle.path, cycle.count, cycle.objects, cycle.bytes), ("Order->lines[*]->order", 1, 3, 350));
    assert_eq!((at(&digest, "$live").total, at(&digest, "[held by C code] Weak").total), (100, 100));
}

#[test]
fn a_stack_folds_each_round_of_recursion() {
    let call = |&name: &u8| StackEntry { frame: Frame::bare(FrameKind::Function, [name]), line: 0 };
    let runs = stack::fold(format!("x{}{}yy", "aaab".repeat(50), "c".repeat(48)).as_bytes(), call);
    let names = |run: &stack::CallRun| run.calls.iter().map(|call| &*call.frame.name).collect::<String>();
    let runs: Vec<_> = runs.iter().map(|run| format!("{} {}*{}", run.start, names(run), run.times)).collect();
    assert_eq!(runs, ["0 x*1", "1 aaab*50", "201 c*48", "249 y*1", "250 y*1"]);
}
