"""Render synthetic images with exact metric depth.

    python -m recipes.presets.render PACK OUT --frames N [--seed S] [--photos DIR]

Each OUT/S_NNNNN.npz holds
    rgb     uint8 448x448x3, the whole view resized to a square
    depth   float16 448x448, metres along the optical axis at each pixel's centre; inf is sky
    aspect  true width / height of the view
    camera  focal length in pixels / sqrt(width * height); the principal point is the centre
    kind    0 room, 1 close-up, 2 outdoors

World units are metres with y up. A mesh stands on its origin and faces +z; yaw turns +z towards +x.
"""

import argparse
import random
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from recipes.presets.render.closeups import CloseUpBuilder
from recipes.presets.render.furniture import THEMES
from recipes.presets.render.library import AssetLibrary
from recipes.presets.render.renderer import SIZE, Renderer
from recipes.presets.render.scene import (
    CLOSE_UP,
    ROOM,
    Scene,
)

VIEWS_PER_SCENE = 3
KIND_FRACTIONS = (0.45, 0.20, 0.35)


class RandomSceneBuilder(CloseUpBuilder):
    def build(self) -> Scene:
        if self.scene.kind == ROOM:
            self.add_room(self.rng.choices(list(THEMES), (27, 17, 14, 15, 6, 14, 7))[0])
        elif self.scene.kind == CLOSE_UP:
            self.add_close_up()
        else:
            self.set_outdoor_lighting()
            if self.sample_bool(0.52):
                self.add_street()
            else:
                self.add_park()
            self.scene.near = 0.12
        return self.scene


def is_useful(depth: np.ndarray, scene: Scene) -> bool:
    """Reject views that are blocked, clipped by the near plane, mostly sky or nearly all one plane."""
    depth = depth[3::7, 3::7]
    solid = depth > 0
    if solid.mean() < 0.3 or depth[solid].min() < 2 * scene.near:
        return False
    if (depth[solid] < (0.7, 0.14, 1.3)[scene.kind]).mean() > 0.15:
        return False
    inverse = np.where(solid, 1 / np.maximum(depth, 1e-3), 0)  # affine in the pixel coordinates on a plane
    dy, dx = np.gradient(inverse)
    rows, columns = np.indices(inverse.shape)
    for y, x in ((16, 16), (16, 48), (32, 32), (48, 16), (48, 48)):
        plane = inverse[y, x] + dy[y, x] * (rows - y) + dx[y, x] * (columns - x)
        if (np.abs(plane - inverse) < 0.015 * inverse).mean() > (0.7, 0.88, 0.8)[scene.kind]:
            return False
    return True


def apply_defocus(rgb: np.ndarray, depth: np.ndarray, sigma: float) -> np.ndarray:
    """Blur what lies well behind the subject, as a wide aperture does."""
    middle = depth[SIZE // 3 : -SIZE // 3 : 4, SIZE // 3 : -SIZE // 3 : 4]
    focus = min(float(np.sort(middle, axis=None)[middle.size // 4]), 3.0)
    weight = np.clip(1.6 - 2.2 * focus / depth, 0, 1).astype(np.float32)
    coverage = cv2.GaussianBlur(weight, (0, 0), sigma)[..., None]
    blurred = cv2.GaussianBlur(rgb * weight[..., None], (0, 0), sigma) / (coverage + 1e-6)
    return cv2.blendLinear(cv2.convertScaleAbs(blurred), rgb, weight, 1 - weight)


def generate_frames(library: AssetLibrary, renderer: Renderer, rng: random.Random) -> Iterator[dict[str, Any]]:
    counts = [0, 0, 0]
    while True:
        kind = min(range(3), key=lambda k: (counts[k] + rng.random()) / KIND_FRACTIONS[k])
        builder = RandomSceneBuilder(library, rng, kind)
        scene = builder.build()
        renderer.load_scene(scene)
        target_count = counts[kind] + VIEWS_PER_SCENE
        for _ in range(2 * VIEWS_PER_SCENE):
            if (camera := builder.sample_camera()) is None or not is_useful(
                depth := renderer.render_depth(camera), scene
            ):
                continue
            rgb, depth = renderer.render_colour(), np.where(depth > 0, depth, np.float32(np.inf))
            if kind == CLOSE_UP and rng.random() < 0.35:
                rgb = apply_defocus(rgb, depth, rng.uniform(1, 3.5))
            yield {
                "rgb": rgb,
                "depth": depth.astype(np.float16),
                "aspect": np.float32(camera.aspect),
                "camera": np.float32(camera.focal),
                "kind": np.uint8(kind),
            }
            counts[kind] += 1
            if counts[kind] == target_count:
                break


def main() -> None:
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pack", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--frames", type=int, required=True, help="the number of frames")
    parser.add_argument("--photos", type=Path, help="a directory of JPEGs to use as pictures and textures")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    args.out.mkdir(parents=True, exist_ok=True)
    rng = random.Random(args.seed)
    library = AssetLibrary(args.pack, args.photos, args.seed)
    renderer = Renderer(library, rng)
    for index, frame in enumerate(islice(generate_frames(library, renderer, rng), args.frames)):
        path = args.out / f"{args.seed}_{index:05d}.npz"
        with path.with_suffix(".part").open("wb") as file:
            np.savez(file, **frame)
        path.with_suffix(".part").replace(path)
    print(f"{args.frames} frames in {time.monotonic() - started:.0f} s on {renderer.gl.info['GL_RENDERER']}")


if __name__ == "__main__":
    main()
