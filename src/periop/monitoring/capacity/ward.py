"""The admissions and beds that one threshold would need, from each patient's day and stay."""

from dataclasses import dataclass, field, replace

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.monitoring.capacity.occupancy import FEWEST_DAYS, beds_in_use, daily_cover, daily_mean, enough_for
from periop.stats.estimate import Estimate
from periop.stats.proportions import proportion


@dataclass(frozen=True, eq=False, kw_only=True)
class Demand:
    """What admitting every patient at or above ``threshold`` would need. The beds are None without a stay."""

    threshold: float
    admissions: int
    share: Estimate
    """Of all operations. Its interval reaches up to hold the undecided."""
    admissions_per_day: Estimate
    admissions_covering: Estimate
    """The number of admissions that is not exceeded on ``CapacityPlan.coverage`` of days."""
    most_admissions: int
    undecided: int
    """Patients who may or may not reach the threshold, because something is missing. They are not admitted."""
    beds: Estimate | None
    """Enough on ``CapacityPlan.coverage`` of days."""
    beds_with_undecided: int | None
    mean_beds: Estimate | None
    peak_beds: int | None
    daily_admissions: IntArray = field(repr=False)
    daily_beds: IntArray | None = field(repr=False)


@dataclass(frozen=True, eq=False)
class Ward:
    """Each patient's day, counted from the start of the period, and stay, which may be NaN."""

    day: IntArray
    stay: FloatArray | None
    days: int

    def stays_of(self, admitted: BoolArray) -> IntArray:
        """Whole days. A missing stay is the mean of those known among the admitted, or failing that among all."""
        assert self.stay is not None
        stays = np.ceil(self.stay[admitted])
        missing = np.isnan(stays)
        typical = np.nanmean(np.ceil(self.stay) if missing.all() else stays)
        return np.where(missing, np.ceil(typical - 0.5), stays).astype(np.intp)

    def warm_up(self, admitted: BoolArray, days_before: float) -> int:
        """Days until the beds have filled. A short list is taken as it stands."""
        if self.stay is None or self.days < FEWEST_DAYS or not admitted.any():
            return 0
        filling = int(enough_for(self.stays_of(admitted), 0.95)) - 1
        return int(np.clip(filling - days_before, 0, self.days // 4))

    def beds(self, admitted: BoolArray) -> IntArray:
        return beds_in_use(self.day[admitted], self.stays_of(admitted), self.days)

    def demand(
        self, threshold: float, sure: BoolArray, possible: BoolArray, coverage: float, warm_up: int
    ) -> Demand:
        during = self.day >= 0
        daily = np.bincount(self.day[sure & during], minlength=self.days)
        beds = None if self.stay is None else self.beds(sure)
        share, most = (proportion(int((each & during).sum()), int(during.sum())) for each in (sure, possible))
        return Demand(
            threshold=threshold,
            admissions=int(daily.sum()),
            share=replace(share, high=most.high),
            admissions_per_day=daily_mean(daily),
            admissions_covering=daily_cover(daily, coverage),
            most_admissions=int(daily.max()),
            undecided=int((possible & ~sure & during).sum()),
            beds=None if beds is None else daily_cover(beds[warm_up:], coverage),
            beds_with_undecided=None
            if beds is None
            else int(enough_for(self.beds(possible)[warm_up:], coverage)),
            mean_beds=None if beds is None else daily_mean(beds[warm_up:]),
            peak_beds=None if beds is None else int(beds.max()),
            daily_admissions=daily,
            daily_beds=beds,
        )
