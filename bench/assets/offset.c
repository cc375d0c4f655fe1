#define _GNU_SOURCE
#include <php.h>

int main(void) {
    printf("%zu\n", offsetof(zend_executor_globals, current_execute_data));
}
