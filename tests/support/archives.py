"""Edits to a trace file or a saved result that keep its checksums valid."""

import io
import json
import zipfile

import pandas as pd


def rewrite_member(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for each, content in members.items():
            archive.writestr(each, content)


def edit_json(path, name, edit):
    def change(content):
        document = json.loads(content)
        edit(document)
        return json.dumps(document)

    rewrite_member(path, name, change)


def edit_table(path, name, change):
    rewrite_member(path, name, lambda content: change(pd.read_parquet(io.BytesIO(content))).to_parquet())


def damaged(content, random):
    """Cut the bytes short, or overwrite, drop or repeat a few of them."""
    at = random.randrange(len(content))
    size = random.randint(1, 8)
    middle = random.choice([None, random.randbytes(size), b"9" * size, b"", content[at : at + size] * 2])
    return content[:at] if middle is None else content[:at] + middle + content[at + size :]
