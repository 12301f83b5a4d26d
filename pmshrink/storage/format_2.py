"""All that is known of format 2: how its manifest becomes one of format 3, in memory."""

from pmshrink.storage.container import Json


def upgraded_from_format_2(kind: str, stored: Json) -> Json:
    if kind != "Selection" or (validation := stored["validation"]) is None:
        return stored
    # Without a held-out KL the elpd alone decides, so it suggests the size that it did.
    return stored | {"validation": validation | {"rule": validation["rule"] | {"kl": None}}}
