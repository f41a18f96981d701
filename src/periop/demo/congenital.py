"""The demo's children's heart surgery: the trust's unit among its peers, in an extract with made-up code tables."""

from collections.abc import Iterator

from periop.congenital.fitting import FULL, PROCEDURE_ONLY, develop
from periop.congenital.review import monitor
from periop.congenital.scored import score
from periop.demo.monitoring import running_totals
from periop.demo.story import OUTCOMES, Story
from periop.reports import formats
from periop.reports.index import Card
from periop.reports.monitoring.ranges import verdict
from periop.synthetic.cohort import FIRST_DAY
from periop.synthetic.congenital import CENTRES, LAST_DAY, synthetic_extract, write_synthetic_tables
from periop.tables.writing.tables import write_table

_EXTRACT, _TABLES, _SCORED = "congenital.csv", "congenital-tables", "congenital-scored.csv"
_FILES = f"{_EXTRACT} --tables {_TABLES}"
_OURS = CENTRES[0]


def cards(story: Story) -> Iterator[Card]:
    extract, tables = story.folder / _EXTRACT, story.folder / _TABLES
    write_table(synthetic_extract(), extract)
    write_synthetic_tables(tables)

    review = monitor(extract, tables, start=FIRST_DAY, follow_up_end=LAST_DAY)
    story.publish(review, "congenital.html")
    ours = next(unit for unit in review.units if unit.unit == _OURS)
    signalled = [unit.unit for unit in review.units if unit.cusum.signals]
    yield Card(
        OUTCOMES,
        "Children’s heart surgery",
        question="Did our children’s heart unit have more deaths than PRAiS 4 predicts?",
        answer=f"{'Yes' if ours.position.startswith('above') else 'No'}: it had {verdict(ours, 'death')}.",
        detail=f"These children are not in the adult table. They come from a made-up national extract, in which the "
        f"trust is {_OURS}. The chart for doubled odds signalled at {formats.joined(signalled) or 'no centre'}; "
        f"the odds were in fact raised at {CENTRES[-1]}.",
        command=f"periop congenital monitor {_FILES} --from {FIRST_DAY} --follow-up-end {LAST_DAY}",
        page="congenital.html",
        picture=running_totals(review, ours),
    )

    scored = score(extract, tables)
    write_table(scored, story.folder / _SCORED)
    risks = scored.filter(centre=_OURS)["prais4_risk"].drop_nulls()
    yield Card(
        OUTCOMES,
        "Children’s case mix",
        question="How risky were the unit’s operations, in the extract’s six years?",
        answer=f"Half had a risk under {formats.percent(risks.median())}, and {(risks >= 0.1).sum():,} of "
        f"{len(risks):,} had one of 10% or more.",
        detail="Only the first operation of each episode has a risk. Its procedure and diagnosis groups are worked "
        "out from its codes.",
        command=f"periop congenital score {_FILES} --out {_SCORED}",
        page=_SCORED,
    )

    model = develop(extract, tables, follow_up_end=LAST_DAY, out=story.folder / "congenital-model.json")
    story.publish(model, "congenital-model.html")
    full, simple = (model.test.predictors[name].auroc for name in (FULL, PROCEDURE_ONLY))
    loss = next(each for each in model.test.comparisons if (each.a, each.b) == (FULL, PROCEDURE_ONLY))
    yield Card(
        OUTCOMES,
        "Children’s risk model",
        question="Do diagnosis, age, weight and comorbidity add to knowing the procedure?",
        answer=f"{'Yes' if loss.auroc_difference.is_below(0) else 'Perhaps'}: the AUROC goes from "
        f"{formats.number(simple.estimate)} to {formats.number(full.estimate)} "
        f"({formats.p_clause(loss.auroc_difference.p or 0)}).",
        detail=f"The original PRAiS model was fitted afresh, and tested on {model.parts['test'].n:,} episodes that "
        "were held back.",
        command=f"periop congenital develop {_FILES} --follow-up-end {LAST_DAY} --out congenital-model.json",
        page="congenital-model.html",
    )
