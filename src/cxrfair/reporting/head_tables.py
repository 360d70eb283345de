"""The head study's results as tables: every method's gaps, its cost, and the operating point."""

from pathlib import Path

import pandas as pd

from cxrfair.core.attributes import DEMOGRAPHICS
from cxrfair.evaluation.table import ALL, ALL_FINDINGS, Level, OperatingPointNotes, select
from cxrfair.reporting import pivot
from cxrfair.reporting.gate.screened import Screened
from cxrfair.reporting.gate.statistics import UNNAMED, read_operating_point, read_statistics
from cxrfair.reporting.gate.summaries import read_safe_notes
from cxrfair.reporting.numbers import EMPTY, duration, listed, whole, with_interval, with_spread
from cxrfair.reporting.pivot import COST_KEYS, MEASURES, SPREAD, Key
from cxrfair.reporting.typeset import Table, write_each

_METHOD = ["backbone", "backbone_label", "dataset", "test_dataset", "method", "label", "baseline"]
_METHOD += ["retrains_network", "seen_by_backbone"]
_RATES = ("fnr", "tpr", "fpr")
_GAPS = {**{rate.upper(): f"{rate}_gap" for rate in _RATES}, "Equalised odds": "equalised_odds_gap"}


def write_tables(*, statistics: list[Path], rates: Path, runs: Path, **tables: list[Path]) -> None:
    source = read_statistics(statistics)
    source.write_csv(_runs, runs)
    write_each(head_tables(source, rates), tables)


def head_tables(source: Screened, rates: Path) -> dict[str, Table]:
    notes = read_safe_notes(rates, OperatingPointNotes)
    return {
        "head_gaps": _gaps(source),
        "head_cost": _cost(source),
        "operating_point": _operating_point(read_operating_point(rates, source), notes),
    }


def method_means(rows: pd.DataFrame) -> pd.DataFrame:
    return select(pivot.means(rows), level=Level.METHOD)


def gap_keys(rows: pd.DataFrame) -> dict[str, Key]:
    """AUPRC, and its gap for each attribute that is recorded."""
    gaps = {f"{name.title()} gap": (name, "auprc_gap") for name in pivot.recorded(rows)}
    return {"AUPRC": MEASURES["auprc"], **gaps}


def gap_footnotes(rows: pd.DataFrame) -> list[str]:
    recorded = pivot.recorded(rows)
    lacking = [f"The data have no {a.name}." for a in DEMOGRAPHICS if a.name not in recorded]
    return [*lacking, *pivot.footnotes_of(rows, gap_keys(rows).values())]


def findings_of(source: Screened) -> list[str]:
    return [name for name in source.rows["finding"].unique() if name != ALL_FINDINGS]


def _gaps(source: Screened) -> Table:
    rows = method_means(source.rows)
    keys = gap_keys(rows)
    cells = [
        [
            pivot.family_title(method.first),
            method.first.label,
            *(with_interval(method(*key), spread="sd") for key in keys.values()),
        ]
        for method in pivot.lookups(rows, ["backbone", "test_dataset", "method"])
    ]
    return Table(
        source,
        caption=f"AUPRC and its gaps in percent, averaged over {listed(findings_of(source))}. "
        f"{pivot.over_seeds(rows, 'standard deviation')} In brackets, the 95% interval over "
        f"{pivot.covered(rows)}.",
        header=["Backbone and test set", "Method", *keys],
        cells=cells,
        text_columns=2,
        headed=True,
        notes=gap_footnotes(rows),
        for_csv=_means,
    )


def _cost(source: Screened) -> Table:
    rows = _in_distribution(method_means(source.rows))
    cells = [
        [
            pivot.name_of(method.first.backbone_label),
            method.first.label,
            duration(method(ALL, "seconds").value),
            whole(method(ALL, "parameters").value),
            count if pd.notna(count := method(ALL, "training_images").count) else EMPTY,
            whole(method(ALL, "dimensions").value),
        ]
        for method in pivot.lookups(rows, ["backbone", "method"])
    ]
    notes = [
        "A head's time leaves out the one embedding pass and PCA that all heads share, and its "
        "backbone's training. A tree's parameters are its nodes. Heads are fitted on the CPU."
    ]
    if devices := list(select(rows, retrains_network=True)["device"].dropna().unique()):
        notes.append(f"Networks were trained on: {'; '.join(devices)}.")
    return Table(
        source,
        caption="What each method costs to fit, measured in this run and averaged over seeds.",
        header=["Backbone", "Method", "Time", "Parameters", "Training images", "Input dimensions"],
        cells=cells,
        text_columns=2,
        headed=True,
        notes=notes,
        for_csv=lambda table: pivot.wide(
            _in_distribution(method_means(table)), ["backbone", "method"], COST_KEYS, ["sd"]
        ),
    )


def _operating_point(source: Screened, about: OperatingPointNotes) -> Table:
    rows = select(source.rows, level=Level.METHOD)
    groups = select(rows, attribute=about.by, metric="fnr")["group"].unique()
    groups = [group for group in groups if group not in (ALL, UNNAMED)]
    layout = [(rate.upper(), group, rate, group) for rate in ("fnr", "fpr") for group in groups]
    layout += [("Gap", heading, metric, ALL) for heading, metric in _GAPS.items()]
    found = {
        method.first.label: [method(about.by, metric, group) for *_, metric, group in layout]
        for method in pivot.lookups(rows, ["method"])
    }
    cells = [
        [
            label,
            *(with_spread(row, "sd") for row in figures[: -len(_GAPS)]),
            *(with_interval(row, spread="sd") for row in figures[-len(_GAPS) :]),
        ]
        for label, figures in found.items()
    ]
    notes = pivot.footnotes(row for figures in found.values() for row in figures)
    if not groups:
        notes.append(f"Left empty: too few of these patients have a recorded {about.by}.")
    who = " ".join(about.among.values()).lower() or "all"
    return Table(
        source,
        caption=f"{about.finding} in {who} patients by {about.by}, in percent, at one threshold "
        f"for a validation recall of {about.recall:g}. TPR is 100 − FNR. "
        f"{pivot.over_seeds(rows, 'standard deviation')} In brackets, the 95% interval over "
        f"{pivot.covered(rows)}.",
        spanners=["", *(spanner for spanner, *_ in layout)],
        header=["Method", *(heading for _, heading, *_ in layout)],
        cells=cells,
        notes=[note.removeprefix("† ") for note in notes],
        for_csv=lambda table: _rates_by_group(table, about.by),
    )


def _rates_by_group(table: pd.DataFrame, attribute: str) -> pd.DataFrame:
    rows = select(table, level=Level.METHOD)
    of_groups = select(rows, attribute=attribute, metric=_RATES)
    of_groups = of_groups.assign(metric=of_groups["metric"] + "_" + of_groups["group"], group=ALL)
    names = [*_GAPS.values(), *of_groups["metric"].unique()]
    keys = {name: (attribute, name) for name in names}
    return pivot.wide(pd.concat([rows, of_groups]), ["method", "label"], keys, SPREAD)


def _in_distribution(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["test_dataset"] == rows["dataset"]]


def _with_in_distribution(table: pd.DataFrame) -> pd.DataFrame:
    inside = table["test_dataset"] == table["dataset"]
    return table.assign(in_distribution=inside).drop(columns="dataset")


def _means(table: pd.DataFrame) -> pd.DataFrame:
    means = pivot.wide(method_means(table), _METHOD, MEASURES | COST_KEYS, SPREAD)
    return _with_in_distribution(means)


def _runs(table: pd.DataFrame) -> pd.DataFrame:
    keys = [*_METHOD, "seed", "credit", "device"]
    costs = pivot.wide(select(table, level=Level.RUN, finding=ALL_FINDINGS), keys, COST_KEYS)
    runs = _with_in_distribution(pivot.each_run(table, keys).merge(costs, how="left", on=keys))
    first = ["backbone", "method", "seed", "test_dataset", "finding", "auprc"]
    first += [f"gap_{each.name}" for each in DEMOGRAPHICS]
    return runs[[*first, *runs.columns.drop(first)]]
