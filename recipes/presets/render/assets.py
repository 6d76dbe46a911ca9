"""Build the model pack that the renderer draws from.

    python -m recipes.presets.render.assets PACK.npz [--work DIR]

Two Debian (bookworm) packages are downloaded into DIR and unpacked, not installed:
sweethome3d-furniture (the models) and libmeshoptimizer2d (mesh decimation, needed only here).
Models come out in metres, y up, front towards +z, origin at the centre of their base.
Each model's creator and licence are kept in the pack and written to PACK.licences.tsv.
"""

import argparse
import ctypes
import hashlib
import io
import json
import posixpath
import re
import subprocess
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

PACKAGES = ("sweethome3d-furniture", "libmeshoptimizer2d")
LICENCES = {  # from the Debian package's copyright file
    "BlendSwap-CC-0": "CC0-1.0",
    "BlendSwap-CC-BY": "CC-BY-3.0",
    "KatorLegaz": "CC-BY-3.0-US",
    "Reallusion": "CC-BY-3.0-US",
    "Scopia": "CC-BY-3.0",
}
TEXTURE_SIZE = 256
POSITION_STEPS, NORMAL_STEPS, UV_STEPS = 4095, 31, 512
TOP_CELLS = 24
TRIANGLES = {"person": 12000, "tree": 20000, "car": 12000, "plant": 12000, "small": 3500}
DEFAULT_TRIANGLES = 6000

# The first pattern found in "Category/Name" gives the role; "" leaves the model out.
ROLES = (
    (
        "",
        r"^Doors|plug$|Arrow|Parking|crossing|wimming|Rails|sidewalk|[Cc]himney|Iron railing|Bill |Ring$|Escalator"
        r"|Basketball net|Diving|Entry|faucet|Letters box|Air conditioning - E|Shower door|Window blind|Lying"
        r"|Hanging clothes|hanger$|Suit$|[Cc]ooktop|Induction|Kitchen/(Stove|Hood|Range hood|Towel|Kitchen tools)$"
        r"|Smoke|Tatami|[Ss]hovel|Corner cabinet|corner cabinet|Number lock|Fluorescent strip|Track lights"
        r"|Porch column|/Curtain|Shower (curtain|head)|Ryokan|Double oven|Spray bottle|Island extension"
        r"|Japanese maple|Knife stand",
    ),
    ("animal", r"^Characters/(Bulldog|Cat|Chicken|Dog|Rabbit|Siamese)"),
    ("horse", r"^Characters/Horse"),
    ("sitter", r"^Characters/Sitting"),
    ("person", r"^Characters"),
    ("bike", r"^Vehicles/(Bi|Scooter|Yamaha|Stroller|Tricycle|Skate)"),
    ("truck", r"^Vehicles/(Bus|City|Truck|Van|Fork)"),
    ("car", r"^Vehicles"),
    ("tree", r"^Exterior/(Acacia|Bamboo|.*[Pp]ine|.* tree|Copper|Cypress|Ficus|.*maple|Peach|Poplar)"),
    ("bush", r"^Exterior/(Bush|.*[Hh]edge|Rock)"),
    ("streetlamp", r"lamppost|Park light|Street l"),
    (
        "street",
        r"^Exterior/.*([Bb]ench|bank|hydrant|trashcan|Mailbox|Plant box|Cafe)|/Cone|Barrel|Crate|Pallet"
        r"|Pedestrian railing|/Fence",
    ),
    ("garden", r"^Exterior|Mower|Shipping"),
    ("ceiling", r"Ceiling|Chandelier|Hanging light|Pendant|Fluorescent light"),
    ("rug", r"rug$|carpet|[a-z]mat$"),
    ("upper", r"[Uu]pper .*cabinet|Glass door cabinet"),
    (
        "counter",
        r"^Kitchen/.*([Ll]ower cabinet|Drawers cab|Sink|Large stove|machine$(?<!Coffee machine)|[Ff]ridge"
        r"|Refrig|High cabinet|freezer)",
    ),
    ("bed", r"^Bedroom/(.*[Bb]ed$|Crib|Futon|Air mat|Opened)"),
    ("sofa", r"[Ss]ofa|[Cc]ouch"),
    ("armchair", r"[Aa]rmchair|Puff"),
    ("chair", r"/(Chair|.* chair|.*[Ss]tool|Class seat|Piano bench)"),
    ("lowtable", r"Coffee table|Children table"),
    ("cabinet", r"Bedside|Dresser|TV stand|Filing|/Chest$|Living room/Bench"),
    (
        "bulky",
        r"Football table|Pool table|Table tennis$|Grand piano|Treadmill|Indoor bike|Fitness|Abdominal|Punching"
        r"|ladder|Clothes (horse|rack)|Wheelchair|Flipper|Spiral|/Screen|White board",
    ),
    (
        "storage",
        r"Wardrobe|[Bb]ookcase|[Ss]helves|Cupboard|Contemporary|Television cab|Fireplace|Upright|Workbench"
        r"|Dressing|Changing|Water cooler|(Office|room)/Box|Furnace|Doll house",
    ),
    ("desk", r"/Desk( table)?$|Wooden desk|Technical"),
    ("table", r"/Table( on| with|$)| table$|Kitchen/Island"),
    ("bath", r"^Bathroom/(Bath$|Bidet|.*bath|.*[Vv]anity|Shower (s|c)|Toilets|Urinal|Washbasin|Small lav)"),
    ("plant", r"[Pp]lant$|Bamboo|Bonsai|Cactus|Christmas|Ficus|Flowers|Orchids|Spathi|Tulips|lily|Yucca"),
    ("loose", r"Radiator|[Tt]rash|Dustbin|basket$|[Cc]ardboard|Suitcase|Backpack|Broom|guitar|Recycling|Wood logs"),
)


@dataclass
class Material:
    colour: tuple[float, ...] = (0.8, 0.8, 0.8)
    gloss: float = 0.15
    opacity: float = 1.0
    layer: int = -1


class Textures:
    """The pack's distinct textures, as square WebP images."""

    def __init__(self) -> None:
        self.images: list[bytes] = []
        self.info: list[dict[str, Any]] = []
        self._layers: dict[bytes, int] = {}

    def add(self, data: bytes, name: str) -> int:
        key = hashlib.sha1(data).digest()
        if key not in self._layers:
            image = Image.open(io.BytesIO(data)).convert("RGBA").resize((TEXTURE_SIZE,) * 2, Image.Resampling.LANCZOS)
            encoded = io.BytesIO()
            image.save(encoded, "WEBP", quality=75, method=2)
            self._layers[key] = len(self.images)
            self.images.append(encoded.getvalue())
            self.info.append({"name": name, "cutout": bool(np.asarray(image)[..., 3].min() < 128)})
        return self._layers[key]


class Simplifier:
    """meshoptimizer's edge-collapse decimation, which keeps a subset of the vertices."""

    def __init__(self, library: Path) -> None:
        pointer, size = ctypes.c_void_p, ctypes.c_size_t
        self._call = ctypes.CDLL(str(library)).meshopt_simplify
        self._call.restype = size
        self._call.argtypes = [
            pointer,
            pointer,
            size,
            pointer,
            size,
            size,
            size,
            ctypes.c_float,
            ctypes.c_uint,
            pointer,
        ]

    def __call__(self, points: np.ndarray, faces: np.ndarray, target: int, error: float) -> np.ndarray:
        points, faces = np.ascontiguousarray(points, np.float32), np.ascontiguousarray(faces, np.uint32)
        out, target = np.empty(faces.size, np.uint32), min(target, len(faces))
        count = self._call(
            out.ctypes.data,
            faces.ctypes.data,
            faces.size,
            points.ctypes.data,
            len(points),
            12,
            3 * target,
            error,
            0,
            None,
        )
        return out[:count].reshape(-1, 3).astype(np.int64)


def read_catalogue(archive: zipfile.ZipFile) -> Iterator[dict[str, str]]:
    entries: dict[str, dict[str, str]] = {}
    text = archive.read("PluginFurnitureCatalog.properties").decode("latin1")
    for key, number, value in re.findall(r"^(\w+)#(\d+)=([^\r\n]*)", text, re.M):
        entries.setdefault(number, {})[key] = value.strip()
    yield from entries.values()


def get_role(entry: dict[str, str]) -> str:
    if entry.get("doorOrWindow") == "true":
        return "door" if re.fullmatch(r"Door|Exterior door|Double door", entry["name"]) else ""
    label = f"{entry['category']}/{entry['name']}"
    role = next((role for role, pattern in ROLES if re.search(pattern, label)), None)
    if role is not None:
        return role
    if float(entry.get("elevation", 0)) > 0:
        return "ceiling" if entry["name"] == "Lamp" else "bath" if entry["category"] == "Bathroom" else "wall"
    return "small" if max(float(entry[k]) for k in ("width", "height", "depth")) < 62 or "TV" in label else "loose"


def read_materials(archive: zipfile.ZipFile, path: str, textures: Textures) -> dict[str, Material]:
    materials: dict[str, Material] = {}
    current, names = Material(), set(archive.namelist())
    for line in archive.read(path).decode("latin1").splitlines() if path in names else ():
        key, _, value = line.strip().partition(" ")
        if key == "newmtl":
            current = materials[value.strip()] = Material()
        elif key == "Kd":
            current.colour = tuple(map(float, value.split()[:3]))
        elif key == "Ks":
            current.gloss = min(1.0, 0.1 + float(value.split()[0]))
        elif key == "d":
            current.opacity = float(value.split()[-1])
        elif key == "map_Kd" and (image := posixpath.join(posixpath.dirname(path), value.strip())) in names:
            current.layer = textures.add(archive.read(image), image)
    return materials


def read_obj(text: str, materials: dict[str, Material]) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Material]]:
    """Return each triangle corner's position, texture coordinate and material number, and the materials."""

    def parse_numbers(pattern: str, width: int) -> np.ndarray:
        return np.array(" ".join(re.findall(pattern, text)).split(), np.float64).reshape(-1, width)

    points = parse_numbers(r"\nv +(\S+ +\S+ +\S+)", 3)
    uvs = np.vstack([[0, 0], parse_numbers(r"\nvt +(\S+ +\S+)", 2)])
    used: list[Material] = []
    groups = []
    pieces = ["", *re.split(r"\nusemtl +([^\r\n]*)", text)]
    for name, body in zip(pieces[::2], pieces[1::2], strict=False):
        material = materials.get(name.strip(), Material())
        polygons = [line.split() for line in re.findall(r"\nf +([^\r\n]*)", body)]
        corners = [c for p in polygons for i in range(2, len(p)) for c in (p[0], p[i - 1], p[i])]
        if not corners or material.opacity < 0.03:
            continue
        if material not in used:
            used.append(material)
        group = np.zeros((len(corners), 3), np.int64)
        group[:, 0] = [int(c.partition("/")[0]) - 1 for c in corners]
        if material.layer >= 0:
            group[:, 1] = [int((c + "/").split("/")[1] or 0) for c in corners]
        group[:, 2] = used.index(material)
        groups.append(group)
    table = np.vstack(groups)
    return points[table[:, 0]], uvs[table[:, 1]], table[:, 2], used


def weld_vertices(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct integer rows in order of first use, and each row's number among them."""
    keys = rows.astype(np.int64) @ np.random.default_rng(0).integers(1, 2**62, rows.shape[1])
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return rows[first[order]], np.argsort(order)[inverse]


def compute_corner_normals(points: np.ndarray, faces: np.ndarray, position_indices: np.ndarray) -> np.ndarray:
    """Average the normals of the faces that meet at a place, except across creases."""
    a, b, c = (points[faces[:, i]] for i in range(3))
    weighted = np.repeat(np.cross(b - a, c - a), 3, axis=0)
    unit = weighted / (np.linalg.norm(weighted, axis=1, keepdims=True) + 1e-20)
    place = position_indices[faces.ravel()]
    order, counts = np.argsort(place, kind="stable"), np.bincount(place)
    start, degree = (np.cumsum(counts) - counts)[place], counts[place]
    total = weighted * 1e-3
    for k in range(min(int(degree.max()), 16)):
        corner = np.flatnonzero(degree > k)
        other = order[start[corner] + k]
        cosine = np.einsum("ij,ij->i", unit[corner], unit[other])
        total[corner] += weighted[other] * (np.sign(cosine) * (np.abs(cosine) > 0.72))[:, None]
    return total / (np.linalg.norm(total, axis=1, keepdims=True) + 1e-20)


def find_flat_top(triangles: np.ndarray, size: np.ndarray) -> list[float] | None:
    """Return the largest level rectangle open to the sky, as (y, x0, x1, z0, z1): where things can stand."""
    cells = ((triangles[..., ::2] / size[::2] + 0.5) * TOP_CELLS - 0.5) * 16
    tops = triangles[..., 1].max(1)
    heights = np.zeros((TOP_CELLS, TOP_CELLS), np.float32)
    for i in np.argsort(tops):
        cv2.fillConvexPoly(heights, cells[i].astype(np.int32), float(tops[i]), shift=4)
    level = float(np.median(heights[heights > 0]))
    flat = np.abs(heights - level) < 0.004
    best = (0, 0, 0, 0, 0)
    for z0 in range(TOP_CELLS):
        for z1 in range(z0 + 1, TOP_CELLS + 1):
            edges = np.flatnonzero(np.diff(np.r_[0, flat[z0:z1].all(0), 0]))
            best = max([best, *(((x1 - x0) * (z1 - z0), x0, x1, z0, z1) for x0, x1 in edges.reshape(-1, 2))])
    if best[0] < 0.2 * TOP_CELLS**2 or level < 0.25:
        return None
    return [level, *((np.array(best[1:]) / TOP_CELLS - 0.5) * size[[0, 0, 2, 2]]).tolist()]


def split_byte_planes(values: np.ndarray) -> np.ndarray:
    """Split integers into planes of bytes (zigzag-coded), which deflate far better."""
    values = values.astype(np.int32)
    zigzag = np.ascontiguousarray((values << 1) ^ (values >> 31), "<i4")
    return np.ascontiguousarray(np.moveaxis(zigzag.view(np.uint8).reshape(*values.shape, 4)[..., :3], -1, 0))


def convert_model(
    archive: zipfile.ZipFile, entry: dict[str, str], role: str, textures: Textures, simplify: Simplifier
) -> tuple[dict[str, Any], list[tuple[np.ndarray, np.ndarray]]]:
    """Return a model's description, and its vertices and indices at two levels of detail."""
    path = entry["model"].lstrip("/")
    text = "\n" + archive.read(path).decode("latin1")
    library = re.search(r"\nmtllib +([^\r\n]*)", text)
    mtl = posixpath.normpath(posixpath.join(posixpath.dirname(path), library[1].strip())) if library else ""
    positions, uvs, numbers, materials = read_obj(text, read_materials(archive, mtl, textures))
    if "modelRotation" in entry:
        positions = positions @ np.array(entry["modelRotation"].split(), float).reshape(3, 3).T
    size = np.maximum([float(entry[k]) / 100 for k in ("width", "height", "depth")], 1e-3)
    unit = (positions - positions.min(0)) / np.maximum(np.ptp(positions, axis=0), 1e-9)
    uvs = np.clip(uvs, -4000, 4000)
    rows, index = weld_vertices(
        np.column_stack([unit * POSITION_STEPS, uvs * UV_STEPS, numbers]).round().astype(np.int32)
    )
    points = (rows[:, :3] / POSITION_STEPS - [0.5, 0, 0.5]) * size
    position_indices = weld_vertices(rows[:, :3])[1]
    faces = index.reshape(-1, 3)
    faces = faces[
        np.unique(weld_vertices(np.sort(position_indices[faces], axis=1))[1], return_index=True)[1]
    ]  # two-sided duplicates
    faces = faces[(position_indices[faces] != np.roll(position_indices[faces], 1, axis=1)).all(1)]
    budget = TRIANGLES.get(role, DEFAULT_TRIANGLES)
    leafy = role in ("tree", "bush", "plant")
    fine = simplify(points, simplify(points, faces, 0, 0.0004), budget, 0.001 if leafy else 0.004)
    if len(fine) > (3 * budget if role == "tree" else 4 * budget):
        raise ValueError(f"{len(fine)} triangles")
    coarse = simplify(points, fine, 300, 0.002 if leafy else 0.008)
    levels = []
    for kept in (fine, coarse) if len(coarse) < 0.6 * len(fine) else (fine,):
        normals = (compute_corner_normals(points, kept, position_indices) * NORMAL_STEPS).round().astype(np.int32)
        levels.append(weld_vertices(np.column_stack([rows[kept.ravel()], normals])))
    supports = role in ("table", "desk", "lowtable", "cabinet", "counter", "storage")
    return {
        "id": entry["id"],
        "name": entry["name"],
        "category": entry["category"],
        "role": role,
        "creator": entry.get("creator", ""),
        "size": size.tolist(),
        "elevation": float(entry.get("elevation", 0)) / 100,
        "top": find_flat_top(points[fine], size) if supports else None,
        "materials": [[*m.colour, m.gloss, m.opacity, m.layer] for m in materials],
    }, levels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pack", type=Path)
    parser.add_argument("--work", type=Path, default=Path("debs"))
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    root = args.work / "x"
    for package in PACKAGES:
        if not any(args.work.glob(f"{package}_*.deb")):
            subprocess.run(["apt-get", "download", package], cwd=args.work, check=True)
        subprocess.run(["dpkg", "-x", next(args.work.glob(f"{package}_*.deb")), root], check=True)
    simplify, textures = Simplifier(next(root.rglob("libmeshoptimizer.so*")).resolve()), Textures()
    models: list[dict[str, Any]] = []
    vertices, indices, vertex_count, index_count = [], [], 0, 0
    for path in sorted(root.rglob("*.sh3f")):
        with zipfile.ZipFile(path) as archive:
            for entry in read_catalogue(archive):
                if not (role := get_role(entry)):
                    continue
                try:
                    model, levels = convert_model(archive, entry, role, textures, simplify)
                except (ValueError, IndexError) as error:
                    print(f"dropped {entry['id']}: {error}", flush=True)
                    continue
                model.update(licence=LICENCES[path.stem], levels=[])
                for rows, index in levels:
                    model["levels"].append([vertex_count, len(rows), index_count, len(index)])
                    vertices.append(split_byte_planes(np.diff(rows, axis=0, prepend=0).T))
                    indices.append(split_byte_planes(np.diff(index, prepend=0)))
                    vertex_count, index_count = vertex_count + len(rows), index_count + len(index)
                models.append(model)
        print(f"{path.stem}: {len(models)} models, {index_count // 3} triangles so far", flush=True)
    meta = {"models": models, "textures": textures.info, "steps": [POSITION_STEPS, NORMAL_STEPS, UV_STEPS]}
    np.savez_compressed(
        args.pack,
        meta=np.frombuffer(json.dumps(meta).encode(), np.uint8),
        vertices=np.concatenate(vertices, axis=-1),  # byte planes of deltas of x y z u v material nx ny nz
        indices=np.concatenate(indices, axis=-1),
        images=np.frombuffer(b"".join(textures.images), np.uint8),
        image_ends=np.cumsum([len(image) for image in textures.images]),
    )
    lines = [
        "id\tname\tcreator\tlicence",
        *("\t".join(m[k] for k in ("id", "name", "creator", "licence")) for m in models),
    ]
    args.pack.with_suffix(".licences.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(f"{len(models)} models, {len(textures.images)} textures, {args.pack.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
