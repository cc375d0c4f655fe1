use super::fake::{BASE, Fake, MAX_STEPS, SIZE, layout, opline};
use super::*;
use crate::hash::mix;

const OUTER: u64 = 0x100;
const INNER: u64 = 0x200;
const OTHER: u64 = 0x300;

/// `OUTER` on line 12 has called `INNER`, which last saved line 11. Gives their functions too.
fn two_frames() -> (Fake, u64, u64) {
    let mut php = Fake::new();
    let outer = php.function(OUTER);
    let inner = php.function(INNER);
    php.call(outer, 12);
    php.call(inner, 11);
    (php, outer, inner)
}

fn share(php: &mut Fake, epoch: u64) {
    php.start.trust.shared = epoch;
    php.start.trust.shared_start = BASE;
    php.start.trust.shared_size = SIZE;
}

#[test]
fn the_running_line_is_the_register_s_then_the_saved_one_then_the_declaration() {
    let (mut php, outer, inner) = two_frames();
    php.start.live_opline = opline(inner, 14);
    let walked = php.walk();
    assert_eq!((walked.stack, walked.opcode, walked.ending), (vec![(INNER, 14), (OUTER, 12)], 4, Ending::Root));

    for stray in [0, opline(outer, 13), opline(inner, 15), opline(inner, 13) + 8] {
        php.start.live_opline = stray;
        assert_eq!(php.walk().stack, [(INNER, 11), (OUTER, 12)]);
    }
    php.set(php.start.frame, FRAME_OPLINE, 0xdead_0000u64);
    let walked = php.walk();
    assert_eq!((walked.stack, walked.opcode), (vec![(INNER, 10), (OUTER, 12)], StackHeader::NO_OPCODE));
}

#[test]
fn under_the_jit_only_a_cached_function_s_running_line_is_unknown() {
    let (mut php, _, inner) = two_frames();
    php.start.maybe_jit = 1;
    assert_eq!(php.walk().stack, [(INNER, 0), (OUTER, 12)]);
    php.set(inner, layout().function_refcount, BASE);
    assert_eq!(php.walk().stack, [(INNER, 11), (OUTER, 12)]);
}

#[test]
fn a_frame_that_is_unwinding_is_on_the_line_that_threw() {
    let (mut php, _, inner) = two_frames();
    php.set(php.start.frame, FRAME_OPLINE, php.start.exception_op);
    php.start.opline_before_exception = opline(inner, 13);
    let walked = php.walk();
    assert_eq!((walked.stack[0], u32::from(walked.opcode)), ((INNER, 13), OPCODE_HANDLE_EXCEPTION));
}

/// As after a fatal error in Debian's PHP.
#[test]
fn a_frame_that_is_unwinding_from_an_unknown_place_has_no_line() {
    let (mut php, ..) = two_frames();
    php.set(php.start.frame, FRAME_OPLINE, php.start.exception_op);
    php.start.opline_before_exception = 0;
    assert_eq!(php.walk().stack[0], (INNER, 0));
}

#[test]
fn dummy_frames_and_a_fiber_s_bottom_are_skipped() {
    let (mut php, ..) = two_frames();
    let bottom = php.internal(0);
    let other = php.internal(OTHER);
    for function in [0, bottom, other, 0] {
        php.call(function, 0);
    }
    assert_eq!(php.walk().stack, [(OTHER, 0), (INNER, 11), (OUTER, 12)]);
}

#[test]
fn generators_that_delegate_are_found_behind_their_placeholder() {
    let (mut php, ..) = two_frames();
    let functions = [1, 2, 3].map(|name| php.function(name));
    let placeholder = php.call(0, 0);
    let frames = [php.frame(functions[0], 12), php.frame(functions[1], 13), php.call(functions[2], 14)];
    let outermost = frames.iter().rev().fold(0, |delegate, &frame| {
        let generator = php.allocate(256);
        php.set(generator, layout().generator_frame, frame);
        php.set(generator, layout().generator_delegate, delegate);
        generator
    });
    php.set(placeholder, FRAME_INFO, TYPE_OBJECT);
    php.set(placeholder, FRAME_THIS, outermost);
    let walked = php.walk();
    assert_eq!(walked.stack, [(3, 14), (1, 12), (2, 13), (INNER, 11), (OUTER, 12)]);
    assert_eq!(walked.delegating, [1, 2]);
}

#[test]
fn a_frameless_call_is_added_every_time() {
    let (mut php, outer, _) = two_frames();
    let called = php.internal(OTHER);
    let table = php.allocate(64);
    php.set(table, 0, table + 8);
    php.set(table, 8 + 3 * 8, called);
    php.set(opline(outer, 12), OPLINE_OPCODE, layout().opcode_frameless + 2);
    php.set(opline(outer, 12), OPLINE_EXTENDED, 3u32);
    php.start.frameless = table;
    php.start.trust.request = 1;
    for _ in 0..2 {
        assert_eq!(php.walk().stack, [(INNER, 11), (OTHER, 0), (OUTER, 12)]);
    }
}

#[test]
fn a_stack_that_is_cut_says_why() {
    let (mut php, ..) = two_frames();
    php.depth = 2;
    assert_eq!(php.walk().ending, Ending::Root);
    php.depth = 1;
    assert_eq!(php.walk().ending, Ending::Truncated);

    php.set(php.start.frame, layout().frame_caller, BASE + SIZE);
    let walked = php.walk();
    assert_eq!((walked.stack, walked.ending), (vec![(INNER, 11)], Ending::Incomplete));

    let endless = php.call(0, 0);
    php.set(endless, layout().frame_caller, endless);
    assert_eq!(php.walk().ending, Ending::Truncated);
}

#[test]
fn a_known_stack_costs_a_read_a_page() {
    let (mut php, outer, _) = two_frames();
    for _ in 0..200 {
        php.call(outer, 13);
    }
    php.start.trust.request = 1;
    let first = php.walk().stack;
    assert_eq!(php.walk().stack, first);
    // Five pages of frames, and the running function and its opline.
    assert!(php.reads <= 7, "{}", php.reads);
}

#[test]
fn a_repetitive_hook_remembers_the_running_opline_too() {
    let (mut php, _, inner) = two_frames();
    php.start.trust.request = 1;
    php.start.repetitive = 1;
    for (line, opcode) in [(13, 3), (14, 4), (13, 3)] {
        php.start.live_opline = opline(inner, line);
        php.walk();
        let walked = php.walk();
        assert_eq!((walked.stack, walked.opcode, php.reads), (vec![(INNER, line), (OUTER, 12)], opcode, 1));
    }
}

#[test]
fn a_plain_built_in_is_remembered_and_a_method_is_read_again() {
    for (class, expected) in [(0, INNER), (1, OTHER)] {
        let mut php = Fake::new();
        php.start.trust = Trust { process: 1, request: 1, ..Trust::default() };
        php.start.repetitive = 1;
        let function = php.internal(INNER);
        php.set(function, FUNCTION_CLASS, class as u64);
        php.call(function, 0);
        php.call(function, 0);
        php.walk();
        php.set(function, FUNCTION_NAME, OTHER);
        let walked = php.walk();
        assert_eq!((walked.stack, walked.opcode), (vec![(expected, 0); 2], StackHeader::NO_OPCODE));
    }
}

#[test]
fn an_address_is_trusted_until_its_epoch_ends() {
    let epochs: [fn(&mut Fake, u64); 2] = [|php, epoch| php.start.trust.request = epoch, share];
    for set_epoch in epochs {
        let (mut php, outer, inner) = two_frames();
        set_epoch(&mut php, 1);
        php.walk();
        php.set(outer, FUNCTION_NAME, OTHER);
        php.set(inner, FUNCTION_NAME, OTHER);
        php.set(opline(outer, 12), OPLINE_LINE, 99u32);
        assert_eq!(php.walk().stack, [(INNER, 11), (OUTER, 12)]);
        for epoch in [2, 0] {
            set_epoch(&mut php, epoch);
            assert_eq!(php.walk().stack, [(OTHER, 11), (OTHER, 99)]);
        }
        php.set(outer, FUNCTION_NAME, OUTER);
        assert_eq!(php.walk().stack[1], (OUTER, 99));
    }
}

#[test]
fn closures_scripts_and_trampolines_are_not_trusted_even_for_a_request() {
    let Layout { acc_closure, acc_fake_closure, acc_transient, function_file, .. } = layout();
    for (flags, name, named_by) in [
        (acc_closure, OUTER, function_file),
        (0, 0, function_file),
        (acc_closure | acc_fake_closure, OUTER, FUNCTION_NAME),
        (acc_transient, OUTER, FUNCTION_NAME),
    ] {
        let (mut php, outer, _) = two_frames();
        php.start.trust = Trust { process: 1, request: 1, ..Trust::default() };
        php.set(outer, FUNCTION_FLAGS, flags);
        php.set(outer, FUNCTION_NAME, name);
        for name in [OUTER, OTHER] {
            php.set(outer, named_by, name);
            assert_eq!(php.walk().stack[1], (name, 12), "{flags:#x}");
        }
    }
}

#[test]
fn a_closure_or_a_script_that_is_watched_is_trusted_until_it_is_freed() {
    let Layout { acc_closure, function_file, .. } = layout();
    for (flags, name) in [(acc_closure, OUTER), (0, 0)] {
        let (mut php, outer, _) = two_frames();
        php.set(outer, FUNCTION_FLAGS, flags);
        php.set(outer, FUNCTION_NAME, name);
        for (file, watched, expected) in [(OUTER, 1, OUTER), (OTHER, 1, OUTER), (OTHER, 2, OTHER)] {
            php.start.trust = Trust { watched, ..Trust::default() };
            php.set(outer, function_file, file);
            assert_eq!(php.walk().stack[1], (expected, 12), "{flags:#x}");
        }
        assert_eq!(php.watched, [opline(outer, 11); 2]);
    }
}

#[test]
fn copies_of_two_functions_at_one_address_stay_apart() {
    let (mut php, _, copy) = two_frames();
    php.start.trust.request = 1;
    php.walk();
    let oplines = opline(php.function(OTHER), 11);
    php.set(copy, FUNCTION_NAME, OTHER);
    php.set(copy, layout().function_oplines, oplines);
    assert_eq!(php.walk().stack[0].0, OTHER);
}

#[test]
fn arbitrary_memory_causes_no_panic_and_bounded_work() {
    let mut counter = 0;
    let mut random = || {
        counter += 1;
        mix(0x5eed, counter)
    };
    // Pure noise would fail the first read, so most words are what a walk could go on with.
    let mut word = || match (random() % 16, random()) {
        (0..8, bits) => BASE + bits % SIZE / 8 * 8,
        (8..12, bits) => [0, 1, 2, 2, 4, 8, 204 << 32, 0x40_0000 << 32 | 2][bits as usize % 8],
        (12, bits) => u64::MAX - bits % 128,
        (13, bits) => bits % 256,
        (_, bits) => bits,
    };
    let mut frames = 0;
    for _ in 0..100 {
        let mut php = Fake::new();
        (0..SIZE as u32).step_by(8).for_each(|at| php.set(BASE, at, word()));
        for _ in 0..1000 {
            let [frame, live_opline, exception_op, opline_before_exception, frameless] = [(); 5].map(|()| word());
            let [process, request, shared, shared_start, shared_size] = [(); 5].map(|()| word());
            let trust = Trust { process, request, shared, shared_start, shared_size, watched: shared };
            let maybe_jit = word() % 2;
            let repetitive = word() % 2;
            php.start = Start {
                is_opline_hidden: 0,
                frame,
                live_opline,
                exception_op,
                opline_before_exception,
                frameless,
                maybe_jit,
                repetitive,
                trust,
            };
            frames += php.walk().stack.len();
            assert!(php.reads <= MAX_STEPS * 9);
        }
    }
    assert!(frames > 1000, "only {frames} frames were reached");
}

#[test]
fn a_stack_that_is_too_deep_loses_its_middle() {
    for frames in [59, 60, 61, 64, 65, 200] {
        let mut php = Fake::new();
        let outer = php.function(OUTER);
        let inner = php.function(INNER);
        php.depth = 64;
        php.call(outer, 12);
        (1..frames).for_each(|_| _ = php.call(inner, 11));

        let mut expected = vec![(INNER, 11); frames.min(64) - 1];
        expected.push((OUTER, 12));
        if frames > 64 {
            expected[60] = (RawSite::CUT.name, 0);
        }
        let walked = php.walk();
        assert_eq!((walked.stack, walked.ending), (expected, Ending::Root), "{frames}");
    }
}

#[test]
fn a_running_function_that_has_freed_itself_is_left_out() {
    let (mut php, ..) = two_frames();
    let freed = php.allocate(256);
    php.call(freed, 0);
    let walked = php.walk();
    assert_eq!((walked.stack, walked.ending), (vec![(INNER, 11), (OUTER, 12)], Ending::Root));

    php.call(freed, 0);
    assert_eq!(php.walk().ending, Ending::Incomplete);
}

#[test]
fn a_vm_that_hides_its_opline_gives_no_line_for_the_running_function() {
    let (mut php, ..) = two_frames();
    php.start.is_opline_hidden = 1;
    let walked = php.walk();
    assert_eq!((walked.stack, walked.opcode), (vec![(INNER, 0), (OUTER, 12)], StackHeader::NO_OPCODE));
}
