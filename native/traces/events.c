/* DFTracer's lines of JSON as columns. A Python object for each event would take over a minute for ten million. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { KEY_SLOTS = 256, TEXT_SLOTS = 1 << 15, PROBES = 16 };

struct span {
    const char *start;
    uint32_t size;
};

struct scan {
    const char *block, *at, *end; /* `end` is that of the line */
    struct { struct span name; bool inner; int column; } keys[KEY_SLOTS];
    int number_columns;
    double *numbers;
    int32_t *texts, *spans, distinct, slots[TEXT_SLOTS];
};

static unsigned key_slot(struct span key, bool inner)
{
    unsigned ends = key.size ? (unsigned char)key.start[0] * 7u + (unsigned char)key.start[key.size - 1] * 37u : 0;
    return (ends + key.size * 101 + inner) % KEY_SLOTS;
}

static int column_of(const struct scan *s, struct span key, bool inner)
{
    for (unsigned slot = key_slot(key, inner); s->keys[slot].name.start; slot = (slot + 1) % KEY_SLOTS)
        if (s->keys[slot].inner == inner && s->keys[slot].name.size == key.size &&
            !memcmp(s->keys[slot].name.start, key.start, key.size))
            return s->keys[slot].column;
    return -1;
}

/* A text's place in `spans`. Where the table is crowded, a text may get a second place. */
static int32_t intern(struct scan *s, struct span text)
{
    uint32_t hash = 2166136261u;
    for (uint32_t i = 0; i < text.size; i++) hash = hash * 33 + (unsigned char)text.start[i];
    hash = hash * 2654435761u >> 16;
    for (int probe = 0; probe < PROBES; probe++) {
        int32_t *slot = &s->slots[(hash + probe) % TEXT_SLOTS];
        if (!*slot) {
            *slot = s->distinct + 1;
            break;
        }
        const int32_t *span = s->spans + 2 * (*slot - 1);
        if ((uint32_t)(span[1] - span[0]) == text.size && !memcmp(s->block + span[0], text.start, text.size))
            return *slot - 1;
    }
    s->spans[2 * s->distinct] = text.start - s->block;
    s->spans[2 * s->distinct + 1] = text.start + text.size - s->block;
    return s->distinct++;
}

static double number_of(struct span text)
{
    const char *at = text.start, *end = at + text.size;
    bool negative = at < end && *at == '-';
    const char *digits = at += negative;
    uint64_t whole = 0;
    while (at < end && *at >= '0' && *at <= '9') whole = whole * 10 + (*at++ - '0');
    if (at == digits || at - digits > 19) return NAN;
    double number = whole, weight = 1;
    if (at < end && *at == '.')
        for (at++; at < end && *at >= '0' && *at <= '9'; at++) number += (*at - '0') * (weight /= 10);
    return at < end ? NAN : negative ? -number : number;
}

static char peek(struct scan *s)
{
    while (s->at < s->end && (unsigned char)*s->at <= ' ') s->at++;
    return s->at < s->end ? *s->at : 0;
}

static bool take(struct scan *s, char wanted)
{
    bool found = peek(s) == wanted;
    s->at += found;
    return found;
}

/* The rest of a string, with its escapes left in. */
static bool read_string(struct scan *s, struct span *text)
{
    const char *at = s->at;
    while (at < s->end && *at != '"') at += 1 + (*at == '\\' && at + 1 < s->end);
    if (at == s->end) return false;
    *text = (struct span){s->at, at - s->at};
    s->at = at + 1;
    return true;
}

static bool skip_nested(struct scan *s)
{
    struct span ignored;
    for (int depth = 0; s->at < s->end;) {
        char next = *s->at++;
        depth += (next == '{' || next == '[') - (next == '}' || next == ']');
        if (next == '"' && !read_string(s, &ignored)) return false;
        if (!depth) return true;
    }
    return false;
}

static bool read_object(struct scan *s, bool inner)
{
    if (!take(s, '{')) return false;
    if (take(s, '}')) return true;
    do {
        struct span key, value;
        if (!take(s, '"') || !read_string(s, &key) || !take(s, ':')) return false;
        char first = peek(s);
        if (first == '{' || first == '[') {
            bool arguments = !inner && first == '{' && key.size == 4 && !memcmp(key.start, "args", 4);
            if (!(arguments ? read_object(s, true) : skip_nested(s))) return false;
            continue;
        }
        if (take(s, '"')) {
            if (!read_string(s, &value)) return false;
        } else {
            const char *at = s->at;
            while (at < s->end && *at != ',' && *at != '}' && *at > '"') at++;
            value = (struct span){s->at, at - s->at};
            s->at = at;
            if (!value.size) return false;
            if (first == 'n') continue; /* null */
        }
        int column = column_of(s, key, inner);
        if (column >= s->number_columns) s->texts[column - s->number_columns] = intern(s, value);
        else if (column >= 0) s->numbers[column] = number_of(value); /* old traces quote their numbers */
    } while (take(s, ','));
    return take(s, '}');
}

static void skip_brackets(struct scan *s)
{
    while (take(s, '[') || take(s, ']') || take(s, ',')) {}
}

/* Fills a row of `numbers` and of `texts` for each line that is an event, with NaN and -1 for what it lacks.
 * `keys` names the columns, those of numbers first; a dot leads a key inside "args". The first text column is
 * required. A text is a place in `spans`, which has its start and end. `spans` has room for size / 4 + 1, and the
 * others for one row more than there are events. `counts` gets the rows, the spans and the damaged lines. */
__attribute__((visibility("default"))) void scan_events(const char *block, int32_t size, const char *const *keys,
                                                        int number_columns, int text_columns, double *numbers,
                                                        int32_t *texts, int32_t *spans, int32_t counts[3])
{
    struct scan s = {.block = block, .at = block, .number_columns = number_columns};
    s.numbers = numbers, s.texts = texts, s.spans = spans;
    for (int column = 0; column < number_columns + text_columns; column++) {
        bool inner = keys[column][0] == '.';
        struct span name = {keys[column] + inner, strlen(keys[column] + inner)};
        unsigned slot = key_slot(name, inner);
        while (s.keys[slot].name.start) slot = (slot + 1) % KEY_SLOTS;
        s.keys[slot].name = name, s.keys[slot].inner = inner, s.keys[slot].column = column;
    }
    counts[0] = counts[2] = 0;
    for (const char *end = block + size; s.at < end; s.at = s.end + (s.end < end)) {
        s.end = memchr(s.at, '\n', end - s.at);
        if (!s.end) s.end = end;
        skip_brackets(&s);
        if (s.at == s.end) continue;
        for (int column = 0; column < number_columns; column++) s.numbers[column] = NAN;
        memset(s.texts, -1, text_columns * sizeof *texts);
        bool whole = read_object(&s, false) && s.texts[0] >= 0;
        skip_brackets(&s);
        if (whole && s.at == s.end) counts[0]++, s.numbers += number_columns, s.texts += text_columns;
        else counts[2]++;
    }
    counts[1] = s.distinct;
}
