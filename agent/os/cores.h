// What kind of core each CPU is.
#pragma once

#define CORES_PMUS "/sys/bus/event_source/devices"

enum {
    CORE_TEXT_BYTES = 32
};

// The name of the PMU that serves this CPU and perhaps not all, or "". It lasts until the PMUs are
// read again.
const char *cores_pmu(int cpu);

// The first call of cores_pmu does this. A CPU that comes online later needs it anew.
void cores_read_pmus(void);

// "AuthenticAMD-19-61" is a vendor, family and model, and "arm-41-d08" an implementer and part.
// All numbers are hexadecimal.
void cores_read_model(int cpu, char model[CORE_TEXT_BYTES]);
