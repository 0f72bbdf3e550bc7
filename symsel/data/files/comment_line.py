"""The second line of an XYZ record: extended XYZ's keys, `key: value`, or a bare energy."""

import re
from functools import lru_cache

WORD = re.compile(
    r"""((?<==)\[[^"=]*\](?![^\s,;])|(?:[^\s="\\'{}]+|\\(?!["\\])|(?<!=)\{|(?<!=)['}](?=\S))+)"""
)
"""Whatever is not spacing, quoting or an equals sign. A bracketed list is one word."""
EMPTY_VALUE = re.compile(r'=(?:""|(?=\s+w\d+w=))')
LABELLED = re.compile(r"(?<!\S)([A-Za-z_]\w*):\s*([-+.\d]\S*)")
BARE_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eEdD][-+]?\d+)?")


def keys_in(comment: str) -> dict[str, str]:
    """Values stay text, exactly as they are written.

    >>> keys_in('id=007 "free energy"=-2.5')
    {'id': '007', 'free energy': '-2.5'}
    """
    if "=" in comment.strip("= "):
        parts = WORD.split(comment.lstrip("= "))
        found = _template(tuple(parts[::2])).format(*parts[1::2], "").split("\n")
        # CP2K and others put commas between their keys.
        pairs = [(k, value.rstrip(",;")) for k, value in zip(found[::2], found[1::2], strict=False)]
        keys = dict(pairs)
        if len(keys) < len(pairs) and (twice := [k for k, value in pairs if keys[k] != value]):
            raise ValueError(f"it gives '{twice[0][:40]}' two different values; keep one")
        return keys
    if BARE_NUMBER.fullmatch(comment):
        return {"energy": comment}
    return dict(LABELLED.findall(comment)) or ({"comment": comment} if comment else {})


@lru_cache(maxsize=4096)
def _template(punctuation: tuple[str, ...]) -> str:
    """Keys and values on alternate lines, as a format for the words between the punctuation.

    ASE parses the line with stand-ins for its words. Given the words themselves it would make 7
    of the id 007 and False of the SMILES F, and be slow, whereas records share their punctuation.
    """
    from ase.io.extxyz import key_val_str_to_dict

    *between, last = punctuation
    line = "".join(f"{marks}w{place}w" for place, marks in enumerate(between)) + last
    line = EMPTY_VALUE.sub(f"=w{len(between)}w", line)
    line = line if "='" in line else line.replace("'", r"\'")
    pairs = key_val_str_to_dict(line).items()
    text = "\n".join(f"{key}\n{value}" for key, value in pairs if isinstance(value, str))
    return re.sub(r"w(\d+)w", r"{\1}", text.replace("{", "{{").replace("}", "}}"))
