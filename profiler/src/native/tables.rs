//! One binary's `.eh_frame`: where its functions start and end, and how to step out of each.
//! Stripping leaves it in place. Addresses are those in the file.

use std::ops::Range;

use foldhash::HashMap;
use framehop::{ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Unwinder, UnwinderNative};
use gimli::{
    BaseAddresses, CallFrameInstruction, CallFrameInstructionIter, CieOrFde, EhFrame, Encoding, EndianSlice,
    LittleEndian, Operation, UnwindSection,
};

use crate::linux::elf::Elf;

pub type Cache = framehop::CacheNative<MayAllocateDuringUnwind>;
pub type UnwindRegisters = framehop::UnwindRegsNative;
type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// The rules of one function are read through at each lookup.
const MAX_ENTRY: usize = 256 << 10;

pub struct UnwindTables {
    /// In order. Signal trampolines are left out: framehop can't follow their rules.
    functions: Vec<Range<u32>>,
    unwinder: UnwinderNative<Vec<u8>, MayAllocateDuringUnwind>,
    pub bytes: usize,
}

impl UnwindTables {
    pub fn new(elf: &Elf) -> Option<Self> {
        let section = elf.named(".eh_frame")?;
        let address = section.sh_addr.get(object::LittleEndian);
        let mut data = elf.data(section)?;
        if cfg!(target_arch = "aarch64") {
            super::signing::erase(&mut data);
        }
        let functions = functions(&data, address)?;
        let bytes = data.len();
        // Without `.eh_frame_hdr`, framehop can reach only the entries that have just been checked.
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma: Some(address..address.checked_add(bytes as u64)?),
            eh_frame: Some(data),
            ..Default::default()
        };
        let mut unwinder = UnwinderNative::new();
        unwinder.add_module(framehop::Module::new(String::new(), 0..u32::MAX.into(), 0, sections));
        Some(Self { functions, unwinder, bytes })
    }

    /// The start of the function that holds `address`.
    pub fn function(&self, address: u64) -> Option<u64> {
        let address = u32::try_from(address).ok()?;
        let after = self.functions.partition_point(|function| function.start <= address);
        let function = self.functions.get(after.checked_sub(1)?)?;
        function.contains(&address).then_some(function.start.into())
    }

    /// Gives the return address, or `None` at the root, and leaves the caller's registers.
    pub fn step(
        &self,
        at: FrameAddress,
        registers: &mut UnwindRegisters,
        cache: &mut Cache,
        mut read: impl FnMut(u64) -> Option<u64>,
    ) -> Result<Option<u64>, framehop::Error> {
        self.unwinder.unwind_frame(at, registers, cache, &mut |address| read(address).ok_or(()))
    }
}

/// `None` if the table is malformed, or could keep the unwinder busy for ever.
fn functions(data: &[u8], address: u64) -> Option<Vec<Range<u32>>> {
    let mut section = EhFrame::new(data, LittleEndian);
    section.set_address_size(8);
    let bases = BaseAddresses::default().set_eh_frame(address);
    let mut entries = section.entries(&bases);
    let mut shared = HashMap::default();
    let mut functions = Vec::new();
    while let Some(entry) = entries.next().ok()? {
        let CieOrFde::Fde(entry) = entry else { continue };
        let entry = entry.parse(|section, bases, offset| {
            let checked = shared.entry(offset.0).or_insert_with(|| {
                let common = section.cie_from_offset(bases, offset).ok()?;
                let is_small = common.entry_len() <= 256;
                (is_small && terminates(section, common.instructions(section, bases), common.encoding()))
                    .then_some(common)
            });
            checked.clone().ok_or(gimli::Error::TooManyIterations)
        });
        let entry = entry.ok().filter(|entry| entry.entry_len() <= MAX_ENTRY)?;
        if !terminates(&section, entry.instructions(&section, &bases), entry.cie().encoding()) {
            return None;
        }
        if !entry.is_signal_trampoline() {
            functions.push(entry.initial_address().try_into().ok()?..entry.end_address().try_into().ok()?);
        }
    }
    functions.sort_unstable_by_key(|function: &Range<u32>| (function.start, function.end));
    Some(functions)
}

/// Whether no rule jumps backwards. framehop evaluates DWARF expressions with no limit on their steps.
fn terminates(
    section: &EhFrame<Bytes<'_>>,
    mut rules: CallFrameInstructionIter<'_, Bytes<'_>>,
    encoding: Encoding,
) -> bool {
    use CallFrameInstruction::{DefCfaExpression, Expression, ValExpression};
    while let Ok(Some(rule)) = rules.next() {
        let (DefCfaExpression { expression } | Expression { expression, .. } | ValExpression { expression, .. }) = rule
        else {
            continue;
        };
        let Ok(expression) = expression.get(section) else { return false };
        // A jump can land inside an operand, so each byte is tried as the start of an operation.
        let mut jumps = (0..expression.0.len()).filter_map(|at| {
            match Operation::parse(&mut expression.0.range_from(at..), encoding) {
                Ok(Operation::Skip { target } | Operation::Bra { target }) => Some(target),
                _ => None,
            }
        });
        // One that would leave the expression is an error, and so harmless.
        if jumps.any(|target| target < 0 && usize::from(target.unsigned_abs()) <= expression.0.len()) {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::functions;

    /// One function at 0x1000, of 16 bytes, whose frame address is given by `expression`.
    fn table(expression: &[u8]) -> Vec<u8> {
        let entry = |body: &[u8]| [&(body.len() as u32).to_le_bytes(), body].concat();
        let common = entry(&[0, 0, 0, 0, 1, 0, 1, 0x78, 16]);
        let back = (common.len() as u32 + 4).to_le_bytes();
        let rule = [0x0f, expression.len() as u8];
        let function = [&back[..], &0x1000u64.to_le_bytes(), &16u64.to_le_bytes(), &rule, expression].concat();
        [common, entry(&function)].concat()
    }

    #[test]
    fn a_table_with_a_loop_is_refused() {
        assert_eq!(functions(&table(&[0x77, 8]), 0).unwrap().pop(), Some(0x1000..0x1010));
        assert_eq!(functions(&table(&[0x2f, 0xfd, 0xff]), 0), None);
        // It skips into the operand of a constant, which holds the loop.
        assert_eq!(functions(&table(&[0x2f, 1, 0, 0x0c, 0x2f, 0xfd, 0xff, 0]), 0), None);
    }
}
