"""Between instants and the hospital's clock, on which the records are read."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, time, tzinfo
from zoneinfo import ZoneInfo

# Not the time of a record's last update, which servers write in UTC whatever the hospital does.
_WRITTEN = re.compile(r'(?<!"lastUpdated":)"([12]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.\d+)?(Z|[+-]\d\d:\d\d)"')


class LocalClock:
    """In the hospital's zone if that is named. Otherwise times stay as they were written, as in ``ehr extract``,
    and any other time takes the offset of the nearest one in the patient's records.
    """

    def __init__(self, zone: str | None, *sources: Iterable[str]) -> None:
        """``sources`` are resources as JSON. The first source that has any offsets is the one that counts."""
        self._zone = ZoneInfo(zone) if zone else None
        searches = ([match for body in bodies for match in _WRITTEN.findall(body)] for bodies in sources)
        found: list[tuple[str, str]] = [] if zone else next(filter(None, searches), [])
        if len({offset for _, offset in found}) == 1:
            del found[1:]
        self._written = sorted(filter(None, (_parsed("".join(match)) for match in set(found))))

    def _zone_near(self, moment: datetime) -> tzinfo | None:
        """None is this computer's."""
        if not self._written:
            return self._zone
        naive = moment.replace(tzinfo=None)
        return min(self._written, key=lambda each: abs(each.replace(tzinfo=None) - naive)).tzinfo

    def local(self, instant: datetime) -> datetime:
        return _timed(instant.astimezone(self._zone_near(instant)).replace(tzinfo=None))

    def instant(self, local: datetime) -> datetime:
        return local.replace(tzinfo=self._zone_near(local)).astimezone(UTC)

    def read(self, text: str, *, is_booking: bool = False) -> datetime:
        """A FHIR date or time. Midnight stands for a date with no time.

        The record tables take it so in any zone. In a booking it must be the hospital's own midnight.
        """
        written = datetime.fromisoformat(text)
        is_local = any(each.tzinfo == written.tzinfo for each in self._written)
        if not written.tzinfo or is_local or (has_no_time(written) and not is_booking):
            return written.replace(tzinfo=None)
        local = self.local(written)
        return local.replace(microsecond=0) if has_no_time(written) else local


def _parsed(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def has_no_time(local: datetime) -> bool:
    return local.time() == time()


def _timed(local: datetime) -> datetime:
    return local.replace(microsecond=1) if has_no_time(local) else local


def latest(local: datetime) -> datetime:
    """The last moment that a time may stand for."""
    return datetime.combine(local, time.max) if has_no_time(local) else local
