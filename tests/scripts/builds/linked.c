// Runs its argument as PHP. It names executor_globals, as any program does that uses the embed SAPI's macros.

extern char executor_globals[];
int php_embed_init(int argc, char **argv);
void php_embed_shutdown(void);
int zend_eval_string(const char *code, void *result, const char *name);

int main(int argc, char **argv)
{
    if (argc != 2 || php_embed_init(1, argv) != 0) {
        return 1;
    }
    int failed = zend_eval_string(argv[1], 0, "linked");
    (void) *(volatile char *) executor_globals;
    php_embed_shutdown();
    return failed != 0;
}
