"""Times comorbidipy 0.8 (Python 3.13) on the diagnoses in a CSV file, and writes each patient's index to another."""

import sys
import timeit

import comorbidipy
import polars as pl

diagnoses = pl.read_csv(sys.argv[1])


def work():
    return comorbidipy.comorbidity(diagnoses, weighting=comorbidipy.WeightingVariant.CHARLSON)


work().select("id", index="comorbidity_score").write_csv(sys.argv[2])
print(min(timeit.repeat(work, number=1, repeat=5)))
