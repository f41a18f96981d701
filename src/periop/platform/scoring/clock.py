"""Between instants and the hospital's clock, on which the records are read."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

# Not the time of a record's last update, which servers write in UTC whatever the hospital does.
_WRITTEN = re.compile(
    r'"(?<!"lastUpdated":")([12]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?)(Z|[+-]\d\d:\d\d)"'
)
_SUMMER_TIME = timedelta(hours=1)
_NEARBY, _SHORTEST_SEASON = timedelta(hours=36), timedelta(days=60)
_CLOCKS_CHANGE_IN = (3, 4, 9, 10, 11)  # months


class LocalClock:
    """In the hospital's zone if that is named. Otherwise it is told from the offsets in the patient's records.

    UTC is many a system's habit, so the hospital's offset is the bookings' unless that is UTC, and else the commonest
    other one. Times that have it stay as written, as in ``ehr extract``, and so do those that summer time can explain.
    Any other instant takes the offset of the nearest of these.
    """

    def __init__(self, zone: str | None, bookings: Iterable[str], bodies: Iterable[str]) -> None:
        """``bookings`` are the booked times, and ``bodies`` the resources as JSON."""
        self._zone = ZoneInfo(zone) if zone else None
        found = set() if zone else {match for body in bodies for match in _WRITTEN.findall(body)}
        if len({offset for _, offset in found}) == 1:
            found = {min(found)}
        written = sorted(filter(None, (_parsed("".join(match)) for match in found)))
        booked = [each for each in map(_parsed, bookings) if each and each.utcoffset()]
        offsets = Counter(filter(None, (each.utcoffset() for each in booked or written)))
        home = max(offsets, key=lambda each: (offsets[each], each), default=timedelta())
        at_home = [each for each in written if each.utcoffset() == home]
        self._local = [each for each in written if each.utcoffset() == home or _is_seasonal(each, at_home)]
        self.is_mixed = len(self._local) < len(written)

    def _zone_near(self, instant: datetime) -> tzinfo | None:
        """None is this computer's."""
        return _nearest(self._local, instant).tzinfo if self._local else self._zone

    def local(self, instant: datetime) -> datetime:
        return _timed(instant.astimezone(self._zone_near(instant)).replace(tzinfo=None))

    def instant(self, local: datetime) -> datetime:
        roughly = local.replace(tzinfo=self._local[0].tzinfo if self._local else UTC)
        return local.replace(tzinfo=self._zone_near(roughly)).astimezone(UTC)

    def read(self, text: str) -> datetime:
        """A FHIR date or time. The hospital's own midnight stands for a date with no time."""
        written = datetime.fromisoformat(text)
        if (
            not written.tzinfo
            or written.astimezone(self._zone_near(written)).utcoffset() == written.utcoffset()
        ):
            return written.replace(tzinfo=None)
        return self.local(written)

    def on_one_clock(self, body: str) -> str:
        """A resource's JSON, with the same instants written in the hospital's offsets."""

        def rewritten(match: re.Match[str]) -> str:
            if (written := _parsed(match[1] + match[2])) is None:
                return match[0]
            return f'"{self.read(written.isoformat()).replace(tzinfo=self._zone_near(written)).isoformat()}"'

        return _WRITTEN.sub(rewritten, body)


def _nearest(times: list[datetime], instant: datetime) -> datetime:
    after = bisect(times, instant)
    return min(times[max(after - 1, 0) : after + 1], key=lambda each: abs(each - instant))


def _is_seasonal(written: datetime, at_home: list[datetime]) -> bool:
    if not at_home:
        return False
    other, after = _nearest(at_home, written), bisect(at_home, written)
    if abs(written.replace(tzinfo=other.tzinfo) - written) > _SUMMER_TIME:
        return False
    if 0 < after < len(at_home) and at_home[after] - at_home[after - 1] < _SHORTEST_SEASON:
        return False
    return abs(written - other) > _NEARBY or bool(written.utcoffset() and written.month in _CLOCKS_CHANGE_IN)


def _parsed(text: str) -> datetime | None:
    try:
        found = datetime.fromisoformat(text)
    except ValueError:
        return None
    return found if found.tzinfo and 1900 <= found.year < 2900 else None


def has_no_time(local: datetime) -> bool:
    return local.time() == time()


def _timed(local: datetime) -> datetime:
    return local.replace(microsecond=1) if has_no_time(local) else local


def latest(local: datetime) -> datetime:
    """The last moment that a time may stand for."""
    return datetime.combine(local, time.max) if has_no_time(local) else local
