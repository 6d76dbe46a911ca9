"""Rooms: walls, openings, the view outside, and lighting."""

from collections.abc import Callable
from math import atan2, hypot, pi

import numpy as np

from recipes.presets.render.furniture import FurnitureBuilder
from recipes.presets.render.meshes import Vector
from recipes.presets.render.outdoors import OutdoorBuilder
from recipes.presets.render.scene import Camera, LocalFrame, Material, compute_bounds, scale_vector


class RoomBuilder(FurnitureBuilder, OutdoorBuilder):
    def add_room(self, theme: str, before: Callable[[], None] | None = None) -> None:
        """Build a furnished room about the origin; `before` places things ahead of the furniture."""
        u, self.aim = self.uniform, self.aim_in_room
        width, depth, height = self.sample_log_uniform(3, 7), self.sample_log_uniform(3.3, 8), u(2.35, 3.1)
        if theme == "hall":
            width, depth, height = u(6, 13), u(8, 15), u(2.8, 6)
        elif theme == "corridor":
            width, depth = u(1.5, 3), u(7, 15)
        elif theme == "bath":
            width, depth = u(2.5, 3.2), u(2.5, 4)
        thickness = 0.14
        floor = self.sample_material(
            "planks:wood planks:wood planks:wood tiles:pale tiles:grey tiles:any fabric:muted fabric:grey "
            "concrete:grey marble:pale realwood realstone pattern:muted",
            0.9,
        )
        ceiling = self.sample_material("plaster:white " * 5 + "tiles:white planks:wood", 0.1, 1.4)
        doors = self.add_walls(LocalFrame(0, 0, 0), width, depth, height, thickness, theme, floor, ceiling)
        limits = self.limits = (-width / 2, width / 2, 0, height, -depth / 2, depth / 2)
        if before:
            before()
        self.add_furniture(theme)
        view_targets = self.view_targets[:]
        for wall, x in doors:  # a further room behind each opening, no wider than this one so that they never meet
            far = u(1.5, 5.5)
            beyond = LocalFrame(*wall.to_world(0, 0, -thickness - far / 2)[::2], wall.yaw)
            paint = self.sample_material("plaster:pale plaster:pale plaster:muted", 0.2)
            self.add_box(beyond, 0, -0.1, 0, (wall.length, 0.1, far), floor)
            self.add_box(beyond, 0, height, 0, (wall.length, 0.1, far), ceiling)
            self.add_box(beyond, 0, 0, -far / 2 - 0.05, (wall.length + 0.2, height, 0.1), paint)
            for side in (-1, 1):
                self.add_box(beyond, side * (wall.length / 2 + 0.05), 0, 0, (0.1, height, far), paint)
            self.limits = compute_bounds(beyond.to_world(0, 0, 0), (wall.length, height, far), wall.yaw)
            back = LocalFrame(*beyond.to_world(0, 0, -far / 2)[::2], wall.yaw, wall.length)
            for _ in range(4):
                self.add_against_wall(back, self.choice(("storage", "sofa", "cabinet", "plant", "chair", "desk")))
            self.add_picture(back)
            view_targets.append(wall.to_world(x, 1.2, 0))
        self.limits, self.view_targets = limits, view_targets
        self.set_room_lighting(width, depth, height)

    def add_walls(
        self,
        centre: LocalFrame,
        width: float,
        depth: float,
        height: float,
        thickness: float,
        theme: str,
        floor: Material,
        ceiling: Material,
    ) -> list[tuple[LocalFrame, float]]:
        """Build the shell; return the openings that need a room behind them."""
        u, doors, has_view = self.uniform, [], False
        paints = (
            "tiles:pale tiles:white tiles:any marble:pale"
            if theme == "bath"
            else "plaster:pale "
            * 9
            + "plaster:white plaster:muted plaster:muted bricks:brick bricks:white planks:wood pattern:pale "
            "concrete:grey crop"
        )
        main, trim = (
            self.sample_material(paints, 0.3),
            self.sample_material("plaster:white plaster:white grain:wood plaster:dark", 0.6),
        )
        self.add_box(centre, 0, -0.1, 0, (width + 2 * thickness, 0.1, depth + 2 * thickness), floor)
        self.add_box(centre, 0, height, 0, (width + 2 * thickness, 0.1, depth + 2 * thickness), ceiling)
        skirting, dado = self.choice((0.07, 0.1, 0.14, 0.07, 0.1, 0.14, 0.8)), self.sample_bool(0.85)
        for quarter in range(4):
            length, away = (width, depth / 2) if quarter % 2 == 0 else (depth, width / 2)
            wall = LocalFrame(*LocalFrame(0, 0, quarter * pi / 2).to_world(0, 0, -away)[::2], quarter * pi / 2, length)
            self.sides.append(wall)
            paint = main if self.sample_bool(0.8) else self.sample_material(paints, 0.3)
            style = self.choice(("plain", "door", "door", "window", "window"))
            bays = 0 if style == "plain" else max(1, int(length / u(2.2, 4.5)))
            span = min(u(0.9, 2.2) if style == "window" or self.sample_bool(0.25) else u(0.8, 0.95), length - 0.5)
            low, high = (
                (self.choice((0.15, 0.85, 0.9, 1.0)), height - u(0.25, 0.6)) if style == "window" else (0, u(2, 2.15))
            )
            shift = u(-1, 1) * max(0, (length / max(bays, 1) - span) / 2 - 0.15)
            holes = [(i + 0.5) * length / bays - length / 2 + shift for i in range(bays)]
            edges = [
                -length / 2 - thickness,
                *(x + side * span / 2 for x in holes for side in (-1, 1)),
                length / 2 + thickness,
            ]
            for a, b in zip(edges[::2], edges[1::2], strict=False):
                self.add_box(wall, (a + b) / 2, 0, -thickness / 2, (b - a, height, thickness), paint)
                if dado:
                    self.add_box(wall, (a + b) / 2, 0, 0, (b - a, skirting, 0.024), trim)
            clear, drapes, through = (
                self.sample_bool(0.6),
                self.sample_soft_material() if self.sample_bool(0.5) else None,
                False,
            )
            for x in holes:
                self.add_box(wall, x, high, -thickness / 2, (span, height - high, thickness), paint)
                self.add_box(wall, x, high - 0.01, -thickness / 2, (span + 0.12, 0.07, thickness + 0.04), trim)
                for side in (-1, 1):
                    self.add_box(
                        wall,
                        x + side * (span / 2 + 0.02),
                        low,
                        -thickness / 2,
                        (0.07, high - low, thickness + 0.036),
                        trim,
                    )
                if style == "window":
                    self.add_box(wall, x, 0, -thickness / 2, (span, low, thickness), paint)
                    self.add_window(wall, x, span, low, high, trim, clear, drapes)
                    has_view |= clear
                    continue
                self.reserved.append(compute_bounds(wall.to_world(x, 0, 0.4), (span + 0.1, high, 0.8), wall.yaw))
                leaf, shut = self.sample_model("door"), self.sample_bool(0.4)
                if shut:
                    self.add_box(wall, x, 0, -thickness, (span, high, 0.02), trim)
                    scale = (span / leaf.size[0], high / leaf.size[1], 0.14 / leaf.size[2])
                    self.add_part(leaf, wall.to_world(x, 0, -0.04), scale, self.sample_model_material(leaf), wall.yaw)
                elif span < 1 and self.sample_bool(0.6):
                    hinge = LocalFrame(*wall.to_world(x - span / 2, 0, -thickness)[::2], wall.yaw + u(0.6, 1.6))
                    self.add_box(hinge, span / 2, 0.005, 0, (span, high - 0.02, 0.04), trim)
                if not shut and not through:
                    through = True
                    doors.append((wall, x))
        if self.sample_bool(0.25):
            for z in np.arange(-depth / 2 + 0.6, depth / 2, u(0.8, 2.5)).tolist():
                self.add_box(centre, 0, height - 0.16, z, (width, 0.16, 0.14), trim)
        if theme == "hall" and self.sample_bool(0.6):
            shape, across = self.choice((self.library.cube, self.library.cylinder)), u(0.25, 0.6)
            for z in np.arange(-depth / 2 + 2, depth / 2 - 1, u(2.5, 4)).tolist():
                for x in (-width / 4, width / 4):
                    if self.reserve_space((x, 0, z), (across, height, across)):
                        self.add_part(shape, (x, 0, z), (across, height, across), main)
        if has_view:
            self.add_window_view(hypot(width, depth) / 2 + 8)
        return doors

    def add_window(
        self,
        wall: LocalFrame,
        x: float,
        span: float,
        low: float,
        high: float,
        trim: Material,
        clear: bool,
        drapes: Material | None,
    ) -> None:
        self.reserved.append(compute_bounds(wall.to_world(x, low + 0.1, 0.1), (span + 0.2, high - low, 0.2), wall.yaw))
        self.add_box(wall, x, low - 0.02, -0.04, (span + 0.14, 0.04, 0.2), trim)
        columns, rows = max(1, round(span / self.uniform(0.4, 1))), self.rng.randint(1, 3)
        for i in range(1, columns):
            self.add_box(wall, x + span * (i / columns - 0.5), low, -0.09, (0.045, high - low, 0.04), trim)
        for i in range(1, rows):
            self.add_box(wall, x, low + (high - low) * i / rows, -0.09, (span, 0.03, 0.03), trim)
        if not clear:
            self.add_box(
                wall,
                x,
                low,
                -0.125,
                (span, high - low, 0.01),
                self.sample_material("plaster:white")._replace(glow=self.uniform(1, 4)),
            )
        if self.sample_bool(0.2):
            for y in np.arange(high - 0.05, self.uniform(low, high - 0.4), -0.055).tolist():
                self.add_part(self.library.cube, wall.to_world(x, y, -0.03), (span, 0.003, 0.045), trim, wall.yaw, 0.7)
        if drapes:
            hem, across = self.choice((0.03, max(0.03, low - 0.15))), self.uniform(0.3, 0.6)
            for side in (-1, 1):
                self.add_part(
                    self.library.drape,
                    wall.to_world(x + side * span / 2, hem, 0.1),
                    (across, high + 0.12 - hem, 0.07),
                    drapes,
                    wall.yaw,
                )
            self.add_rod(
                wall.to_world(x - span / 2 - 0.3, high + 0.12, 0.1),
                wall.to_world(x + span / 2 + 0.3, high + 0.12, 0.1),
                0.025,
                trim,
            )

    def add_window_view(self, start: float) -> None:
        self.glow, level = self.uniform(1.2, 3.5), -self.choice((0.15, 0.15, 3.0, 6.0))
        self.ground = lambda x, z: level
        self.add_part(
            self.choice(self.library.terrains)[1],
            (0, level, 0),
            (1, 1e-3, 1),
            self.sample_material("soil:leaf concrete:grey", 0),
        )
        for _ in range(18):
            self.add_tree(*self.sample_position(start + 2, start + 30), self.sample_colour("leaf"), detailed=False)
        self.add_skyline(10, start + 18, start + 70)
        self.glow, self.ground = 0.0, lambda x, z: 0.0

    def sample_lamp_colour(self) -> Vector:
        warmth = self.uniform(-0.1, 0.4)
        return 1.0, 1 - 0.45 * warmth, 1 - warmth

    def set_room_lighting(self, width: float, depth: float, height: float) -> None:
        u = self.uniform
        self.set_outdoor_lighting()
        light, tint, ambient = self.scene.light, self.sample_lamp_colour(), self.sample_log_uniform(0.16, 0.55)
        light.zenith, light.horizon, light.haze = scale_vector(light.zenith, 2.5), scale_vector(light.horizon, 2.5), 0.0
        light.above, light.below = scale_vector(tint, ambient), scale_vector(tint, ambient * u(0.6, 1))
        light.reach, light.radius, light.softness = (
            hypot(width, depth) * u(0.25, 0.5),
            hypot(width, depth) / 2 + 6,
            u(1, 5),
        )
        wall = self.choice(self.sides)
        light.fill_position = wall.to_world(u(-0.3, 0.3) * wall.length, u(1.2, 2), u(0.5, 1.2))
        light.fill = scale_vector(self.sample_lamp_colour(), u(0.25, 1.1))
        if self.sample_bool(0.75):
            light.lamp, light.key = (
                (u(-0.3, 0.3) * width, height - u(0.25, 0.45), u(-0.3, 0.3) * depth),
                scale_vector(tint, u(0.7, 1.8)),
            )
        else:
            light.softness, light.fill = 1.0, scale_vector(light.fill, 1.5)

    def aim_in_room(self, focal: float) -> Camera:
        x0, x1, _, _, z0, z1 = self.limits
        u = self.uniform
        x, z = (max(a + 0.25, min(b - 0.25, u(a, b) * 1.25)) for a, b in ((x0, x1), (z0, z1)))
        y = u(1.1, 1.75) if self.sample_bool(0.75) else u(0.3, 1.9)
        view_targets = [self.choice(self.view_targets or [(0.0, 1.0, 0.0)]) for _ in range(self.choice((1, 2, 4)))]
        tx, ty, tz = max(view_targets, key=lambda p: hypot(p[0] - x, p[2] - z))
        pitch = atan2(min(ty, 1.4) - y, hypot(tx - x, tz - z)) * u(0.3, 1.1) + self.rng.gauss(0, 0.08)
        return Camera((x, y, z), atan2(tx - x, tz - z) + self.rng.gauss(0, 0.2 / focal), pitch)
