"""The `Surv(time, status)` that may stand before a formula's `~`."""

import ast

from pmshrink.data.formula.syntax import Names

_ROLES = {"time": "y", "event": "status", "status": "status"}


def outcome_parts(names: Names, code: str) -> dict[str, str]:
    """Split the left side of a formula into the code of "y" and of any "status"."""
    if not code.startswith("Surv("):
        return {"y": code}
    try:
        call = ast.parse(code, mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"{names.show(code)!r} can't be read: {error.msg}.") from None
    if not isinstance(call, ast.Call):
        return {"y": code}
    options = {str(keyword.arg): keyword.value for keyword in call.keywords}
    if isinstance(kind := options.get("type"), ast.Constant) and kind.value == "right":
        del options["type"]
    if len(call.args) + len(options) > 2 and options.keys() <= {*_ROLES, "time2"}:
        raise ValueError(
            f"{names.show(code)} has a start time, and delayed entry is not supported. Measure "
            "each row's time from its entry into the study, as Surv(time, status). To say which "
            "status is the event, write Surv(time, status == 2)."
        )
    parts = dict(zip(["y", "status"], call.args, strict=False))
    parts |= {_ROLES.get(name, name): value for name, value in options.items()}
    if parts.keys() != {"y", "status"}:
        raise ValueError(
            f"{names.show(code)} must be Surv(time, status). Times are censored on the right "
            "only: the status is 1 for the event, and 0 where follow-up ended without it."
        )
    return {role: ast.unparse(node) for role, node in parts.items()}
