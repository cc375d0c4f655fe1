// Puts threads around PHP: one that runs no PHP, and under ZTS one that starts late and does.
// Each prints its role and its id.
//
// As a program, it loads $LIBPHP and runs $EARLY_SCRIPT off the main thread, as FrankenPHP does.
// Preloaded into php (-DPRELOAD), it stands for curl's resolver and for ext-parallel.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void *php = RTLD_DEFAULT;

// PHP's headers aren't needed for the few functions that take only integers and pointers.
#define CALL(name, a, b) ((void (*)(long, long))dlsym(php, name))((long)(a), (long)(b))

static void announce(const char *role) { dprintf(STDOUT_FILENO, "%s %ld\n", role, syscall(SYS_gettid)); }

static int stdin_is_closed(int wait_ms) { return poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, wait_ms) > 0; }

static void spin(long nanoseconds) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (volatile int i = 0; i < 10000; i++) {}
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < nanoseconds);
}

static void execute(const char *variable) {
    long file_handle[32];
    CALL("zend_stream_init_filename", file_handle, getenv(variable));
    CALL("php_execute_script", file_handle, 0);
    CALL("zend_destroy_file_handle", file_handle, 0);
}

static void *late(void *unused) {
    announce("late");
    CALL("ts_resource_ex", 0, 0);
    CALL("php_request_startup", 0, 0);
    execute("LATE_SCRIPT");
    CALL("php_request_shutdown", 0, 0);
    CALL("ts_free_thread", 0, 0);
    return unused;
}

static void *native(void *unused) {
    announce("native");
    while (!stdin_is_closed(2)) spin(500000);
    pthread_t thread;
    int threaded = dlsym(php, "ts_resource_ex") && pthread_create(&thread, NULL, late, NULL) == 0;
    spin(150000000);
    if (threaded) pthread_join(thread, NULL);
    close(creat(getenv("DONE_FILE"), 0644));
    return unused;
}

#ifdef PRELOAD
static void *native_for_good(void *unused) {
    native(NULL);
    while (pause()) {}
    return unused;
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    announce("early");
    pthread_create(&thread, NULL, native_for_good, NULL);
}
#else
static void *early(void *unused) {
    static char name[] = "host", *arguments[] = {name, NULL};
    announce("early");
    CALL("php_embed_init", 1, arguments);
    execute("EARLY_SCRIPT");
    return unused;
}

int main(void) {
    php = dlopen(getenv("LIBPHP"), RTLD_NOW | RTLD_GLOBAL);
    if (!php) return fprintf(stderr, "%s\n", dlerror()), 1;
    pthread_t thread;
    pthread_create(&thread, NULL, early, NULL);
    native(NULL);
    pthread_join(thread, NULL);
    // The request is still open while the host does work of its own.
    spin(30000000);
    _exit(0);
}
#endif
