#include "host/viewer/server.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <sys/random.h>
#include <unistd.h>

#include "host/report/format/page.h"
#include "host/viewer/assets.h"

enum {
    TOKEN_BYTES = 16,
    MAX_CONNECTIONS = 64,
    IDLE_LIMIT_S = 30,
    REQUEST_BYTES = 1 << 20, // for the open rows of the deepest tree
};

struct server {
    struct MHD_Daemon *daemon;
    server_handler *handler;
    void *context;
    char prefix[2 * TOKEN_BYTES + 3]; // "/TOKEN/"
    char *url;
};

static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, const char *type,
                             const char *text)
{
    const char *const headers[][2] = {
        {"Content-Type", type},
        {"Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; "
                                    "img-src 'self'; connect-src 'self'; "
                                    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                                    "require-trusted-types-for 'script'"},
        {"X-Content-Type-Options", "nosniff"},
        {"Referrer-Policy", "same-origin"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        // The page's files last as long as the token in their path.
        {"Cache-Control",
         g_str_equal(type, "application/json") ? "no-store" : "private, max-age=86400"},
    };
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), (char *)text, MHD_RESPMEM_MUST_COPY);
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status,
                              const char *reason)
{
    g_autoptr(GString) out = g_string_new("");
    value_append_json(out, json_pack("{so}", "error", page_text(reason)), false);
    return reply(connection, status, "application/json", out->str);
}

// Any port, since an SSH tunnel may use another. A name that an attacker controls never passes.
static bool is_loopback(const char *host)
{
    return host && g_regex_match_simple("^(127\\.0\\.0\\.1|localhost|\\[::1\\])(:[0-9]+)?$", host,
                                        G_REGEX_CASELESS | G_REGEX_DOLLAR_ENDONLY, 0);
}

static bool is_own_origin(const char *origin, const char *host)
{
    return !origin ||
           (g_str_has_prefix(origin, "http://") && g_str_equal(origin + strlen("http://"), host));
}

// Takes as long for any wrong token.
static bool has_token(const struct server *server, const char *path)
{
    size_t length = strlen(server->prefix);
    unsigned difference = strlen(path) < length;
    for (size_t i = 0; i < length && strlen(path) >= length; i++)
        difference |= path[i] ^ server->prefix[i];
    return !difference;
}

static enum MHD_Result send_asset(struct MHD_Connection *connection, const char *path)
{
    static const char *const types[][2] = {{".html", "text/html; charset=utf-8"},
                                           {".css", "text/css; charset=utf-8"},
                                           {".js", "text/javascript; charset=utf-8"},
                                           {".svg", "image/svg+xml"}};
    for (const struct asset *asset = assets; asset->path; asset++)
        for (size_t i = 0; i < G_N_ELEMENTS(types) && g_str_equal(asset->path, path); i++)
            if (g_str_has_suffix(path, types[i][0]))
                return reply(connection, MHD_HTTP_OK, types[i][1], asset->text);
    return refuse(connection, HTTP_NOT_FOUND, "there is no such file.");
}

static enum MHD_Result add_parameter(void *parameters, enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
    (void)kind;
    g_ptr_array_add(parameters, (char *)name);
    g_ptr_array_add(parameters, (char *)(value ?: ""));
    return MHD_YES;
}

// NOLINTBEGIN(readability-non-const-parameter): the library's signature
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_bytes, void **state)
// NOLINTEND(readability-non-const-parameter)
{
    (void)version, (void)body;
    struct server *server = context;
    const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
    if (!is_loopback(host) ||
        !is_own_origin(MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Origin"), host))
        return refuse(connection, MHD_HTTP_FORBIDDEN,
                      "the request is from another site, or for another host.");
    if (!has_token(server, path))
        return refuse(connection, MHD_HTTP_FORBIDDEN,
                      "the token is wrong. Open the address that sonde view printed.");
    // The first call has only the headers, and answering it would close the connection.
    if (!*state || *body_bytes) {
        *state = server;
        *body_bytes = 0;
        return MHD_YES;
    }
    path += strlen(server->prefix);
    bool is_post = g_str_equal(method, "POST"), is_api = g_str_has_prefix(path, "api/");
    if (!g_str_equal(method, "GET") && !(is_post && is_api))
        return refuse(connection, HTTP_WRONG_METHOD, "that method is not allowed.");
    if (!is_api)
        return send_asset(connection, *path ? path : "index.html");
    g_autoptr(GPtrArray) parameters = g_ptr_array_new();
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_parameter, parameters);
    g_autoptr(GString) out = g_string_new("");
    g_autoptr(GError) error = NULL;
    unsigned status =
        server->handler(server->context,
                        &(struct request){path + strlen("api/"), is_post, parameters}, out, &error);
    return status ? refuse(connection, status, error->message)
                  : reply(connection, MHD_HTTP_OK, "application/json", out->str);
}

// Our own socket, for its errno. Sets `*port` to the one that was taken.
static int listen_on(uint16_t *port)
{
    struct sockaddr_in address = {AF_INET, htons(*port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(fd, MAX_CONNECTIONS) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0) {
        *port = ntohs(address.sin_port);
        return fd;
    }
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

struct server *server_new(uint16_t port, server_handler *handler, void *context, GError **error)
{
    owned(server) server = g_new0(struct server, 1);
    server->handler = handler;
    server->context = context;
    uint64_t token[TOKEN_BYTES / 8];
    int fd = getrandom(token, sizeof token, 0) == sizeof token ? listen_on(&port) : -1;
    if (fd < 0) {
        error_fail(error, "cannot listen on port %u: %s. Name another with -port, or leave it out.",
                   port, g_strerror(errno));
        return NULL;
    }
    g_snprintf(server->prefix, sizeof server->prefix, "/%016" PRIx64 "%016" PRIx64 "/", token[0],
               token[1]);
    server->url = g_strdup_printf("http://127.0.0.1:%u%s", port, server->prefix);
    server->daemon = MHD_start_daemon(
        MHD_USE_AUTO, 0, NULL, NULL, answer, server, MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_LIMIT_S,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_BYTES, MHD_OPTION_END);
    if (server->daemon)
        return g_steal_pointer(&server);
    error_fail(error, "cannot start the server: %s.", g_strerror(errno));
    return NULL;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    g_clear_pointer(&server->daemon, MHD_stop_daemon);
    g_free(server->url);
    g_free(server);
}

const char *server_url(const struct server *server)
{
    return server->url;
}

void server_work(struct server *server, int timeout_ms)
{
    MHD_run_wait(server->daemon, timeout_ms);
}
