#include "host/link/ssh/agent_filter.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "host/link/stream/sockets.h"
#include "proto/cursor.h"

enum {
    IDENTITIES_ANSWER = 12,
    MAX_MESSAGE_BYTES = 256 << 10, // as in OpenSSH
};

struct agent_filter {
    int client_fd, agent_fd;
    GPtrArray *keys;
    GThread *thread;
};

static bool receive_message(int fd, GByteArray *message)
{
    uint32_t size = 0;
    if (recv(fd, &size, sizeof size, MSG_WAITALL) != sizeof size)
        return false;
    size = g_ntohl(size);
    return size && size <= MAX_MESSAGE_BYTES &&
           recv(fd, g_byte_array_set_size(message, size)->data, size, MSG_WAITALL) == (ssize_t)size;
}

static void prepend_number(GByteArray *message, uint32_t number)
{
    number = g_htonl(number);
    g_byte_array_prepend(message, (uint8_t *)&number, sizeof number);
}

static bool send_message(int fd, GByteArray *message)
{
    prepend_number(message, message->len);
    return send(fd, message->data, message->len, MSG_NOSIGNAL) == (ssize_t)message->len;
}

// The answer has a count, and then each key and its comment.
static void drop_other_keys(const struct agent_filter *filter, GByteArray *answer)
{
    g_autoptr(GByteArray) kept = g_byte_array_new();
    struct cursor in = cursor_over(answer->data + 1, answer->len - 1, true);
    uint32_t kept_count = 0;
    for (uint32_t left = cursor_uint(&in, 4); left && !in.failed; left--) {
        size_t begin = answer->len - in.left, key_bytes = cursor_uint(&in, 4);
        const uint8_t *key = cursor_take(&in, key_bytes);
        cursor_take(&in, cursor_uint(&in, 4));
        g_autofree char *text = in.failed ? NULL : g_base64_encode(key, key_bytes);
        if (text && g_ptr_array_find_with_equal_func(filter->keys, text, g_str_equal, NULL)) {
            g_byte_array_append(kept, answer->data + begin, answer->len - in.left - begin);
            kept_count++;
        }
    }
    prepend_number(kept, kept_count);
    g_byte_array_append(g_byte_array_set_size(answer, 1), kept->data, kept->len);
}

static void *relay(void *context)
{
    const struct agent_filter *filter = context;
    g_autoptr(GByteArray) message = g_byte_array_new();
    while (receive_message(filter->client_fd, message) && send_message(filter->agent_fd, message) &&
           receive_message(filter->agent_fd, message)) {
        if (message->data[0] == IDENTITIES_ANSWER)
            drop_other_keys(filter, message);
        if (!send_message(filter->client_fd, message))
            break;
    }
    shutdown(filter->client_fd, SHUT_RDWR);
    return NULL;
}

struct agent_filter *agent_filter_new(const char *path, GPtrArray *keys, int *fd)
{
    owned(agent_filter) filter = g_new(struct agent_filter, 1);
    *filter = (struct agent_filter){-1, socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), keys, NULL};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (filter->agent_fd < 0 ||
        g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path ||
        connect(filter->agent_fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        !sockets_socket_pair(fd, &filter->client_fd, NULL))
        return NULL;
    if ((filter->thread = sockets_thread_new("ssh-agent", relay, filter, NULL)))
        return g_steal_pointer(&filter);
    close(*fd);
    return NULL;
}

void agent_filter_free(struct agent_filter *filter)
{
    if (!filter)
        return;
    if (filter->thread) {
        shutdown(filter->client_fd, SHUT_RDWR);
        shutdown(filter->agent_fd, SHUT_RDWR);
        g_thread_join(filter->thread);
    }
    if (filter->client_fd >= 0)
        close(filter->client_fd);
    if (filter->agent_fd >= 0)
        close(filter->agent_fd);
    g_ptr_array_unref(filter->keys);
    g_free(filter);
}
