"""Structures inside other files: in the JSON of pymatgen or JARVIS, or as CIF text in a table."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from symsel.core.errors import describe, find_name
from symsel.data.files.other_atoms import FULL, PARTLY_OCCUPIED, frames_of, plain_array
from symsel.data.files.record import Record, periodic_part
from symsel.data.files.tables import CsvTable

CIF_MARK = "_cell_length_a"


def read_json(text: str, *, by_line: bool) -> Iterator[Record]:
    """What lies beside a structure gives its keys."""
    try:
        parts = filter(str.strip, text.splitlines()) if by_line else [text]
        for part in parts:
            yield from _search(json.loads(part), "")
    except json.JSONDecodeError as error:
        raise ValueError(f"it is no valid JSON ({error})") from error
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"it is no structure as pymatgen writes one ({describe(error)})"
        ) from error


def _is_structure(node: Any) -> bool:
    if isinstance(node, str):
        return CIF_MARK in node
    return isinstance(node, dict) and (isinstance(node.get("sites"), list) or "lattice_mat" in node)


def _search(node: Any, name: str) -> Iterator[Record]:
    if _is_structure(node):
        record = _structure(node)
        record.name = name
        yield record
    elif isinstance(node, list):
        for item in node:
            yield from _search(item, "")
    elif isinstance(node, dict):
        yield from _search_mapping(node, name)


def _search_mapping(node: dict[str, Any], name: str) -> Iterator[Record]:
    held = [key for key, value in node.items() if _is_structure(value)]
    columns = [key for key, value in node.items() if _is_column(value)]
    if {"columns", "data"} <= node.keys():  # A table of pandas, as Matbench has it.
        for row in node["data"]:
            yield from _search(dict(zip(node["columns"], row, strict=True)), "")
    elif len(held) == 1:
        record = _structure(node[held[0]])
        record.name = name
        _add_keys(record, {key: value for key, value in node.items() if key not in held})
        yield record
    elif held and len(held) < len(node):
        raise ValueError(f"it has several structures, '{held[0]}' and '{held[1]}'; keep one")
    elif len(columns) == 1 and len(node) > 1:  # A table of pandas, column by column.
        table = {k: dict(enumerate(v)) if isinstance(v, list) else v for k, v in node.items()}
        rows = table[columns[0]].keys()
        table = {k: v for k, v in table.items() if isinstance(v, dict) and v.keys() == rows}
        for row in rows:
            yield from _search({key: column[row] for key, column in table.items()}, "")
    else:
        for key, value in node.items():
            yield from _search(value, key)


def _is_column(node: Any) -> bool:
    values = list(node.values()) if isinstance(node, dict) else node
    return isinstance(values, list) and len(values) > 1 and all(map(_is_structure, values))


def _add_keys(record: Record, values: dict[str, Any], prefix: str = "") -> None:
    """A nested value keeps its own name, unless that is taken."""
    for key, value in sorted(values.items(), key=lambda item: isinstance(item[1], dict)):
        if isinstance(value, dict):
            _add_keys(record, value, f"{prefix}{key}.")
        elif not key.startswith("@") and (array := plain_array(value)) is not None:
            name = prefix + key if key in record.keys or key in record.point_keys else key
            if "force" in key.lower() and array.shape == record.positions.shape:
                record.point_keys[name] = array
            else:
                record.keys[name] = array.item() if array.size == 1 else array


def _structure(node: Any) -> Record:
    if isinstance(node, str):
        return _crystal(node)
    if "lattice_mat" in node:
        cell, points = np.array(node["lattice_mat"], float), np.array(node["coords"], float)
        positions = points if node.get("cartesian") else points @ cell
        return Record(positions, list(node["elements"]), cell=periodic_part(cell, True))
    sites, lattice = node["sites"], node.get("lattice") or {}
    if any(len(s["species"]) != 1 or s["species"][0].get("occu", 1) < FULL for s in sites):
        raise ValueError(PARTLY_OCCUPIED)
    cell = np.array(lattice.get("matrix", np.zeros((3, 3))), float)
    record = Record(
        np.array([s["xyz"] if "xyz" in s else s["abc"] @ cell for s in sites], float),
        [site["species"][0]["element"] for site in sites],
        cell=periodic_part(cell, lattice.get("pbc", True)),
    )
    record.positions = record.positions.reshape(len(sites), 3)
    for key in (sites[0].get("properties") or ()) if sites else ():
        if (array := plain_array([site["properties"].get(key) for site in sites])) is not None:
            record.point_keys[key] = array
    charges = {key: node[key] for key in ("charge", "spin_multiplicity") if key in node}
    _add_keys(record, (node.get("properties") or {}) | ({} if lattice else charges))
    return record


def _crystal(text: str) -> Record:
    records = list(frames_of(io.BytesIO(text.encode()), "cif"))
    if len(records) != 1:
        raise ValueError(f"its CIF text holds {len(records)} structures, not one")
    return Record(records[0].positions, records[0].labels, cell=records[0].cell)


def read_cif_column(file: Path) -> Iterator[Record]:
    """The table's other columns are keys."""
    table = CsvTable.read(file)
    firsts = zip(table.header, table.rows[0], strict=True)
    held = [name for name, cell in firsts if CIF_MARK in cell]
    chosen = held[0] if len(held) == 1 else find_name("cif", held)
    if chosen is None:
        raise ValueError(f"it has {len(held)} columns of CIF text; call the one to read 'cif'")
    columns = {name: table.values(name) for name in table.header if name and name not in held}
    for row, text in enumerate(table.rows[:, table.header.index(chosen)]):
        record = _crystal(text + "\n")
        record.keys = {name: str(values[row]) for name, values in columns.items()}
        record.notes = [f"The structures come from the column '{chosen}'."] if held[1:] else ()
        yield record
