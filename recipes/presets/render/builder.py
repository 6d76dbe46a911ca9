"""What every kind of scene needs: random materials, placement without collisions, and cameras."""

import colorsys
import random
from collections.abc import Callable
from math import atan2, exp, hypot, log, pi

from recipes.presets.render.library import AssetLibrary
from recipes.presets.render.meshes import (
    Model,
    Vector,
)
from recipes.presets.render.scene import (
    CLOSE_UP,
    STRETCHED,
    WHITE,
    WORLD_TILED,
    Bounds,
    Camera,
    LocalFrame,
    Material,
    Scene,
    compute_bounds,
    scale_vector,
)

ASPECTS = {4 / 3: 34, 3 / 2: 24, 3 / 4: 18, 2 / 3: 7, 16 / 9: 7, 1.0: 4, 9 / 16: 3, 0.0: 3}  # 0: any


class SceneBuilder:
    """Builds one scene, keeping solid things apart, and proposes cameras for it."""

    def __init__(self, library: AssetLibrary, rng: random.Random, kind: int) -> None:
        self.library, self.rng, self.scene = library, rng, Scene(kind)
        self.uniform, self.choice = rng.uniform, rng.choice
        self.obstacles: list[Bounds] = []
        self.reserved: list[Bounds] = []  # kept empty, but a camera may stand there
        self.view_targets: list[Vector] = []  # what a camera may look at
        self.sides: list[LocalFrame] = []  # the room's walls
        self.limits: Bounds = (-1e3, 1e3, -1e3, 1e3, -1e3, 1e3)
        self.ground: Callable[[float, float], float] = lambda x, z: 0.0
        self.glow = 0.0
        self.aim: Callable[[float], Camera]  # from a normalised focal length; set when the scene is built

    def sample_bool(self, probability: float) -> bool:
        return self.rng.random() < probability

    def sample_log_uniform(self, low: float, high: float) -> float:
        return exp(self.uniform(log(low), log(high)))

    def sample_angle(self) -> float:
        return self.uniform(-pi, pi)

    def sample_model(self, roles: str) -> Model:
        return self.choice(self.library.roles[self.choice(roles.split())])

    def sample_colour(self, palette: str) -> Vector:
        u = self.uniform
        if palette == "any":
            palette = self.choice(("pale", "muted", "muted", "vivid", "dark", "grey"))
        hue, saturation, value = {
            "pale": ((0.05, 0.17) if self.sample_bool(0.7) else (0, 1), (0, 0.2), (0.78, 0.98)),
            "muted": ((0, 1) if self.sample_bool(0.6) else (0, 0.15), (0.1, 0.5), (0.35, 0.85)),
            "vivid": ((0, 1), (0.5, 0.9), (0.5, 0.9)),
            "dark": ((0, 1), (0, 0.2), (0.1, 0.3)),
            "grey": ((0.05, 0.15), (0, 0.12), (0.4, 0.8)),
            "wood": ((0.05, 0.1), (0.3, 0.62), (0.35, 0.92)),
            "brick": ((0.02, 0.09), (0.25, 0.6), (0.5, 0.85)),
            "leaf": ((0.18, 0.33), (0.4, 0.75), (0.38, 0.7)),
            "earth": ((0.07, 0.13), (0.2, 0.45), (0.45, 0.9)),
            "white": ((0, 1), (0, 0.05), (0.9, 1)),
        }[palette]
        return colorsys.hsv_to_rgb(u(*hue), u(*saturation), u(*value))

    def sample_material(self, options: str, gloss: float = 0.4, zoom: float = 1.0, mottle: float = 0.1) -> Material:
        """Choose among space-separated `family:palette` options."""
        family, _, palette = self.choice(options.split()).partition(":")
        layer, span = self.choice(self.library.families[family])
        span *= zoom * self.uniform(0.8, 1.25)
        return Material(
            *self.sample_colour(palette or "white"), layer, span, span, WORLD_TILED, self.uniform(0, gloss), 0.0, mottle
        )

    def sample_hard_material(self) -> Material:
        return self.sample_material(
            "grain:wood grain:wood realwood realwood plaster:white plaster:any plaster:dark", 0.8
        )

    def sample_soft_material(self) -> Material:
        return self.sample_material("fabric:any fabric:any fabric:muted fabric:pale pattern:any realcloth crop", 0.1)

    def sample_image_material(self, glow: float = 0.0) -> Material:
        return Material(0.95, 0.95, 0.95, self.choice(self.library.families["photo"])[0], 1, 1, STRETCHED, 0.4, glow, 0)

    def sample_model_material(self, model: Model) -> Material:
        """Sometimes give a model's main material a new look."""
        if model.role in ("sofa", "armchair", "bed") and self.sample_bool(0.65):
            return self.sample_soft_material()
        if model.role in ("table", "lowtable", "desk", "chair", "cabinet", "storage", "door") and self.sample_bool(
            0.55
        ):
            return self.sample_hard_material()
        if model.role == "person" and self.sample_bool(0.4):
            return self.sample_material("fabric:any fabric:dark pattern:any", 0.1, 0.5)
        if model.role == "car" or (model.role in ("small", "loose") and self.sample_bool(0.3)):
            return self.sample_material("plaster:any")._replace(gloss=0.9)
        return Material()

    def add_part(
        self,
        model: Model,
        at: Vector,
        scale: Vector,
        material: Material,
        yaw: float = 0,
        pitch: float = 0,
        roll: float = 0,
    ) -> None:
        w, h, d = model.size
        if self.glow:
            material = material._replace(glow=self.glow)
        diagonal = hypot(w * scale[0], h * scale[1], d * scale[2])
        self.scene.parts.append(
            (model.mesh, model.coarse, diagonal, h * scale[1], *at, *scale, yaw, pitch, roll, *material)
        )

    def add_box(self, frame: LocalFrame, x: float, y: float, z: float, size: Vector, material: Material) -> None:
        self.add_part(self.library.cube, frame.to_world(x, y, z), size, material, frame.yaw)

    def add_rod(self, start: Vector, end: Vector, thickness: float, material: Material) -> None:
        x, y, z = (b - a for a, b in zip(start, end, strict=False))
        self.add_part(
            self.library.cylinder,
            start,
            (thickness, hypot(x, y, z), thickness),
            material,
            atan2(x, z),
            atan2(hypot(x, z), y),
        )

    def reserve_space(self, at: Vector, size: Vector, yaw: float = 0.0) -> bool:
        """Take a box of space if it is free."""
        x0, x1, y0, y1, z0, z1 = bounds = compute_bounds(at, size, yaw, -0.004)
        limits = self.limits
        if x0 < limits[0] or x1 > limits[1] or y1 > limits[3] or z0 < limits[4] or z1 > limits[5]:
            return False
        for boxes in (self.reserved, self.obstacles):
            for b in boxes:
                if x0 < b[1] and x1 > b[0] and z0 < b[5] and z1 > b[4] and y0 < b[3] and y1 > b[2]:
                    return False
        self.obstacles.append(bounds)
        return True

    def add_model(
        self,
        model: Model,
        at: Vector,
        yaw: float,
        material: Material | None = None,
        check: bool = True,
        scale: float = 1,
    ) -> bool:
        if check and not self.reserve_space(at, scale_vector(model.size, scale), yaw):
            return False
        mirror = -1 if model.role in ("person", "animal", "plant") and self.sample_bool(0.5) else 1
        self.add_part(model, at, (mirror * scale, scale, scale), material or self.sample_model_material(model), yaw)
        if check:
            self.view_targets.append((at[0], at[1] + 0.6 * model.size[1], at[2]))
        if model.top and self.sample_bool(0.85):
            y, x0, x1, z0, z1 = model.top
            x, _, z = LocalFrame(at[0], at[2], yaw).to_world((x0 + x1) / 2, 0, (z0 + z1) / 2)
            self.add_clutter(
                LocalFrame(x, z, yaw), at[1] + y, x1 - x0, z1 - z0, self.rng.randint(2, 4 + int(9 * (x1 - x0)))
            )
        return True

    def add_ground_model(self, roles: str, x: float, z: float, yaw: float | None = None) -> bool:
        model = self.sample_model(roles)
        scale = self.uniform(0.92, 1.03) if model.role == "person" else 1.0
        y, yaw = self.ground(x, z), self.sample_angle() if yaw is None else yaw
        placed = self.add_model(model, (x, y, z), yaw, scale=scale)
        if placed and model.role == "sitter" and model.size[1] > 1.1:  # posed for a seat, not the floor
            self.add_box(
                LocalFrame(x, z, yaw),
                0,
                y - 0.1,
                0.17 - model.size[2] / 2,
                (0.55, 0.57, 0.4),
                self.sample_hard_material(),
            )
        return placed

    def add_clutter(
        self, frame: LocalFrame, y: float, width: float, depth: float, count: int, headroom: float = 0.7
    ) -> list[Bounds]:
        """Scatter small things over a level rectangle centred on `frame`."""
        library, u, placed = self.library, self.uniform, []
        footprints: list[tuple[float, ...]] = []
        headroom = min(headroom, self.limits[3] - y)
        for _ in range(count):
            draw, scale, material = self.rng.random(), WHITE, None
            if draw < 0.72:
                model = self.sample_model("small" if draw < 0.64 else "plant")
            elif draw < 0.82:  # a book, magazine or packet
                model, material = library.cube, self.sample_image_material()
                scale = (
                    (u(0.12, 0.22), u(0.004, 0.05), u(0.18, 0.29))
                    if draw < 0.78
                    else (u(0.08, 0.2), u(0.1, 0.28), 0.05)
                )
            else:
                model = self.choice([library.ball, library.cylinder, *library.vessels[:: self.choice((2, 3))]])
                material, across = (
                    self.sample_material("plaster:any plaster:white marble:any crop pattern:any", 1, 0.3),
                    u(0.055, 0.15),
                )
                scale = (across, across * (1 if model is library.ball else u(0.5, 2.2)), across)
            w, h, d = (a * b for a, b in zip(model.size, scale, strict=False))
            turn = self.sample_angle() if max(w, d) < min(0.35, 0.7 * depth) else u(-0.15, 0.15)
            _, dx, _, _, _, dz = compute_bounds((0, 0, 0), (w, h, d), turn)
            if h > headroom or 2 * dx > width or 2 * dz > depth:
                continue
            x, z = u(-1, 1) * (width / 2 - dx), u(-1, 1) * (depth / 2 - dz)
            if all(abs(x - a) > 0.9 * (dx + da) or abs(z - b) > 0.9 * (dz + db) for a, b, da, db in footprints):
                footprints.append((x, z, dx, dz))
                at = frame.to_world(x, y + 0.0005, z)
                self.add_part(model, at, scale, material or self.sample_model_material(model), frame.yaw + turn)
                placed.append(compute_bounds(at, (w, h, d), frame.yaw + turn))
        if placed:
            x0, x1, _, y1, z0, z1 = zip(*placed, strict=False)
            self.obstacles += (
                placed if self.scene.kind == CLOSE_UP else [(min(x0), max(x1), y, max(y1), min(z0), max(z1))]
            )
        return placed

    def sample_camera(self) -> Camera | None:
        """Propose a camera that stands in free space."""
        draw, margin = self.rng.random(), (0.22, 0.06, 0.4)[self.scene.kind]
        focal = (
            self.sample_log_uniform(0.7, 1.3)
            if draw < 0.74
            else self.sample_log_uniform(0.55, 0.7)
            if draw < 0.86
            else self.sample_log_uniform(1.3, 2.2)
        )
        for _ in range(20):
            camera = self.aim(focal)
            (x, y, z), limits = camera.position, self.limits
            if not (limits[0] + 0.1 < x < limits[1] - 0.1 and limits[4] + 0.1 < z < limits[5] - 0.1):
                continue
            if self.ground(x, z) + 0.05 < y < limits[3] - 0.1 and not any(
                b[0] - margin < x < b[1] + margin
                and b[4] - margin < z < b[5] + margin
                and b[2] - margin < y < b[3] + margin
                for b in self.obstacles
            ):
                camera.focal, camera.roll = focal, self.rng.gauss(0, 0.02 if self.sample_bool(0.88) else 0.12)
                camera.aspect = self.rng.choices(list(ASPECTS), list(ASPECTS.values()))[0] or self.sample_log_uniform(
                    0.56, 1.8
                )
                return camera
        return None
