"""The head paper's Figures 2 to 8, and the learning curves of active learning."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from cxrfair.config.head_study import OWN_CNN
from cxrfair.config.heads import LINEAR, XGBOOST
from cxrfair.core.attributes import DEMOGRAPHICS
from cxrfair.core.notes import DetectionNotes
from cxrfair.evaluation.table import ALL, select
from cxrfair.reporting import pivot, style
from cxrfair.reporting.detection_tables import detection_footnotes
from cxrfair.reporting.gate import summaries
from cxrfair.reporting.gate.rules import FEWEST, count_text
from cxrfair.reporting.gate.screened import Screened
from cxrfair.reporting.gate.statistics import read_statistics
from cxrfair.reporting.head_tables import findings_of, gap_footnotes, gap_keys, method_means
from cxrfair.reporting.numbers import ShownRow, duration, number, several, whole
from cxrfair.reporting.pivot import Key, Lookup

_KINDS = {
    "Baseline": style.GREY,
    "Full retraining": style.BLUE,
    "XGBoost head": style.ORANGE,
    "Other head": style.SKY,
}
_DIAMOND: dict = {"marker": "D", "ms": 3.2, "ls": "", "mfc": "white", "mew": 0.7, "color": "k"}
_TITLES = {
    "gaps_xgboost": "before and after a new head",
    "gaps_heads": "for each kind of head",
    "gaps_backbones": "on each backbone",
    "gaps_full_model": "for a new head and for retraining the whole network",
    "gaps_combined": "with each mitigation applied to the head, and to the whole network",
    "gaps_id_ood": "on the dataset that the methods were fitted on, and on others",
}
_FEW_COMPONENTS = 16
_ID_OOD_METHODS = [XGBOOST, "xgboost_active", "xgboost_active_random"]


def write_figures(
    *,
    statistics: list[Path],
    projection: Path,
    curves: Path | None = None,
    first_head: str,
    **figures: list[Path],
) -> None:
    source = read_statistics(statistics)
    rows = method_means(source.rows)
    inside, own_cnn = rows["test_dataset"] == rows["dataset"], rows["backbone"] == OWN_CNN
    main = rows["backbone"] == rows["backbone"].iloc[0]
    before = (rows["method"] == rows["baseline"]) | (rows["method"] == LINEAR)
    before_and_after = before | (rows["method"] == first_head)
    compared = own_cnn if own_cnn.any() else main
    shown = {
        "gaps_xgboost": inside & main & before_and_after,
        "gaps_heads": inside & main,
        "gaps_backbones": inside & ~own_cnn & before_and_after,
        "gaps_full_model": inside & own_cnn & (rows["retrains_network"] | before_and_after),
        "gaps_combined": inside & own_cnn,
        "gaps_id_ood": compared & (before | rows["method"].isin(_ID_OOD_METHODS)),
    }
    draw_embeddings(projection, figures.pop("embeddings"))
    if curves:
        draw_learning_curves(summaries.read_curves(curves), figures.pop("learning_curves"))
    for name, paths in figures.items():
        with_cost = name == "gaps_full_model"
        draw_gaps(source, rows[shown[name]], _TITLES[name], paths, with_cost=with_cost)


def draw_gaps(
    source: Screened,
    rows: pd.DataFrame,
    subject: str,
    paths: Sequence[Path],
    *,
    with_cost: bool = False,
) -> None:
    """A row of panels per backbone and test set: AUPRC, then its gap for each attribute."""
    families = rows.groupby(["backbone", "test_dataset"], sort=False)
    blocks = [list(pivot.lookups(family, ["method"])) for _, family in families]
    keys = gap_keys(rows)
    heights = [0.7 + (0.27 if with_cost else 0.2) * (len(block) + 0.2) for block in blocks]
    note = (
        f"AUPRC and its gaps, {subject}. "
        f"Means over {several(len(findings_of(source)), 'finding')}, with 95% intervals over "
        f"{pivot.covered(rows)}. Gaps are in AUPRC. Groups that differ in prevalence have one even "
        "under an equally good model; the diamond removes that. Each number is its bar's."
    )
    caption = [note, *filter(None, map(_components, blocks)), *gap_footnotes(rows)]
    titles = [pivot.family_title(methods[0].first) for methods in blocks]
    with style.drawing(source, paths, 0.3 + sum(heights), caption) as figure:
        for row, methods in zip(style.titled_rows(figure, titles, heights), blocks, strict=True):
            panels = row.subplots(1, len(keys), sharey=True, squeeze=False)[0]
            for axes, (title, key) in zip(panels, keys.items(), strict=True):
                _draw_bars(axes, methods, key)
                # All gaps share a scale, with room for the numbers beside the bars.
                alike = select(rows, metric=[key[1], key[1].replace("_gap", "_std_gap")])
                limit = 130 * alike[["value", "ci_high"]].fillna(0.01).to_numpy().max(initial=0.01)
                axes.set(xlabel=f"{title} ({'%' if key[0] == ALL else 'points'})", xlim=(0, limit))
            labels = [_label(method, with_cost) for method in methods]
            size = 6.3 if with_cost else 7.5
            panels[0].set_yticks(range(len(methods)), labels, size=size, linespacing=1.15)
            panels[0].set_ylim(len(methods) - 0.4, -0.6)
        kinds = {_kind(method.first) for methods in blocks for method in methods}
        handles = [Patch(color=_KINDS[kind], label=kind) for kind in _KINDS if kind in kinds]
        diamond = Line2D([], [], label="Gap at equal prevalence", **_DIAMOND)
        figure.legend(
            handles=[*handles, diamond], loc="outside upper center", ncols=5, fontsize=7.5
        )


def _kind(run: ShownRow) -> str:
    if run.method == run.baseline:
        return "Baseline"
    if run.retrains_network:
        return "Full retraining"
    return "XGBoost head" if run.classifier == XGBOOST else "Other head"


def _label(method: Lookup, with_cost: bool) -> str:
    label = style.shortened(method.first.label)
    if (dimensions := method(ALL, "dimensions").value) < _FEW_COMPONENTS:
        label += f" ({several(round(dimensions), 'component')})"
    seconds, parameters = method(ALL, "seconds").value, method(ALL, "parameters").value
    return f"{label}\n{duration(seconds)}, {whole(parameters)} parameters" if with_cost else label


def _components(methods: Sequence[Lookup]) -> str:
    """A head that sees too little of the embedding loses accuracy for that reason alone."""
    counts = pd.Series([method(ALL, "dimensions").value for method in methods]).dropna()
    if counts.empty:
        return ""
    span = " to ".join(dict.fromkeys(map(whole, [counts.min(), counts.max()])))
    text = f"New heads on {pivot.name_of(methods[0].first.backbone_label)} read {span} dimensions"
    if counts.min() < _FEW_COMPONENTS:
        text += ", and so few principal components can cost accuracy"
    return f"{text}."


def _draw_bars(axes: Axes, methods: Sequence[Lookup], key: Key) -> None:
    for place, method in enumerate(methods):
        row = method(*key)
        equalised = np.nan if key[0] == ALL else 100 * method(key[0], "auprc_std_gap").value
        axes.barh(place, 100 * row.value, 0.68, color=_KINDS[_kind(method.first)])
        axes.hlines(place, 100 * row.ci_low, 100 * row.ci_high, style.BLACK, lw=0.7)
        axes.plot(equalised, place, **_DIAMOND)
        end = np.nanmax([0, 100 * row.value, 100 * row.ci_high, equalised])
        axes.annotate(
            number(row), (end, place), (3.5, 0), textcoords="offset points", va="center", size=6.5
        )
    axes.tick_params(axis="y", length=0)


def draw_embeddings(projection: Path, paths: Sequence[Path]) -> None:
    source = summaries.read_projection(projection)
    points, notes = source.rows, summaries.read_safe_notes(projection, DetectionNotes)
    attributes = [each.name for each in DEMOGRAPHICS if each.name in points]
    note = (
        f"The backbone's embeddings in two dimensions, by group: {count_text(len(points))} test "
        "images, one per patient."
    )
    size = np.clip(4000 / max(1, len(points)), 2.5, 12)
    with style.drawing(source, paths, 4.6, [note, *detection_footnotes(notes)]) as figure:
        grid = figure.subplots(2, max(1, len(attributes)), squeeze=False)
        for column, attribute in zip(grid.T, attributes, strict=False):
            colours = style.colours(points[attribute].value_counts().index)
            for axes, method, name in zip(column, ["pca", "tsne"], ["PC", "t-SNE"], strict=True):
                if colours:
                    sns.scatterplot(
                        points, x=f"{method}_1", y=f"{method}_2", hue=attribute, palette=colours,
                        s=size, lw=0, alpha=0.75, rasterized=True, legend=method == "pca", ax=axes,
                    )  # fmt: skip
                axes.set(xlabel=f"{name} 1", ylabel=f"{name} 2", xticks=[], yticks=[])
            if colours:
                sns.move_legend(
                    column[0], "lower center", bbox_to_anchor=(0.5, 1), title=attribute.title(),
                    ncols=3, handletextpad=0, columnspacing=0.6, markerscale=4 / size**0.5,
                )  # fmt: skip


def draw_learning_curves(source: Screened, paths: Sequence[Path]) -> None:
    rounds = source.rows
    titles = {"auprc": "AUPRC (%)"}
    titles |= {f"gap_{a.name}": f"ΔAUPRC, {a.name} (points)" for a in DEMOGRAPHICS}
    titles = {
        name: title for name, title in titles.items() if name in rounds.dropna(axis=1, how="all")
    }
    curves = rounds.groupby(["backbone_label", "label", "retrains_network"], sort=False)
    note = (
        "Active learning, round by round. "
        "On validation data, averaged over findings, with a line for each seed. A gap is left out "
        f"if some group has under {FEWEST} validation patients with a finding, or without it."
    )
    with style.drawing(source, paths, 2.2 + 0.09 * len(curves), [note]) as figure:
        panels = figure.subplots(1, max(1, len(titles)), sharex=True, squeeze=False)[0]
        handles = []
        colours = style.PALETTE * len(curves)
        for ((backbone, label, retrains), curve), colour in zip(curves, colours, strict=False):
            name = (
                f"{pivot.name_of(backbone)}: {label}"
                if rounds["backbone_label"].nunique() > 1
                else label
            )
            name = f"{name}, full retraining" if retrains else name
            look: dict = {"color": colour, "ls": "--" if retrains else "-", "marker": "."}
            handles.append(Line2D([], [], label=name, **look))
            for _, seed in curve.groupby("seed"):
                for axes, value in zip(panels, titles, strict=False):
                    axes.plot(seed["labelled_images"], 100 * seed[value], ms=3, lw=0.9, **look)
        for axes, title in zip(panels, titles.values(), strict=False):
            axes.set(xlabel="Labelled images", ylabel=title)
            axes.locator_params(axis="x", nbins=3)
        figure.legend(handles=handles, loc="outside upper center", ncols=2, fontsize=7)
