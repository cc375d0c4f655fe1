//! Layouts for the versions whose headers no package at hand provides, worked out from their
//! structure definitions. `cargo xtask layouts --headers DIR` prints one to compare.

use profiler_common::heap::HeapLayout;
use profiler_common::layout::Layout;
use profiler_common::values::ValueLayout;

/// No test has run against these. The check on the live process still applies.
pub const UNTESTED: [u32; 3] = [700, 701, 702];

#[rustfmt::skip]
const PHP_71: Layout = Layout {
    version: 701, api: 20160303, eg_bailout: 416, eg_vm_stack: 472, eg_frame: 480, eg_object_count: 832,
    eg_opline_before_exception: 864, eg_exception_op: 872, eg_active: 976, eg_flags: 0,
    sg_argc: 140, sg_request_time: 296, frame_caller: 48, call_generator: 0x1000000, call_top: 0x20000,
    function_opline_count: 56, function_oplines: 64, function_refcount: 48, function_file: 120,
    function_line: 128, acc_closure: 0x100000, acc_fake_closure: 0x40, acc_transient: 0x600000,
    class_line: 488, generator_frame: 64, generator_delegate: 160, opcode_frameless: 0,
};

#[rustfmt::skip]
pub const LAYOUTS: &[Layout] = &[
    Layout {
        version: 700, api: 20151012, eg_opline_before_exception: 856, eg_exception_op: 864,
        eg_object_count: 824, eg_active: 968, frame_caller: 56, call_generator: 0, call_top: 0x2000000,
        function_opline_count: 60, acc_fake_closure: 0,
        ..PHP_71
    },
    PHP_71,
    // Before 7.2 that byte is `valid_symbol_table`.
    Layout { version: 702, api: 20170718, eg_flags: 977, ..PHP_71 },
    Layout {
        version: 803, api: 20230831, eg_bailout: 416, eg_vm_stack: 472, eg_frame: 488, eg_object_count: 848,
        eg_opline_before_exception: 880, eg_exception_op: 888, eg_active: 992, eg_flags: 993,
        sg_argc: 140, sg_request_time: 296, frame_caller: 48, call_generator: 0x1000000, call_top: 0x20000,
        function_opline_count: 76, function_oplines: 80, function_refcount: 112, function_file: 144,
        function_line: 152, acc_closure: 0x400000, acc_fake_closure: 0x800000, acc_transient: 0xc0000,
        class_line: 496, generator_frame: 56, generator_delegate: 152, opcode_frameless: 0,
    },
];

#[rustfmt::skip]
const VALUES_71: ValueLayout = ValueLayout {
    version: 701, eg_vm_stack: 472, eg_symbols: 304, eg_classes: 440,
    eg_objects: 824, eg_exception: 848, eg_exit_status: 428, eg_fiber: 0,
    sg_headers: 160, pg_memory_limit: 0, pg_connection: 0, pg_error_type: 0, pg_error_line: 0,
    pg_error_message: 0, acc_generator: 0x800000, acc_variadic: 0x1000000, frame_symbols: 56,
    frame_slots: 80, call_has_symbols: 0x100000, function_parameters: 32, function_temporaries: 76,
    function_variable_count: 72, function_variables: 80, class_properties: 120, object_properties: 32,
    acc_static: 0x1, acc_enum: 0, packed_element: 32, type_indirect: 15,
};

/// In the order of [`LAYOUTS`].
#[rustfmt::skip]
pub const VALUE_LAYOUTS: &[ValueLayout] = &[
    ValueLayout {
        version: 700, eg_objects: 816, eg_exception: 840, frame_symbols: 64, frame_slots: 96, call_has_symbols: 0,
        ..VALUES_71
    },
    VALUES_71,
    ValueLayout { version: 702, ..VALUES_71 },
    ValueLayout {
        version: 803, eg_vm_stack: 472, eg_symbols: 304, eg_classes: 440,
        eg_objects: 840, eg_exception: 864, eg_exit_status: 428, eg_fiber: 1664,
        sg_headers: 160, pg_memory_limit: 40, pg_connection: 280, pg_error_type: 488, pg_error_line: 492,
        pg_error_message: 496, acc_generator: 0x1000000, acc_variadic: 0x4000, frame_symbols: 56,
        frame_slots: 80, call_has_symbols: 0x100000, function_parameters: 32, function_temporaries: 64,
        function_variable_count: 72, function_variables: 104, class_properties: 120, object_properties: 32,
        acc_static: 0x10, acc_enum: 0x10000000, packed_element: 16, type_indirect: 12,
    },
];

/// The heaps of 7.0 to 7.2 aren't walked: with no build to test on, a wrong figure would go unnoticed.
#[rustfmt::skip]
pub const HEAP_LAYOUTS: &[HeapLayout] = &[
    HeapLayout {
        version: 803, eg_included: 360, eg_functions: 432, eg_resources: 568,
        eg_error_handler: 688, eg_error_handlers: 744, eg_exception_handler: 704, eg_exception_handlers: 768,
        cg_arena: 328, cg_interned: 336,
        cg_map_base: 480, map_is_indirect: 0, frame_named: 72, call_named: 0x8000000,
        call_release_this: 0x200000, call_closure: 0x400000, call_extra_arguments: 0x80000, function_size: 240,
        function_arguments: 40, function_cache: 56, function_defaults: 96, function_statics: 88,
        function_range_count: 120, function_ranges: 128, function_comment: 160, function_literal_count: 168,
        function_literals: 176, function_inner_count: 172, function_inner: 184, class_size: 512,
        class_mutable: 232, class_comment: 504, property_size: 56, property_hooks: 0,
        acc_guards: 0x800, acc_return_type: 0x2000, resource_data: 24, type_pointer: 13,
        reference_has_sources: 1, generator_value: 72, generator_values: 136, generator_is_ahead: 1,
        fiber_caller: 168, fiber_callable: 192, fiber_frame: 288, fiber_result: 312,
        queue_element: 32, eg_lazy_objects: 0, lazy_initialized: 0, callable_size: 0,
        callable_object: 0, bind_captured: 6,
    },
];

/// The version whose opcode names apply. 8.4 only added to those of 8.3.
pub fn opcodes_as_in(version: u32) -> u32 {
    if version == 803 { 804 } else { version }
}
