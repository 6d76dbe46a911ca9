"""The options and the report that both `evaluate` commands share."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path

EMPTY_MODEL_DESCRIPTION = {"runtime": None, "precision": None, "input_size": None}
"""What `evaluate` reports about the model when it scores saved predictions."""

SUMMARY = "score a model, or saved predictions, on a dataset"


def add_evaluation_options(parser: argparse.ArgumentParser, ground_truth: str) -> None:
    """Add DATA, --predictions and --json. `ground_truth` names the task's ground-truth files in the help."""
    data_help = f"a dataset's directory or file; with --predictions, also a directory of {ground_truth}"
    parser.add_argument("data", metavar="DATA", type=Path, help=data_help)
    parser.add_argument("--predictions", metavar="DIR", type=Path, help="score these files instead of a model")
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")


def print_scores(scores: Mapping[str, object], as_json: bool) -> None:
    """Print `scores` as one JSON object, or as a two-column table without the None values."""
    if as_json:
        print(json.dumps(scores))
        return
    rows = {name: value for name, value in scores.items() if value is not None}
    width = max(map(len, rows))
    for name, value in rows.items():
        print(f"{name:<{width}}  {format(value, '.4f' if isinstance(value, float) else '')}")
