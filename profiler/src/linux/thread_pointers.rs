//! Finds the thread pointers of a process without stopping it.

use procfs::process::Process;

use super::memory::Memory;

/// More than the size of glibc's `struct pthread`.
const PTHREAD_WORDS: u64 = 288;

/// Each with its thread's id, where it can be done: glibc's, on x86-64.
///
/// Each thread gives the kernel the address of a list in its `struct pthread`. That starts at the thread
/// pointer, and its first and third words point to itself.
pub fn thread_pointers(pid: u32) -> Vec<(u32, u64)> {
    let (Ok(memory), Ok(tasks)) = (Memory::open(pid), Process::new(pid as i32).and_then(|process| process.tasks()))
    else {
        return Vec::new();
    };
    let is_start =
        |&at: &u64| memory.get::<[u64; 3]>(at, 0u32).is_some_and(|[first, _, third]| [first, third] == [at; 2]);
    let pointer_of = |list: u64| (0..PTHREAD_WORDS).map(|back| list.wrapping_sub(back * 8)).find(is_start);
    tasks.flatten().filter_map(|task| Some((task.tid as u32, pointer_of(robust_list(task.tid)?)?))).collect()
}

fn robust_list(tid: i32) -> Option<u64> {
    let mut head = 0u64;
    let mut length = 0usize;
    // SAFETY: the kernel writes a pointer and a size to these two.
    let result = unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut length) };
    (result == 0 && head != 0).then_some(head)
}
