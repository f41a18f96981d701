"""Made-up maps and vocabularies, in the layouts of the real ones."""

US, INTERNATIONAL, UK_ICD, UK_OPCS = "6011000124106", "447562003", "999002271000000101", "1382401000000109"
_HEADER = (
    "id effectiveTime active moduleId refsetId referencedComponentId mapGroup mapPriority mapRule mapAdvice "
    "mapTarget correlationId"
)


def member(concept, target, *, refset=US, group=1, priority=1, rule="TRUE", block=1, active=1, time=20240301):
    name = f"{refset}-{concept}-{block}-{group}-{priority}"
    last = block if refset in (UK_ICD, UK_OPCS, "1126441000000105") else 447637006
    return name, time, active, 1, refset, concept, group, priority, rule, 'ALWAYS "', target, 447561005, last


def _write(path, header, rows, end="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join("\t".join(map(str, row)) + end for row in (header.split(), *rows)).encode())
    return path


def write_map(path, members, *, uk=False):
    return _write(path, f"{_HEADER} {'mapBlock' if uk else 'mapCategoryId'}", members, "\r\n")


def write_athena(folder, concepts, ancestors=(), maps_to=()):
    """``concepts`` have an id, name, domain, vocabulary, "S" if standard, and code."""
    dates = 19700101, 20991231
    _write(
        folder / "CONCEPT.csv",
        "concept_id concept_name domain_id vocabulary_id concept_class_id standard_concept concept_code "
        "valid_start_date valid_end_date invalid_reason",
        [(*row[:4], "Class", *row[4:], *dates, "") for row in concepts],
    )
    _write(
        folder / "CONCEPT_ANCESTOR.csv",
        "ancestor_concept_id descendant_concept_id min_levels_of_separation max_levels_of_separation",
        [(*pair, 1, 1) for pair in ancestors],
    )
    _write(
        folder / "CONCEPT_RELATIONSHIP.csv",
        "concept_id_1 concept_id_2 relationship_id valid_start_date valid_end_date invalid_reason",
        [(old, new, "Maps to", *dates, reason) for old, new, reason in maps_to],
    )
    return folder
