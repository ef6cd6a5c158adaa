#include "table.h"

/* Lustre and BeeGFS keep whole seconds, and a server's clock is not ours. */
#define SETTLING_NS (2 * SECOND)

/* A local file system stamps by our own clock, to the tick. It does so as a write begins, and a long one takes time. */
#define TICK_NS (SECOND / 50)
#define WRITE_NS_PER_BYTE 20

bool same_version(struct version one, struct version other) { return !memcmp(&one, &other, sizeof one); }

uint64_t version_hash(struct version version) { return hash_text((const char *)&version, sizeof version) | 1; }

int64_t unsettled_ns(struct version version, unsigned file_system)
{
    bool is_exact = file_system & FS_LOCAL && version.ctime_ns % SECOND &&
                    version.size < (SETTLING_NS - TICK_NS) / WRITE_NS_PER_BYTE;
    int64_t needed = is_exact ? TICK_NS + version.size * WRITE_NS_PER_BYTE : SETTLING_NS, now = clock_ns(CLOCK_REALTIME);
    if (version.ctime_ns >= now) return needed;
    return version.ctime_ns > now - needed ? version.ctime_ns - (now - needed) : 0;
}

bool unchanged_since(struct version version, int64_t archive_ns)
{
    return version.ctime_ns < archive_ns - (version.ctime_ns % SECOND ? 0 : SECOND - 1);
}
