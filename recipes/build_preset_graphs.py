"""Build the LiteRT graphs that ship with the presets. Run it after any change to a preset or to its served graph."""

import argparse

from keras_jldcf import presets as saliency_presets
from keras_jldcf import serving as saliency_serving
from keras_rgbd.inference.conversion import GraphBuilder, ensure_litert_files
from keras_rgbd.inference.prebuilt import open_prebuilt_graphs, write_prebuilt_graphs
from keras_rgbd.inference.runners import LiteRTRunner
from keras_rgbd.registry.presets import ModelRegistry, Preset
from keras_rvtaf import presets as depth_presets
from keras_rvtaf import serving as depth_serving

PACKAGES: list[tuple[ModelRegistry, GraphBuilder]] = [
    (depth_presets.REGISTRY, depth_serving.build_inference_graphs),
    (saliency_presets.REGISTRY, saliency_serving.build_inference_graphs),
]


def build_preset_graphs(preset: Preset, registry: ModelRegistry, build_graphs: GraphBuilder) -> None:
    """Convert each resolution of `preset`, write its graphs, and check that they assemble to the converted bytes."""
    high_size = preset.metadata.high_input_size
    paths = {
        "standard": ensure_litert_files(preset, registry, build_graphs),
        "high": ensure_litert_files(preset, registry, build_graphs, high_size) if high_size else [],
    }
    runners = {resolution: [LiteRTRunner.open(path, 1) for path in group] for resolution, group in paths.items()}
    write_prebuilt_graphs(preset, runners)
    for resolution, group in paths.items():
        for path, runner in zip(group, open_prebuilt_graphs(preset, resolution, 1), strict=True):
            if runner.read_model() != path.read_bytes():
                raise SystemExit(f"{preset.graphs_path} does not assemble to {path}")
    converted_size = sum(path.stat().st_size for group in paths.values() for path in group)
    print(f"{preset.graphs_path}: {preset.graphs_path.stat().st_size / 1e6:.1f} MB of {converted_size / 1e6:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PRESET", help="default: each that holds its own backbone")
    names = parser.parse_args().names
    for registry, build_graphs in PACKAGES:
        for preset in registry.list_presets():
            if preset.name in names or not (names or preset.backbone):
                build_preset_graphs(preset, registry, build_graphs)


if __name__ == "__main__":
    main()
