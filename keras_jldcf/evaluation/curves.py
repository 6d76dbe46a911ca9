"""The precision-recall and F-measure plots."""

from pathlib import Path

import numpy as np

from keras_jldcf.evaluation.metrics import Summary
from keras_rgbd.errors import UserError
from keras_rgbd.files.ownership import stage_named_output


def plot_curves(summary: Summary, path: str | Path) -> None:
    """Draw precision against recall, and F against the threshold, into a .png, .svg or .pdf file."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.4), dpi=130, layout="constrained")
    if Path(path).suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise UserError(f"{path}: has an unsupported suffix for a plot; use .png, .svg or .pdf")
    thresholds, best = np.arange(255, -1, -1), int(summary.f_curve.argmax())
    left, right = figure.subplots(1, 2)
    left.set(title="Precision and recall", xlabel="Recall", ylabel="Precision", xlim=(0, 1))
    right.set(title="F-measure", xlabel="Threshold", ylabel="F (β² = 0.3)", xlim=(0, 255))
    for axes, x, y in ((left, summary.recall, summary.precision), (right, thresholds, summary.f_curve)):
        axes.plot(x, y, linewidth=2, clip_on=False)
        axes.plot(x[best], y[best], "o", clip_on=False, label=f"max F {summary.f_curve[best]:.3f} at {255 - best}")
        axes.set_ylim(0, 1)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="lower left", frameon=False)
    figure.suptitle(f"S {summary.s_measure:.3f}    MAE {summary.mae:.3f}    images: {summary.images}")
    with stage_named_output(Path(path), "jldcf", "curves") as temporary_path:
        figure.savefig(temporary_path)
