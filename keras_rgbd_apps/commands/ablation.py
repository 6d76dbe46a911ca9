"""A table of variants of one model, each trained in its own run directory."""

import argparse
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_rgbd.errors import UserError
from keras_rgbd.registry import run_directory
from keras_rgbd_apps.commands.training_options import run_recipe

type Variants = Mapping[str, dict[str, Any]]
"""Each row's name, and its arguments of the model's builder."""

type TrainVariant = Callable[[argparse.Namespace, dict[str, Any]], Mapping[str, float]]


def count_operations(model: Any) -> int:
    """Return the multiply-adds of a Keras model's convolutions and matrix products, for one image of its input size."""
    import tensorflow as tf

    from keras_rgbd.layers import get_metadata

    def count_multiply_adds(operation: tf.Operation) -> int:
        output = operation.outputs[0]
        for consumer in output.consumers():
            if consumer.type == "BatchToSpaceND":  # a dilated convolution, whose padding is not counted
                output = consumer.outputs[0]
        left, right = (tensor.shape for tensor in operation.inputs)
        match operation.type:
            case "Conv2D":
                term_count = math.prod(right[:3])
            case "DepthwiseConv2dNative":
                term_count = math.prod(right[:2])
            case name:
                term_count = left[-2 if operation.get_attr("transpose_a" if name == "MatMul" else "adj_x") else -1]
        return output.shape.num_elements() * term_count

    input_size = get_metadata(model).input_size
    spec = tf.nest.map_structure(lambda tensor: tf.TensorSpec((1, *input_size, tensor.shape[-1])), model.input)
    graph = tf.function(lambda inputs: model(inputs), autograph=False).get_concrete_function(spec).graph
    counted_types = {"Conv2D", "DepthwiseConv2dNative", "MatMul", "BatchMatMulV2", "BatchMatMulV3"}
    return sum(count_multiply_adds(op) for op in graph.get_operations() if op.type in counted_types)


def run_ablation(args: argparse.Namespace, variants: Variants, train: TrainVariant, metrics: Sequence[str]) -> None:
    """Train or resume each variant, or those of --only, then print a Markdown table and save it as table.csv.

    Args:
        args: the options of a training command, and `only`. `out` is the parent of all run directories.
        train: trains one variant and returns its scores, of which the table shows `metrics`.
    """
    for name in {name for variant in variants.values() for name in variant}:
        if getattr(args, name, None) is not None:
            raise UserError(f"--{name.replace('_', '-')} is what this ablation varies: choose rows with --only")
    rows = []
    for name in args.only or variants:
        run = Path(args.out, name)
        scores = train(argparse.Namespace(**{**vars(args), "out": run}), variants[name])
        label = f"vit-{name}" if name.isdecimal() else name  # a spreadsheet would read 00005 as the number 5
        rows.append({"variant": label, **_measure_cost(run), **{metric: f"{scores[metric]:.3f}" for metric in metrics}})
    from keras_rgbd.training.devices import connect
    from keras_rgbd.training.report import write_log

    if connect().is_chief:
        write_log(Path(args.out, "table.csv"), rows)
        for fields in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
            print("|", " | ".join(fields), "|")


def run_ablation_command(
    description: str | None,
    add_arguments: Callable[[argparse.ArgumentParser], None],
    variants: Variants,
    train: TrainVariant,
    metrics: Sequence[str],
) -> int:
    """Parse an ablation recipe's command line, call `run_ablation`, and return the exit status."""

    def add_ablation_arguments(parser: argparse.ArgumentParser) -> None:
        add_arguments(parser)
        parser.add_argument("--only", nargs="+", choices=variants, help="the rows to train (default: all)")

    return run_recipe(description, add_ablation_arguments, lambda args: run_ablation(args, variants, train, metrics))


def _measure_cost(run: Path) -> dict[str, str]:
    import keras

    model = keras.saving.load_model(run_directory.get_best_checkpoint_path(run))
    operations = f"{count_operations(model) / 1e9:.3f}" if keras.backend.backend() == "tensorflow" else ""
    return {"parameters (M)": f"{model.count_params() / 1e6:.3f}", "GMAC": operations}
