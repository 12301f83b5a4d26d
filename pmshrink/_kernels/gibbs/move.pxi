# A move, a sweep of moves, and the random walk that many moves tune.


cdef class Arrays:
    """An object that owns the memory behind its pointers. Untouched pages take no memory."""

    cdef list owned

    def __cinit__(self):
        self.owned = []

    cdef void* keep(self, array) except NULL:
        self.owned.append(array)
        return cnp.PyArray_DATA(array)

    cdef double* zeros(self, Py_ssize_t size) except NULL:
        return <double*> self.keep(np.zeros(size))

    cdef double* shared(self, values, Py_ssize_t size) except NULL:
        """Point to `values` in column-major order. They are copied only if they must be."""
        flat = np.asarray(values, float).ravel("F")
        if flat.size != size:
            raise ValueError(f"The Gibbs kernel expected {size} values, not {flat.size}.")
        return <double*> self.keep(flat)

    cdef int* indices(self, values) except NULL:
        return <int*> self.keep(np.array(values, np.intc))

    cdef void** addresses(self, objects, type kind) except NULL:
        """Point to each of these objects, as a list can't be read without the GIL."""
        objects = tuple(objects)
        for each in objects:
            if not isinstance(each, kind):
                raise TypeError(f"{each!r} is not a {kind.__name__}.")
        self.owned.append(objects)
        return <void**> self.keep(np.array([id(each) for each in objects], np.uintp))


@cython.final
cdef class Control:
    """What all of one chain's moves share: random numbers, warm-up, and signs of trouble."""

    cdef object generator
    cdef bitgen_t* rng
    #: How fast moves may tune themselves. It is 0 after warm-up.
    cdef double adaptation
    #: Another thread may set it, to make the running call and all later ones return unfinished.
    cdef public bint is_interrupted
    #: The proposals since warm-up that were rejected because their density was not a number.
    cdef readonly long refused
    #: A bound on the condition numbers behind the draws since warm-up.
    cdef readonly double worst_condition
    cdef object error  # of a call into Python

    def __init__(self, generator):
        self.generator, self.rng = generator, bits_of(generator)

    cdef void call(self, function, int size, double* values, int count, double* out) noexcept:
        """Set `out` to a Python function of `values`. An error is raised when the sweep ends."""
        cdef cnp.npy_intp length = size
        try:
            found = function(cnp.PyArray_SimpleNewFromData(1, &length, cnp.NPY_DOUBLE, values))
            found = np.ascontiguousarray(found, float).reshape(count)
            copy(count, data_of(found), out)
        except BaseException as error:
            self.error, self.is_interrupted = error, True

    cdef int raise_any_error(self) except -1 with gil:
        if self.error is not None:
            raise self.error


cdef int cannot_factor() except -1 with gil:
    raise FloatingPointError("the covariance of the outcome could not be factored")


cdef class Move(Arrays):
    """One step that leaves the posterior as it is."""

    cdef Control control
    cdef bitgen_t* rng

    def __init__(self, Control control not None):
        self.control, self.rng = control, control.rng

    cdef int run(self, bint backwards) except -1 nogil:
        """Make the move, or its reverse in time. Only moves within `Corrected` are reversed."""
        return 0


cdef inline int in_turn(int i, int count, bint backwards) noexcept nogil:
    """Give the index of the i-th of `count` steps."""
    return count - 1 - i if backwards else i


cdef class Sweep(Move):
    """A list of moves. A subclass prepares what its moves need, runs them, and then finishes."""

    cdef void** moves
    cdef int count

    def __init__(self, control, list moves):
        Move.__init__(self, control)
        self.moves, self.count = self.addresses(moves, Move), len(moves)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef int i
        for i in range(self.count):
            if self.control.is_interrupted:
                break
            (<Move> self.moves[in_turn(i, self.count, backwards)]).run(backwards)


cdef double LONGEST_STEP = 5


@cython.final
cdef class Walk:
    """The steps of a Metropolis random walk, whose size warm-up tunes to an acceptance rate.

    A guided walk keeps its direction until a step is rejected, which is exact and wanders less.
    """

    cdef Control control
    cdef double step, acceptance
    cdef int direction
    cdef bint is_guided

    def __init__(self, Control control not None, acceptance=0.45, is_guided=True):
        self.control, self.step, self.direction = control, 0.5, random_sign(control.rng)
        self.acceptance, self.is_guided = acceptance, is_guided

    cdef double propose(self) noexcept nogil:
        """Draw a step that avoids 0, where little is gained."""
        return self.direction * self.step * (1 + 0.3 * normal(self.control.rng))

    cdef bint settle(self, double log_ratio) noexcept nogil:
        """Accept or reject the proposed step, and in warm-up adapt the size of steps."""
        cdef bint accepted = accepts(self.control.rng, log_ratio)
        if not self.is_guided:
            self.direction = random_sign(self.control.rng)
        elif not accepted:
            self.direction *= -1
        if isnan(log_ratio):
            self.control.refused += 1
        if self.control.adaptation > 0:
            self.step *= exp(self.control.adaptation * (accepted - self.acceptance))
            self.step = fmin(LONGEST_STEP, self.step)
        return accepted
