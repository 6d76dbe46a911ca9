"""A room's furniture."""

import random
import re
from math import pi

import numpy as np

from recipes.presets.render.builder import SceneBuilder
from recipes.presets.render.scene import CLOSE_UP, LocalFrame, Material

THEMES = {  # roles that stand along the walls, and groups that stand mid-room
    "living": ("sofa sofa armchair storage storage cabinet plant loose shelf tv", "lounge lounge dining armchair"),
    "bedroom": ("bed storage cabinet cabinet desk chair loose shelf armchair", "loose armchair"),
    "kitchen": ("kitchen kitchen shelf loose plant", "dining"),
    "office": ("desk desk shelf shelf storage cabinet plant loose", "desk desk dining bulky"),
    "bath": ("bath bath bath bath bath cabinet loose", ""),
    "hall": ("shelf storage plant sofa chair loose bulky stairs", "dining dining dining bulky lounge aisle person"),
    "corridor": ("plant chair loose cabinet shelf", "person"),
}


class FurnitureBuilder(SceneBuilder):
    def add_furniture(self, theme: str) -> None:
        u, (x0, x1, _, height, z0, z1) = self.uniform, self.limits
        along, middle = (names.split() for names in THEMES[theme])
        width, depth, density = x1 - x0, z1 - z0, u(0.7, 2.2)
        for _ in range(3):
            if self.add_against_wall(self.choice(self.sides), along[0]):
                break
        if (
            theme in ("hall", "office") and width > 5 and self.sample_bool(0.5)
        ):  # rows, as in a classroom, canteen or shop
            group, seed, step = self.choice(("dining", "desk", "aisle", "seats")), self.rng.random(), u(2.6, 3.4)
            for x in np.arange(x0 + 1.6, x1 - 1.2, step).tolist():
                for z in np.arange(z0 + 1.8, z1 - 1.2, 1.2 if group == "seats" else step).tolist():
                    self.add_furniture_group(group, LocalFrame(x, z, 0), random.Random(seed))
        for _ in range(min(9, int(1 + density * width * depth / 9)) if middle else 0):
            yaw = self.rng.randrange(4) * pi / 2 + (u(-0.6, 0.6) if self.sample_bool(0.2) else 0)
            self.add_furniture_group(self.choice(middle), LocalFrame(u(x0, x1) * 0.6, u(z0, z1) * 0.7, yaw), self.rng)
        for _ in range(int(density * (width + depth) * (0.5 if theme == "corridor" else 2))):
            self.add_against_wall(
                self.rng.choices(self.sides, [wall.length for wall in self.sides])[0], self.choice(along)
            )
        for _ in range(int(u(0.3, 1.1) * (width + depth))):
            wall = self.choice(self.sides)
            if self.sample_bool(0.6):
                self.add_picture(wall)
            else:
                self.add_against_wall(wall, self.choice(("wall", "wall", "ledge")))
        for _ in range(self.choice((0, 0, 0, 1, 2, 3)) * (3 if theme == "hall" else 1)):
            self.add_ground_model("person person person person person sitter animal", u(x0, x1), u(z0, z1))
        for _ in range(self.rng.randint(0, 4)):
            self.add_ground_model("loose loose small small plant chair", u(x0, x1), u(z0, z1))
        if theme not in ("bath", "kitchen") and self.sample_bool(0.5) and self.scene.kind != CLOSE_UP:
            size = (u(0.35, 0.65) * width, 0.008, u(0.3, 0.65) * depth)
            at, rug = (u(-0.15, 0.15) * width, 0, u(-0.15, 0.15) * depth), self.sample_model("rug")
            if self.sample_bool(0.3) and max(rug.size) < 0.7 * min(width, depth):
                self.add_model(rug, at, 0, check=False)
            else:
                self.add_part(self.library.cube, at, size, self.sample_soft_material())
        fixture, panels = (
            self.sample_model("ceiling"),
            self.sample_bool(0.6 if theme in ("hall", "office", "corridor") else 0.1),
        )
        across, down = max(1, int(width / 3)), max(1, int(depth / 3))
        for i in range(across * down):
            x, z = x0 + width * (i % across + 0.5) / across, z0 + depth * (i // across + 0.5) / down
            if panels:
                self.add_part(self.library.cube, (x, height - 0.04, z), (0.3, 0.04, 1.1), Material(layer=1, glow=4))
            elif height - fixture.size[1] > 1.75:
                self.add_model(fixture, (x, height - fixture.size[1] - 1e-3, z), 0, Material(glow=0.3))

    def add_against_wall(self, wall: LocalFrame, role: str) -> bool:
        """Try to put something against a wall."""
        u = self.uniform
        x = u(-0.5, 0.5) * (wall.length - 0.6)
        if role == "shelf":
            return self.add_shelves(LocalFrame(*wall.to_world(x, 0, 0.19)[::2], wall.yaw), self.rng)
        if role == "kitchen":
            return self.add_kitchen(wall)
        if role == "stairs":
            return self.add_stairs(wall, x)
        if role == "ledge":
            at, size = wall.to_world(x, u(1.1, 1.7), 0.12), (u(0.5, 1.4), 0.4, 0.24)
            if free := self.reserve_space(at, size, wall.yaw):
                self.add_part(self.library.cube, at, (size[0], 0.025, 0.24), self.sample_hard_material(), wall.yaw)
                self.add_clutter(LocalFrame(at[0], at[2], wall.yaw), at[1] + 0.025, size[0], 0.24, 9, 0.37)
            return free
        if role == "tv":
            width, low = u(0.8, 1.45), u(0.4, 0.6)
            if free := self.reserve_space(
                wall.to_world(x, 0, 0.24), (width + 0.2, low + width * 0.6 + 0.1, 0.44), wall.yaw
            ):
                black = self.sample_material("plaster:dark", 1)
                self.add_box(wall, x, 0, 0.24, (width + 0.2, low, 0.44), self.sample_hard_material())
                self.add_box(wall, x, low, 0.22, (0.25, 0.1, 0.035), black)
                self.add_box(wall, x, low + 0.07, 0.23, (width, width * 0.58, 0.04), black)
                self.add_box(
                    wall,
                    x,
                    low + 0.085,
                    0.25,
                    (width - 0.03, width * 0.58 - 0.03, 0.004),
                    self.sample_image_material(0.7),
                )
            return free
        model = self.sample_model(role)
        w, h, d = model.size
        x = max(-1, min(1, u(-1.3, 1.3))) * (wall.length - w - 0.04) / 2
        y = model.elevation if role in ("wall", "bath") or "Radiator" in model.name else 0
        if (role == "plant" and h < 0.55) or not self.add_model(model, wall.to_world(x, y, d / 2 + 0.013), wall.yaw):
            return False
        if role == "desk":
            self.add_model(self.sample_model("chair"), wall.to_world(x, 0, d + 0.45), wall.yaw + pi + u(-0.4, 0.4))
        elif role == "bed":
            stand = self.sample_model("cabinet")
            for side in (-1, 1):
                self.add_model(
                    stand,
                    wall.to_world(x + side * (w + stand.size[0] + 0.1) / 2, 0, stand.size[2] / 2 + 0.02),
                    wall.yaw,
                )
        return True

    def add_picture(self, wall: LocalFrame) -> None:
        width = self.sample_log_uniform(0.3, 1.6)
        height = min(1.3, width * self.choice((0.67, 0.75, 0.75, 1.0, 1.33)))
        x, y = self.uniform(-0.45, 0.45) * wall.length, self.uniform(1.45, 1.75) - height / 2
        if self.reserve_space(wall.to_world(x, y, 0.03), (width, height, 0.05), wall.yaw):
            border, thickness = self.choice(((0, 0.002), (0.02, 0.02), (0.045, 0.03)))
            self.add_box(wall, x, y, thickness / 2, (width, height, thickness), self.sample_hard_material())
            self.add_box(
                wall,
                x,
                y + border,
                thickness,
                (width - 2 * border, height - 2 * border, 0.002),
                self.sample_image_material(),
            )
            self.view_targets.append(wall.to_world(x, y, 0))

    def add_shelves(self, frame: LocalFrame, style: random.Random, width: float = 0.0) -> bool:
        u = self.uniform
        width, rows, gap = width or style.uniform(0.6, 1.6), style.randint(3, 6), style.uniform(0.3, 0.38)
        if not self.reserve_space(frame.to_world(0, 0, 0), (width, rows * gap + 0.08, 0.34), frame.yaw):
            return False
        wood, covers = (
            self.sample_hard_material(),
            [self.sample_material("plaster:any plaster:any crop", 0.4, 0.5) for _ in range(6)],
        )
        self.view_targets.append(frame.to_world(0, 1, 0))
        if style.random() < 0.7:
            self.add_box(frame, 0, 0, -0.16, (width - 0.01, rows * gap + 0.06, 0.01), wood)
        for side in (-1, 1):
            self.add_box(frame, side * (width / 2 - 0.01), 0, 0, (0.022, rows * gap + 0.08, 0.34), wood)
        for row in range(rows + 1):
            y = 0.05 + row * gap
            self.add_box(frame, 0, y, 0, (width - 0.02, 0.022, 0.335), wood)
            if row == rows:
                break
            x, stop = (
                0.03 - width / 2,
                (u(-0.3, 0.5) * width - 0.08 if self.sample_bool(0.6) and len(self.scene.parts) < 700 else -width),
            )
            while x < stop:
                thick = u(0.025, 0.065)
                self.add_box(
                    frame,
                    x + thick / 2,
                    y + 0.022,
                    u(0.02, 0.05),
                    (thick - 0.002, u(0.17, 0.27), 0.19),
                    self.choice(covers),
                )
                x += thick
            rest = width / 2 - 0.03 - x
            self.add_clutter(
                LocalFrame(*frame.to_world(x + rest / 2, 0, 0)[::2], frame.yaw),
                y + 0.022,
                rest,
                0.3,
                int(rest * 6),
                gap - 0.03,
            )
        return True

    def add_kitchen(self, wall: LocalFrame) -> bool:
        x, material, upper = (
            -wall.length / 2 + 0.02,
            self.sample_hard_material() if self.sample_bool(0.6) else Material(),
            self.sample_model("upper"),
        )
        while x < wall.length / 2 - 0.5:
            model = self.sample_model("counter")
            w, _, d = model.size
            if self.add_model(
                model,
                wall.to_world(x + w / 2, 0, d / 2 + 0.013),
                wall.yaw,
                material if "abinet" in model.name else Material(),
            ):
                self.add_model(upper, wall.to_world(x + w / 2, 1.5, upper.size[2] / 2 + 0.005), wall.yaw, material)
            x += w
        return True

    def add_stairs(self, wall: LocalFrame, x: float) -> bool:
        steps = int(self.limits[3] / 0.18)
        run, material, rail = steps * 0.28, self.sample_hard_material(), self.sample_material("plaster:dark grain:wood")
        if not self.reserve_space(wall.to_world(x, 0, 0.56), (run, steps * 0.18, 1.1), wall.yaw):
            return False
        for i in range(steps):
            s = x - run / 2 + (i + 0.5) * 0.28
            self.add_box(wall, s, 0, 0.56, (0.28, (i + 1) * 0.18, 1.1), material)
            self.add_box(wall, s, (i + 1) * 0.18, 1.07, (0.025, 0.9, 0.025), rail)
        self.add_rod(
            wall.to_world(x - run / 2, 0.99, 1.07), wall.to_world(x + run / 2, steps * 0.18 + 0.99, 1.07), 0.05, rail
        )
        return True

    def add_furniture_group(self, name: str, frame: LocalFrame, style: random.Random) -> None:
        """Put free-standing furniture at `frame`; equal `style` generators choose equal models."""
        u, roles = self.uniform, self.library.roles
        chair = style.choice([m for m in roles["chair"] if not re.search("[Ss]tool|Bar|Baby", m.name)])
        seat = self.sample_model_material(chair) if style is self.rng else Material()
        if name in ("dining", "desk"):
            table = style.choice(roles["table" if name == "dining" else "desk"])
            (w, _, d), first = table.size, len(self.obstacles)
            if not self.add_model(table, frame.to_world(0, 0, 0), frame.yaw, None if style is self.rng else Material()):
                return
            own = self.obstacles[first:]
            del self.obstacles[first:]  # so that the chairs may tuck under the table
            count = max(1, int(w / 0.68)) if name == "dining" else 1
            for side in (1, -1) if name == "dining" else (1,):
                for i in range(count):
                    at = frame.to_world(w * ((i + 0.5) / count - 0.5), 0, side * (d / 2 + chair.size[2] * u(0.15, 0.6)))
                    self.add_model(chair, at, frame.yaw + (pi if side > 0 else 0) + u(-0.2, 0.2), seat)
            self.obstacles += own
        elif name == "lounge":
            table, sofa = self.sample_model("lowtable"), self.sample_model("sofa")
            self.add_model(table, frame.to_world(0, 0, 0), frame.yaw)
            self.add_model(sofa, frame.to_world(0, 0, -(table.size[2] + sofa.size[2]) / 2 - 0.4), frame.yaw)
            self.add_model(
                self.sample_model("armchair"),
                frame.to_world(table.size[0] / 2 + 0.9, 0, 0),
                frame.yaw - pi / 2 + u(-0.3, 0.3),
            )
        elif name == "seats":
            for offset in (-1.5, -0.5, 0.5, 1.5):
                self.add_model(chair, frame.to_world(offset * (chair.size[0] + 0.04), 0, 0), frame.yaw, seat)
        elif name == "aisle":
            self.add_shelves(frame, style, 2.0)
        else:
            self.add_ground_model(name, frame.x, frame.z)
