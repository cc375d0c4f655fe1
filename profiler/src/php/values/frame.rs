//! The arguments and variables of a call.

use profiler_common::layout::*;
use profiler_common::values::*;

use super::{MAX_ARGUMENT, MAX_STRING, Value, Values};

const MAX_VARIABLES: u32 = 200;

impl Values<'_> {
    /// Those of a `zend_execute_data` that are set: `$this`, then each `$name`, then `#N` for the Nth
    /// argument where it has no name. `None` once the reading has reached its limit.
    pub fn variables(&mut self, frame: u64) -> Option<Vec<(String, Value)>> {
        if self.left == 0 {
            return None;
        }
        let memory = self.memory;
        let layout = self.layout;
        let function: u64 = memory.get(frame, FRAME_FUNCTION)?;
        let count = |offset: u32| memory.get::<u32>(function, offset);
        let mut zvals = Vec::new();
        // PHP 7.0 gives the type even where there is no object.
        if u32::from(memory.get::<u8>(frame, FRAME_INFO)?) == TYPE_OBJECT && memory.word(at(frame, FRAME_THIS)) != 0 {
            zvals.push(("$this".to_owned(), at(frame, FRAME_THIS)));
        }

        // Arguments beyond the declared ones are moved past the variables and the temporaries.
        let mut named = 0;
        let mut unnamed_at = 0;
        let is_built_in = u32::from(memory.get::<u8>(function, FUNCTION_TYPE)?) == INTERNAL_FUNCTION;
        if !is_built_in {
            let variables = count(layout.function_variable_count)?;
            named = count(layout.function_parameters)?;
            unnamed_at = variables.wrapping_add(count(layout.function_temporaries)?);
            let names = memory.get(function, layout.function_variables)?;
            let table = layout.symbols_of(frame, |address| memory.word(address));
            for (number, name) in (0..).zip(memory.words(names, variables.min(MAX_VARIABLES) as usize)) {
                let zval = if table == 0 { layout.slot(frame, number) } else { self.in_table(table, name) };
                zvals.push((format!("${}", self.name(name)?), zval));
            }
        }
        let unnamed = memory.get::<u32>(frame, FRAME_ARGUMENT_COUNT)?.saturating_sub(named).min(MAX_VARIABLES);
        for index in 0..unnamed {
            zvals.push((format!("#{}", named + index + 1), layout.slot(frame, unnamed_at.wrapping_add(index))));
        }
        let most = if is_built_in { MAX_ARGUMENT } else { MAX_STRING };
        Some(zvals.into_iter().filter_map(|(name, zval)| Some((name, self.zval_within(zval, most)?))).collect())
    }

    fn in_table(&self, table: u64, name: u64) -> u64 {
        let bucket = find(table, self.memory.word(at(name, STRING_HASH)), |address| self.memory.word(address));
        let key = self.memory.word(at(bucket, BUCKET_KEY));
        if bucket != 0 && (key == name || self.string(key) == self.string(name)) { bucket } else { 0 }
    }
}
