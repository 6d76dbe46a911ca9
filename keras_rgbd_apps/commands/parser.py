"""The commands and options that `rvtaf` and `jldcf` share. Nothing heavy is imported until a command runs."""

import argparse
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from keras_rgbd.errors import UserError, escape_control_characters
from keras_rgbd_apps.commands.execution import describe_error, print_error, run_command
from keras_rgbd_apps.commands.training_options import parse_size

if TYPE_CHECKING:
    from keras_rgbd.registry.presets import ModelRegistry

type CommandHandler = Callable[[argparse.Namespace], object]

_MAX_THREAD_COUNT = 1024


class OneLineErrorParser(argparse.ArgumentParser):
    """Reports an invalid option in one line, with a suggestion for a mistyped choice."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.suggest_on_error = True

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {escape_control_characters(message)} (see {self.prog} --help)\n")


class CommandParser:
    """A command with subcommands."""

    def __init__(self, name: str, description: str, registry: ModelRegistry, default_preset: str) -> None:
        self.name, self.registry, self.default_preset = name, registry, default_preset
        self.parser = OneLineErrorParser(prog=name, description=description)
        self._commands = self.parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(
        self, name: str, handler: CommandHandler, summary: str, model: bool = True, runs: bool = True
    ) -> OneLineErrorParser:
        """Add a subcommand. It gets --model if `model`, and also --runtime and --threads if it `runs` that model."""
        parser = self._commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(run=handler, threads=None)
        if model:
            presets = ", ".join(self.registry.preset_names)
            help_text = f"{presets}, a run directory, a .keras file or an export (default: %(default)s)"
            parser.add_argument("--model", metavar="M", default=self.default_preset, help=help_text)
        if model and runs:
            parser.add_argument("--runtime", choices=("litert", "keras"), default="litert", help="default: litert")
            help_text = "CPU threads (default: the available CPUs)"
            parser.add_argument("--threads", metavar="N", type=_parse_thread_count, help=help_text)
        return parser

    def add_inputs(self, parser: OneLineErrorParser, formats: Sequence[str]) -> None:
        """Add the input paths and --out, and --format if there are `formats` to choose from."""

        def parse_formats(text: str) -> list[str]:
            names = [name.strip().lower() for name in text.split(",")]
            if unknown_names := [name for name in names if name not in formats]:
                raise argparse.ArgumentTypeError(f"{unknown_names[0]!r} is not one of {','.join(formats)}")
            return names

        help_text = "an image, a video, a directory, or - for standard input"
        parser.add_argument("inputs", metavar="INPUT", nargs="+", type=Path, help=help_text)
        self.add_output_option(parser)
        if formats:
            help_text = f"any of {','.join(formats)} (default: png,preview; for a video, preview)"
            parser.add_argument("--format", type=parse_formats, help=help_text)

    def add_output_option(self, parser: OneLineErrorParser) -> None:
        parser.add_argument("--out", metavar="DIR", type=Path, default=f"{self.name}-out", help="default: %(default)s")

    def add_export_command(self, handler: CommandHandler) -> OneLineErrorParser:
        parser = self.add_command(
            "export", handler, "write a file for another runtime, checked against Keras", runs=False
        )
        parser.add_argument("--format", choices=("savedmodel", "litert", "onnx"), required=True)
        parser.add_argument("--out", metavar="PATH", type=Path, required=True)
        parser.add_argument("--quantize", choices=("fp16", "int8"), help="the weights' precision")
        parser.add_argument("--calibrate", metavar="DATA", type=Path, help="with int8, quantise activations too")
        parser.add_argument("--size", metavar="HxW", type=parse_size, help="the input's size (default: the model's)")
        return parser

    def add_download_command(self, load: Callable[[str], object]) -> None:
        """`load` opens the named model and those that it depends on, which caches their LiteRT files."""

        def run_download(args: argparse.Namespace) -> int:
            from keras_rgbd.registry.downloads import download_backbone_weights
            from keras_rgbd.registry.presets import Preset

            exit_code = 0
            for name in args.model or self.registry.preset_names:
                try:
                    model = self.registry.resolve_model(name)
                    load(name)
                    if isinstance(model, Preset) and model.backbone:
                        download_backbone_weights(model.backbone)
                except (UserError, ModuleNotFoundError) as error:
                    print_error(f"{name}: {describe_error(error).removeprefix(f'{name}: ')}")
                    exit_code = 1
                else:
                    print(f"{escape_control_characters(name)} is ready to use offline")
            return exit_code

        parser = self.add_command(
            "download", run_download, "fill the cache, so that prediction works offline", model=False
        )
        help_text = "a model to prepare (default: every preset); KERAS_RGBD_CACHE moves the cache"
        parser.add_argument("--model", metavar="M", action="append", help=help_text)

    def run(self, argv: Sequence[str] | None) -> int:
        args = self.parser.parse_args(argv)
        if args.threads:
            _limit_library_threads(args.threads)
        return run_command(lambda: args.run(args))


def _parse_thread_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MAX_THREAD_COUNT:
        raise argparse.ArgumentTypeError(f"expected an integer from 1 to {_MAX_THREAD_COUNT}, got {text!r}")
    return int(text)


def _limit_library_threads(thread_count: int) -> None:
    """Size the process-wide thread pools. A runner's own pool is sized by `num_threads`."""
    import cv2

    cv2.setNumThreads(thread_count)
    os.environ["TF_NUM_INTRAOP_THREADS"] = str(thread_count)


def get_export_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options that both packages' `export` takes unchanged."""
    return {name: getattr(args, name) for name in ("out", "format", "quantize", "size")}
