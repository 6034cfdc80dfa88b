// A disk that fails as a cluster's does, for LD_PRELOAD:  cc -shared -fPIC -o failing-disk.so failing-disk.c
//
// It counts this process's opens, writes, truncations, syncs, renames, links and closes of written files within FAIL_FOLDER.
//
//   FAIL_AT     The call that fails, counted from 1.
//   FAIL_WITH   Its errno. With "kill" the process gets SIGKILL instead, and with "silence" a write is dropped unreported.
//               With "wait" the call is only held up, until the file FAIL_UNTIL exists.
//   FAIL_AGAIN  If set, every later call fails too.
//   FAIL_RANK   If set, only this rank of Open MPI is affected.
//   FAIL_FILE   If set, FAIL_AT counts only the calls on the file of this name.
//   FAIL_LOCKS  If set, record locks do not work, as on Lustre without its flock option.
//   FAIL_LOG    A file that gets a line for each call: the kind of call and the file's name.
//   FAIL_TALLY  The same, with the rank before those, and the bytes of a write after them.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))

static const char* setting(const char* name, const char* otherwise) {
    return getenv(name) ? getenv(name) : otherwise;
}

static bool is_watched(const char* path) {
    const char* folder = getenv("FAIL_FOLDER");
    const char* rank = setting("OMPI_COMM_WORLD_RANK", "0");
    // Nothing is ever written to the lock file.
    return folder && !strncmp(path, folder, strlen(folder)) && !strstr(path, ".halite.lock") &&
           !strcmp(setting("FAIL_RANK", rank), rank);
}

static __thread size_t bytes_of_call;

static void note(const char* call, const char* path) {
    FILE* log = fopen(setting("FAIL_LOG", "/dev/null"), "a");
    fprintf(log, "%s %s\n", call, strrchr(path, '/') + 1);
    fclose(log);
    FILE* tally = fopen(setting("FAIL_TALLY", "/dev/null"), "a");
    const size_t bytes = strcmp(call, "write") ? 0 : bytes_of_call;
    fprintf(tally, "%s %s %s %zu\n", setting("OMPI_COMM_WORLD_RANK", "0"), call, strrchr(path, '/') + 1, bytes);
    fclose(tally);
}

// Sets errno if the call is to fail. That is 0 for a silent failure.
static bool fails_on_path(const char* call, const char* path) {
    static long calls;
    if (!is_watched(path)) return false;
    note(call, path);
    const char* name = strrchr(path, '/') + 1;
    const bool counts = !strcmp(setting("FAIL_FILE", name), name);
    const long number = __atomic_add_fetch(&calls, counts, __ATOMIC_RELAXED);
    const long first = atol(setting("FAIL_AT", "0"));
    if (!first || number < first || ((number > first || !counts) && !getenv("FAIL_AGAIN"))) return false;
    if (!strcmp(setting("FAIL_WITH", ""), "kill")) raise(SIGKILL);
    if (!strcmp(setting("FAIL_WITH", ""), "wait")) {
        while (access(setting("FAIL_UNTIL", "."), F_OK)) usleep(1000);
        return false;
    }
    errno = atoi(setting("FAIL_WITH", "0"));
    return true;
}

static bool fails(const char* call, int file) {
    char link[64], path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && fails_on_path(call, path);
}

static size_t total(const struct iovec* parts, int count) {
    return count ? parts->iov_len + total(parts + 1, count - 1) : 0;
}

#define WRITE(name, bytes, ...) \
    bytes_of_call = bytes;        \
    return !fails("write", file) ? REAL(name)(file, __VA_ARGS__) : errno ? -1 : (ssize_t)(bytes)

ssize_t write(int file, const void* data, size_t bytes) { WRITE(write, bytes, data, bytes); }
ssize_t pwrite(int file, const void* data, size_t bytes, off_t at) { WRITE(pwrite, bytes, data, bytes, at); }
ssize_t pwrite64(int file, const void* data, size_t bytes, off64_t at) { WRITE(pwrite64, bytes, data, bytes, at); }
ssize_t writev(int file, const struct iovec* parts, int count) { WRITE(writev, total(parts, count), parts, count); }
ssize_t pwritev(int file, const struct iovec* parts, int count, off_t at) {
    WRITE(pwritev, total(parts, count), parts, count, at);
}

int ftruncate(int file, off_t length) { return fails("truncate", file) ? -1 : REAL(ftruncate)(file, length); }
int ftruncate64(int file, off64_t length) { return fails("truncate", file) ? -1 : REAL(ftruncate64)(file, length); }
int fsync(int file) { return fails("sync", file) ? -1 : REAL(fsync)(file); }
int fdatasync(int file) { return fails("sync", file) ? -1 : REAL(fdatasync)(file); }

static bool fails_on_name(const char* call, const char* name) {
    char folder[PATH_MAX], path[2 * PATH_MAX];
    if (name[0] == '/' || !getcwd(folder, sizeof folder)) return fails_on_path(call, name);
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fails_on_path(call, path);
}

int rename(const char* from, const char* to) { return fails_on_name("rename", from) ? -1 : REAL(rename)(from, to); }

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
    return fails_on_name("link", from) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int open64(const char* name, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return (flags & O_ACCMODE) != O_RDONLY && fails_on_name("open", name) ? -1 : REAL(open64)(name, flags, mode);
}

int fcntl(int file, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void* argument = va_arg(rest, void*);
    va_end(rest);
    if (!getenv("FAIL_LOCKS") || (command != F_SETLK && command != F_GETLK)) return REAL(fcntl)(file, command, argument);
    errno = ENOSYS;
    return -1;
}

// As on Linux, the descriptor is gone even if the call fails.
int close(int file) {
    const int flags = fcntl(file, F_GETFL);
    const bool failed = flags >= 0 && (flags & O_ACCMODE) != O_RDONLY && fails("close", file);
    const int cause = errno;
    const int status = REAL(close)(file);
    if (failed) errno = cause;
    return failed ? -1 : status;
}
