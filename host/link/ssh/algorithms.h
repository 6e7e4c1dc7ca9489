// The algorithm lists of ssh_config, with the +, - and ^ forms that libssh 0.10 lacks.
#pragma once

#include "host/link/ssh/known_hosts.h"

// Sets them on a session that is not yet connected. Host key types on record come first, so that a
// server with several keys shows one that we can check. `legacy` adds those of old servers.
bool algorithms_apply(ssh_session session, const struct host_config *config,
                      const struct known_hosts *known, bool legacy, GError **error);

// Whether a server's offer, such as "server [a,b]", names one that only `legacy` allows.
bool algorithms_mention_legacy(const char *offer);
