#include "agent/os/sudo_user.h"

#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Set while the application is still to be given back to them. It holds their groups.
#define MARK "SONDE_AS_INVOKER"

enum {
    MAX_GROUPS = 1024
};

char **sudo_user_adopt(char **words)
{
    setenv(MARK, "", 1);
    for (; *words && strchr(*words, '=') && **words != '-'; words++)
        putenv(*words);
    return words;
}

static bool find(uid_t *uid, gid_t *gid)
{
    const char *uid_text = getenv("SUDO_UID"), *gid_text = getenv("SUDO_GID");
    if (!getenv(MARK) || !uid_text || !gid_text)
        return false;
    *uid = strtoul(uid_text, NULL, 10);
    *gid = strtoul(gid_text, NULL, 10);
    return true;
}

static bool join_groups(void)
{
    gid_t groups[MAX_GROUPS];
    size_t count = 0;
    for (char *at = getenv(MARK) ?: ""; *at >= '0' && *at <= '9' && count < MAX_GROUPS;
         at += *at == ' ')
        groups[count++] = strtoul(at, &at, 10);
    return setgroups(count, groups) == 0;
}

bool sudo_user_become(void)
{
    uid_t uid;
    gid_t gid;
    return !find(&uid, &gid) ||
           (join_groups() && unsetenv(MARK) == 0 && setgid(gid) == 0 && setuid(uid) == 0);
}

void sudo_user_give(const char *path)
{
    uid_t uid;
    gid_t gid;
    if (find(&uid, &gid) && lchown(path, uid, gid) != 0)
        return; // the application will say that it cannot open the file
}
