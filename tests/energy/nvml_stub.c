/* Stands in for NVIDIA's library below the real Python binding.
 * Each answer is a file in $NVML_STUB, such as "0.energy". A text of "!15" fails with that code,
 * and a missing file is NotSupported. Handles are 1 + the index; a MIG slice's is 100 more than its board's. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9 };
typedef struct { unsigned pid; unsigned long long memory; unsigned instance, compute_instance; } process;

static int text(long handle, const char *key, char *out, unsigned size) {
    char path[4096];
    if (!getenv("NVML_STUB")) return DRIVER_NOT_LOADED;
    if (handle) snprintf(path, sizeof path, "%s/%ld.%s", getenv("NVML_STUB"), handle - 1, key);
    else snprintf(path, sizeof path, "%s/%s", getenv("NVML_STUB"), key);
    FILE *file = fopen(path, "r");
    if (!file) return NOT_SUPPORTED;
    out[fread(out, 1, size - 1, file)] = 0;
    fclose(file);
    return out[0] == '!' ? atoi(out + 1) : 0;
}

static int wide(long handle, const char *key, unsigned long long *out) {
    char line[32] = "";
    int code = text(handle, key, line, sizeof line);
    *out = strtoull(line, NULL, 10);
    return code;
}

static int number(long handle, const char *key, unsigned *out) {
    unsigned long long value;
    int code = wide(handle, key, &value);
    *out = value;
    return code;
}

int nvmlInitWithFlags(unsigned flags) { return number(0, "count", &flags); }
const char *nvmlErrorString(int code) { return "stub"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return text(0, "driver", out, size); }
int nvmlDeviceGetCount_v2(unsigned *out) { return number(0, "count", out); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *out) { return number(*out = index + 1, "handle", &index); }
int nvmlDeviceGetUUID(long handle, char *out, unsigned size) { return text(handle, "uuid", out, size); }
int nvmlDeviceGetName(long handle, char *out, unsigned size) { return text(handle, "name", out, size); }
int nvmlDeviceGetEnforcedPowerLimit(long handle, unsigned *out) { return number(handle, "limit", out); }
int nvmlDeviceGetPowerUsage(long handle, unsigned *out) { return number(handle, "power", out); }
int nvmlDeviceGetTotalEnergyConsumption(long handle, unsigned long long *out) { return wide(handle, "energy", out); }
int nvmlDeviceGetUtilizationRates(long handle, unsigned *out) { return number(handle, "utilization", out); }
int nvmlDeviceGetMigMode(long handle, unsigned *now, unsigned *pending) { return number(handle, "mig", now); }
int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(long slice, long *out) { *out = slice - 100; return 0; }

int nvmlDeviceGetHandleByUUID(const char *uuid, long *out) {
    unsigned board;
    if (number(0, uuid, &board)) return NOT_FOUND;
    *out = 101 + board;
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(long handle, unsigned *count, process *out) {
    char line[256], *rest;
    unsigned found = 0, room = *count;
    int code = text(handle, "processes", line, sizeof line);
    if (code) return code;
    for (char *word = strtok_r(line, " ", &rest); word; word = strtok_r(NULL, " ", &rest), found++)
        if (found < room) out[found].pid = atoi(word);
    *count = found;
    return found > room ? INSUFFICIENT_SIZE : 0;
}
