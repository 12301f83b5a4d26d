"""The library's advice, reworded for someone who has only the command's options."""

import re

_REWORDINGS = {
    r"pandas\.read_csv takes na_values=, decimal= and thousands=": (
        "use --na, --decimal or --thousands"
    ),
    r"write C\(.*\) in a formula( or make it categorical)?|make it categorical": "use --factors",
    r"Leave it out\b": "Leave it out with --drop",
    r"rename it or name it in the formula": "rename it",
    r'weight_type="(\w+)"': r"--weight-type \1",
    r"and call submodel\(size\)": "with --size",
    r"(?<!')\bmax_size\b": "--max-size",
    r"\bn_jobs\b": "--jobs",
    r"\b(event|censored|time|within|id|status)=(?=[.,]? |\.?$)": r"--\1",
    r"\b(family|event|censored|missing|time|within|draws|method)=": r"--\1 ",
}


def as_flags(message: str) -> str:
    """Make a message one line that names the command's options in place of Python's."""
    message = " ".join(message.splitlines())
    for pattern, wording in _REWORDINGS.items():
        message = re.sub(pattern, wording, message)
    return message
