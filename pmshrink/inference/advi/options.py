"""ADVI's own options."""

from dataclasses import dataclass

from pmshrink._base.options import fraction, positive, whole_number


@dataclass(frozen=True)
class Options:
    """The options that both kinds of ADVI take in `Model.fit`, beyond the common settings."""

    max_iterations: int = 100_000
    learning_rate: float = 0.1
    tolerance: float = 0.01
    elbo_samples: int = 200
    check_every: int = 200

    def __post_init__(self) -> None:
        whole_number("max_iterations", self.max_iterations)
        fraction("learning_rate", self.learning_rate)
        positive("tolerance", self.tolerance)
        whole_number("elbo_samples", self.elbo_samples, minimum=2)
        whole_number("check_every", self.check_every)
