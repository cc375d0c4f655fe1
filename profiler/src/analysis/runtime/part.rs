//! The parts of PHP's runtime.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RuntimePart<'a> {
    Vm,
    Allocator,
    /// Reference counting and destruction.
    Counting,
    Collector,
    Compiler,
    /// PHP's own code while no script runs.
    Lifecycle,
    Extension(&'a str),
    Library(&'a str),
    Kernel,
    /// With the reason.
    Unattributed(&'static str),
}
