/* CRC-32C, for which processors have an instruction: every byte of a pack passes through here while the job runs. */
#include "pack.h"

#ifdef __x86_64__
#include <nmmintrin.h>

__attribute__((target("sse4.2"))) static uint32_t add_words(uint64_t sum, const char *data, size_t count)
{
    for (uint64_t word; count; count--, data += 8) {
        memcpy(&word, data, 8);
        sum = _mm_crc32_u64(sum, word);
    }
    return sum;
}
#endif

static uint32_t remainders[256];

__attribute__((constructor)) static void fill_remainders(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        remainders[byte] = byte;
        for (int bit = 0; bit < 8; bit++) remainders[byte] = remainders[byte] >> 1 ^ (remainders[byte] & 1) * 0x82f63b78u;
    }
}

INDEX_API uint32_t pack_checksum(uint32_t so_far, const char *data, size_t length)
{
    uint32_t sum = ~so_far;
    size_t done = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("sse4.2")) {
        sum = add_words(sum, data, length / 8);
        done = length / 8 * 8;
    }
#endif
    for (; done < length; done++) sum = sum >> 8 ^ remainders[(uint8_t)(sum ^ data[done])];
    return ~sum;
}
