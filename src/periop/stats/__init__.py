"""Numerics on NumPy arrays.

The names below take plain sequences, NumPy arrays, or Polars or pandas columns. The outcome comes first, as
0 and 1 or as booleans; higher scores mean riskier; missing values are refused.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from periop.stats.calibration_summary import calibration as calibration
    from periop.stats.classification import choose_cut_off as choose_cut_off
    from periop.stats.classification import classify as classify
    from periop.stats.curves import risk_profile as risk_profile
    from periop.stats.curves import roc_curve as roc_curve
    from periop.stats.discrimination import auroc as auroc
    from periop.stats.discrimination import bootstrap_auroc as bootstrap_auroc
    from periop.stats.discrimination import delong_test as delong_test
    from periop.stats.discrimination import unpaired_delong_test as unpaired_delong_test
    from periop.stats.estimate import Estimate as Estimate
    from periop.stats.groups import hosmer_lemeshow as hosmer_lemeshow
    from periop.stats.net_benefit import decision_curve as decision_curve
    from periop.stats.net_benefit import treat_all as treat_all
    from periop.stats.proportions import observed_expected as observed_expected
    from periop.stats.proportions import proportion as proportion
    from periop.stats.proportions import relative_risk as relative_risk
    from periop.stats.reclassification import net_reclassification as net_reclassification

_NAMES = {
    "calibration_summary": ["calibration"],
    "classification": ["choose_cut_off", "classify"],
    "curves": ["risk_profile", "roc_curve"],
    "discrimination": ["auroc", "bootstrap_auroc", "delong_test", "unpaired_delong_test"],
    "estimate": ["Estimate"],
    "groups": ["hosmer_lemeshow"],
    "net_benefit": ["decision_curve", "treat_all"],
    "proportions": ["observed_expected", "proportion", "relative_risk"],
    "reclassification": ["net_reclassification"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
