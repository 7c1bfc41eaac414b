"""The one function that the R package calls."""

import gc
import sys
import uuid
import warnings
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import pandas as pd

import cflstat
from cflstat._base.errors import CflstatError, CflstatWarning
from cflstat._base.runtime import host_exports
from cflstat._base.spelling import Language, speaking
from cflstat.api.fit.fit import Fit
from cflstat.api.match.result import Match
from cflstat.bridge import objects, services
from cflstat.data.r.codec import decode, encode
from cflstat.data.table import DEFINITIONS, FITTED_ROWS

# The latest fits and matches, by the token in their R object. Others are revived from its state.
# This only saves time: what is kept has no more than its state has.
_live: dict[str, Fit | Match] = {}
_MOST_LIVE = 4


@dataclass(frozen=True)
class Held:
    """A fit with the user's own learner, which no state can hold. Its R object keeps it alive."""

    fit: Fit


def _check_torch() -> None:
    loaded_elsewhere = (
        "torch" in sys.modules and "cflstat.learn.networks.training" not in sys.modules
    )
    if loaded_elsewhere and host_exports("cblas_sgemm_batch"):
        raise CflstatError(
            "torch was imported before cflstat's first fit, so it is bound to R's OpenBLAS and"
            " would crash R. Restart R, and call cfl() before importing torch."
        )


def is_live(token: str) -> bool:
    return token in _live


def call(request: Any) -> Any:
    """Errors and warnings go back as values, which R raises as conditions of its own."""
    reply: dict[str, Any] = {}
    held = None
    with speaking(Language.R), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CflstatWarning)
        try:
            result = _answer(**decode(request))
            reply["value"] = objects.as_r_object(result)
            if isinstance(result, Fit | Match):
                reply["token"] = uuid.uuid4().hex
                if isinstance(result, Fit) and result.record.settings.custom:
                    held = Held(result)
                else:
                    _keep(reply["token"], objects.without_table(result))
        except CflstatError as error:
            reply["error"] = str(error)
        except Exception as error:
            reply["error"] = f"cflstat failed unexpectedly ({type(error).__name__}: {error})."
            reply["internal"] = True
        finally:
            _stop_workers()
    ours = [one for one in caught if issubclass(one.category, UserWarning)]
    reply["warnings"] = list(dict.fromkeys(str(one.message) for one in ours))
    return [encode(reply), held]


def _answer(
    name: str,
    options: dict[str, Any] | list[Any],
    subject: dict[str, Any] | None = None,
    frame: pd.DataFrame | None = None,
    about: dict[str, Any] | list[Any] | None = None,
) -> Any:
    """Call a function of the package or, given a `subject`, one of its methods.

    `about` has what R knows of the frame's columns, and of the formula that they came from.
    """
    about = dict(about or {})
    if frame is not None:
        frame.attrs[DEFINITIONS] = dict(about.get(DEFINITIONS, {}))
        frame.attrs[FITTED_ROWS] = about.get(FITTED_ROWS, False)
    if name in ("cfl", "discover", "graph_test") or (subject or {}).get("kind") == "cfl_fit":
        _check_torch()
    options = _plain(dict(options))
    target = None if subject is None else _find(**subject)
    if isinstance(target, Match) and frame is not None:
        target = objects.with_columns(target, frame)
    elif isinstance(options.get("data"), Match) and frame is not None:
        options["data"] = objects.with_columns(options["data"], frame)
    elif frame is not None:
        options["data"] = frame
    if name == "design_columns":
        return services.design_columns(target)
    if target is not None and name != "cfl":
        answer = getattr(target, name)
        answer = answer(**options) if callable(answer) else answer
        return answer.compute() if hasattr(type(answer), "compute") else answer
    function = getattr(services, name, None) or attrgetter(name)(cflstat)
    return _relabelled(function(**options, **({"data": target} if target else {})), about)


def _plain(value: Any) -> Any:
    """Vectors as lists, and references as the fits that they stand for."""
    if isinstance(value, dict) and value.keys() == {"token", "kind", "state", "held"}:
        return value["held"].fit if value["held"] else objects.revive(value["state"], value["kind"])
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.to_list() if isinstance(value, pd.Series) else value


def _find(
    token: str, kind: str, state: bytes | None = None, held: Held | None = None
) -> Fit | Match:
    if held is not None:
        return held.fit
    if state is not None:
        _keep(token, objects.revive(state, kind))
    return _live[token]


def _keep(token: str, result: Fit | Match) -> None:
    _live[token] = result
    for old in list(_live)[:-_MOST_LIVE]:
        del _live[old]


def _relabelled(result: Any, about: dict[str, Any]) -> Any:
    """With the formula as it was written in R, not in the names of the columns that R sent."""
    if "formula" not in about:
        return result
    text, r_code = about["formula"], dict(about.get("r_code", {}))
    if isinstance(result, Fit):
        settings = result.record.settings
        settings = replace(settings, formula=replace(settings.formula, text=text, r_code=r_code))
        return Fit(replace(result.record, settings=settings), result.source)
    if isinstance(result, Match):
        inputs = result.record.inputs
        inputs = replace(inputs, formula=replace(inputs.formula, text=text))
        return Match(replace(result.record, inputs=inputs))
    return result


def _stop_workers() -> None:
    """joblib's workers would outlive R by minutes, holding its output open."""
    loky: Any = sys.modules.get("joblib.externals.loky.reusable_executor")
    if getattr(loky, "_executor", None) is not None:
        loky._executor.terminate(kill_workers=True)
        # R never finalises Python, so the pool's locks would be reported as leaked.
        loky._executor = None
        gc.collect()
