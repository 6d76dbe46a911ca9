"""Rasterising a scene with OpenGL, with no display."""

import random
from math import exp, hypot
from pathlib import Path
from typing import Any

import cv2
import moderngl
import numpy as np

from recipes.presets.render.library import AssetLibrary
from recipes.presets.render.scene import Camera, Scene, scale_vector

SIZE = 448
SHADOW_SIZE = 2048


def _read_shader(name: str) -> str:
    return (Path(__file__).parent / "shaders" / name).read_text(encoding="utf-8")


class Renderer:
    """Draws depth with one sample at each pixel's centre, and colour with 4x multisampling."""

    COARSE_BELOW = 55  # pixels across

    def __init__(self, library: AssetLibrary, rng: random.Random) -> None:
        self.library, self.rng = library, rng
        gl: Any = moderngl.create_context(standalone=True, backend="egl", require=330)  # type: ignore[arg-type]
        self.gl = gl
        self.depth_program = gl.program(
            vertex_shader=_read_shader("transform.glsl") + _read_shader("depth.vert"),
            fragment_shader=_read_shader("depth.frag"),
        )
        self.colour_program = gl.program(
            vertex_shader=_read_shader("transform.glsl") + _read_shader("colour.vert"),
            fragment_shader=_read_shader("colour.frag"),
        )
        self.sky, self.occlude, self.tone_map = (
            gl.vertex_array(gl.program(vertex_shader=vertex, fragment_shader=fragment), [])
            for vertex, fragment in (
                (_read_shader("screen.vert"), _read_shader("sky.frag")),
                (_read_shader("screen.vert"), _read_shader("occlusion.frag")),
                (_read_shader("tone_map.vert"), _read_shader("tone_map.frag")),
            )
        )
        self.arrays: dict[int, tuple[moderngl.VertexArray, moderngl.VertexArray]] = {}
        stacks = []
        for images in (library.textures, np.stack(library.surfaces)):
            stack = gl.texture_array((images.shape[2], images.shape[1], len(images)), 4, images)
            stack.build_mipmaps()
            stack.anisotropy = 1.0 if "llvmpipe" in gl.info["GL_RENDERER"] else 4.0  # takes minutes in software
            stacks.append(stack)
        size = (SIZE, SIZE)
        shadows = gl.depth_texture((SHADOW_SIZE, SHADOW_SIZE))
        shadows.compare_func, shadows.filter = "<=", (moderngl.LINEAR, moderngl.LINEAR)
        shadows.repeat_x = shadows.repeat_y = False
        self.colours, depths = gl.texture(size, 4, dtype="f2"), gl.texture(size, 1, dtype="f4")
        depths.filter = (moderngl.NEAREST, moderngl.NEAREST)
        depths.repeat_x = depths.repeat_y = False
        self.shadow_target = gl.framebuffer(depth_attachment=shadows)
        self.depth_target = gl.framebuffer(depths, gl.depth_renderbuffer(size))
        self.colour_target = gl.framebuffer(
            gl.renderbuffer(size, 4, samples=4, dtype="f2"), gl.depth_renderbuffer(size, samples=4)
        )
        self.resolved, self.final = gl.framebuffer(self.colours), gl.framebuffer(gl.renderbuffer(size, 4))
        occlusions = gl.texture(size, 2, dtype="f2")
        self.occlusion_target = gl.framebuffer(occlusions)
        bound = {
            "textures": stacks[0],
            "surfaces": stacks[1],
            "shadows": shadows,
            "colours": self.colours,
            "depths": depths,
            "occlusions": occlusions,
        }
        for index, (name, texture) in enumerate(bound.items()):
            texture.use(index)
            for program in (
                self.depth_program,
                self.colour_program,
                self.sky.program,
                self.occlude.program,
                self.tone_map.program,
            ):
                if program.get(name, None) is not None:
                    program[name] = index
        gl.enable(moderngl.DEPTH_TEST)
        gl.depth_func = "<="

    def _upload_mesh(self, mesh: int) -> tuple[moderngl.VertexArray, moderngl.VertexArray]:
        vertices, indices = (self.gl.buffer(array.tobytes()) for array in self.library.meshes[mesh]())
        self.arrays[mesh] = (
            self.gl.vertex_array(
                self.depth_program, [(vertices, "3f 8x 2f 4x 2f2", "position", "uv", "extra")], indices
            ),
            self.gl.vertex_array(
                self.colour_program,
                [(vertices, "3f 4f2 2f 4f1 2f2", "position", "normal", "uv", "colour", "extra")],
                indices,
            ),
        )
        return self.arrays[mesh]

    def _draw_parts(self, parts: np.ndarray, coarse: np.ndarray, matrix: np.ndarray, colour: bool) -> None:
        program = self.colour_program if colour else self.depth_program
        program["matrix"].write(matrix.T.astype("f4").tobytes())
        write, arrays, blocks = program["part"].write, self.arrays, self.blocks
        used = 16 * program["part"].array_length  # a driver may drop the rows that a program never reads
        for part, mesh in zip(parts.tolist(), self.meshes[parts, coarse[parts].astype(int)].tolist(), strict=False):
            write(blocks[part][:used])
            array = (arrays.get(mesh) or self._upload_mesh(mesh))[colour]
            array.render()

    def load_scene(self, scene: Scene) -> None:
        """Take a scene and draw its shadow map."""
        self.scene, light = scene, scene.light
        table = np.array(scene.parts, np.float32)
        self.meshes, self.radii = table[:, :2].astype(int), table[:, 2] * 0.55
        (sy, sp, sr), (cy, cp, cr) = np.sin(table[:, 10:13].T), np.cos(table[:, 10:13].T)
        blocks = np.zeros((len(table), 7, 4), np.float32)
        blocks[:, :3, :3] = np.array(
            [  # yaw about y, after pitch about x, after roll about z
                [cy * cr + sy * sp * sr, sy * sp * cr - cy * sr, sy * cp],
                [cp * sr, cp * cr, -sp],
                [cy * sp * sr - sy * cr, sy * sr + cy * sp * cr, cy * cp],
            ]
        ).transpose(2, 0, 1)
        blocks[:, :3, 3], blocks[:, 3, :3], blocks[:, 3, 3] = table[:, 4:7], table[:, 7:10], table[:, 21]
        blocks[:, 4], blocks[:, 5], blocks[:, 6, 0] = table[:, 13:17], table[:, 17:21], table[:, 22]
        self.blocks = [block.tobytes() for block in blocks]
        self.centres = table[:, 4:7] + blocks[:, :3, 1] * table[:, 3:4] / 2
        matrix = light.compute_shadow_matrix()
        distance = np.linalg.norm(self.centres - (light.lamp or light.centre), axis=1)
        casts = (distance - self.radii < light.radius) & (self.radii > light.radius / 500)
        if light.lamp:
            casts &= (table[:, 21] == 0) & ((distance > self.radii + 0.2) | (self.radii > 1.2))
        self.shadow_target.use()
        self.shadow_target.clear(depth=1.0)
        self._draw_parts(np.flatnonzero(casts), (self.radii < 2) | (distance > 20), matrix, False)
        program, texel = self.colour_program, (0.004 if light.lamp else 2 * light.radius / SHADOW_SIZE)
        program["shadow_matrix"].write(matrix.T.astype("f4").tobytes())
        program["key_place"] = (*light.lamp, 1) if light.lamp else (*light.sun, 0)
        program["fill_place"] = light.fill_position
        for name in ("key", "fill", "above", "below", "horizon"):
            program[name] = getattr(light, name)
        program["settings"] = (
            light.reach**-2,
            light.haze,
            light.softness / SHADOW_SIZE,
            texel * (0.8 + light.softness),
        )
        for name in ("zenith", "horizon", "sun"):
            self.sky.program[name] = getattr(light, name)
        self.sky.program["clouds"] = (
            light.clouds,
            self.rng.uniform(0.04, 0.14),
            self.rng.random(),
            self.rng.random(),
        )

    def render_depth(self, camera: Camera) -> np.ndarray:
        """Return float32 depth, 0 for sky, and make `camera` the one that `render_colour` uses."""
        x, y, z = camera.compute_axes() @ (self.centres - camera.position).T
        tx, ty = camera.tangents
        pixels = 2 * self.radii * camera.focal * SIZE / np.maximum(z, 0.01)
        is_visible = (
            (np.abs(x) - z * tx < self.radii * hypot(1, tx))
            & (np.abs(y) - z * ty < self.radii * hypot(1, ty))
            & (pixels > 1.5)
        )
        parts = np.flatnonzero(is_visible)
        parts = parts[np.argsort(z[parts] + self.radii[parts])]
        coarse = pixels < self.COARSE_BELOW * np.where(self.radii > 2, 2.2, 1)
        self.camera, self.view = camera, (parts, coarse, camera.compute_matrix(self.scene.near, 600))
        self.depth_target.use()
        self.depth_target.clear(depth=1.0)
        self._draw_parts(*self.view, False)
        return np.frombuffer(self.depth_target.read(components=1, dtype="f4"), np.float32).reshape(SIZE, SIZE)[::-1]

    def render_colour(self) -> np.ndarray:
        camera, rng = self.camera, self.rng
        self.colour_target.use()
        self.colour_target.clear(depth=1.0)
        self.colour_program["eye"] = camera.position
        self._draw_parts(*self.view, True)
        self.sky.program["rays"].write(
            (camera.compute_axes() * np.array([*camera.tangents, 1])[:, None]).astype("f4").tobytes()
        )
        self.sky.render(vertices=3)
        self.gl.copy_framebuffer(self.resolved, self.colour_target)
        self.colours.build_mipmaps()
        self.occlude.program["tangents"] = camera.tangents
        self.occlude.program["extent"] = rng.uniform(0.25, 0.55)
        self.occlusion_target.use()
        self.occlude.render(vertices=3)
        exposure, warmth, program = exp(rng.gauss(0, 0.24)), rng.gauss(0, 0.07), self.tone_map.program
        program["gain"] = scale_vector((exp(warmth), exp(rng.gauss(0, 0.02)), exp(-warmth)), exposure)
        program["settings"] = (rng.uniform(0, 0.2), rng.uniform(0.1, 0.7), rng.uniform(0.8, 1.2))
        self.final.use()
        self.tone_map.render(vertices=3)
        rgba = np.frombuffer(self.final.read(components=4), np.uint8).reshape(SIZE, SIZE, 4)
        return cv2.flip(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), 0)
