"""What a submodel remembers of its recalibration."""

from dataclasses import dataclass

from pmshrink._base.arrays import Floats
from pmshrink._base.text import counted


@dataclass(frozen=True, eq=False)
class Recalibration:
    """How a submodel was recalibrated. It holds no rows."""

    #: The number of the new rows.
    rows: int
    #: Draws of the factor on all slopes, or None where they were kept as they were.
    slope: Floats | None

    def after(self, earlier: "Recalibration | None") -> "Recalibration":
        """Count an earlier recalibration's factor in, as the slopes still hold it."""
        if earlier is None or earlier.slope is None:
            return self
        return Recalibration(self.rows, earlier.slope * (1 if self.slope is None else self.slope))

    @property
    def note(self) -> str:
        """The sentence that summaries and exports carry."""
        slopes = "Its slopes were kept."
        if self.slope is not None:
            slopes = f"Its slopes were all multiplied by {self.slope.mean():.3g}."
        return (
            f"The model was recalibrated on {counted(self.rows, 'new row')}, and predicts for "
            f"their population. {slopes}"
        )
