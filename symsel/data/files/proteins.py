"""PDB and mmCIF files, through gemmi."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.numerals import to_numbers
from symsel.data.files.other_atoms import FULL, PARTLY_OCCUPIED
from symsel.data.files.record import Record

END = re.compile(r"(?m)^END(?:MDL)?\b.*$")
ATOM_LINE = re.compile(r"(?m)^(?:ATOM  |HETATM).*")
CELL_LINE = re.compile(r"(?m)^CRYST1.*\n")
CELL_TAGS = ("length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma")
POINT_KEYS = {"label_atom_id": "atom_name", "label_comp_id": "residue_name"}
RESIDUE_TAGS = ("auth_asym_id", "label_asym_id", "auth_seq_id", "label_seq_id")


def read_pdb(text: str) -> Iterator[Record]:
    """Model by model, since trajectories give each its own cell, or end each with END."""
    import gemmi

    cell = ""
    for model in END.split(text):
        cell = next(iter(CELL_LINE.findall(model)), cell)
        if not (atoms := ATOM_LINE.findall(model)):
            continue
        if len(atoms[-1].rstrip()) < 54:
            raise ValueError("it ends within an atom's line; the file is cut short")
        try:
            block = gemmi.read_pdb_string(cell + model + "\n").make_mmcif_block()
        except RuntimeError as error:
            raise ValueError(f"it is no valid PDB file ({error})") from error
        yield from _models(block, has_elements=all(line[76:78].strip() for line in atoms))


def read_mmcif(text: str) -> Iterator[Record]:
    import gemmi

    for block in gemmi.cif.read_string(text):
        yield from _models(block, has_elements=True)


def _models(block: Any, *, has_elements: bool) -> Iterator[Record]:
    sites = {
        tag.lower(): np.array([value or "" for value in values], dtype=str)
        for tag, values in block.get_mmcif_category("_atom_site.").items()
    }
    if not sites:
        return
    if not {"type_symbol", "cartn_x", "cartn_y", "cartn_z"} <= sites.keys():
        raise ValueError("its _atom_site table needs type_symbol, Cartn_x, Cartn_y and Cartn_z")
    symbols = sites["type_symbol"]
    if has_elements:
        labels = np.strings.capitalize(symbols)
    else:  # In capitals, CA is told from calcium by its bonds.
        labels = np.where(symbols == "X", sites["label_atom_id"], np.strings.upper(symbols))
    positions = np.column_stack([to_numbers(sites[f"cartn_{axis}"]) for axis in "xyz"])
    cell, notes = _cell(block)
    kept = _first_locations(sites)
    if not kept.all():
        notes.append("Where atoms have alternate locations, only the first is read.")
    if cell is not None and "occupancy" in sites:
        shares = to_numbers(sites["occupancy"])[sites.get("label_alt_id", np.str_()) == ""]
        if ((shares > 0) & (shares < FULL)).any():
            raise ValueError(PARTLY_OCCUPIED)
    models = sites.get("pdbx_pdb_model_num", np.zeros(len(labels)))
    for model in dict.fromkeys(models.tolist()):
        rows = kept & (models == model)
        record = Record(positions[rows], labels[rows].tolist(), cell=cell, notes=notes)
        record.point_keys = {key: sites[t][rows] for t, key in POINT_KEYS.items() if t in sites}
        if (factors := to_numbers(sites.get("b_iso_or_equiv", np.zeros(1)))).any():
            record.point_keys["bfactor"] = factors[rows]
        yield record


def _first_locations(sites: dict[str, NDArray[np.str_]]) -> NDArray[np.bool_]:
    kept = np.ones(len(sites["type_symbol"]), dtype=bool)
    first: dict[tuple[str, ...], str] = {}
    locations = sites.get("label_alt_id", np.array([], dtype=str))
    for row in np.flatnonzero(locations != ""):
        residue = tuple(sites[tag][row] for tag in RESIDUE_TAGS if tag in sites)
        kept[row] = first.setdefault(residue, locations[row]) == locations[row]
    return kept


def _cell(block: Any) -> tuple[NDArray[np.float64] | None, list[str]]:
    """Only a box that the atoms fill by themselves makes a structure periodic."""
    import gemmi

    numbers = [gemmi.cif.as_number(block.find_value(f"_cell.{tag}") or "?") for tag in CELL_TAGS]
    # The format's placeholder for no cell is a cube of 1 Å.
    if not (np.isfinite(numbers).all() and min(numbers[:3]) > 1):
        return None, []
    group = gemmi.cif.as_string(block.find_value("_symmetry.space_group_name_H-M") or "?")
    if group.replace(" ", "") not in ("", "P1"):
        return None, ["An asymmetric unit is read as a molecule, without its cell."]
    return np.array(gemmi.UnitCell(*numbers).orth.mat.tolist()).T, []
