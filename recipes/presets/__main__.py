"""Make the presets: pack the pools, train the teacher and label with it, then train, calibrate and write each preset.

    KERAS_BACKEND=jax python -m recipes.presets ROOT --validation CAMERAS [NAME ...]

ROOT holds the output of `recipes.presets.data.gather`, and rendered frames in ROOT/rendered. A stage whose output is
already in ROOT is skipped, so the same command continues an interrupted run from the model that it was training.
"""

from collections.abc import Sequence
from dataclasses import replace

from recipes.presets.configs import CONFIGS, TEACHER
from recipes.presets.data.pools import POOL_NAMES, build_pool
from recipes.presets.options import parse_options
from recipes.presets.packaging import PACKAGE_DIRECTORIES, PresetSpec, write_preset
from recipes.presets.training.labelling import LABELLED_POOLS, write_pseudo_labels
from recipes.presets.training.loop import save_weights, train_model


def main(argv: Sequence[str] | None = None) -> None:
    preset_names = [name for name in CONFIGS if name != TEACHER]
    args = parse_options(__doc__, preset_names, argv)
    configs = {name: replace(x, step_count=args.steps or x.step_count) for name, x in CONFIGS.items()}

    for name in POOL_NAMES:
        if not (args.root / "pools" / name / "attributes.npy").exists():
            build_pool(args.root, name)
    if not (args.root / "pools" / LABELLED_POOLS[-1] / "scene.npy").exists():
        write_pseudo_labels(args.root, train_model(args.root, configs[TEACHER]), *configs[TEACHER].batches[0])
    for name in args.names:
        config, weights_path = configs[name], args.root / f"{name}.safetensors"
        if not weights_path.exists():
            save_weights(train_model(args.root, config), config, weights_path)
        output_directory = args.out or PACKAGE_DIRECTORIES[config.task]
        output_directory.mkdir(parents=True, exist_ok=True)
        write_preset(
            weights_path, PresetSpec.from_config(config), args.validation, output_directory / weights_path.name
        )


if __name__ == "__main__":
    main()
