"""The age paper's Tables 1 and 2, and the same methods by other measures."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from cxrfair.config.methods import OURS
from cxrfair.core.attributes import AGE
from cxrfair.evaluation.table import ALL, Level, select
from cxrfair.reporting import pivot
from cxrfair.reporting.gate.screened import Screened
from cxrfair.reporting.gate.statistics import read_statistics
from cxrfair.reporting.numbers import number, with_interval, with_spread
from cxrfair.reporting.pivot import MEASURES, SPREAD, Key
from cxrfair.reporting.typeset import Table, ranked, write_each

TASK = ["dataset", "target"]
_METHOD = [*TASK, "method", "label", "gamma", "over_gammas"]
_SLOPES = {name: (AGE.name, name) for name in ("abs_s_pos", "abs_s_neg")}
_OF_MEAN_SLOPES = (AGE.name, "delta_sep10_of_mean_slopes")
_SEP, _AUC = MEASURES["delta_sep10"], MEASURES["auc"]

Choice = Callable[[pd.DataFrame], pd.DataFrame]


def write_tables(*, statistics: list[Path], runs: Path, **tables: list[Path]) -> None:
    source = read_statistics(statistics)
    source.write_csv(_runs, runs)
    write_each(age_tables(source), tables)


def age_tables(source: Screened) -> dict[str, Table]:
    separation = (
        "Age dependence of decisions as the age shift γ grows; lower is fairer. |s⁺| and |s⁻| are "
        "the slopes among positives and among negatives, in log-odds per year × 100."
    )
    ablation = "The slope penalty without trend affinity, without age coverage, and in full."
    if _ablations(source.rows).empty:
        ablation += " None of these methods was run."
    gaps = "Each method's AUPRC, and its gaps between groups, in percent."
    sep, auc = {"ΔSep10 (%)": _SEP}, {"AUC (%)": _AUC}
    slopes = dict(zip(["|s⁺|", "|s⁻|"], _SLOPES.values(), strict=True))
    auprc = {"AUPRC": MEASURES["auprc"]}
    auprc |= {f"{name.title()} gap": (name, "auprc_gap") for name in pivot.recorded(source.rows)}
    return {
        "age_separation": _by_gamma(source, main_methods, separation, slopes | sep, sep),
        "age_ablation": _by_gamma(source, _ablations, ablation, sep | auc, sep | auc),
        "age_gaps": _by_gamma(source, main_methods, gaps, auprc, auprc),
        "age_differences": _differences(source),
    }


def main_methods(rows: pd.DataFrame) -> pd.DataFrame:
    """Their means. Sweep points and ablations have their own figure and table."""
    rows = pivot.without_sweep_points(pivot.means(rows))
    others = rows[rows["role"] != "ablation"]
    return rows if others.empty else others


def averaged(rows: pd.DataFrame) -> pd.DataFrame:
    """The means over γ. A single γ is its own mean."""
    return rows[rows["over_gammas"]] if rows["over_gammas"].any() else rows


def _ablations(rows: pd.DataFrame) -> pd.DataFrame:
    rows = pivot.without_sweep_points(pivot.means(rows))
    return pd.concat([select(rows, role="ablation"), select(rows, method="slope")])


def _by_gamma(
    source: Screened,
    choose: Choice,
    caption: str,
    per_gamma: Mapping[str, Key],
    on_average: Mapping[str, Key],
) -> Table:
    rows = select(choose(source.rows), level=Level.METHOD)
    gammas = rows["gamma"].dropna().unique()
    layout = [(gamma, heading, key) for gamma in gammas for heading, key in per_gamma.items()]
    layout += [(None, heading, key) for heading, key in on_average.items()]
    cells: list[Sequence] = []
    for _, task in rows.groupby(TASK, sort=False):
        at = {g: list(pivot.lookups(select(task, gamma=g), ["method"])) for g in gammas}
        at[None] = list(pivot.lookups(averaged(task), ["method"]))
        columns = []
        for gamma, _, key in layout:
            found = [method(*key) for method in at[gamma]]
            if gamma is None:
                texts = [with_interval(row, 2, "se") for row in found]
            else:
                texts = [with_spread(row, "se", 2) for row in found]
            columns.append(ranked([row.value for row in found], texts, highest=key[0] == ALL))
        names = [(pivot.task_title(each.first), each.first.label) for each in at[None]]
        cells += [(*name, *row) for name, *row in zip(names, *columns, strict=True)]
    return Table(
        source,
        caption=f"{caption} {pivot.over_seeds(source.rows, 'standard error')} In brackets, the "
        f"95% interval over {pivot.covered(source.rows)}. Bold is best and underlined second best.",
        spanners=["", "", *("Average" if g is None else f"γ = {g:g}" for g, _, _ in layout)],
        header=["Task", "Method", *(heading for _, heading, _ in layout)],
        cells=cells,
        text_columns=2,
        headed=True,
        notes=pivot.footnotes_of(rows, per_gamma.values()),
        for_csv=lambda table: _means(choose(table), table["baseline"].iloc[0], {"delta_auc": _AUC}),
    )


def _differences(source: Screened) -> Table:
    rows = main_methods(source.rows)
    reference = OURS if (rows["method"] == OURS).any() else rows["baseline"].iloc[0]
    changed = {"delta_sep10_difference": _SEP, "auc_difference": _AUC}
    label = next(select(source.rows, method=reference).itertuples()).label
    cells = []
    for method in pivot.lookups(rows, [*TASK, "gamma", "method"]):
        run, figures = method.first, [(_SEP, 1), (_AUC, 2)]
        row = [f"{pivot.task_title(run)}, {pivot.shift_title(run)}", run.label]
        for minus in ("", reference):
            texts = [with_interval(method(*key, minus=minus), digits) for key, digits in figures]
            row += ["", ""] if run.method == minus else texts
        cells.append([*row, number(method(*_OF_MEAN_SLOPES))])
    return Table(
        source,
        caption=f"Each method, and its paired difference from {label}, in percent, with 95% "
        f"intervals over {pivot.covered(source.rows)}. One run's ΔSep10 includes the noise of its "
        "seed; the last column averages the signed slopes first, to cancel it.",
        spanners=["", "", "", "", *[f"Minus {label}"] * 2, ""],
        header=["Test set", "Method", *["ΔSep10", "AUC"] * 2, "ΔSep10 of mean slopes"],
        cells=cells,
        text_columns=2,
        headed=True,
        notes=pivot.footnotes_of(rows, [_SEP, _AUC]),
        for_csv=lambda table: _means(main_methods(table), reference, changed),
    )


def _means(rows: pd.DataFrame, reference: str, changes: Mapping[str, Key]) -> pd.DataFrame:
    """With `average` as one more γ, and with `changes` as differences from `reference`."""
    if not rows["over_gammas"].any():
        rows = pd.concat([rows, rows.assign(over_gammas=True)])
    own = {**_SLOPES, **MEASURES, _OF_MEAN_SLOPES[1]: _OF_MEAN_SLOPES}
    table = pivot.wide(select(rows, level=Level.METHOD), _METHOD, own, SPREAD)
    differences = pivot.wide(select(rows, reference=reference), _METHOD, changes, SPREAD)
    table = table.merge(differences.drop(columns="runs"), how="left", on=_METHOD)
    table.loc[table["method"] == reference, list(changes)] = 0
    gammas = table["gamma"].map("{:g}".format).astype("str").mask(table["over_gammas"], "average")
    return table.assign(gamma=gammas, reference=reference).drop(columns="over_gammas")


def _runs(table: pd.DataFrame) -> pd.DataFrame:
    first = [*TASK, "split_seed", "gamma", "method", "seed"]
    last = ["credit", "label", "sweep", "swept_value"]
    runs = pivot.each_run(table, [*first, *last]).astype({"split_seed": "Int64"})
    return runs[[*runs.columns.drop([*last, "finding"]), *last, "finding"]]
