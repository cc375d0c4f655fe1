//! The functions of PHP's binary that belong to one part of the runtime.

use super::part::RuntimePart;

/// A name that ends in `*` is a prefix. The first match counts.
#[rustfmt::skip]
const PARTS: &[(RuntimePart<'static>, &[&str])] = &[
    (RuntimePart::Allocator, &[
        "_emalloc*", "_efree*", "_erealloc*", "_ecalloc", "_estrdup", "_estrndup", "_safe_emalloc", "_safe_erealloc",
        "_femalloc", "_ferealloc*", "_fecalloc", "_safe_fe*", "zend_mm_*", "_zend_mm_*", "__zend_malloc",
        "__zend_calloc", "__zend_realloc", "__zend_free", "shutdown_memory_manager",
    ]),
    (RuntimePart::Collector, &["gc_*", "zend_gc_*", "zend_get_gc_buffer_*"]),
    (RuntimePart::Counting, &[
        "rc_dtor_func", "_zval_dtor_func*", "zval_ptr_dtor*", "_zval_ptr_dtor*", "zval_ptr_safe_dtor", "zval_add_ref",
        "zend_array_destroy", "zend_hash_destroy", "zend_symtable_clean", "zend_string_destroy",
        "zend_reference_destroy", "zend_objects_store_del", "zend_objects_destroy_object", "zend_object_std_dtor",
        "zend_objects_store_call_destructors", "zend_objects_store_free_object_storage", "zend_closure_free_storage",
        "zend_generator_dtor_storage", "zend_generator_free_storage", "zend_free_compiled_variables",
        "destroy_op_array", "destroy_zend_class", "zend_call_destructors", "zend_shutdown_executor_values",
    ]),
    (RuntimePart::Compiler, &[
        "compile_file", "compile_filename", "compile_string", "zend_compile*", "zendparse", "zendlex", "lex_scan",
        "pass_two", "zend_optimize*", "zend_do_link_class", "zend_do_inheritance*", "zend_try_early_bind",
        "persistent_compile_file", "opcache_compile_file", "zend_accel_load_script", "zend_jit_op_array",
        "zend_jit_script", "zend_jit_trace", "zend_jit_compile_*",
    ]),
    (RuntimePart::Vm, &[
        "execute_ex", "zend_execute", "zend_call_function", "zend_generator_resume", "zend_fiber_switch_context",
        "ZEND_*", "[JIT code]",
    ]),
];

pub fn part_of(symbol: &str) -> Option<RuntimePart<'static>> {
    // The compiler adds `.cold`, `.part.0` and the like to the pieces and copies of a function.
    let name = symbol.split('.').next().unwrap_or(symbol);
    // These only pass a call on, and the internal function that they reach has its own frame.
    if ["ZEND_DO_", "ZEND_FRAMELESS_"].iter().any(|prefix| name.starts_with(prefix)) {
        return None;
    }
    first_match(PARTS, name)
}

pub fn first_match<T: Copy>(table: &[(T, &[&str])], name: &str) -> Option<T> {
    let matches =
        |pattern: &&str| pattern.strip_suffix('*').map_or(name == *pattern, |prefix| name.starts_with(prefix));
    table.iter().find(|(_, patterns)| patterns.iter().any(matches)).map(|&(found, _)| found)
}
