//! The PHP versions that can be profiled. docs/php-versions.md says how to add one.

mod generated;
mod worked_out;

use std::fmt;
use std::str::FromStr;

use profiler_common::heap::HeapLayout;
use profiler_common::layout::Layout;
use profiler_common::values::ValueLayout;

/// A supported `major.minor`, as an index into [`layouts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(u32);

/// Every layout, for this machine's architecture.
pub fn layouts() -> impl Iterator<Item = Layout> {
    let stat = size_of::<libc::stat>() as u32;
    let all = generated::LAYOUTS.iter().chain(worked_out::LAYOUTS);
    all.map(move |layout| Layout { sg_request_time: layout.sg_request_time + stat, ..*layout })
}

/// In the order of [`layouts`].
pub fn value_layouts() -> impl Iterator<Item = ValueLayout> {
    generated::VALUE_LAYOUTS.iter().chain(worked_out::VALUE_LAYOUTS).copied()
}

/// "7.0 to 8.5"
pub fn supported() -> String {
    let name = |number: Option<u32>| number.map(|n| format!("{}.{}", n / 100, n % 100)).unwrap_or_default();
    let numbers = || layouts().map(|layout| layout.version);
    format!("{} to {}", name(numbers().min()), name(numbers().max()))
}

impl Version {
    /// By the date in `API20220829,NTS`, which changes whenever PHP's structures may have.
    pub fn of_api(api: u32) -> Option<Self> {
        Self::find(|layout| layout.api == api)
    }

    fn find(matches: impl Fn(Layout) -> bool) -> Option<Self> {
        layouts().position(matches).map(|index| Self(index as u32))
    }

    pub fn index(self) -> u32 {
        self.0
    }

    pub fn layout(self) -> Layout {
        layouts().nth(self.0 as usize).unwrap_or_else(bytemuck::Zeroable::zeroed)
    }

    pub fn value_layout(self) -> ValueLayout {
        value_layouts().nth(self.0 as usize).unwrap_or_else(bytemuck::Zeroable::zeroed)
    }

    /// `None` for a version whose heap can't be walked.
    pub fn heap_layout(self) -> Option<HeapLayout> {
        let version = self.layout().version;
        generated::HEAP_LAYOUTS.iter().chain(worked_out::HEAP_LAYOUTS).find(|layout| layout.version == version).copied()
    }

    pub fn is_tested(self) -> bool {
        !worked_out::UNTESTED.contains(&self.layout().version)
    }

    pub fn has_jit(self) -> bool {
        self.layout().version >= 800
    }

    /// "ZEND_ADD", or "OPCODE_1" for a version whose names aren't known.
    pub fn opcode_name(self, opcode: u8) -> String {
        let version = worked_out::opcodes_as_in(self.layout().version);
        let row =
            generated::OPCODES.iter().find(|&&(n, _, first, last)| n == opcode && (first..=last).contains(&version));
        row.map_or_else(|| format!("OPCODE_{opcode}"), |(_, name, ..)| format!("ZEND_{name}"))
    }
}

/// "8.2", "8.2.37", or reli's "v82".
impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.strip_prefix('v').unwrap_or(text);
        let parts = digits.split_once('.').or_else(|| digits.split_at_checked(1));
        let number = parts.and_then(|(major, rest)| {
            let minor = rest.split('.').next()?;
            Some(u32::from(major.parse::<u8>().ok()?) * 100 + u32::from(minor.parse::<u8>().ok()?))
        });
        Self::find(|layout| Some(layout.version) == number)
            .ok_or_else(|| format!("give a version from {}, such as 8.2", supported()))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.layout().version;
        write!(f, "{}.{}", number / 100, number % 100)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_parse_in_each_spelling() {
        for text in ["8.2", "8.2.37", "v82", "82"] {
            assert_eq!(text.parse::<Version>().unwrap().to_string(), "8.2");
        }
        for text in ["5.6", "9.0", "", "v", "8.", "é", "999999999999.1"] {
            assert!(text.parse::<Version>().unwrap_err().contains("7.0 to 8.5"), "{text}");
        }
    }

    #[test]
    fn every_version_has_its_own_layout_of_values() {
        for version in (0..layouts().count() as u32).map(Version) {
            assert_eq!(version.value_layout().version, version.layout().version);
        }
    }

    /// The BPF programs copy these spans into buffers of a fixed size.
    #[test]
    fn every_layout_fits_the_walker() {
        assert!(layouts().count() <= profiler_common::maps::MAX_LAYOUTS as usize);
        for l in layouts() {
            let last_read = [l.function_opline_count, l.function_oplines, l.function_refcount, l.function_file];
            assert!(last_read.iter().all(|&offset| offset < l.function_line) && l.function_line < 256, "{l:?}");
            assert!(l.frame_caller < 64 && l.eg_active + 2 - l.eg_bailout <= 2048, "{l:?}");
            assert!([0, l.eg_active + 1].contains(&l.eg_flags), "{l:?}");
        }
    }
}
