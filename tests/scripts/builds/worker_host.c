// Makes the calls that FrankenPHP's worker mode makes. One script starts once, in a thread of its own, and then handles
// each line of stdin as a request, between sapi_activate and sapi_deactivate.
#include <pthread.h>
#include <sapi/embed/php_embed.h>
#include <time.h>

static char line[256];

// PHP calls it when a request has ended, but before it has noted so. It takes long enough to be sampled.
static int clean_up(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 500; clock() < end;) {}
    return SUCCESS;
}

static void end_request(void) {
    php_output_end_all();
    php_output_deactivate();
    sapi_deactivate();
}

static void begin_request(const char *method, char *uri) {
    SG(request_info).request_method = method;
    SG(request_info).request_uri = uri;
    SG(sapi_headers).http_response_code = 200;
    php_output_activate();
    sapi_activate();
    SG(sapi_started) = 1;
}

ZEND_FUNCTION(frankenphp_handle_request) {
    zval *handler, uri, result;
    if (zend_parse_parameters(ZEND_NUM_ARGS(), "z", &handler) == FAILURE) return;
    static int is_first = 1;
    if (is_first) end_request();
    is_first = 0;
    dprintf(STDOUT_FILENO, "waiting\n");
    if (!fgets(line, sizeof line, stdin)) _exit(0);
    begin_request("GET", strtok(line, "\n"));
    ZVAL_STRING(&uri, line);
    call_user_function(NULL, NULL, handler, &result, 1, &uri);
    zval_ptr_dtor(&uri);
    end_request();
    RETURN_TRUE;
}

ZEND_BEGIN_ARG_INFO(arguments, 0)
    ZEND_ARG_INFO(0, handler)
ZEND_END_ARG_INFO()

static const zend_function_entry functions[] = {ZEND_FE(frankenphp_handle_request, arguments) ZEND_FE_END};
static zend_module_entry module = {STANDARD_MODULE_HEADER, "host", functions, NULL, NULL, NULL, NULL, NULL, "1", STANDARD_MODULE_PROPERTIES};

static void *work(void *script) {
    ts_resource(0);
    SG(request_info).request_method = "GET";
    SG(request_info).request_uri = "/worker.php";
    php_request_startup();
    zend_file_handle file;
    zend_stream_init_filename(&file, script);
    php_execute_script(&file);
    return NULL;
}

int main(int count, char **words) {
    php_tsrm_startup();
    zend_signal_startup();
    php_embed_module.name = "frankenphp";
    php_embed_module.php_ini_ignore = 1;
    php_embed_module.deactivate = clean_up;
    sapi_startup(&php_embed_module);
    php_module_startup(&php_embed_module, &module);
    pthread_t thread;
    pthread_create(&thread, NULL, work, words[1]);
    return pthread_join(thread, NULL);
}
