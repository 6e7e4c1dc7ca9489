#include "host/link/ssh/session.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "host/link/stream/stderr_tail.h"

enum wait_result session_wait(ssh_session session, struct waiter *waiter)
{
    // Until a command runs, sshd holds a reply back while an earlier one is unacknowledged. With
    // delayed acknowledgements that costs 40 ms a login. The kernel keeps clearing this option.
    setsockopt(ssh_get_fd(session), IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
    bool wants_write = ssh_get_poll_flags(session) & SSH_WRITE_PENDING;
    return waiter_wait(waiter, ssh_get_fd(session), POLLIN | (wants_write ? POLLOUT : 0));
}

char *session_error(ssh_session session)
{
    const char *text = ssh_get_error(session);
    return printable_line(text, strlen(text));
}
