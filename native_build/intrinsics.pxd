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
    """
    void fetch_line "__builtin_prefetch"(void *)
