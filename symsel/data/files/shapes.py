"""Meshes and bare lists of points."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import describe
from symsel.core.numerals import to_number
from symsel.core.structures import Structures

Points = NDArray[np.float64]

MESH_SUFFIXES = (".off", ".ply", ".obj", ".stl")
OFF_HEADER = re.compile(rb"C?OFF\s*(\d+)\s+(\d+)")
PLY_ELEMENT = re.compile(rb"^element \S+ (\d+)", re.MULTILINE)
STARTS_WITH_A_NUMBER = re.compile(r"\s*[-+]?\.?\d")
MOST_HEADER_LINES = 20


def sample_mesh(content: bytes, kind: str, count: int, *, seed: int = 0) -> Points:
    """Points drawn by area; or the vertices, if there are no faces."""
    import trimesh

    content = content.removeprefix(b"\xef\xbb\xbf")
    _check_whole(content)
    try:
        scene = trimesh.load_scene(io.BytesIO(content), kind, process=False, skip_materials=True)
        parts = list(scene.geometry.values())
        meshes = [(part.vertices, part.faces) for part in parts if len(getattr(part, "faces", ()))]
        if not meshes:
            return np.concatenate([np.empty((0, 3)), *(part.vertices for part in parts)])
        mesh = trimesh.Trimesh(
            *trimesh.util.append_faces(*zip(*meshes, strict=True)), process=False
        )
        with np.errstate(all="ignore"):
            area = mesh.area
    except Exception as error:  # trimesh's readers fail in all manner of ways.
        raise ValueError(f"it is no whole {kind.upper()} file ({describe(error)})") from error
    if not 0 < area < np.inf:
        raise ValueError("it has no surface, or no finite one")
    points, *_ = trimesh.sample.sample_surface(mesh, count, seed=seed)
    return np.asarray(points)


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


def read_points(lines: Iterator[str]) -> Points:
    """The first three columns, below any header or count of points."""
    rows, heading = [], 0
    for number, line in enumerate(lines, start=1):
        text = line.partition("#")[0]
        if ";" in text or ("," in text and ", " not in text and len(text.split()) >= 3):
            text = text.replace(",", ".").replace(";", " ")  # Those commas are decimal marks.
        words = text.replace(",", " ").split()
        if len(words) >= 3 and STARTS_WITH_A_NUMBER.match(text):
            rows.append([to_number(word) for word in words[:3]])
        elif words and (rows or (heading := heading + 1) > MOST_HEADER_LINES):
            raise ValueError(
                f"line {number} should be a point's x, y and z, not '{text.strip()[:40]}'"
            )
    return np.array(rows).reshape(-1, 3)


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
