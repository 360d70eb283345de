"""One model's screened results for one finding, by attribute and group."""

import pandas as pd

from cxrfair.config.statistics import StatisticsSettings
from cxrfair.core.attributes import AGE, RACE, SEX
from cxrfair.evaluation.mistakes import means_health
from cxrfair.evaluation.rows import rows_of
from cxrfair.evaluation.table import (
    ALL,
    ALL_FINDINGS,
    CONCLUSION,
    CROSSED,
    UNGROUPED,
    Division,
    Verdict,
)
from cxrfair.metrics.registry import title_of
from cxrfair.reporting.gate.screened import Screened
from cxrfair.reporting.gate.statistics import UNNAMED
from cxrfair.reporting.numbers import ShownRow
from cxrfair.reporting.pivot import Lookup, group_title

_NO_GROUPS = (ALL, UNNAMED, UNGROUPED)
_TITLES_FOR_HEALTH = {
    "tpr": "Normal, called normal (TPR)",
    "specificity": "Ill, called ill",
    "fpr": "Ill, called normal (FPR)",
    "ppv": "Right when called normal (PPV)",
    "npv": "Right when called ill (NPV)",
    "missed_per_1000": "False alarms per 1,000",
}


class Finding(Lookup):
    def __init__(self, source: Screened, rows: pd.DataFrame, settings: StatisticsSettings) -> None:
        is_difference = rows["other_group"] != ""
        super().__init__(rows[~is_difference])
        self.source, self.settings, self.name = source, settings, self.first.finding
        self.means_health = means_health(self.name)
        self.differences: list[ShownRow] = rows_of(rows[is_difference])
        self._by_attribute: dict[str, list[ShownRow]] = {}
        for row in self._by_key.values():
            self._by_attribute.setdefault(row.attribute, []).append(row)
        self.divisions = {name: own[0].division for name, own in self._by_attribute.items()}
        self.sources = {name: own[0].source for name, own in self._by_attribute.items()}

    def of(self, *attributes: str) -> list[ShownRow]:
        """Their rows, but for the differences."""
        return [row for name in attributes for row in self._by_attribute.get(name, [])]

    def attributes(self, *divisions: Division) -> list[str]:
        return [name for name, division in self.divisions.items() if division in divisions]

    def made_from(self, attribute: str, division: Division) -> list[str]:
        return [name for name in self.attributes(division) if self.sources[name] == attribute]

    def groups(self, attribute: str) -> list[str]:
        """Those that may be named."""
        groups = dict.fromkeys(row.group for row in self.of(attribute))
        return [ALL] if attribute == ALL else [g for g in groups if g not in _NO_GROUPS]

    def has_unnamed(self, attribute: str) -> bool:
        return any(row.group == UNNAMED for row in self.of(attribute))

    def verdict(self, attribute: str, group: str = ALL) -> str:
        return self(attribute, CONCLUSION, group).verdict

    def too_small(self, attribute: str) -> list[str]:
        groups = self.groups(attribute)
        return [group for group in groups if self.verdict(attribute, group) == Verdict.TOO_SMALL]

    def title(self, attribute: str, group: str) -> str:
        """A group as readers know it: Young and Old become ages."""
        if attribute == ALL:
            return "Everyone"
        if AGE.name not in (self.sources[attribute], *attribute.split(CROSSED)):
            return group
        old = self.settings.old_age
        return CROSSED.join(group_title(AGE.name, part, old) for part in group.split(CROSSED))

    def full_title(self, attribute: str, group: str) -> str:
        """With its attribute, as in `view AP`, unless the group's name says enough."""
        source, title = self.sources[attribute], self.title(attribute, group)
        return title if source in ("", SEX.name, RACE.name) else f"{source} {title}"

    def figure(self, metric: str) -> str:
        """A metric's title. For `No Finding`, a flag means that the image is called normal."""
        name = metric.removesuffix("_gap").removesuffix("_diff")
        if self.means_health and name in _TITLES_FOR_HEALTH:
            return title_of(metric).replace(title_of(name), _TITLES_FOR_HEALTH[name])
        return title_of(metric)


def findings_in(
    source: Screened, rows: pd.DataFrame, settings: StatisticsSettings
) -> list[Finding]:
    by_finding = rows[rows["finding"] != ALL_FINDINGS].groupby("finding", sort=False)
    return [Finding(source, each, settings) for _, each in by_finding]
