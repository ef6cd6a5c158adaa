/* DFTracer's lines, scanned into arrays of just the size that the scanner asks for. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>

#include "../../native/traces/events.c"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const keys[] = {"t", ".r", "n", ".f"}; /* short, so that the fuzzer finds them */
    size_t rows = 2;
    for (size_t i = 0; i < size; i++) rows += data[i] == '\n';
    double *numbers = malloc(2 * rows * sizeof *numbers);
    int32_t *texts = malloc(2 * rows * sizeof *texts), *spans = malloc(2 * (size / 4 + 1) * sizeof *spans), counts[3];
    scan_events((const char *)data, size, keys, 2, 2, numbers, texts, spans, counts);
    assert((size_t)(counts[0] + counts[2]) < rows);
    for (int i = 0; i < 2 * counts[0]; i++) assert(texts[i] >= (i % 2 ? -1 : 0) && texts[i] < counts[1]);
    for (int i = 0; i < counts[1]; i++) assert(0 <= spans[2 * i] && spans[2 * i] <= spans[2 * i + 1]);
    for (int i = 0; i < counts[1]; i++) assert((size_t)spans[2 * i + 1] <= size);
    free(numbers), free(texts), free(spans);
    return 0;
}
