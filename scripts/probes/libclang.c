// libclang LIBRARY ARGUMENT...
//
// Loads a libclang and has it parse, as bindgen does. The build needs no headers of libclang's API, so neither does this.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { SEVERITY_ERROR = 3 };

static void *or_exit(void *loaded) {
    if (!loaded) {
        puts(dlerror());
        exit(1);
    }
    return loaded;
}

int main(int argc, char **argv) {
    void *library = or_exit(dlopen(argv[1], RTLD_LAZY));
    void *(*create_index)(int, int) = or_exit(dlsym(library, "clang_createIndex"));
    void *(*parse)(void *, char *, char **, int, void *, unsigned, unsigned) =
        or_exit(dlsym(library, "clang_parseTranslationUnit"));
    unsigned (*count)(void *) = or_exit(dlsym(library, "clang_getNumDiagnostics"));
    void *(*diagnostic)(void *, unsigned) = or_exit(dlsym(library, "clang_getDiagnostic"));
    int (*severity)(void *) = or_exit(dlsym(library, "clang_getDiagnosticSeverity"));

    int print_diagnostics = 1;
    void *unit = parse(create_index(0, print_diagnostics), NULL, argv + 2, argc - 2, NULL, 0, 0);
    if (!unit) return 1;
    for (unsigned n = 0; n < count(unit); n++) {
        if (severity(diagnostic(unit, n)) >= SEVERITY_ERROR) return 1;
    }
    return 0;
}
