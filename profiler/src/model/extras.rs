//! What a live trace knows of a sample beside its stack. It can be private, so no recording holds it.

use super::Text;

#[derive(Clone, Debug, Default)]
pub struct SampleExtras {
    /// The heap's size and peak, in bytes.
    pub heap: Option<(u64, u64)>,
    /// The file that the server ran for the request.
    pub script: Option<Text>,
    pub query: Option<Text>,
    pub cookie: Option<Text>,
    pub variables: Vec<PeekedVariable>,
}

#[derive(Clone, Debug)]
pub struct PeekedVariable {
    /// Without its `$`.
    pub name: Text,
    pub value: Text,
    /// Of a local variable: at least this many frames of PHP code lie above its own, whose function
    /// begins on this line.
    pub place: Option<(u32, u32)>,
}
