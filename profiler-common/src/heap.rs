//! Where PHP keeps what the walk of a whole heap reads, beyond [`Layout`](crate::layout::Layout) and
//! [`ValueLayout`](crate::values::ValueLayout). `SINCE(version, x)` is `x`, or 0 before that version.

use bytemuck::{Pod, Zeroable};

use crate::layout::{fixed, layout};

layout! {
    /// What differs between PHP versions. What a version lacks is 0.
    struct HeapLayout;
    version = "PHP_VERSION_ID / 100",
    eg_included = "offsetof(zend_executor_globals, included_files)",
    /// `class_table` and `zend_constants` are the next two words.
    eg_functions = "offsetof(zend_executor_globals, function_table)",
    eg_resources = "offsetof(zend_executor_globals, regular_list)",
    eg_error_handler = "offsetof(zend_executor_globals, user_error_handler)",
    eg_error_handlers = "offsetof(zend_executor_globals, user_error_handlers)",
    eg_exception_handler = "offsetof(zend_executor_globals, user_exception_handler)",
    eg_exception_handlers = "offsetof(zend_executor_globals, user_exception_handlers)",
    eg_lazy_objects = "SINCE(804, offsetof(zend_executor_globals, lazy_objects_store.infos))",
    lazy_initialized = "SINCE(804, ZEND_LAZY_OBJECT_INITIALIZED)",
    callable_size = "SINCE(804, sizeof(zend_fcall_info_cache))",
    /// `closure` is the next word.
    callable_object = "SINCE(804, offsetof(zend_fcall_info_cache, object))",
    /// The flags of a `ZEND_BIND_STATIC` that is for a captured variable.
    bind_captured = "SINCE(801, ZEND_BIND_IMPLICIT | ZEND_BIND_EXPLICIT)",
    cg_arena = "offsetof(zend_compiler_globals, arena)",
    cg_interned = "offsetof(zend_compiler_globals, interned_strings)",
    cg_map_base = "SINCE(704, offsetof(zend_compiler_globals, map_ptr_base))",
    /// 1 where a `ZEND_MAP_PTR` that is no offset points to the pointer, and doesn't hold it.
    map_is_indirect = "PHP_VERSION_ID >= 70400 && PHP_VERSION_ID < 80200",
    frame_named = "SINCE(800, offsetof(zend_execute_data, extra_named_params))",
    call_named = "SINCE(800, ZEND_CALL_HAS_EXTRA_NAMED_PARAMS)",
    call_release_this = "ZEND_CALL_RELEASE_THIS << ZEND_CALL_INFO_SHIFT",
    call_closure = "ZEND_CALL_CLOSURE << ZEND_CALL_INFO_SHIFT",
    call_extra_arguments = "ZEND_CALL_FREE_EXTRA_ARGS << ZEND_CALL_INFO_SHIFT",
    function_size = "sizeof(zend_function)",
    function_arguments = "offsetof(zend_op_array, arg_info)",
    function_cache = "offsetof(zend_op_array, MAP_PTR(run_time_cache))",
    function_defaults = "offsetof(zend_op_array, static_variables)",
    function_statics = "SINCE(704, offsetof(zend_op_array, MAP_PTR(static_variables_ptr)))",
    function_range_count = "offsetof(zend_op_array, last_live_range)",
    /// `try_catch_array` is the next word.
    function_ranges = "offsetof(zend_op_array, live_range)",
    function_comment = "offsetof(zend_op_array, doc_comment)",
    function_literal_count = "offsetof(zend_op_array, last_literal)",
    function_literals = "offsetof(zend_op_array, literals)",
    function_inner_count = "SINCE(801, offsetof(zend_op_array, num_dynamic_func_defs))",
    function_inner = "SINCE(801, offsetof(zend_op_array, dynamic_func_defs))",
    class_size = "sizeof(zend_class_entry)",
    class_mutable = "SINCE(801, offsetof(zend_class_entry, MAP_PTR(mutable_data)))",
    class_comment = "offsetof(zend_class_entry, CLASS_COMMENT)",
    property_size = "sizeof(zend_property_info)",
    property_hooks = "SINCE(804, offsetof(zend_property_info, hooks))",
    acc_guards = "ZEND_ACC_USE_GUARDS",
    acc_return_type = "ZEND_ACC_HAS_RETURN_TYPE",
    resource_data = "offsetof(zend_resource, ptr)",
    type_pointer = "IS_PTR",
    /// 1 where a `zend_reference` lists the typed properties that it is in, after its value.
    reference_has_sources = "sizeof(zend_reference) > 24",
    /// `frozen_call_stack` is the word after `execute_data`. `key` and `retval` follow `value`.
    generator_value = "offsetof(zend_generator, value)",
    generator_values = "offsetof(zend_generator, values)",
    /// 1 where the opline of a suspended generator is the one after its yield.
    generator_is_ahead = "PHP_VERSION_ID < 80400",
    fiber_caller = "SINCE(801, offsetof(zend_fiber, caller))",
    fiber_callable = "SINCE(801, offsetof(zend_fiber, fci.function_name))",
    /// `stack_bottom` is the next word.
    fiber_frame = "SINCE(801, offsetof(zend_fiber, execute_data))",
    fiber_result = "SINCE(801, offsetof(zend_fiber, result))",
    /// In spl_heap.c, an `SplPriorityQueue` has had its value and priority side by side since 7.4.
    queue_element = "PHP_VERSION_ID >= 70400 ? 2 * sizeof(zval) : sizeof(zval)",
}

fixed! {
    CHUNK_SIZE = 2097152, "ZEND_MM_CHUNK_SIZE";
    PAGE_SIZE = 4096, "ZEND_MM_PAGE_SIZE";
    COUNTED_TYPE = 4, "offsetof(zend_refcounted_h, u.type_info)";
    COUNTED_TYPE_MASK = 15, "GC_TYPE_MASK";
    COUNTED_IMMUTABLE = 64, "GC_IMMUTABLE << GC_FLAGS_SHIFT";
    COUNTED_INFO_SHIFT = 10, "GC_INFO_SHIFT";
    ZVAL_IS_COUNTED = 256, "IS_TYPE_REFCOUNTED << Z_TYPE_FLAGS_SHIFT";
    TYPE_EXPRESSION = 11, "IS_CONSTANT_AST";
    ARRAY_SIZE = 56, "sizeof(zend_array)";
    ARRAY_CAPACITY = 32, "offsetof(zend_array, nTableSize)";
    OBJECT_SIZE = 56, "sizeof(zend_object)";
    REFERENCE_SOURCES = 24, "offsetof(zend_reference, val) + sizeof(zval)";
    STORE_TOP = 8, "offsetof(zend_objects_store, top)";
    STACK_TOP = 4, "offsetof(zend_stack, top)";
    STACK_ELEMENTS = 16, "offsetof(zend_stack, elements)";
    ARENA_TOP = 0, "offsetof(zend_arena, ptr)";
    ARENA_PREVIOUS = 16, "offsetof(zend_arena, prev)";
    VM_STACK_PREVIOUS = 16, "offsetof(struct _zend_vm_stack, prev)";
    FRAME_CALL = 8, "offsetof(zend_execute_data, call)";
    OPCODE_BIND_STATIC = 183, "ZEND_BIND_STATIC";
    BIND_BY_REFERENCE = 1, "ZEND_BIND_REF";
    OPLINE_FIRST_OPERAND = 8, "offsetof(zend_op, op1)";
    OPLINE_RESULT = 16, "offsetof(zend_op, result)";
    OPLINE_RESULT_TYPE = 31, "offsetof(zend_op, result_type)";
    OPERAND_UNUSED = 0, "IS_UNUSED";
    RANGE_SIZE = 12, "sizeof(zend_live_range)";
    RANGE_SILENCE = 2, "ZEND_LIVE_SILENCE";
    RANGE_ROPE = 3, "ZEND_LIVE_ROPE";
    USER_CLASS = 2, "ZEND_USER_CLASS";
    CLASS_STATIC_COUNT = 36, "offsetof(zend_class_entry, default_static_members_count)";
    CLASS_DEFAULTS = 40, "offsetof(zend_class_entry, default_properties_table)";
    CLASS_STATIC_DEFAULTS = 48, "offsetof(zend_class_entry, default_static_members_table)";
    CLASS_STATICS = 56, "offsetof(zend_class_entry, MAP_PTR(static_members_table))";
    CLASS_METHODS = 64, "offsetof(zend_class_entry, function_table)";
    CLASS_CONSTANTS = 176, "offsetof(zend_class_entry, constants_table)";
    PROPERTY_COMMENT = 16, "offsetof(zend_property_info, doc_comment)";
    CLASS_CONSTANT_COMMENT = 16, "offsetof(zend_class_constant, doc_comment)";
    CONSTANT_NAME = 16, "offsetof(zend_constant, name)";
    ITERATOR_DATA = 56, "offsetof(zend_object_iterator, data)";
    BASIC_SHUTDOWN = 0, "offsetof(php_basic_globals, user_shutdown_function_names)";
    OUTPUT_BUFFER = 24, "offsetof(php_output_handler, buffer)";
}
