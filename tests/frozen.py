"""SciPy's frozen distributions, without the half millisecond that it takes to freeze one."""


class Frozen:
    """A SciPy distribution with its parameters: `Frozen(stats.t, 3)` acts as `stats.t(3)` does."""

    def __init__(self, dist, *parameters):
        self.dist, self.parameters = dist, parameters

    def __getattr__(self, name):
        method = getattr(self.dist, name)
        return lambda *values, **options: method(*values, *self.parameters, **options)
