//! `layouts`: works out each PHP version's offsets and opcode names from its headers.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use profiler_common::heap::{self, HeapLayout};
use profiler_common::layout::{self, Layout};
use profiler_common::response;
use profiler_common::values::{self, ValueLayout};
use xshell::{Shell, cmd};

use crate::builds::Build;
use crate::{builds, cargo, packages};

/// One build for each version that has headers.
const SOURCES: &[&str] = &["conda-7.3", "conda-7.4", "conda-8.0", "conda-8.1", "system", "trixie-8.4", "conda-8.5"];
const TABLE: &str = "profiler/src/php/versions/generated.rs";

const PRELUDE: &str = "
#include <php.h>
#include <SAPI.h>
#include <zend_generators.h>
#include <ext/standard/basic_functions.h>
#ifndef ZEND_CALL_INFO_SHIFT
#define ZEND_CALL_INFO_SHIFT 0
#endif
#ifndef ZEND_FRAMELESS_ICALL_0
#define ZEND_FRAMELESS_ICALL_0 0
#endif
#ifndef ZEND_CALL_MAY_HAVE_UNDEF
#define ZEND_CALL_MAY_HAVE_UNDEF (1 << 26)
#endif
#ifndef ZEND_ACC_ENUM
#define ZEND_ACC_ENUM 0
#endif
#ifndef ZEND_HASH_ELEMENT_SIZE
#define PACKED_ELEMENT Bucket
#else
#define PACKED_ELEMENT zval
#endif
#define SINCE(version, value) SINCE_##version(value)
#if PHP_VERSION_ID >= 70400
#define SINCE_704(value) value
#define MAP_PTR ZEND_MAP_PTR
#else
#define SINCE_704(value) 0
#define MAP_PTR(field) field
#endif
#if PHP_VERSION_ID >= 80000
#define SINCE_800(value) value
#else
#define SINCE_800(value) 0
#endif
#if PHP_VERSION_ID >= 80100
#include <zend_fibers.h>
#define SINCE_801(value) value
#else
#define SINCE_801(value) 0
#endif
#if PHP_VERSION_ID >= 80400
#define SINCE_804(value) value
#define CLASS_COMMENT doc_comment
#else
#define SINCE_804(value) 0
#define CLASS_COMMENT info.user.doc_comment
#endif
";

/// Each field's name and C expression.
type Fields = &'static [(&'static str, &'static str)];

#[derive(clap::Args)]
pub struct Args {
    /// Fail if the table in the source is out of date, instead of rewriting it
    #[arg(long)]
    check: bool,

    /// Only print the layout for these headers: the directory that holds Zend/ and main/
    #[arg(long, value_name = "DIR", conflicts_with = "check")]
    headers: Option<PathBuf>,
}

pub fn main(sh: &Shell, args: Args) -> Result<()> {
    packages::install(sh, &[packages::TEST])?;
    if let Some(headers) = args.headers {
        println!("{}", literal("Layout", Layout::FIELDS, &evaluate(sh, &headers, Layout::FIELDS, &[])?));
        println!("{}", value_layout(sh, &headers, &[])?);
        println!("{}", heap_layout(sh, &headers, &[])?);
        return Ok(());
    }
    if args.check { check(sh) } else { Ok(sh.write_file(cargo::workspace().join(TABLE), generate(sh)?)?) }
}

pub fn check(sh: &Shell) -> Result<()> {
    let table = sh.read_file(cargo::workspace().join(TABLE))?;
    ensure!(table == generate(sh)?, "{TABLE} is out of date; run `cargo xtask layouts`");
    Ok(())
}

/// One build gives each version's layout. This shows that it holds for another's patches, flags and
/// architecture, unless the build has no headers.
pub fn check_build(sh: &Shell, build: &Build) -> Result<()> {
    let headers = build.fetch(sh)?.join("include");
    if !headers.exists() {
        return Ok(());
    }
    let arm64 = ["--target=aarch64-linux-gnu", "-nostdlibinc", "-isystem", "/usr/aarch64-linux-gnu/include"];
    let flags: &[&str] = if build.runs_on_host() { &[] } else { &arm64 };
    let layout = literal("Layout", Layout::FIELDS, &evaluate(sh, &headers, Layout::FIELDS, flags)?);
    let table = sh.read_file(cargo::workspace().join(TABLE))?;
    for layout in [layout, value_layout(sh, &headers, flags)?, heap_layout(sh, &headers, flags)?] {
        ensure!(table.contains(&layout), "{TABLE} lacks what the headers of {} give:\n{layout}", build.name);
    }
    Ok(())
}

fn generate(sh: &Shell) -> Result<String> {
    let [mut layouts, mut value_layouts, mut heap_layouts] = <[String; 3]>::default();
    let mut opcodes = BTreeMap::<(u8, String), (u32, u32)>::new();
    for name in SOURCES {
        let headers = builds::named(name)?.fetch(sh)?.join("include");
        let values = evaluate(sh, &headers, Layout::FIELDS, &[])?;
        writeln!(layouts, "    {},", literal("Layout", Layout::FIELDS, &values))?;
        writeln!(value_layouts, "    {},", value_layout(sh, &headers, &[])?)?;
        writeln!(heap_layouts, "    {},", heap_layout(sh, &headers, &[])?)?;
        let version = values[0];
        for opcode in opcode_names(&sh.read_file(headers.join("Zend/zend_vm_opcodes.h"))?) {
            opcodes.entry(opcode).or_insert((version, version)).1 = version;
        }
    }
    let rows: Vec<_> =
        opcodes.iter().map(|((n, name), (first, last))| format!("({n}, \"{name}\", {first}, {last}),")).collect();
    let rows: String = rows.chunks(3).map(|line| format!("    {}\n", line.join(" "))).collect();
    Ok(format!(
        "//! Written by `cargo xtask layouts`, from PHP's headers.\n\n\
         use profiler_common::heap::HeapLayout;\n\
         use profiler_common::layout::Layout;\nuse profiler_common::values::ValueLayout;\n\n\
         #[rustfmt::skip]\npub const LAYOUTS: &[Layout] = &[\n{layouts}];\n\n\
         #[rustfmt::skip]\npub const VALUE_LAYOUTS: &[ValueLayout] = &[\n{value_layouts}];\n\n\
         #[rustfmt::skip]\npub const HEAP_LAYOUTS: &[HeapLayout] = &[\n{heap_layouts}];\n\n\
         /// Each opcode's number and name, and the first and last version seen to have it so.\n\
         #[rustfmt::skip]\npub const OPCODES: &[(u8, &str, u32, u32)] = &[\n{rows}];\n"
    ))
}

fn value_layout(sh: &Shell, headers: &Path, flags: &[&str]) -> Result<String> {
    Ok(literal("ValueLayout", ValueLayout::FIELDS, &evaluate(sh, headers, ValueLayout::FIELDS, flags)?))
}

fn heap_layout(sh: &Shell, headers: &Path, flags: &[&str]) -> Result<String> {
    Ok(literal("HeapLayout", HeapLayout::FIELDS, &evaluate(sh, headers, HeapLayout::FIELDS, flags)?))
}

/// The value of each field. Nothing is run: the values are read from the compiler's output.
fn evaluate(sh: &Shell, headers: &Path, fields: Fields, flags: &[&str]) -> Result<Vec<u32>> {
    let mut source = PRELUDE.to_owned();
    for (value, expression) in layout::FIXED.iter().chain(values::FIXED).chain(heap::FIXED).chain(response::FIXED) {
        writeln!(source, "_Static_assert(({expression}) == {value}, \"the walker assumes this of every PHP\");")?;
    }
    for (field, expression) in fields {
        writeln!(source, "const long long field_{field} = {expression};")?;
    }
    let includes = ["", "main", "Zend", "TSRM"].map(|dir| format!("-I{}", headers.join(dir).display()));
    let compile = cmd!(sh, "clang -D_GNU_SOURCE -w -S -emit-llvm -o - -x c - {flags...} {includes...}");
    let ir = compile.stdin(source).quiet().read().with_context(|| format!("can't use {}", headers.display()))?;
    let value = |field: &str| {
        let line = ir.lines().find(|line| line.starts_with(&format!("@field_{field} ")))?;
        line.split_once(" i64 ")?.1.split(',').next()?.parse().ok()
    };
    fields.iter().map(|(field, _)| value(field).with_context(|| format!("clang gave no {field}"))).collect()
}

fn literal(name: &str, fields: Fields, values: &[u32]) -> String {
    let fields = fields.iter().zip(values).map(|(&(field, _), value)| {
        let is_flag = field.starts_with("acc_") || field.starts_with("call_");
        if is_flag { format!("{field}: {value:#x},") } else { format!("{field}: {value},") }
    });
    let fields: Vec<_> = fields.collect();
    let lines: String = fields.chunks(4).map(|line| format!("        {}\n", line.join(" "))).collect();
    format!("{name} {{\n{lines}    }}")
}

fn opcode_names(header: &str) -> impl Iterator<Item = (u8, String)> {
    let defines = header.lines().skip_while(|line| !line.starts_with("#define ZEND_NOP "));
    defines.filter_map(|line| {
        let (name, number) = line.strip_prefix("#define ZEND_")?.split_once(' ')?;
        Some((number.trim().parse().ok().filter(|_| !name.starts_with("VM_"))?, name.to_owned()))
    })
}
