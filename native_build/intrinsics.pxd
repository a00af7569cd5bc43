cdef extern from *:
    """
    /* Cython makes an empty code object, once, for each line that shows in a traceback. */
    static PyCodeObject *code_at_origin(const char *file, const char *name, int line) {
        PyCodeObject *code = NULL;
        PyObject *loader = PyImport_ImportModule("qoemon.loader"), *origin = NULL;
        if (loader) origin = PyObject_CallMethod(loader, "origin", "ssi", file, name, line);
        if (origin && PyArg_ParseTuple(origin, "ssi", &file, &name, &line))
            code = PyCode_NewEmpty(file, name, line);
        Py_XDECREF(origin);
        Py_XDECREF(loader);
        return code;
    }
    #define PyCode_NewEmpty code_at_origin
    #undef __Pyx_PyFrame_SetLineNumber
    #define __Pyx_PyFrame_SetLineNumber(frame, line)

    /* Python takes its small objects from arenas of 1 MB. Two of them make a huge page. */
    #include <sys/mman.h>
    static PyObjectArenaAllocator usual_arenas;
    static void *arena_in_huge_page(void *context, size_t size) {
        static char *spare;
        char *mapped, *arena = spare;
        if (size != 1 << 20) return usual_arenas.alloc(context, size);
        spare = NULL;
        if (arena || !(mapped = usual_arenas.alloc(context, 4 * size))) return arena;
        arena = mapped + (-(size_t) mapped & (2 * size - 1));
        if (arena > mapped) munmap(mapped, arena - mapped);
        munmap(arena + 2 * size, mapped + 2 * size - arena);
    #ifdef MADV_HUGEPAGE
        madvise(arena, 2 * size, MADV_HUGEPAGE);
    #endif
        spare = arena + size;
        return arena;
    }
    static void take_huge_arenas(void) {
        if (usual_arenas.alloc) return;
        PyObject_GetArenaAllocator(&usual_arenas);
        PyObjectArenaAllocator huge = {usual_arenas.ctx, arena_in_huge_page, usual_arenas.free};
        PyObject_SetArenaAllocator(&huge);
    }
    #define array_data(array) ((long long) ((struct { PyObject_HEAD char *data; } *) (array))->data)
    #define fetch_item(list, index) __builtin_prefetch(((PyListObject *) (list))->ob_item + (index))
    """
    void fetch_line "__builtin_prefetch"(void *)
    long long array_data(object)
    void fetch_item(object, long long)
    void take_huge_arenas()
