// Preloaded into phpbpf: once the file `set` is in its working directory, its time of day is an hour ahead.
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME && access("set", F_OK) == 0) {
        time->tv_sec += 3600;
    }
    return result;
}
