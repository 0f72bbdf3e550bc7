"""Meshes, the columns that come with points, and bringing clouds to one size."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import describe
from symsel.core.numerals import to_array
from symsel.core.structures import Structures
from symsel.data.files.record import Record

Points = NDArray[np.float64]

MESH_SUFFIXES = (".off", ".ply", ".obj", ".stl")
OFF_HEADER = re.compile(rb"C?OFF\s*(\d+)\s+(\d+)")
PLY_ELEMENT = re.compile(rb"^element \S+ (\d+)", re.MULTILINE)
VECTOR_NAMES = {"n": "normals", "normal": "normals", "v": "velocities", "f": "forces"}


def sample_mesh(content: bytes, kind: str, count: int, *, seed: int = 0) -> Points:
    return read_mesh(content, kind, count, seed=seed).positions


def read_mesh(content: bytes, kind: str, count: int, *, seed: int = 0) -> Record:
    """Points drawn by area, with their faces' normals; or the vertices, if there are no faces."""
    import trimesh

    content = content.removeprefix(b"\xef\xbb\xbf")
    _check_whole(content)
    try:
        scene = trimesh.load_scene(io.BytesIO(content), kind, process=False, skip_materials=True)
        parts = list(scene.geometry.values())
        meshes = [(part.vertices, part.faces) for part in parts if len(getattr(part, "faces", ()))]
        if not meshes:
            vertices = np.concatenate([np.empty((0, 3)), *(part.vertices for part in parts)])
            return Record(vertices, point_keys=_vertex_properties(parts))
        mesh = trimesh.Trimesh(
            *trimesh.util.append_faces(*zip(*meshes, strict=True)), process=False
        )
        with np.errstate(all="ignore"):
            area = mesh.area
    except Exception as error:  # trimesh's readers fail in all manner of ways.
        raise ValueError(f"it is no valid {kind.upper()} file ({describe(error)})") from error
    if not 0 < area < np.inf:
        raise ValueError("it has no surface, or no finite one")
    points, faces, *_ = trimesh.sample.sample_surface(mesh, count, seed=seed)
    keys = {
        "normals": trimesh.util.unitize(trimesh.triangles.cross(mesh.vertices[mesh.faces[faces]]))
    }
    if properties := _vertex_properties(parts):
        # A label cannot be interpolated, so each point takes after its face's nearest corner.
        corners = mesh.faces[faces]
        nearest = np.linalg.norm(mesh.vertices[corners] - points[:, None], axis=2).argmin(axis=1)
        keys |= {
            name: each[corners[np.arange(count), nearest]] for name, each in properties.items()
        }
    return Record(np.asarray(points), point_keys=keys)


def _vertex_properties(parts: list[Any]) -> dict[str, NDArray[Any]]:
    """What a PLY file says of its vertices, besides where they are."""
    vertex = parts[0].metadata.get("_ply_raw", {}).get("vertex") if len(parts) == 1 else None
    if not vertex or vertex["length"] != len(parts[0].vertices):
        return {}
    names = [name for name in vertex["properties"] if name not in ("x", "y", "z")]
    columns = {name: np.asarray(vertex["data"][name]) for name in names}
    plain = {n: c.ravel() for n, c in columns.items() if c.dtype.kind in "iuf" and c.size == len(c)}
    return grouped_columns(plain)


def _check_whole(content: bytes) -> None:
    """trimesh takes a text file whose faces are cut short for a smaller mesh."""
    if header := OFF_HEADER.match(content):
        promised, start = int(header[1]) + int(header[2]), header.end()
    elif content.startswith(b"ply") and b"format ascii" in content[:200]:
        start = content.find(b"end_header")
        promised = sum(map(int, PLY_ELEMENT.findall(content[:start])))
    else:
        return
    if content.rstrip().count(b"\n", start) < promised:
        raise ValueError(f"it ends before its {promised:,} vertices and faces do")


def grouped_columns(columns: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Text becomes numbers where it can, and columns such as vx, vy and vz become one key."""
    values = dict(columns)
    for name, column in columns.items():
        if column.dtype.kind == "U":
            with suppress(ValueError):
                values[name] = to_array([word or "nan" for word in column.tolist()])
    for name in columns:
        parts = [name[:-1] + axis for axis in ("xyz" if name.endswith("x") else "XYZ")]
        if name.endswith("[1]"):
            parts = [each for each in columns if each.startswith(name[:-2])]
        stem = name[:-3] if name.endswith("[1]") else name[:-1].rstrip("_. ")
        stem = VECTOR_NAMES.get(stem.lower(), stem)
        if name == parts[0] and stem and stem not in values and set(parts) <= values.keys():
            values[stem] = np.column_stack([values.pop(part) for part in parts])
    return values


def further_columns(values: Points) -> dict[str, Points]:
    """Name what follows x, y and z in a table with no header. Only normals can be recognised."""
    named, first = {}, 4
    if values.shape[1] >= 3 and np.allclose(np.linalg.norm(values[:, :3], axis=1), 1, atol=0.01):
        named["normals"], values, first = values[:, :3], values[:, 3:], 7
    return named | {f"column{at}": column for at, column in enumerate(values.T, start=first)}


def chosen_points(points: Points, count: int) -> NDArray[np.int64]:
    """The places of `count` points, chosen alike in any pose and order; too few are repeated."""
    if len(points) in (0, count):
        return np.arange(len(points))
    outwards = np.square(points - points.mean(axis=0)).sum(axis=1).argsort(kind="stable")
    return outwards[np.resize(np.random.RandomState(0).permutation(len(points)), count)]


def points_of_one_size(clouds: Structures, count: int) -> NDArray[np.int64]:
    """The places among all the points of those that `of_one_size` keeps, in its order."""
    each = zip(clouds.starts, np.split(clouds.positions, clouds.starts[1:]), strict=True)
    return np.concatenate([start + chosen_points(points, count) for start, points in each])


def of_one_size(clouds: Structures, count: int) -> Structures:
    if (clouds.sizes == count).all():
        return clouds
    rows = np.arange(len(clouds))
    return clouds.regrouped(rows, points_of_one_size(clouds, count), np.full(len(clouds), count))


def of_unit_radius(clouds: Structures) -> Structures:
    radii = np.repeat(clouds.radii(), clouds.sizes)
    return replace(clouds, positions=clouds.centred().positions / radii[:, None])
