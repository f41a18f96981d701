"""The columns that divide patients into subgroups: labels as they stand, and measurements and dates in bands."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from periop.cohort.load import Cohort
from periop.errors import InputError
from periop.messages import Setting
from periop.options import several
from periop.tables.columns.loaded import LoadedTable
from periop.validation.subgroups.bands import date_bands, is_continuous, number_bands, quartile_cuts
from periop.validation.variables import MOST_NUMBERS_AS_LEVELS, Levels, category_levels
from periop.vocabulary.answers import Numbers
from periop.vocabulary.spelling import name_key

MOST_SUBGROUPS = 300


@dataclass(frozen=True)
class SubgroupColumn:
    name: str
    cuts: Sequence[float] = ()
    categorical: bool = False

    def levels(self, cohort: Cohort) -> Levels:
        data, name = cohort.data, self.name
        if self.cuts:
            return Levels.of_bands(number_bands(self._numbers(data), self.cuts))
        count = data.cells(name).n_unique()
        kind = "category" if self.categorical or count <= MOST_NUMBERS_AS_LEVELS else data.kind(name)
        if kind == "date":
            return Levels.of_bands(date_bands(data.dates(name), cohort.included))
        if kind == "number" and is_continuous(name, self._readable(data)):
            numbers = self._numbers(data)
            cuts = quartile_cuts(numbers.low[cohort.included & ~numbers.missing & ~numbers.inexact])
            data.table.assumed.add(
                "assumed.bands",
                'Subgroups of "{column}" are bands, cut near its quartiles. {cuts} sets other cuts, and '
                "{categorical} takes its numbers as labels.",
                column=name,
                cuts=Setting("cuts"),
                categorical=Setting("categorical", name),
            )
            return Levels.of_bands(number_bands(numbers, cuts))
        if count <= 10 * MOST_SUBGROUPS:  # spellings of one group may differ
            levels = category_levels(data, name)
            if (count := len(levels.names) - 1) <= MOST_SUBGROUPS:
                return levels
        raise InputError(
            "validate.too_many_subgroups",
            '"{column}" has {count:,} different values, and at most {most} subgroups can be compared. Add a column '
            "that puts them in groups.",
            "Or choose some with {where}.",
            column=name,
            count=count,
            most=MOST_SUBGROUPS,
            where=Setting("where"),
            field="by",
        )

    def _readable(self, data: LoadedTable) -> Numbers:
        return data.responses(self.name, data.number_as_shown(self.name)).answers.as_ranks()

    def _numbers(self, data: LoadedTable) -> Numbers:
        return data.number_ranges(self.name, data.number_as_shown(self.name))


def subgroup_columns(
    by: Sequence[str], cuts: Mapping[str, Sequence[float]], categorical: Sequence[str]
) -> list[SubgroupColumn]:
    for keyword, names in (("cuts", cuts), ("categorical", categorical)):
        if unused := [name for name in names if name_key(name) not in map(name_key, by)]:
            raise InputError(
                "validate.not_a_subgroup",
                '{option} names "{column}", which does not divide the patients. Add {by}.',
                option=Setting(keyword),
                column=unused[0],
                by=Setting("by", unused[0]),
                field=keyword,
            )
    edges = {name_key(name): sorted(set(map(float, several(given)))) for name, given in cuts.items()}
    if not all(0 < len(each) < MOST_SUBGROUPS and all(map(math.isfinite, each)) for each in edges.values()):
        raise InputError(
            "validate.cuts",
            "{cuts} takes from 1 to {most} finite numbers for a column.",
            cuts=Setting("cuts"),
            most=MOST_SUBGROUPS - 1,
            field="cuts",
        )
    labels = set(map(name_key, categorical))
    return [SubgroupColumn(name, edges.get(name_key(name), ()), name_key(name) in labels) for name in by]
