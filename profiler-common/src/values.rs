//! Where PHP keeps variables and their values. The walker needs none of it, so it is apart from
//! [`Layout`](crate::layout::Layout), which BPF copies for each sample.
//!
//! The functions take `word`, which reads the process's memory and gives 0 where it can't.

use bytemuck::{Pod, Zeroable};

use crate::heap::{CHUNK_SIZE, PAGE_SIZE};
use crate::layout::{FRAME_INFO, fixed, layout};

layout! {
    /// What differs between PHP versions. What a version lacks is 0.
    struct ValueLayout;
    version = "PHP_VERSION_ID / 100",
    eg_vm_stack = "offsetof(zend_executor_globals, vm_stack)",
    eg_symbols = "offsetof(zend_executor_globals, symbol_table)",
    eg_classes = "offsetof(zend_executor_globals, class_table)",
    eg_objects = "offsetof(zend_executor_globals, objects_store)",
    eg_exception = "offsetof(zend_executor_globals, exception)",
    eg_exit_status = "offsetof(zend_executor_globals, exit_status)",
    eg_fiber = "SINCE(801, offsetof(zend_executor_globals, active_fiber))",
    sg_headers = "offsetof(sapi_globals_struct, sapi_headers)",
    pg_memory_limit = "offsetof(php_core_globals, memory_limit)",
    pg_connection = "offsetof(php_core_globals, connection_status)",
    pg_error_type = "offsetof(php_core_globals, last_error_type)",
    pg_error_line = "offsetof(php_core_globals, last_error_lineno)",
    pg_error_message = "offsetof(php_core_globals, last_error_message)",
    acc_generator = "ZEND_ACC_GENERATOR",
    acc_variadic = "ZEND_ACC_VARIADIC",
    frame_symbols = "offsetof(zend_execute_data, symbol_table)",
    frame_slots = "ZEND_CALL_FRAME_SLOT * sizeof(zval)",
    call_has_symbols = "ZEND_CALL_HAS_SYMBOL_TABLE << ZEND_CALL_INFO_SHIFT",
    function_parameters = "offsetof(zend_op_array, num_args)",
    function_temporaries = "offsetof(zend_op_array, T)",
    function_variable_count = "offsetof(zend_op_array, last_var)",
    function_variables = "offsetof(zend_op_array, vars)",
    class_properties = "offsetof(zend_class_entry, properties_info)",
    object_properties = "offsetof(zend_object, properties)",
    acc_static = "ZEND_ACC_STATIC",
    acc_enum = "ZEND_ACC_ENUM",
    /// A `Bucket` until 8.2, then a `zval`.
    packed_element = "sizeof(PACKED_ELEMENT)",
    type_indirect = "IS_INDIRECT",
}

fixed! {
    SG_QUERY = 16, "offsetof(sapi_globals_struct, request_info.query_string)";
    SG_COOKIE = 24, "offsetof(sapi_globals_struct, request_info.cookie_data)";
    SG_SCRIPT = 40, "offsetof(sapi_globals_struct, request_info.path_translated)";
    EG_INI_TO_OBJECTS = 24, "offsetof(zend_executor_globals, objects_store) - offsetof(zend_executor_globals, ini_directives)";
    INI_VALUE = 40, "offsetof(zend_ini_entry, value)";
    CALL_MAY_HAVE_GAPS = 0x400_0000, "ZEND_CALL_MAY_HAVE_UNDEF";
    FRAME_ARGUMENT_COUNT = 44, "offsetof(zend_execute_data, This.u2.num_args)";
    FRAME_RESULT = 16, "offsetof(zend_execute_data, return_value)";
    ZVAL_SIZE = 16, "sizeof(zval)";
    ZVAL_TYPE = 8, "offsetof(zval, u1.type_info)";
    STRING_HASH = 8, "offsetof(zend_string, h)";
    REFERENCE_VALUE = 8, "offsetof(zend_reference, val)";
    RESOURCE_HANDLE = 8, "offsetof(zend_resource, handle)";
    ARRAY_FLAGS = 8, "offsetof(zend_array, u.flags)";
    ARRAY_MASK = 12, "offsetof(zend_array, nTableMask)";
    ARRAY_DATA = 16, "offsetof(zend_array, arData)";
    ARRAY_USED = 24, "offsetof(zend_array, nNumUsed)";
    ARRAY_COUNT = 28, "offsetof(zend_array, nNumOfElements)";
    ARRAY_PACKED = 4, "HASH_FLAG_PACKED";
    BUCKET_SIZE = 32, "sizeof(Bucket)";
    BUCKET_NEXT = 12, "offsetof(Bucket, val.u2.next)";
    BUCKET_HASH = 16, "offsetof(Bucket, h)";
    BUCKET_KEY = 24, "offsetof(Bucket, key)";
    OBJECT_HANDLE = 8, "offsetof(zend_object, handle)";
    OBJECT_SLOTS = 40, "offsetof(zend_object, properties_table)";
    CLASS_PARENT = 16, "offsetof(zend_class_entry, parent)";
    CLASS_FLAGS = 28, "offsetof(zend_class_entry, ce_flags)";
    CLASS_SLOT_COUNT = 32, "offsetof(zend_class_entry, default_properties_count)";
    PROPERTY_OFFSET = 0, "offsetof(zend_property_info, offset)";
    PROPERTY_FLAGS = 4, "offsetof(zend_property_info, flags)";
    TYPE_UNDEFINED = 0, "IS_UNDEF";
    TYPE_FALSE = 2, "IS_FALSE";
    TYPE_TRUE = 3, "IS_TRUE";
    TYPE_INTEGER = 4, "IS_LONG";
    TYPE_FLOAT = 5, "IS_DOUBLE";
    TYPE_STRING = 6, "IS_STRING";
    TYPE_ARRAY = 7, "IS_ARRAY";
    TYPE_RESOURCE = 9, "IS_RESOURCE";
    TYPE_REFERENCE = 10, "IS_REFERENCE";
}

/// A longer query string or list of cookies is cut.
pub const MAX_PRIVATE: usize = 1023;

pub const CHUNK: u64 = CHUNK_SIZE as u64;
pub const PAGE: u64 = PAGE_SIZE as u64;
/// Where the first chunk keeps the `zend_mm_heap`, and where that keeps `size` and `peak`.
pub const HEAP_IN_CHUNK: u64 = 64;
const HEAP_SIZE: u64 = 16;
const HEAP_PEAK: u64 = 24;
/// A longer chain of colliding keys is not followed.
const CHAIN: u32 = 8;

#[inline(always)]
pub fn at(base: u64, offset: u32) -> u64 {
    base.wrapping_add(offset.into())
}

/// The `u32` at an address, from the aligned word that holds it.
#[inline(always)]
pub fn half(address: u64, word: impl Fn(u64) -> u64) -> u32 {
    (word(address & !7) >> ((address & 4) * 8)) as u32
}

/// A `zval`'s type, and its scalar or the address of what it holds.
pub type Value = (u32, u64);

impl ValueLayout {
    /// What `memory_get_usage()` and `memory_get_peak_usage()` would give. `None` where PHP's allocator is off.
    #[inline(always)]
    pub fn heap_usage(&self, executor: u64, word: impl Fn(u64) -> u64) -> Option<(u64, u64)> {
        self.heap(executor, &word).map(|heap| (word(heap + HEAP_SIZE), word(heap + HEAP_PEAK)))
    }

    /// The address of the `zend_mm_heap`, once a request has begun.
    #[inline(always)]
    pub fn heap(&self, executor: u64, word: impl Fn(u64) -> u64) -> Option<u64> {
        Self::heap_of(word(at(executor, self.eg_vm_stack)), word)
    }

    /// That of a block in a chunk, whose first word points to it.
    #[inline(always)]
    pub fn heap_of(block: u64, word: impl Fn(u64) -> u64) -> Option<u64> {
        let heap = word(block & !(CHUNK - 1));
        let is_heap = heap % CHUNK == HEAP_IN_CHUNK && word(heap - HEAP_IN_CHUNK) == heap;
        is_heap.then_some(heap)
    }

    /// The table that holds a frame's variables, or 0 if its slots do. Where there is a table the
    /// slots can be stale: `zend_attach_symbol_table` moves their values to an included file's frame.
    #[inline(always)]
    pub fn symbols_of(&self, frame: u64, word: impl Fn(u64) -> u64) -> u64 {
        let has_table = word(at(frame, FRAME_INFO)) as u32 & self.call_has_symbols == self.call_has_symbols;
        if has_table { word(at(frame, self.frame_symbols)) } else { 0 }
    }

    /// The address of a frame's `zval` with this number.
    #[inline(always)]
    pub fn slot(&self, frame: u64, number: u32) -> u64 {
        at(frame, self.frame_slots).wrapping_add(u64::from(number) * u64::from(ZVAL_SIZE))
    }

    /// The type and the value of a `zval`, behind any indirection and reference.
    #[inline(always)]
    pub fn resolve(&self, mut zval: u64, word: impl Fn(u64) -> u64) -> Value {
        let type_of = |zval| word(at(zval, ZVAL_TYPE)) as u32 & 0xff;
        let mut kind = type_of(zval);
        if kind == self.type_indirect {
            zval = word(zval);
            kind = type_of(zval);
        }
        if kind == TYPE_REFERENCE {
            zval = at(word(zval), REFERENCE_VALUE);
            kind = type_of(zval);
        }
        (kind, if kind > TYPE_TRUE { word(zval) } else { 0 })
    }
}

/// The address of the first bucket of a `zend_array` whose key has this hash, or 0.
#[inline(always)]
pub fn find(array: u64, hash: u64, word: impl Fn(u64) -> u64) -> u64 {
    let data = word(at(array, ARRAY_DATA));
    // The heads of the chains lie just before the buckets, at negative indexes.
    let head = (hash as u32 | half(at(array, ARRAY_MASK), &word)) as i32;
    let mut index = half(data.wrapping_add_signed(i64::from(head) * 4), &word);
    for _ in 0..CHAIN {
        if index == u32::MAX {
            break;
        }
        let bucket = data.wrapping_add(u64::from(index) * u64::from(BUCKET_SIZE));
        if word(at(bucket, BUCKET_HASH)) == hash {
            return bucket;
        }
        index = half(at(bucket, BUCKET_NEXT), &word);
    }
    0
}
