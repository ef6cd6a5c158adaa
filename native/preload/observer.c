/* Starts stager/client/observer in a Python that imports PyTorch's DataLoader, and lists opens for it.
 *
 * A sitecustomize module would need PYTHONPATH, which jobs overwrite and -I ignores, and would run in every Python.
 * Here the import shows as an open, and the interpreter is asked to call back. All its functions used are in
 * CPython's stable ABI, except PyRun_StringFlags, which every version exports. */
#include "observer.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libc.h"

#define PY_FILE_INPUT 257
#define PYTHON(type, name, ...) ((type(*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))

static enum { WAITING, IMPORTING, CALL_PENDING, STARTED } _Atomic stage;

static atomic_bool watching;
static atomic_size_t listed;
static char list[256 << 10];

/* Begins a list of the paths opened, one a line, or ends it. A list that was cut short ends in "...". */
static const char *watch_opens(bool begins)
{
    if (begins) listed = 0;
    watching = begins;
    if (!begins) strcpy(list + listed, listed + PATH_MAX + sizeof "..." > sizeof list ? "..." : "");
    return list;
}

static void add_to_list(const char *path, size_t length)
{
    size_t start = listed;
    do {
        if (length >= PATH_MAX || start + PATH_MAX + sizeof "..." > sizeof list) return;
    } while (!atomic_compare_exchange_weak(&listed, &start, start + length + 1));
    memcpy(list + start, path, length);
    list[start + length] = '\n';
}

/* A KeyboardInterrupt that arrives meanwhile is the job's, and so is passed on. */
static int run_start(void)
{
    Dl_info self;
    char *library = dladdr(list, &self) ? realpath(self.dli_fname, NULL) : NULL, code[512];
    if (!library) return 0;
    snprintf(code, sizeof code,
             "try:\n"
             "    __file__ = library.rsplit('/', 2)[0] + '/client/observer/start.py'\n"
             "    with open(__file__, 'rb') as file:\n"
             "        exec(compile(file.read(), __file__, 'exec'))\n"
             "    start(%zu)\n"
             "except Exception:\n"
             "    pass\n",
             (size_t)watch_opens);
    void *scope = PYTHON(void *, Py_BuildValue, const char *, ...)(
        "{sNsOss}", "library", PYTHON(void *, PyUnicode_DecodeFSDefault, const char *)(library), "__builtins__",
        PYTHON(void *, PyEval_GetBuiltins, void)(), "__name__", "stager.client.observer.start");
    free(library);
    if (!scope) {
        PYTHON(void, PyErr_Clear, void)();
        return 0;
    }
    void *result = PYTHON(void *, PyRun_StringFlags, const char *, int, void *, void *, void *)(code, PY_FILE_INPUT,
                                                                                                scope, scope, NULL);
    PYTHON(void, Py_DecRef, void *)(scope);
    PYTHON(void, Py_DecRef, void *)(result);
    return result ? 0 : -1;
}

/* Runs between two bytecodes. A package gains a submodule as an attribute only once that has been run to its end. */
static int start_if_imported(void *unused)
{
    (void)unused;
    void *(*look_up)(void *, const char *) = PYTHON(void *, PyDict_GetItemString, void *, const char *);
    void *package = look_up(PYTHON(void *, PyImport_GetModuleDict, void)(), "torch.utils.data");
    bool is_whole = package && PYTHON(int, PyObject_HasAttrString, void *, const char *)(package, "dataloader");
    stage = is_whole ? STARTED : package ? IMPORTING : WAITING; /* without the package, the file was read as data */
    return is_whole ? run_start() : 0;
}

static bool ends_with(const char *text, size_t length, const char *end)
{
    return length >= strlen(end) && !strcmp(text + length - strlen(end), end);
}

static bool is_loader_module(const char *path)
{
    return strstr(path, "torch/utils/data/") && !strncmp(strrchr(path, '/'), "/dataloader.", strlen("/dataloader."));
}

/* Pending calls run on the main thread. Only if that is the importing one is it known to be at a safe place. */
static void ask_to_be_called(void)
{
    if (KERNEL(gettid, 0) != KERNEL(getpid, 0)) return;
    int saved = errno;
    int (*is_running)(void) = PYTHON(int, Py_IsInitialized, void);
    int (*add_call)(int (*)(void *), void *) = PYTHON(int, Py_AddPendingCall, int (*)(void *), void *);
    if (!is_running || !add_call) dlerror();
    else if (is_running()) {
        stage = CALL_PENDING;
        if (add_call(start_if_imported, NULL)) stage = IMPORTING;
    }
    errno = saved;
}

void observe_open(const char *path)
{
    size_t length = strlen(path);
    if (!ends_with(path, length, ".pyc") && !ends_with(path, length, ".py")) {
        if (watching) add_to_list(path, length);
    } else if (stage == IMPORTING || (stage == WAITING && is_loader_module(path)))
        ask_to_be_called();
}
