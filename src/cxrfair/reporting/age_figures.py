"""The age paper's Figures 1 to 3, and the frontier of each sweep."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from cxrfair.core.columns import TEST, TRAIN
from cxrfair.evaluation.table import Level, select
from cxrfair.reporting import pivot, style, tradeoff
from cxrfair.reporting.age_tables import TASK, averaged, main_methods
from cxrfair.reporting.gate.rules import FEWEST
from cxrfair.reporting.gate.screened import Screened
from cxrfair.reporting.gate.statistics import read_statistics
from cxrfair.reporting.gate.summaries import read_difficulty, read_shift
from cxrfair.reporting.numbers import decimal, several, with_interval

_LABELS = {1: ("Finding present", style.VERMILION, "o"), 0: ("Finding absent", style.BLUE, "s")}
_SPLITS = {TRAIN: ("Training", style.BLUE), TEST: ("Test", style.ORANGE)}
_SEP, _AUC = pivot.MEASURES["delta_sep10"], pivot.MEASURES["auc"]


def write_figures(
    *,
    statistics: list[Path],
    difficulty: list[Path],
    shift: list[Path],
    age_difficulty: list[Path],
    auc_vs_sep10: list[Path],
    age_shift: Sequence[Path] = (),
    age_frontier: Sequence[Path] = (),
) -> None:
    source = read_statistics(statistics)
    draw_difficulty(read_difficulty(difficulty), age_difficulty)
    if age_shift:
        draw_shift(read_shift(shift), age_shift)
    draw_auc_against_separation(source, auc_vs_sep10)
    if age_frontier:
        points = _by_task_and_gamma(tradeoff.points_of(source.rows, _SEP, _AUC))
        points = points.assign(x_label="ΔSep10 (%)", y_label="AUC (%)")
        notes = pivot.footnotes_of(pivot.means(source.rows), [_SEP, _AUC])
        title = "Accuracy against dependence on age, as each method's main setting varies."
        tradeoff.draw_frontier(source, points, age_frontier, [title, *notes])


def _by_task_and_gamma(frame: pd.DataFrame) -> pd.DataFrame:
    tasks = list(map(pivot.task_title, frame.itertuples()))
    return frame.assign(panel_row=tasks, panel_column=frame["gamma"].map("γ = {:g}".format))


def _height(frame: pd.DataFrame) -> float:
    return 0.3 + 2.3 * frame["panel_row"].nunique()


def draw_difficulty(source: Screened, paths: Sequence[Path]) -> None:
    frame = _by_task_and_gamma(source.rows)
    note = (
        "How hard the model finds an image, by age and label. "
        f"Training images after the warm-up, mean over {several(frame['seeds'].max(), 'seed')}. "
        "Points are means of five-year bins ± SEM, and lines least-squares fits to the images. "
        f"Bins of under {FEWEST} patients are left out."
    )
    with style.drawing(source, paths, _height(frame), [note]) as figure:
        for axes, panel in tradeoff.panels(figure, frame):
            for label, bins in panel.groupby("label"):
                _, colour, marker = _LABELS[label]
                r_bins, r_images = (decimal(bins[name].max()) for name in ("r_bins", "r_images"))
                axes.errorbar(
                    bins["age"], bins["difficulty"], bins["sem"],
                    fmt=marker, color=colour, markersize=3, elinewidth=0.7,
                )  # fmt: skip
                text = f"r = {r_bins} (bins), {r_images} (images)"
                axes.plot(bins["age"], bins["trend"], color=colour, label=text)
            axes.legend(loc="upper center", fontsize=6.5, handlelength=1.2, borderaxespad=0)
            axes.set_ylim(0, min(1, frame["difficulty"].fillna(0).max()) + 0.2)
            axes.set(xlabel="Age (years)", ylabel="Difficulty |p − y|")
            axes.label_outer()
        handles = [Line2D([], [], color=c, marker=m, label=text) for text, c, m in _LABELS.values()]
        figure.legend(handles=handles, loc="outside upper center", ncols=2)


def draw_shift(source: Screened, paths: Sequence[Path]) -> None:
    frame = _by_task_and_gamma(source.rows)
    note = (
        "The ages in training and test under the shift γ, with the finding's prevalence. Curves "
        "are smoothed over three years, and left out where patients are few."
    )
    with style.drawing(source, paths, _height(frame), [note]) as figure:
        for axes, panel in tradeoff.panels(figure, frame):
            prevalence = axes.twinx()
            for split, rows in panel.groupby("split", sort=False):
                name, colour = _SPLITS[split]
                age, density = rows["age"], 100 * rows["density"]
                mean_age = decimal(rows["mean_age"].max(), 1)
                text = f"{name}: {rows['images'].iloc[0]} images,\nmean age {mean_age}"
                axes.fill_between(age, density, color=colour, alpha=0.25, lw=0)
                axes.plot(age, density, color=colour, label=text)
                prevalence.plot(age, 100 * rows["prevalence"], "--", color=colour)
            axes.legend(loc="upper center", fontsize=6, handlelength=1, borderaxespad=0)
            axes.set_ylim(0, 0.1 + 150 * frame["density"].fillna(0).max())
            axes.set(xlabel="Age (years)", ylabel="Images per year of age (%)")
            prevalence.set_ylim(0, 5 + 145 * frame["prevalence"].fillna(0).max())
            prevalence.set_ylabel("Prevalence (%)")
            prevalence.spines["right"].set_visible(True)
            axes.label_outer()
            prevalence.label_outer()
        handles = [
            Patch(color=style.GREY, alpha=0.4, label="Age density (left axis)"),
            Line2D([], [], color=style.GREY, ls="--", label="Prevalence (right axis)"),
        ]
        figure.legend(handles=handles, loc="outside upper center", ncols=2)


def draw_auc_against_separation(source: Screened, paths: Sequence[Path]) -> None:
    rows = main_methods(source.rows)
    labels = dict(zip(rows["method"], rows["label"], strict=True))
    colours = style.colours(labels, style.METHOD_COLOURS)
    gammas = rows["gamma"].dropna().unique()
    markers = dict(zip(gammas, style.MARKERS * len(gammas), strict=False))
    tasks = [task for _, task in rows.groupby(TASK, sort=False)]
    baseline = next(select(source.rows, method=rows["baseline"].iloc[0]).itertuples())
    note = (
        "Accuracy against dependence on age. A high AUC and a low ΔSep10 are best. "
        f"Above: {pivot.over_seeds(rows, 'standard error').lower()} Below: paired differences, "
        f"with 95% intervals over {pivot.covered(rows)}."
    )
    notes = [note, *pivot.footnotes_of(rows, [_SEP, _AUC])]
    below = 0.2 + 0.16 * len(labels)
    # The labels stand to the left of the bars, and again in the legend.
    width = 0.7 + 3.7 * len(tasks) + 0.125 * max(map(len, labels.values()))
    with style.drawing(source, paths, 3.9 + below, notes, width) as figure:
        grid = figure.subplots(2, len(tasks), height_ratios=[2.8, below], squeeze=False)
        for (upper, lower), task in zip(grid.T, tasks, strict=True):
            per_gamma = select(task, level=Level.METHOD, over_gammas=False)
            for method in pivot.lookups(per_gamma, ["method", "gamma"]):
                x, y = method(*_SEP), method(*_AUC)
                upper.errorbar(
                    100 * x.value, 100 * y.value, 100 * y.se, 100 * x.se,
                    marker=markers[method.first.gamma], color=colours[method.first.method],
                    markersize=5.5, markeredgecolor="white", markeredgewidth=0.5, elinewidth=0.7,
                )  # fmt: skip
            upper.set_title(pivot.task_title(next(task.itertuples())))
            upper.set(xlabel="ΔSep10 (%), lower is fairer", ylabel="AUC (%)", xlim=(0, None))
            upper.grid(color="#EEEEEE")
            changes = select(averaged(task), reference=baseline.method, metric="auc")
            _draw_auc_change(lower, changes, colours)
            lower.set_xlabel(f"ΔAUC against {baseline.label} (points), mean over γ")
            lower.tick_params(labelleft=lower is grid[1, 0])
        handles: list[Artist] = [
            Patch(color=colours[method], label=label) for method, label in labels.items()
        ]
        handles += [
            Line2D([], [], color=style.GREY, marker=marker, ls="", label=f"γ = {gamma:g}")
            for gamma, marker in markers.items()
        ]
        grid[0, -1].legend(handles=handles, loc="upper left", bbox_to_anchor=(1.02, 1))


def _draw_auc_change(axes: Axes, changes: pd.DataFrame, colours: dict[str, str]) -> None:
    places = range(len(changes))
    axes.barh(places, 100 * changes["value"], 0.65, color=[colours[m] for m in changes["method"]])
    axes.hlines(places, 100 * changes["ci_low"], 100 * changes["ci_high"], style.BLACK, lw=0.7)
    axes.axvline(0, color=style.BLACK, lw=0.6)
    axes.set_yticks(places, changes["label"])
    axes.invert_yaxis()
    style.texts_beside(axes, [with_interval(row) for row in changes.itertuples()])
