/* Reading and writing through stdio, whose own system calls no preloaded library sees.
 *
 * Calls that move a block or a line are counted one by one. Timing each character would slow a parser many times over,
 * so what other calls have moved is counted as one transfer when the stream is next positioned or closed.
 */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>

#include "failures.h"
#include "full_disk.h"
#include "recorder.h"
#include "rewrites.h"
#include "rwlock.h"
#include "shared_storage.h"

static struct descriptor *recorded_stream(FILE *stream)
{
    return process_is(RECORDED) ? recorded_descriptor(stream_descriptor(stream)) : NULL;
}

static off_t position_of(FILE *stream)
{
    int errno_before = errno;
    off_t position = ftello(stream);
    errno = errno_before;
    return position;
}

void record_stream_position(FILE *stream)
{
    struct descriptor *recorded = recorded_stream(stream);
    off_t position = recorded ? position_of(stream) : -1;
    if (position >= 0) {
        recorded->offset = position;
        recorded->is_stream = true;
    }
}

void record_stream_gap(FILE *stream)
{
    struct descriptor *recorded = record_of_known(stream_descriptor(stream)) ? recorded_stream(stream) : NULL;
    /* Others move the position of an inherited or appending stream too. */
    if (!recorded || !recorded->is_stream || recorded->appends) return;
    int64_t gap = position_of(stream) - recorded->offset;
    if (gap > 0) record_transfer(recorded, __fwriting(stream) ? CALL_WRITE : CALL_READ, AT_POSITION, gap, wall_clock());
}

/* stdio reads ahead, and a line's length is not known. */
#define READ_AHEAD (256 << 10)

/* musl's FILE is opaque. Only musl has this function. */
extern const char *__freadptr(FILE *, size_t *) __attribute__((weak));

/* `end` is the character that ends the read, or EOF. One that the buffer serves does not reach the file. */
static struct seat *begin_stream_read(FILE *stream, size_t size, int end)
{
    if (!process_is(STAGED)) return NULL;
    size_t buffered = __freadptr ? 0 : stream->_IO_read_end - stream->_IO_read_ptr;
    const char *next = __freadptr ? __freadptr(stream, &buffered) : stream->_IO_read_ptr;
    if (buffered && (end == EOF ? size <= buffered : !!memchr(next, end, buffered))) return NULL;
    return begin_read(stream_descriptor(stream), AT_POSITION, size + READ_AHEAD);
}

/* What it takes to repeat a read that a failed copy has cut short, after an unknown number of bytes. */
struct stream_mark {
    uint32_t id;
    int cancel_state, errno_before;
    off_t position;
};

static bool seek_to(FILE *, off_t);

/* The stream stays locked, or another thread's bytes would be read twice. A cancelled thread would not unlock it. */
static struct stream_mark mark_stream(FILE *stream, bool reaches_copy)
{
    struct stream_mark mark = {reaches_copy ? entry_of(stream_descriptor(stream)) : NO_ENTRY, 0, errno, -1};
    if (mark.id == NO_ENTRY) return mark;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mark.cancel_state);
    flockfile(stream);
    mark.position = position_of(stream);
    return mark;
}

static bool rewind_to_mark(FILE *stream, const struct stream_mark *mark)
{
    if (mark->position < 0 || !ferror(stream) || !leave_failed_copy(stream_descriptor(stream), mark->id, errno) ||
        !seek_to(stream, mark->position))
        return false;
    clearerr(stream);
    errno = mark->errno_before;
    return true;
}

static void unmark_stream(FILE *stream, const struct stream_mark *mark)
{
    if (mark->id == NO_ENTRY) return;
    funlockfile(stream);
    pthread_setcancelstate(mark->cancel_state, NULL);
}

#define USE_STREAM(begin, call)                                     \
    ({                                                              \
        struct seat *stream_seat = begin;                           \
        struct stream_mark mark = mark_stream(stream, stream_seat); \
        __typeof__(call) got = call;                                \
        if (rewind_to_mark(stream, &mark)) got = call;              \
        unmark_stream(stream, &mark);                               \
        read_unlock(stream_seat);                                   \
        got;                                                        \
    })

#define TRANSFER(type, name, kind, parameters, arguments, wanted, end, bytes)                    \
    WRAP(type, name, parameters)                                                                 \
    {                                                                                            \
        struct descriptor *recorded = recorded_stream(stream);                                   \
        int64_t started = recorded ? wall_clock() : 0;                                           \
        struct seat *seat = kind == CALL_READ ? begin_stream_read(stream, wanted, end) : NULL;   \
        int64_t requested = kind == CALL_READ ? begin_request_on(stream_descriptor(stream)) : 0; \
        if (kind == CALL_WRITE && is_worth_expecting(wanted))                                    \
            expect_write(stream_descriptor(stream), wanted);                                     \
        type result = USE_STREAM(seat, NEXT(name) arguments);                                    \
        if (requested) count_read(stream_descriptor(stream), bytes, requested);                  \
        if (recorded) record_transfer(recorded, kind, AT_POSITION, bytes, started);              \
        follow_rewrites(); /* it may have waited for the writer */                               \
        return result;                                                                           \
    }
#define BLOCK(name, kind)                                                                                    \
    TRANSFER(size_t, name, kind, (void *data, size_t size, size_t n, FILE *stream), (data, size, n, stream), \
             n *size, EOF, result *size)
#define CHECKED_BLOCK(name)                                                                           \
    TRANSFER(size_t, name, CALL_READ, (void *data, size_t room, size_t size, size_t n, FILE *stream), \
             (data, room, size, n, stream), n *size, EOF, result *size)
#define LINE(name, parameters, arguments) \
    TRANSFER(char *, name, CALL_READ, parameters, arguments, 0, '\n', result ? strlen(result) : 0)
#define DELIMITED(name, parameters, arguments, last) \
    TRANSFER(ssize_t, name, CALL_READ, parameters, arguments, 0, last, result < 0 ? 0 : result)
#define TEXT(name)                                                                    \
    TRANSFER(int, name, CALL_WRITE, (const char *text, FILE *stream), (text, stream), \
             0, EOF, result < 0 ? -1 : (ssize_t)strlen(text))

BLOCK(fread, CALL_READ)
BLOCK(fread_unlocked, CALL_READ)
CHECKED_BLOCK(__fread_chk)
CHECKED_BLOCK(__fread_unlocked_chk)
LINE(fgets, (char *line, int size, FILE *stream), (line, size, stream))
LINE(fgets_unlocked, (char *line, int size, FILE *stream), (line, size, stream))
LINE(__fgets_chk, (char *line, size_t room, int size, FILE *stream), (line, room, size, stream))
LINE(__fgets_unlocked_chk, (char *line, size_t room, int size, FILE *stream), (line, room, size, stream))
DELIMITED(getline, (char **line, size_t *size, FILE *stream), (line, size, stream), '\n')
DELIMITED(getdelim, (char **line, size_t *size, int end, FILE *stream), (line, size, end, stream), end)
DELIMITED(__getdelim, (char **line, size_t *size, int end, FILE *stream), (line, size, end, stream), end)

BLOCK(fwrite, CALL_WRITE)
BLOCK(fwrite_unlocked, CALL_WRITE)
TEXT(fputs)
TEXT(fputs_unlocked)
TRANSFER(int, vfprintf, CALL_WRITE, (FILE * stream, const char *format, va_list rest), (stream, format, rest), 0, EOF, result)
TRANSFER(int, __vfprintf_chk, CALL_WRITE, (FILE * stream, int level, const char *format, va_list rest),
         (stream, level, format, rest), 0, EOF, result)

#define PRINT(name, parameters, call) \
    WRAP(int, name, parameters)       \
    {                                 \
        va_list rest;                 \
        va_start(rest, format);       \
        int count = call;             \
        va_end(rest);                 \
        return count;                 \
    }

PRINT(fprintf, (FILE * stream, const char *format, ...), wrap_vfprintf(stream, format, rest))
PRINT(__fprintf_chk, (FILE * stream, int level, const char *format, ...),
      wrap___vfprintf_chk(stream, level, format, rest))

#define CHARACTER(name) \
    WRAP(int, name, (FILE * stream)) { return USE_STREAM(begin_stream_read(stream, 1, EOF), NEXT(name)(stream)); }

CHARACTER(getc)
CHARACTER(fgetc)
CHARACTER(__uflow)

static int64_t begin_seek(FILE *stream)
{
    record_stream_gap(stream);
    return start_timing();
}

/* A seek fills the buffer, from a place that is not known yet. */
static struct seat *begin_seek_of(FILE *stream) { return begin_read(stream_descriptor(stream), 0, WHOLE_FILE); }

static int finish_seek(FILE *stream, int64_t started, int result)
{
    struct descriptor *recorded = recorded_stream(stream);
    if (recorded) {
        record_metadata(recorded->record, CALL_SEEK, started);
        record_stream_position(stream);
    }
    return result;
}

#define SEEK(name, parameters, arguments)                                                                    \
    WRAP(int, name, parameters)                                                                              \
    {                                                                                                        \
        int64_t started = begin_seek(stream);                                                                \
        int fd = stream_descriptor(stream);                                                                  \
        int result = THEN_UNLOCK(begin_seek_of(stream), OR_FROM_SOURCE(fd, 0, 0, NEXT(name) arguments));     \
        return finish_seek(stream, started, result);                                                         \
    }
#define TELL(type, name) \
    WRAP(type, name, (FILE * stream)) { return OR_FROM_SOURCE(stream_descriptor(stream), 0, 0, NEXT(name)(stream)); }

TELL(long, ftell)
TELL(off_t, ftello)
TELL(off_t, ftello64)

SEEK(fseek, (FILE * stream, long offset, int whence), (stream, offset, whence))
SEEK(fseeko, (FILE * stream, off_t offset, int whence), (stream, offset, whence))
SEEK(fseeko64, (FILE * stream, off_t offset, int whence), (stream, offset, whence))
SEEK(fsetpos, (FILE * stream, const void *position), (stream, position))
SEEK(fsetpos64, (FILE * stream, const void *position), (stream, position))

static bool seek_to(FILE *stream, off_t position) { return !NEXT(fseeko)(stream, position, SEEK_SET); }

WRAP(void, rewind, (FILE * stream))
{
    int64_t started = begin_seek(stream);
    leave_copy_if_failed(stream_descriptor(stream));
    struct seat *seat = begin_seek_of(stream);
    NEXT(rewind)(stream);
    read_unlock(seat);
    finish_seek(stream, started, 0);
}
