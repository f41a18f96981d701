"""The Charlson index beside comorbidipy and R's comorbidity."""

from functools import partial
from string import ascii_uppercase

import numpy as np
import polars as pl

from benchmarks.page import RACE, Table, race
from benchmarks.timing import best_time, check_agreement, run_peer
from periop.ehr.features.comorbidity import charlson_columns, conditions_in
from periop.ehr.terminology.lookups import default_lookups

_PEERS = {"comorbidipy": "charlson_peer.py", "R's comorbidity": "charlson.R"}


def charlson(diagnoses, patients):
    """The steps that extraction takes. As for the peers, patients are already numbered."""
    codes = default_lookups().charlson
    return pl.DataFrame(charlson_columns(*conditions_in(diagnoses, patients, [codes])))


def tables(run):
    random, source, out = run.random(), run.folder / "diagnoses.csv", run.folder / "index.csv"
    codes = pl.Series([f"{letter}{number:03}" for letter in ascii_uppercase[:20] for number in range(1000)])
    weights = 1 / random.permutation(np.arange(20, len(codes) + 20))
    rows = []
    for size, target in ((50_000, None), (5_000_000, 2)):
        drawn = codes.gather(random.choice(len(codes), size, p=weights / weights.sum()))
        diagnoses = pl.DataFrame({"id": random.integers(0, size // 10, size), "code": drawn})
        diagnoses.write_csv(source)
        diagnoses = diagnoses.select("code", case="id", system=pl.lit("icd10cm"))
        seconds, ours = best_time(partial(charlson, diagnoses, size // 10))
        theirs = {}
        for peer, script in _PEERS.items():
            theirs[peer] = run_peer(script, source, out)
            check_agreement(peer, ours["index"].drop_nulls(), pl.read_csv(out).sort("id")["index"])
        fastest = min(theirs, key=theirs.get)
        rows.append(race(f"Charlson index, {size:,} codes", fastest, theirs[fastest], seconds, target))
    yield Table("charlson", RACE, rows)
