"""Streets and parks."""

from collections.abc import Callable
from itertools import pairwise
from math import atan2, cos, hypot, pi, radians, sin

import numpy as np

from recipes.presets.render.builder import SceneBuilder
from recipes.presets.render.meshes import Vector
from recipes.presets.render.scene import (
    LOCAL_TILED,
    WORLD_TILED,
    Camera,
    LocalFrame,
    Material,
    compute_bounds,
    scale_vector,
)


class OutdoorBuilder(SceneBuilder):
    def sample_position(self, near: float, far: float) -> tuple[float, float]:
        distance, heading = self.sample_log_uniform(near, far), self.sample_angle()
        return distance * sin(heading), distance * cos(heading)

    def set_outdoor_lighting(self) -> None:
        u, light = self.uniform, self.scene.light
        elevation, heading, overcast = radians(u(10, 70)), self.sample_angle(), self.sample_bool(0.3)
        warmth = u(0.1, 0.25) + max(0, 0.5 - elevation)
        light.sun = (cos(elevation) * sin(heading), sin(elevation), cos(elevation) * cos(heading))
        light.key = scale_vector((1, 1 - 0.45 * warmth, 1 - warmth), u(0.1, 0.5) if overcast else u(1.4, 3))
        light.above = (
            scale_vector((0.95, 0.98, 1), u(0.7, 1)) if overcast else scale_vector((0.78, 0.88, 1), u(0.45, 0.75))
        )
        light.below = scale_vector((1, 0.95, 0.85), u(0.18, 0.32))
        light.zenith = (
            scale_vector((0.9, 0.95, 1), u(0.6, 1.5))
            if overcast
            else scale_vector((u(0.08, 0.3), u(0.3, 0.45), 1), u(0.5, 1))
        )
        light.horizon = scale_vector(
            (u(0.7, 1), 0.88, 1) if elevation > 0.3 else (1, u(0.7, 0.9), u(0.5, 0.8)), u(0.7, 1.3)
        )
        light.clouds, light.softness = u(0.5, 0.9) if overcast else u(0, 0.62), 4.0 if overcast else 1.0
        light.haze = self.sample_log_uniform(0.0001, 0.002) if self.sample_bool(0.93) else u(0.003, 0.008)

    def add_tree(self, x: float, z: float, colour: Vector, detailed: bool = True, species: int | None = None) -> None:
        at, size = (x, self.ground(x, z), z), self.sample_log_uniform(0.55, 1.5)
        if detailed and not self.reserve_space(at, (0.9, 3, 0.9)):
            return
        if detailed and species is None and self.sample_bool(0.35):
            self.add_model(
                self.sample_model("tree"),
                (x, at[1] - 0.1, z),
                self.sample_angle(),
                check=False,
                scale=self.uniform(0.8, 1.25),
            )
            return
        trunk, crown = self.choice(self.library.trees) if species is None else self.library.trees[species]
        yaw, bark = self.sample_angle(), self.sample_material("soil:wood soil:grey", 0, 0.3)
        self.add_part(trunk, at, (size,) * 3, Material(*scale_vector(bark, 0.6), *bark[3:]), yaw)
        if not detailed or self.sample_bool(0.9):
            self.add_part(crown, at, (size,) * 3, Material(*scale_vector(colour, self.uniform(0.8, 1.2)), 1), yaw)

    def add_shrub(self, x: float, z: float, colour: Vector) -> None:
        across, at = self.sample_log_uniform(0.7, 2.6), (x, self.ground(x, z) - 0.03, z)
        size = (across, across * self.uniform(0.6, 1.1), across)
        if self.reserve_space(at, scale_vector(size, 0.8)):
            self.add_part(
                self.choice(self.library.shrubs),
                at,
                size,
                Material(*scale_vector(colour, self.uniform(0.75, 1.2)), 1),
                self.sample_angle(),
            )

    def add_fence(self, frame: LocalFrame, count: int) -> None:
        model, height = self.choice(self.library.fences), self.uniform(0.8, 1.8)
        material = self.sample_material("plaster:dark plaster:white grain:wood grain:grey")
        for i in range(count):
            x, _, z = frame.to_world(2.5 * i, 0, 0)
            y = self.ground(x, z) - 0.08
            if self.reserve_space((x, y, z), (1.2, height, 0.1), frame.yaw):
                self.add_part(model, (x, y, z), (2.5, height, 0.03), material, frame.yaw)
                self.add_box(frame, 2.5 * i - 1.25, y - 0.3, 0, (0.08, height + 0.36, 0.08), material)

    def add_building(self, frame: LocalFrame, width: float, depth: float, storeys: int, detailed: bool) -> None:
        """A building whose front is centred on `frame`; if `detailed`, its front has real recessed windows."""
        u, storey, bays = self.uniform, self.uniform(2.9, 3.4), max(2, round(width / self.uniform(2.2, 3.4)))
        height, bay, centre = storeys * storey, width / bays, frame.to_world(0, 0, -depth / 2)
        base = self.ground(centre[0], centre[2])
        self.obstacles.append(compute_bounds((centre[0], base - 5, centre[2]), (width, height + 5, depth), frame.yaw))
        wall = self.sample_material(
            "bricks:brick bricks:brick bricks:pale plaster:pale concrete:pale concrete:grey plaster:muted "
            "planks:pale tiles:earth",
            0.1,
            mottle=0.3,
        )
        painted = Material(
            *scale_vector(wall, 0.9),
            self.choice(self.library.families["facade"])[0],
            4 * bay,
            4 * storey,
            LOCAL_TILED,
            0.2,
        )
        self.add_box(frame, 0, base - 20, -depth / 2, (width, 20, depth), wall)
        self.add_box(frame, 0, base, -depth / 2 - 0.1 * detailed, (width, height, depth - 0.2 * detailed), painted)
        if storeys < 4 and self.sample_bool(0.7):
            roof = self.sample_material("bricks:brick tiles:dark bricks:grey planks:dark", 0.2, mottle=0.3)
            self.add_part(
                self.library.gable,
                (centre[0], base + height, centre[2]),
                (width + 0.5, depth * u(0.2, 0.4), depth + 0.8),
                roof,
                frame.yaw,
            )
        else:
            self.add_box(frame, 0, base + height, -depth / 2, (width + 0.3, u(0.2, 0.6), depth + u(0.2, 0.9)), wall)
        if not detailed:
            return
        trim, pier, band = (
            self.sample_material("plaster:white concrete:grey plaster:dark"),
            bay * u(0.15, 0.6),
            storey * u(0.3, 0.55),
        )
        glass = Material(*scale_vector((0.8, 0.9, 1), u(0.2, 0.5)), 0, 9, 9, WORLD_TILED, 1.0)
        self.add_box(frame, 0, base, -0.19, (width - 0.02, height - 0.01, 0.04), glass)
        for i in range(bays + 1):
            a, b = max(0, i * bay - pier / 2), min(width, i * bay + pier / 2)
            self.add_box(frame, (a + b - width) / 2, base, -0.1, (b - a, height, 0.2), wall)
            if i < bays:
                self.add_box(frame, (i + 0.5) * bay - width / 2, base, -0.16, (0.06, height, 0.04), trim)
        ledges, balconies = self.sample_bool(0.5), self.sample_bool(0.3)
        for i in range(storeys + 1):
            a, b = max(0, i * storey - 0.35 * band), min(height, i * storey + band * (0.65 if i else 0.25))
            self.add_box(frame, 0, base + a, -0.11, (width - 0.01, b - a, 0.2), wall)
            if 0 < i < storeys and ledges:
                self.add_box(frame, 0, base + b - 0.08, 0, (width - 0.02, 0.09, 0.2), trim)
            if 0 < i < storeys and balconies:
                self.add_box(frame, 0, base + i * storey, 0.5, (2 * bay - 0.5, 0.14, 1), trim)
                self.add_part(
                    self.library.fences[1],
                    frame.to_world(0, base + i * storey + 0.1, 0.97),
                    (2 * bay - 0.5, 1, 0.04),
                    trim,
                    frame.yaw,
                )
        x = (self.rng.randrange(bays) + 0.5) * bay - width / 2
        self.add_box(frame, x, base, -0.05, (1.1, 2.25, 0.12), self.sample_hard_material())
        if self.sample_bool(0.35):
            self.add_part(
                self.library.cube,
                frame.to_world(x, base + 2.9, 0.6),
                (2 * bay, 0.04, 1.4),
                self.sample_soft_material(),
                frame.yaw,
                0.35,
            )
        if self.sample_bool(0.45):
            size = u(1, 3)
            self.add_box(
                frame,
                u(-0.25, 0.25) * width,
                base + min(u(1, 3.5), height - 0.7 * size),
                0.06,
                (size, size * 0.7, 0.12),
                self.sample_image_material(),
            )

    def add_skyline(self, count: int, near: float, far: float) -> None:
        tallest = self.choice((2, 4, 8, 18))
        for _ in range(count):
            frame = LocalFrame(*self.sample_position(near, far), self.rng.randrange(4) * pi / 2)
            self.add_building(frame, self.uniform(8, 20), self.uniform(8, 14), self.rng.randint(1, tallest), False)

    def add_street(self) -> None:
        z: float
        u, origin = self.uniform, LocalFrame(0, 0, 0)
        road, walk, setback = u(2.5, 7.5), u(1.5, 4.5), self.choice((0, 0, 0, u(2, 8)))
        tallest, end, leaf = self.choice((2, 3, 5, 8)), u(45, 150), self.sample_colour("leaf")
        self.add_part(
            self.choice(self.library.terrains)[1],
            (0, -0.14, 0),
            (1, 1e-3, 1),
            self.sample_material("soil:leaf concrete:grey soil:earth", 0, mottle=0.5),
        )
        tarmac = self.sample_material("concrete:grey concrete:grey concrete:grey bricks:grey", 0.5, mottle=0.45)
        self.add_box(origin, 0, -0.22, 0, (2 * road, 0.1, 500), Material(*scale_vector(tarmac, 0.7), *tarmac[3:]))
        self.ground = lambda x, z: 0.0 if road < abs(x) < road + walk else -0.12 if abs(x) <= road else -0.14
        paving, paint = (
            self.sample_material("tiles:grey tiles:earth bricks:brick bricks:grey concrete:grey", 0.2, 1.3, 0.35),
            self.sample_material("concrete:white"),
        )
        if self.sample_bool(0.7):
            for z in range(-60, 60, 6):
                self.add_box(origin, 0, -0.12, z, (0.13, 0.004, 2.5), paint)
        if self.sample_bool(0.35):
            z = u(-15, 15)
            for x in np.arange(0.6 - road, road - 0.4, 1.0).tolist():
                self.add_box(origin, x, -0.12, z, (0.5, 0.005, 3), paint)
        lamp, metal = self.sample_model("streetlamp"), self.sample_material("plaster:grey plaster:dark grain:wood")
        for side in (-1, 1):
            facing = -side * pi / 2
            self.add_box(origin, side * (road + walk / 2), -0.2, 0, (walk, 0.2, 500), paving)
            self.add_box(
                origin,
                side * (road + 0.07),
                -0.2,
                0,
                (0.16, 0.205, 500),
                self.sample_material("concrete:grey concrete:pale", 0),
            )
            z, built = -end, self.sample_bool(0.85)
            while z < end:
                width = u(7, 18)
                x = side * (road + walk + setback + u(0, 0.8))
                if built and self.sample_bool(0.88):
                    self.add_building(
                        LocalFrame(x, z + width / 2, facing),
                        width,
                        u(8, 14),
                        self.rng.randint(max(1, tallest // 2), tallest),
                        abs(z + 6) < 36,
                    )
                else:
                    for _ in range(3):
                        self.add_tree(x + side * u(2, 25), z + u(0, width), leaf)
                z += width + (u(2, 6) if setback else 0.01)
            if setback or not built:
                self.add_fence(LocalFrame(side * (road + walk + 0.1), 35, pi / 2), 28)
                for _ in range(12):
                    self.add_shrub(side * (road + walk + u(1, 3)), u(-35, 35), leaf)
            for z in np.arange(-60 + u(0, 10), 60, u(14, 28)).tolist():
                self.add_model(lamp, (side * (road + 0.5), 0, z), facing)
            if self.sample_bool(0.5):
                species = self.rng.randrange(7)
                for z in np.arange(-55, 55, u(8, 15)).tolist():
                    self.add_tree(side * (road + 0.9), z, leaf, species=species)
            if self.sample_bool(0.35):  # poles with sagging wires
                x, top = side * (road + 0.3), u(6, 8.5)
                for z in range(-62, 62, 25):
                    self.add_rod((x, 0, z), (x, top, z), 0.22, metal)
                    self.add_box(origin, x, top - 0.35, z, (1.6, 0.1, 0.1), metal)
                    for dx in (-0.7, 0.7):
                        knots = [(x + dx, top - 0.25 - 2.4 * t * (1 - t), z + 25 * t) for t in (0, 0.25, 0.5, 0.75, 1)]
                        for a, b in pairwise(knots):
                            self.add_rod(a, b, 0.03, Material(0.1, 0.1, 0.1, 1))
            for _ in range(self.rng.randint(0, 4)):  # signs
                x, z, size = side * (road + 0.35), u(-30, 30), u(0.4, 0.8)
                if self.reserve_space((x, 0, z), (size, 3, 0.2)):
                    self.add_rod((x, 0, z), (x, 2.6, z), 0.06, metal)
                    self.add_box(
                        origin,
                        x,
                        2.2,
                        z,
                        (size, size, 0.07),
                        self.sample_image_material()
                        if self.sample_bool(0.5)
                        else self.sample_material("plaster:vivid"),
                    )
            for _ in range(self.rng.randint(0, 13)):
                lane = road - 1.1 if self.sample_bool(0.7) else min(road - 1.1, 1.6)
                self.add_ground_model(
                    "car " * 8 + "truck bike",
                    side * lane,
                    self.rng.gauss(0, 24),
                    (0 if side < 0 else pi) + u(-0.03, 0.03),
                )
            for _ in range(self.rng.randint(2, 10)):
                self.add_ground_model(
                    "street street street bike", side * (road + u(0.5, walk - 0.4)), u(-28, 28), facing
                )
            for _ in range(self.choice((0, 2, 5, 14))):
                self.add_ground_model("person", side * (road + u(-1, walk - 0.3)), self.rng.gauss(0, 14))
        for side in (-1, 1):
            if self.sample_bool(0.6):
                self.add_building(
                    LocalFrame(0, side * (end + 2), 0 if side < 0 else pi),
                    u(25, 50),
                    12,
                    self.rng.randint(2, tallest + 2),
                    False,
                )
        self.add_skyline(12, 90, 240)

        def aim(focal: float) -> Camera:
            x, z = u(-1, 1) * (road + walk - 0.4), u(-18, 18)
            yaw = self.choice((0, pi)) + self.rng.gauss(0, 0.4) if self.sample_bool(0.65) else atan2(-x, u(-6, 6))
            return self.sample_outdoor_camera(x, z, yaw)

        self.aim = aim

    def add_park(self, before: Callable[[], None] | None = None) -> None:
        u, library = self.uniform, self.library
        terrain, model = self.choice(library.terrains)
        relief = (
            self.choice((0.001, u(3, 12), u(12, 30), u(25, 60))) if before is None else self.choice((0.001, u(3, 15)))
        )
        self.ground = lambda x, z: relief * terrain.get_height(x, z)
        paved, grassy = relief < 1 and self.sample_bool(0.6), self.sample_bool(0.7)
        ground = self.sample_material(
            "tiles:grey bricks:brick concrete:grey tiles:earth"
            if paved
            else "soil:leaf"
            if grassy
            else "soil:earth soil:earth concrete:earth soil:grey concrete:white",
            0.1,
            mottle=0.35 if paved else 0.7,
        )
        self.add_part(model, (0, 0, 0), (1, relief, 1), ground)
        if before:
            before()
        leaf = self.sample_colour("leaf" if self.sample_bool(0.9) else "brick")
        if relief < 1 and not paved:
            path, breadth = LocalFrame(u(-4, 4), u(-4, 4), self.rng.randrange(2) * pi / 2), u(1.5, 4)
            if before is None:
                self.add_box(
                    path,
                    0,
                    0,
                    0,
                    (breadth, 0.012, 300),
                    self.sample_material("concrete:earth concrete:grey bricks:brick", 0, mottle=0.4),
                )
                self.reserved.append(compute_bounds(path.to_world(0, -1, 0), (breadth * 0.6, 3, 300), path.yaw))
        if relief > 12 and self.sample_bool(0.3):  # a lake
            level = -u(1.2, 3)
            self.add_part(
                library.cylinder, (0, level - 1, 0), (540, 1, 540), Material(0.35, 0.5, 0.6, 0, 14, 3, WORLD_TILED, 1.0)
            )
            self.obstacles.append((-1e3, 1e3, -1e3, level, -1e3, 1e3))
        for _ in range(self.choice((0, 0, 1, 3, 6)) if relief < 25 else 0):
            x, z = self.sample_position(18, 60)
            self.add_building(
                LocalFrame(x, z, atan2(-x, -z) + u(-0.6, 0.6)),
                u(7, 20),
                u(7, 11),
                self.rng.randint(1, 5 if paved else 2),
                True,
            )
        if self.sample_bool(0.9 if paved else 0.3):
            self.add_skyline(self.rng.randint(5, 25), 70, 240)
        for _ in range(self.choice((2, 8, 18, 35))):
            self.add_tree(*self.sample_position(6, 55), leaf)
        for _ in range(self.choice((2, 6, 14))):  # distant woods
            x, z = self.sample_position(50, 240)
            for _ in range(10):
                self.add_tree(x + u(-18, 18), z + u(-18, 18), leaf, detailed=False)
        for _ in range(self.rng.randint(0, 6 if paved else 30)):
            self.add_shrub(*self.sample_position(3, 45), leaf)
        stone = self.sample_material("concrete:grey soil:grey concrete:earth", 0.1, 0.6, 0.5)
        for _ in range(0 if paved else self.choice((0, 5, 30))):
            x, z = self.sample_position(3, 70)
            size = scale_vector(
                (u(0.7, 1.4), u(0.5, 1.1), u(0.7, 1.4)), self.sample_log_uniform(0.2, 1 + hypot(x, z) / 10)
            )
            if self.reserve_space(at := (x, self.ground(x, z), z), size):
                self.add_part(self.choice(library.rocks), at, size, stone, self.sample_angle())
        if grassy and not paved and self.sample_bool(0.65):
            blades, tall = (
                Material(*scale_vector(ground, 0.95), 1),
                self.sample_log_uniform(0.5, 2.2 if before is None else 0.9),
            )
            for _ in range(70):
                x, z = self.sample_position(0.7, 12)
                self.add_part(
                    self.choice(library.tufts), (x, self.ground(x, z), z), (1.4, tall, 1.4), blades, self.sample_angle()
                )
        for _ in range(self.choice((0, 0, 1, 2))):
            self.add_fence(LocalFrame(*self.sample_position(4, 20), self.sample_angle()), self.rng.randint(3, 14))
        roles = (
            "person " * 4
            + "animal horse"
            + (" sitter garden garden garden street street bike streetlamp car bush" if relief < 12 else "")
        )
        for _ in range(self.rng.randint(3, 30 if relief < 12 else 8)):
            self.add_ground_model(roles, *self.sample_position(2.5, 28))

        def aim(focal: float) -> Camera:
            x, z = self.sample_position(1, 12)
            tx, _, tz = (
                self.choice(self.view_targets)
                if self.view_targets and self.sample_bool(0.7)
                else (u(-30, 30), 0, u(-30, 30))
            )
            return self.sample_outdoor_camera(x, z, atan2(tx - x, tz - z) + self.rng.gauss(0, 0.15))

        if before is None:
            self.aim = aim

    def sample_outdoor_camera(self, x: float, z: float, yaw: float) -> Camera:
        height = self.rng.choices(
            (self.uniform(1.3, 1.85), self.uniform(0.35, 1.3), self.sample_log_uniform(2, 12)), (76, 14, 10)
        )[0]
        return Camera((x, self.ground(x, z) + height, z), yaw, self.rng.gauss(0.0 if height < 2 else -0.2, 0.11))
