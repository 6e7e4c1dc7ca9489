#include "host/base/on_demand.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "host/base/error.h"

void *on_demand_find(void *_Atomic *known, const char *library, const char *function)
{
    void *address = *known;
    if (address)
        return address;
    void *handle = dlopen(library, RTLD_LAZY);
    *known = address = handle ? dlsym(handle, function) : NULL;
    if (address)
        return address;
    dprintf(STDERR_FILENO, "sonde: cannot load %s: %s. Install the package that has it.\n", library,
            dlerror());
    _exit(SONDE_ERROR_FAILED);
}
