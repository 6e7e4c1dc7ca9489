#include "agent/os/cores.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/os/system.h"

struct served_cpu {
    int cpu;
    char pmu[CORE_TEXT_BYTES];
};

static struct buffer served;
static bool has_read_pmus;

// The PMUs of caches and buses have a "cpumask" instead.
void cores_read_pmus(void)
{
    served.size = 0;
    has_read_pmus = true;
    DIR *dir = opendir(CORES_PMUS);
    for (const struct dirent *pmu; dir && (pmu = readdir(dir));) {
        char path[80];
        snprintf(path, sizeof path, CORES_PMUS "/%.*s/cpus", CORE_TEXT_BYTES, pmu->d_name);
        if (access(path, R_OK) != 0)
            continue;
        struct buffer cpus = system_list_cpus(path);
        struct served_cpu one;
        snprintf(one.pmu, CORE_TEXT_BYTES, "%.*s", CORE_TEXT_BYTES - 1, pmu->d_name);
        for (size_t i = 0; i < BUFFER_COUNT(&cpus, int); i++) {
            one.cpu = BUFFER_ITEMS(&cpus, int)[i];
            buffer_append(&served, &one, sizeof one);
        }
        buffer_release(&cpus);
    }
    if (dir)
        closedir(dir);
}

const char *cores_pmu(int cpu)
{
    if (!has_read_pmus)
        cores_read_pmus();
    for (size_t i = BUFFER_COUNT(&served, struct served_cpu); i-- > 0;)
        if (BUFFER_ITEMS(&served, struct served_cpu)[i].cpu == cpu)
            return BUFFER_ITEMS(&served, struct served_cpu)[i].pmu;
    return "";
}

static bool has_key(const char *line, const char *key)
{
    return strncmp(line, key, strlen(key)) == 0 && line[strlen(key)] == '\t';
}

void cores_read_model(int cpu, char model[CORE_TEXT_BYTES])
{
    char line[128], vendor[16] = "arm";
    unsigned family = 0;
    *model = '\0';
    FILE *file = fopen("/proc/cpuinfo", "re");
    for (int current = -1; file && !*model && fgets(line, sizeof line, file);) {
        const char *value = strchr(line, ':');
        if (!value)
            continue;
        unsigned number = strtoul(++value, NULL, 0);
        if (has_key(line, "processor"))
            current = number;
        else if (has_key(line, "vendor_id"))
            snprintf(vendor, sizeof vendor, "%.*s", (int)strcspn(value + 1, "\n"), value + 1);
        else if (has_key(line, "cpu family") || has_key(line, "CPU implementer"))
            family = number;
        else if (current == cpu && (has_key(line, "model") || has_key(line, "CPU part")))
            snprintf(model, CORE_TEXT_BYTES, "%s-%02x-%02x", vendor, family & 0xff, number & 0xfff);
    }
    if (file)
        file_close(file);
}
