// The viewer's HTTP server. It listens on loopback, serves the page, and hands api/ to its owner.
// Every path begins with a random token, and a request that names another host or comes from
// another site is refused.
#pragma once

#include <stdint.h>

#include "host/base/autoptr.h"
#include "host/viewer/answers/request.h"

enum {
    HTTP_BAD_REQUEST = 400,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
};

// Appends JSON to `out` and returns 0, or sets `error` and returns an HTTP status.
typedef unsigned server_handler(void *context, const struct request *request, GString *out,
                                GError **error);

struct server;

// Port 0 takes a free one.
struct server *server_new(uint16_t port, server_handler *handler, void *context, GError **error);
void server_free(struct server *server);
DEFINE_OWNED(server)

const char *server_url(const struct server *server);

// Answers what has come, on this thread, waiting at most so long for something.
void server_work(struct server *server, int timeout_ms);
