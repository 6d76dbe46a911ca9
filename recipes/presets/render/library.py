"""The meshes and textures that scenes are built from."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from math import pi
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np

from recipes.presets.data.decoding import decode_image
from recipes.presets.render.meshes import (
    CUTOUT,
    KEEP,
    REPLACE,
    VERTEX,
    Model,
    Terrain,
    grow_branches,
    make_cube,
    make_gable,
    make_lathe,
    make_leaves,
    make_mesh,
    make_tubes,
    normalise_vectors,
    triangulate_grids,
)
from recipes.presets.render.textures import SURFACE_SIZE, TextureGenerator

IMAGE_COUNT = 120


class AssetLibrary:
    """Every mesh and texture: the pack's, the procedural ones and the photos."""

    PROCEDURAL_COUNTS: ClassVar = {
        "plaster": 3,
        "grain": 5,
        "planks": 7,
        "tiles": 8,
        "bricks": 4,
        "concrete": 5,
        "soil": 5,
        "marble": 2,
        "fabric": 3,
        "pattern": 8,
        "facade": 6,
    }
    PACK_FAMILIES: ClassVar = {
        "realwood": (
            r"/(\w*_tileable|american_oak|ash|beech|cherry|dark_wood|oak|pear_wood|wood(5|9|10|11|12))\.jpg",
            0.8,
        ),
        "realstone": (
            r"/(granite|marble_\w+|white-marble|white_stone|pebbles|little_stones|mini-bricks|1K-cave.*)\.jpg",
            1.0,
        ),
        "realcloth": (
            r"/(Fabric_0\w+|Denim\w+|wallpaper-.*|red_checked|patron1|cloth-t.*|fabric_beige\w*|rug)\.jpg",
            0.5,
        ),
    }

    def __init__(self, pack: Path, photos: Path | None, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.meshes: list[Callable[[], tuple[np.ndarray, np.ndarray]]] = []
        self.roles: dict[str, list[Model]] = defaultdict(list)
        self.surfaces: list[np.ndarray] = []
        self.families: dict[str, list[tuple[int, float]]] = defaultdict(list)  # layer and span in metres
        self._load_pack(pack)
        self._add_surfaces(rng, photos)
        self._add_procedural_models(rng)

    def _load_pack(self, path: Path) -> None:
        with np.load(path) as pack:
            meta = json.loads(pack["meta"].tobytes())
            self._vertices, self._indices = pack["vertices"], pack["indices"]
            encoded = np.split(pack["images"], pack["image_ends"][:-1])
        self._steps, self._texture_info = meta["steps"], meta["textures"]
        images = (decode_image(data.tobytes()) for data in encoded)
        self.textures = np.stack([cv2.cvtColor(image, cv2.COLOR_BGRA2RGBA)[::-1] for image in images])
        for entry in meta["models"]:
            first = len(self.meshes)
            self.meshes += [partial(self._unpack_mesh, entry, *level) for level in entry["levels"]]
            self.roles[entry["role"]].append(
                Model(
                    entry["name"],
                    tuple(entry["size"]),
                    first,
                    len(self.meshes) - 1,
                    entry["role"],
                    entry["elevation"],
                    entry["top"],
                )
            )

    def _unpack_mesh(
        self, entry: dict[str, Any], start: int, count: int, first: int, length: int
    ) -> tuple[np.ndarray, np.ndarray]:
        def decode(planes: np.ndarray) -> np.ndarray:
            low, middle, high = planes.astype(np.int32)
            zigzag = low | middle << 8 | high << 16
            return np.cumsum((zigzag >> 1) ^ -(zigzag & 1), axis=-1)

        rows, indices = (
            decode(self._vertices[..., start : start + count]).T,
            decode(self._indices[:, first : first + length]),
        )
        table = np.array(entry["materials"])  # red green blue gloss opacity layer
        table[table[:, 5] >= 0, :3] = 1
        glass = table[:, 4] < 0.8  # drawn opaque, so that what is seen is what has the depth
        table[glass, :4] = (0.12, 0.14, 0.16, 1) if entry["role"] in ("car", "truck") else (0.62, 0.68, 0.7, 1)
        cutout = np.array([layer >= 0 and self._texture_info[int(layer)]["cutout"] for layer in table[:, 5]])
        flags = np.where(cutout, CUTOUT, KEEP)
        points = (rows[:, :3] / self._steps[0] - [0.5, 0, 0.5]) * entry["size"]
        a, b, c = points[indices.reshape(-1, 3).T]
        areas = np.bincount(rows[indices[::3], 5], np.linalg.norm(np.cross(b - a, c - a), axis=1), len(table))
        if entry["role"] == "car":
            areas *= (table[:, :3].max(1) > 0.3) & (table[:, 5] < 0)
        if (areas := areas * ~glass * ~cutout).any():
            flags[entry.setdefault("main", int(areas.argmax()))] = REPLACE
        vertices = np.zeros(count, VERTEX)
        vertices["position"], vertices["normal"][:, :3] = points, rows[:, 6:] / self._steps[1]
        vertices["uv"] = rows[:, 3:5] / self._steps[2]
        vertices["colour"] = (np.clip(table[:, :4], 0, 1) * 255)[rows[:, 5]]
        vertices["extra"] = np.column_stack([table[:, 5], flags])[rows[:, 5]]
        return vertices, indices.astype(np.uint32)

    def _add_surface(self, family: str, image: np.ndarray, span: float) -> None:
        if image.dtype != np.uint8:
            image = (np.clip(image, 0, 1) * 255).astype(np.uint8)
        image = cv2.resize(image, (SURFACE_SIZE, SURFACE_SIZE))
        self.families[family].append((len(self.surfaces), span))
        self.surfaces.append(cv2.cvtColor(image, cv2.COLOR_GRAY2RGBA if image.ndim == 2 else cv2.COLOR_RGB2RGBA))

    def _add_surfaces(self, rng: np.random.Generator, photos: Path | None) -> None:
        generator = TextureGenerator(rng)
        self._add_surface(
            "noise", 0.5 + 0.16 * generator.generate_noise(1.7), 1
        )  # layer 0: the shaders' clouds and mottling
        for family, count in self.PROCEDURAL_COUNTS.items():
            for _ in range(count):
                self._add_surface(family, *getattr(generator, f"generate_{family}")())
        for family, (pattern, span) in self.PACK_FAMILIES.items():
            for image, info in zip(self.textures, self._texture_info, strict=False):
                if re.search(pattern, info["name"]):
                    self._add_surface(family, np.ascontiguousarray(image[..., :3]), span)
        paths = sorted(p for p in photos.iterdir() if p.suffix.lower() in (".jpg", ".jpeg")) if photos else []
        for index in rng.permutation(len(paths))[:IMAGE_COUNT]:
            if (photo := cv2.imread(str(paths[index]))) is None:
                continue
            photo = cv2.resize(photo, (SURFACE_SIZE, SURFACE_SIZE), interpolation=cv2.INTER_AREA)[::-1, :, ::-1].copy()
            self._add_surface("photo", photo, 1)
            if len(self.families["photo"]) % 5 == 0:
                y, x = rng.integers(SURFACE_SIZE - 200, size=2)
                crop = photo[y : y + 200, x : x + 200]
                self._add_surface("crop", np.pad(crop, ((0, 200), (0, 200), (0, 0)), "symmetric"), 0.7)
        for family in ("photo", "crop", *self.PACK_FAMILIES):
            self.families[family] = self.families[family] or self.families["pattern"]

    def _add_model(
        self, mesh: tuple[np.ndarray, np.ndarray], coarse: tuple[np.ndarray, np.ndarray] | None = None
    ) -> Model:
        first = len(self.meshes)
        self.meshes += [lambda: mesh] if coarse is None else [lambda: mesh, lambda: coarse]
        x, y, z = np.abs(mesh[0]["position"]).max(0).tolist()
        return Model("", (2 * x, y, 2 * z), first, len(self.meshes) - 1)

    def _add_procedural_models(self, rng: np.random.Generator) -> None:
        self.cube, self.gable = self._add_model(make_mesh(*make_cube())), self._add_model(make_mesh(*make_gable()))
        rim = [(0, 0), (0.5, 0), (0.5, 0), (0.5, 1), (0.5, 1), (0, 1)]
        self.cylinder = self._add_model(make_mesh(*make_lathe(rim)))
        arc = np.linspace(0, pi, 17)
        points, faces = make_lathe(list(zip(np.sin(arc) / 2, 0.5 - np.cos(arc) / 2, strict=False)), 32)
        self.ball = self._add_model(make_mesh(points, faces))
        centred = 2 * points - [0, 1, 0]
        self.rocks, self.vessels, self.trees, self.shrubs, self.tufts = [], [], [], [], []
        for _ in range(8):
            bumps = np.sum([0.3 / k * np.sin(centred @ rng.normal(0, k / 2, 3) + k) for k in range(3, 11)], axis=0)
            self.rocks.append(self._add_model(make_mesh(centred * (0.5 + 0.5 * bumps[:, None]) + [0, 0.2, 0], faces)))
            y = np.linspace(0, 1, 14)
            wall = list(zip(0.35 + 0.15 * np.sin(y * rng.uniform(2, 7) + rng.uniform(-1, 2)), y, strict=False))
            inside = [(0.9 * r, h) for r, h in wall[:1:-1]]
            self.vessels.append(self._add_model(make_mesh(*make_lathe([(0, 0), *wall, *inside, (0, 0.1)]))))
        for index in range(10):
            if index < 7:
                branches = grow_branches(rng)
                twigs = branches[-260:][rng.integers(260, size=6000)]
                stems = twigs[:, 4:7] + rng.normal(0, rng.uniform(0.15, 0.3), (6000, 3))
            else:  # a conifer
                y, angle = 1.5 + 7.5 * rng.random(130) ** 1.3, rng.uniform(0, 2 * pi, 130)
                reach = (9.2 - y) * rng.uniform(0.2, 0.33)
                zero = np.zeros(130)
                twigs = np.column_stack(
                    [
                        zero,
                        y,
                        zero,
                        zero + 0.025,
                        reach * np.cos(angle),
                        y - 0.2 * reach,
                        reach * np.sin(angle),
                        zero + 0.008,
                    ]
                )
                branches = np.vstack([[0, -0.4, 0, 0.17, 0, 9.2, 0, 0.02], twigs])
                twigs, t = twigs[rng.integers(130, size=6000)], np.sqrt(rng.random((6000, 1)))
                stems = twigs[:, :3] * (1 - t) + twigs[:, 4:7] * t + rng.normal(0, 0.08, (6000, 3))
            along = normalise_vectors(rng.normal(size=stems.shape)) * 0.27
            crown = self._add_model(
                make_leaves(rng, stems, along, 0.15), make_leaves(rng, stems[:700], along[:700] * 2.8, 0.55)
            )
            self.trees.append(
                (self._add_model(make_mesh(*make_tubes(branches)), make_mesh(*make_tubes(branches[:34]))), crown)
            )
        for _ in range(4):
            stems = normalise_vectors(rng.normal(size=(3000, 3))) * rng.uniform(0.2, 0.42, (3000, 1))
            stems[:, 1] = np.abs(stems[:, 1]) * 1.7
            stems *= 1 + 0.25 * np.sin(stems @ rng.normal(0, 6, 3))[:, None]
            along = normalise_vectors(rng.normal(size=stems.shape)) * 0.08
            self.shrubs.append(
                self._add_model(
                    make_leaves(rng, stems, along, 0.045), make_leaves(rng, stems[:400], along[:400] * 2.6, 0.14)
                )
            )
            stems = rng.normal(0, 0.3, (900, 3)) * [1, 0, 1] - [0, 0.03, 0]
            along = (rng.normal(0, 0.3, stems.shape) + [0, 1, 0]) * rng.uniform(0.06, 0.22, (900, 1))
            self.tufts.append(
                self._add_model(make_leaves(rng, stems, along, 0.012), make_leaves(rng, stems[:250], along[:250], 0.03))
            )
        points, faces = make_cube()
        bars = [points * [1 / 40, 1, 1] + [(i + 0.5) / 20 - 0.5, 0, 0] for i in range(20)]
        thin = [points * [1 / 130, 1, 0.5] + [(i + 0.5) / 20 - 0.5, 0, 0] for i in range(20)]
        rails = [points * [1, 0.04, 1.2] + [0, y, 0] for y in (0.12, 0.9, 0.5)]
        self.fences = [
            self._add_model(
                make_mesh(np.vstack(boxes), np.vstack([faces + len(points) * i for i in range(len(boxes))]))
            )
            for boxes in (bars + rails[:2], thin + rails[:2], bars[::10] + rails)
        ]
        x, height = np.meshgrid(np.linspace(-0.5, 0.5, 60), np.linspace(0, 1, 4))
        folds = 0.5 * np.sin(40 * x + 2 * np.sin(11 * x + height)) * (1 - 0.4 * height)
        self.drape = self._add_model(make_mesh(*triangulate_grids(np.stack([x, height, folds], -1)[None])))
        self.terrains = [(terrain, self._add_model(terrain.mesh)) for terrain in (Terrain(rng) for _ in range(6))]
