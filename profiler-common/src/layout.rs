//! Where PHP keeps what the walker reads. Each entry names the C expression that it stands for, and
//! `cargo xtask layouts` evaluates those against PHP's headers.

use bytemuck::{Pod, Zeroable};

macro_rules! layout {
    ($(#[$about:meta])* struct $name:ident; $($(#[$doc:meta])* $field:ident = $c:literal,)*) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name {
            $($(#[$doc])* #[doc = concat!("`", $c, "`")] pub $field: u32,)*
        }

        impl $name {
            /// Each field's name and C expression, in order.
            pub const FIELDS: &[(&str, &str)] = &[$((stringify!($field), $c),)*];
        }
    };
}
pub(crate) use layout;

layout! {
    /// The offsets and flags that differ between PHP versions. One that a version lacks is 0.
    struct Layout;
    /// 802 for PHP 8.2.
    version = "PHP_VERSION_ID / 100",
    api = "ZEND_MODULE_API_NO",
    eg_bailout = "offsetof(zend_executor_globals, bailout)",
    eg_vm_stack = "offsetof(zend_executor_globals, vm_stack)",
    eg_frame = "offsetof(zend_executor_globals, current_execute_data)",
    eg_object_count = "offsetof(zend_executor_globals, objects_store.top)",
    eg_opline_before_exception = "offsetof(zend_executor_globals, opline_before_exception)",
    eg_exception_op = "offsetof(zend_executor_globals, exception_op)",
    eg_active = "offsetof(zend_executor_globals, active)",
    eg_flags = "offsetof(zend_executor_globals, flags)",
    sg_argc = "offsetof(sapi_globals_struct, request_info.argc)",
    /// To be increased by the size of the architecture's `struct stat`.
    sg_request_time = "offsetof(sapi_globals_struct, global_request_time) - sizeof(zend_stat_t)",
    frame_caller = "offsetof(zend_execute_data, prev_execute_data)",
    /// In the `type_info` of a frame's `This`.
    call_generator = "ZEND_CALL_GENERATOR << ZEND_CALL_INFO_SHIFT",
    call_top = "ZEND_CALL_TOP << ZEND_CALL_INFO_SHIFT",
    function_opline_count = "offsetof(zend_op_array, last)",
    function_oplines = "offsetof(zend_op_array, opcodes)",
    function_refcount = "offsetof(zend_op_array, refcount)",
    function_file = "offsetof(zend_op_array, filename)",
    function_line = "offsetof(zend_op_array, line_start)",
    acc_closure = "ZEND_ACC_CLOSURE",
    acc_fake_closure = "ZEND_ACC_FAKE_CLOSURE",
    /// Functions that live no longer than a call or an object.
    acc_transient = "ZEND_ACC_CALL_VIA_TRAMPOLINE | ZEND_ACC_NEVER_CACHE",
    class_line = "offsetof(zend_class_entry, info.user.line_start)",
    generator_frame = "offsetof(zend_generator, execute_data)",
    generator_delegate = "offsetof(zend_generator, node.parent)",
    /// The first of four opcodes that call an internal function without a frame.
    opcode_frameless = "ZEND_FRAMELESS_ICALL_0",
}

macro_rules! fixed {
    ($($name:ident = $value:literal, $c:literal;)*) => {
        $(#[doc = concat!("`", $c, "`")] pub const $name: u32 = $value;)*

        /// What is the same in every version: each value, and the C expression that must equal it.
        pub const FIXED: &[(u32, &str)] = &[$(($value, $c),)*];
    };
}
pub(crate) use fixed;

fixed! {
    EG_NULL_TYPE = 8, "offsetof(zend_executor_globals, uninitialized_zval.u1.type_info)";
    EG_IN_SHUTDOWN = 1, "EG_FLAGS_IN_SHUTDOWN";
    EG_NO_HANDLE_REUSE = 2, "EG_FLAGS_OBJECT_STORE_NO_REUSE";
    TOP_OVER_CODE = 2, "ZEND_CALL_TOP / ZEND_CALL_CODE";
    SG_CONTEXT = 0, "offsetof(sapi_globals_struct, server_context)";
    SG_METHOD = 8, "offsetof(sapi_globals_struct, request_info.request_method)";
    SG_URI = 48, "offsetof(sapi_globals_struct, request_info.request_uri)";
    SG_CURRENT_USER = 128, "offsetof(sapi_globals_struct, request_info.current_user)";
    SG_STARTED_TO_TIME = 4, "offsetof(sapi_globals_struct, global_request_time) - offsetof(sapi_globals_struct, sapi_started)";
    FRAME_OPLINE = 0, "offsetof(zend_execute_data, opline)";
    FRAME_FUNCTION = 24, "offsetof(zend_execute_data, func)";
    FRAME_THIS = 32, "offsetof(zend_execute_data, This.value)";
    FRAME_INFO = 40, "offsetof(zend_execute_data, This.u1.type_info)";
    FUNCTION_TYPE = 0, "offsetof(zend_op_array, type)";
    FUNCTION_FLAGS = 4, "offsetof(zend_op_array, fn_flags)";
    FUNCTION_NAME = 8, "offsetof(zend_op_array, function_name)";
    FUNCTION_CLASS = 16, "offsetof(zend_op_array, scope)";
    OBJECT_CLASS = 16, "offsetof(zend_object, ce)";
    CLASS_NAME = 8, "offsetof(zend_class_entry, name)";
    STRING_LENGTH = 16, "offsetof(zend_string, len)";
    STRING_BYTES = 24, "offsetof(zend_string, val)";
    OPLINE_SIZE = 32, "sizeof(zend_op)";
    OPLINE_OPERANDS = 8, "offsetof(zend_op, op1)";
    OPLINE_EXTENDED = 20, "offsetof(zend_op, extended_value)";
    OPLINE_LINE = 24, "offsetof(zend_op, lineno)";
    OPLINE_OPCODE = 28, "offsetof(zend_op, opcode)";
    OPERAND_LITERAL = 1, "IS_CONST";
    OPCODE_JUMP = 42, "ZEND_JMP";
    OPCODE_JUMP_IF_FALSE = 43, "ZEND_JMPZ";
    OPCODE_JUMP_IF_TRUE = 44, "ZEND_JMPNZ";
    OPCODE_HANDLE_EXCEPTION = 149, "ZEND_HANDLE_EXCEPTION";
    TYPE_NULL = 1, "IS_NULL";
    TYPE_OBJECT = 8, "IS_OBJECT";
    INTERNAL_FUNCTION = 1, "ZEND_INTERNAL_FUNCTION";
    USER_FUNCTION = 2, "ZEND_USER_FUNCTION";
    EVAL_CODE = 4, "ZEND_EVAL_CODE";
}
