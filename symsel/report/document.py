"""A report for people as a list of sections, for each format to write in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from symsel.report import wording
from symsel.report.layout import Table, agreement_tables, score_table, size_table
from symsel.selection.comparison import Comparison


@dataclass(frozen=True)
class Section:
    table: Table
    remarks: Sequence[str]
    recommendation: str | None = None

    @property
    def paragraphs(self) -> list[str]:
        return [*self.remarks, *filter(None, [self.recommendation])]


def sections(comparison: Comparison, *, everything: bool) -> list[Section]:
    """One for each target, then the agreement of each score with test error."""
    targets = []
    for block in comparison.blocks:
        scores = score_table(block, everything=everything)
        targets.append(Section(scores, wording.notes(block), wording.sentence(block)))
        if block.smaller:
            targets.append(Section(size_table(block), wording.data_efficiency(block)))
    # What holds for all targets is said once, under the first.
    general = [f"Note: {note}" for note in comparison.manifest.notes]
    targets[0] = replace(targets[0], remarks=[*general, *targets[0].remarks])
    audits = [Section(table, []) for table in agreement_tables(comparison, everything=everything)]
    explained = [replace(last, remarks=[wording.RANK_AGREEMENT]) for last in audits[-1:]]
    return [*targets, *audits[:-1], *explained]
