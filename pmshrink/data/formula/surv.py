"""The `Surv(time, status)` that may stand before a formula's `~`, and `strata(...)` after it."""

import ast

from pmshrink.data.formula.syntax import Names

_ROLES = {"time": "y", "event": "status", "status": "status"}
_WITH_ENTRY = {"time": "entry", "time2": "y", "event": "status", "status": "status"}
_TYPES = "right", "counting"


def outcome_parts(names: Names, code: str) -> dict[str, str]:
    """Split the left side of a formula into the code of "y", and of any "status" and "entry"."""
    if not code.startswith("Surv("):
        return {"y": code}
    try:
        call = ast.parse(code, mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"{names.show(code)!r} can't be read: {error.msg}.") from None
    if not isinstance(call, ast.Call):
        return {"y": code}
    options = {str(keyword.arg): keyword.value for keyword in call.keywords}
    if isinstance(kind := options.get("type"), ast.Constant) and kind.value in _TYPES:
        del options["type"]
    has_entry = len(call.args) + len(options) == 3
    roles = _WITH_ENTRY if has_entry else _ROLES
    parts = dict(zip(dict.fromkeys(roles.values()), call.args, strict=False))
    parts |= {roles.get(name, name): value for name, value in options.items()}
    if parts.keys() != {*roles.values()} or len(call.args) > len(parts):
        raise ValueError(
            f"{names.show(code)} must be Surv(time, status), or Surv(entry, time, status). Times "
            "are censored on the right only: the status is 1 for the event, and 0 where follow-up "
            "ended without it."
        )
    return {role: ast.unparse(node) for role, node in parts.items()}


def strata_parts(code: str) -> list[str]:
    """Give the code of each argument of `strata(...)`, or nothing if this is any other term."""
    call = ast.parse(code, mode="eval").body if code.startswith("strata(") else None
    if not isinstance(call, ast.Call):
        return []
    if call.keywords or not call.args:
        raise ValueError("strata takes the columns that make the strata, as in strata(sex).")
    return [*map(ast.unparse, call.args)]
