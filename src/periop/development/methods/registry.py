"""The methods that `develop` offers. A new one is a folder beside these, and a row of `METHODS`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from periop.development.methods.base import Method
from periop.development.methods.gam import report as gam_report
from periop.development.methods.gam import summary as gam_summary
from periop.development.methods.gam.method import GamMethod
from periop.development.methods.logistic import report as logistic_report
from periop.development.methods.logistic import summary as logistic_summary
from periop.development.methods.logistic.method import LogisticMethod
from periop.development.methods.tree import report as tree_report
from periop.development.methods.tree import summary as tree_summary
from periop.development.methods.tree.method import TreeMethod
from periop.development.run import FittingRun, MethodSummary
from periop.options import belongs_elsewhere, check_choice, option_types
from periop.reports.document import Section


class Registration(NamedTuple):
    """``summarise`` takes the method's fit. The report's ``sections`` and methods text take its result."""

    kind: type[Method]
    summarise: Callable[[Any, FittingRun], MethodSummary]
    sections: Callable[[Any], list[Section]]
    describe: Callable[[Any], str]


METHODS = {
    each.kind.name: each
    for each in (
        Registration(
            LogisticMethod, logistic_summary.summarise, logistic_report.sections, logistic_report.methods
        ),
        Registration(TreeMethod, tree_summary.summarise, tree_report.sections, tree_report.methods),
        Registration(GamMethod, gam_summary.summarise, gam_report.sections, gam_report.methods),
    )
}
KINDS = [each.kind for each in METHODS.values()]


def owners_of(option: str) -> list[str]:
    """The methods that take this option."""
    return [name for name, each in METHODS.items() if option in option_types(each.kind)]


def method_called(name: str, options: Mapping[str, Any]) -> Method:
    """The method of this name, with its own among the ``options``. Another method's are refused."""
    check_choice("method", name, METHODS)
    own = {option: value for option, value in options.items() if owners_of(option)}
    for option in own:
        if name not in owners_of(option):
            raise belongs_elsewhere("develop.other_method", option, "method", name, owners_of(option))
    return METHODS[name].kind(**own)
