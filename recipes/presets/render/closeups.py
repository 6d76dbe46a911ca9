"""Close-ups of objects and people, in a room or a park."""

from functools import partial
from math import cos, pi, radians, sin

from recipes.presets.render.rooms import RoomBuilder
from recipes.presets.render.scene import Bounds, Camera, LocalFrame, compute_bounds


class CloseUpBuilder(RoomBuilder):
    def set_orbit_camera(
        self, targets: list[Bounds], distances: tuple[float, float], pitches: tuple[float, float], front: float | None
    ) -> None:
        """Aim cameras at one of `targets`, from a distance that suits its size and the lens."""

        def aim(focal: float) -> Camera:
            x0, x1, y0, y1, z0, z1 = self.choice(targets)
            size = max(x1 - x0, y1 - y0, z1 - z0)
            distance = (
                focal * size * (self.sample_log_uniform(0.35, 1.3) if size > 1 else self.sample_log_uniform(1.1, 3.5))
            )
            distance = max(distances[0] * self.uniform(1, 1.5), min(distances[1] * self.uniform(0.8, 1), distance))
            y = max((y0 + y1) / 2, y1 - 0.35 * distance / focal)
            yaw, pitch = (
                self.sample_angle() if front is None else front + pi + self.rng.gauss(0, 0.8),
                -radians(self.uniform(*pitches)),
            )
            level = distance * cos(pitch)
            position = ((x0 + x1) / 2 - level * sin(yaw), y - distance * sin(pitch), (z0 + z1) / 2 - level * cos(yaw))
            return Camera(position, yaw + self.rng.gauss(0, 0.1 / focal), pitch + self.rng.gauss(0, 0.05 / focal))

        self.aim = aim

    def add_close_up(self) -> None:
        u, origin, indoors = self.uniform, LocalFrame(0, 0, self.sample_angle()), self.sample_bool(0.65)
        targets: list[Bounds] = []

        def add_still_life() -> None:
            width, depth, y = (
                u(0.7, 1.5),
                u(0.55, 0.95),
                self.choice((0.0, 0.45, 0.74, 0.74, 0.9) if indoors else (0.45, 0.74)),
            )
            if y:
                top = self.choice(
                    (
                        self.sample_hard_material,
                        self.sample_hard_material,
                        self.sample_soft_material,
                        partial(self.sample_material, "marble:pale realstone planks:wood", 0.8, 0.6),
                    )
                )()
                self.add_box(origin, 0, y - 0.035, 0, (width, 0.035, depth), top)
                legs = self.sample_hard_material()
                for i in range(4):
                    self.add_box(
                        origin,
                        (i % 2 - 0.5) * (width - 0.1),
                        -0.1,
                        (i // 2 - 0.5) * (depth - 0.1),
                        (0.05, y + 0.07, 0.05),
                        legs,
                    )
            while not targets:
                targets.extend(self.add_clutter(origin, y, width, depth, self.choice((5, 14, 30, 60)), 0.45))
            self.reserved.append(compute_bounds((0, -1, 0), (width, 2.5, depth), origin.yaw, 0.1))
            self.set_orbit_camera([*targets, *(b for b in targets if b[3] - b[2] > 0.06)], (0.2, 1.2), (4, 60), None)

        def add_portrait() -> None:
            model = self.sample_model(
                "person person person person animal animal plant" + ("" if indoors else " horse bike animal")
            )
            self.add_model(model, (0, 0, 0), origin.yaw, check=False)
            targets.append(compute_bounds((0, 0, 0), model.size, origin.yaw))
            self.obstacles.append(compute_bounds((0, 0, 0), model.size, origin.yaw, -0.05))
            if model.role == "person" and self.sample_bool(0.4):
                self.add_ground_model(
                    "person",
                    *origin.to_world(self.choice((-1, 1)) * u(0.9, 1.2), 0, u(-1, 0.2))[::2],
                    origin.yaw + u(-0.6, 0.6),
                )
            self.reserved.append(compute_bounds(origin.to_world(0, -1, 0.6), (1.2, 3, 1.2), 0))
            self.set_orbit_camera(targets, (0.5, 2.5), (-6, 14) if model.size[1] > 1.2 else (0, 40), origin.yaw)

        subject = add_still_life if self.sample_bool(0.7 if indoors else 0.25) else add_portrait
        if indoors:
            self.add_room(self.choice(("living", "kitchen", "office", "bedroom")), subject)
        else:
            self.set_outdoor_lighting()
            self.add_park(subject)
            self.scene.light.radius = 14.0
        self.scene.near = 0.03
