"""The worklist. It shows no risk until this person has estimated it or declined to."""

import re
import unicodedata
from collections.abc import Mapping
from itertools import islice
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Query, Request, Response

from periop.platform.db import judgements
from periop.platform.db.access import record_access
from periop.platform.db.operations import View, count_in, labels_in, surgeons_in, worklist
from periop.platform.fhir.references import number_key
from periop.platform.web.access.gate import Principal
from periop.platform.web.access.sign_in import Browser
from periop.platform.web.browser import Fields

PAGE_ROWS = 50
MOST_FOUND = 200
# Unicode does not take these letters apart.
_PLAIN = str.maketrans(dict(zip("øłđðħı,", "olddhi ", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"})


def _bare(text: str) -> str:
    """Without case, accents or punctuation, which people do not type as they were recorded."""
    return re.sub(r"[^\w\s]", "", unicodedata.normalize("NFKD", text.casefold().translate(_PLAIN)))


def _is_sought(
    sought: Mapping[str, str], details: Mapping[str, Any], banner: Mapping[str, Any] | None
) -> bool:
    shown = [
        (banner or {}).get("name"),
        number_key((banner or {}).get("number", "")),
        details["description"],
        details["surgeon"],
    ]
    text = _bare(" ".join(filter(None, shown)))
    words = _bare(sought.get("words", "")).split()
    is_theirs = sought.get("surgeon") in (None, details["surgeon"])
    is_then = (details["when"] or "").startswith(sought.get("day", ""))
    return is_theirs and is_then and all(word in text for word in words)


def worklist_routes(browser: Browser) -> APIRouter:
    router, database = browser.router(), browser.platform.database
    reader = Depends(browser.platform.gate.page("read"))

    def listing(
        request: Request, principal: Principal, view: View, page: int, sought: Mapping[str, str]
    ) -> Response:
        caller, now = principal.caller, database.now()
        skip, most, among = (page - 1) * PAGE_ROWS, PAGE_ROWS, None
        with database.reading() as connection:
            if sought:
                found = (
                    name for name, *labels in labels_in(connection, view, now) if _is_sought(sought, *labels)
                )
                most, among = MOST_FOUND, list(islice(found, MOST_FOUND))
            stale = [
                each.patient_id for each in worklist(connection, view, now, skip, most, among) if each.stale
            ]
        browser.platform.rescorer.refresh(stale)
        with database.reading() as connection:
            counts = {each: count_in(connection, each, now) for each in get_args(View)}
            listed = worklist(connection, view, now, skip, most, among)
            estimated = judgements.estimates_by(connection, caller, [each.id for each in listed])
            opened = {*estimated, *judgements.revealed_to(connection, caller, listed)}
            surgeons = surgeons_in(connection, view, now)
        # With no panel's risk there is nothing to estimate.
        opened = {each.id for each in listed if each.shown and (each.id in opened or not each.prediction)}
        if browser.platform.is_silent:
            opened = set()
        for is_open in (False, True):
            about = [(each.patient_id, each.id) for each in listed if (each.id in opened) == is_open]
            record_access(database, caller, "saw the worklist", about, showed_risk=is_open)
        values: dict[str, Any] = {
            "view": view,
            "counts": counts,
            "operations": listed,
            "opened": opened,
            "page": page,
        }
        values |= {
            "sought": sought,
            "surgeons": surgeons,
            "has_more": len(listed) == MOST_FOUND if sought else page * PAGE_ROWS < counts[view],
            "synthetic": any(each.is_synthetic for each in listed),
        }
        return browser.page(request, principal, "worklist.html", 200, **values)

    @router.get("/worklist")
    def show_worklist(
        request: Request,
        principal: Annotated[Principal, reader],
        view: View = "upcoming",
        page: Annotated[int, Query(ge=1, le=1_000_000)] = 1,
    ) -> Response:
        return listing(request, principal, view, page, {})

    # Posted, so that a patient's name is never in an address.
    @router.post("/worklist")
    def search_worklist(
        request: Request, principal: Annotated[Principal, reader], fields: Fields, view: View = "upcoming"
    ) -> Response:
        sought = {
            name: fields[name].strip() for name in ("words", "day", "surgeon") if fields.get(name, "").strip()
        }
        return listing(request, principal, view, 1, sought)

    return router
