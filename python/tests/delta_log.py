"""Commits that `deltalake` reads and does not write, made as Delta's protocol describes them."""

import json
import struct
import uuid
import zlib
from pathlib import Path

Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
BITMAP_MAGIC = 1681511377
ROARING_COOKIE = 12346


def actions(table):
    for path in sorted(Path(table, "_delta_log").glob("?" * 20 + ".json")):
        yield from map(json.loads, path.read_text().splitlines())


def commit(table, *new):
    last = max(Path(table, "_delta_log").glob("?" * 20 + ".json"))
    last.with_name(f"{int(last.stem) + 1:020}.json").write_text("\n".join(map(json.dumps, new)))


def live_files(table):
    files = {}
    for action in actions(table):
        if "remove" in action:
            files.pop(action["remove"]["path"], None)
        if "add" in action:
            files[action["add"]["path"]] = action["add"]
    return list(files.values())


def edit_schema(table, edit):
    """`edit` changes the list of fields in place."""
    metadata = [action["metaData"] for action in actions(table) if "metaData" in action][-1]
    schema = json.loads(metadata["schemaString"])
    edit(schema["fields"])
    commit(table, {"metaData": {**metadata, "schemaString": json.dumps(schema)}})


def z85(data):
    numbers = struct.unpack(f">{-(-len(data) // 4)}I", data + bytes(-len(data) % 4))
    return "".join(Z85[number // 85**place % 85] for number in numbers for place in range(4, -1, -1))


def bitmap(rows):
    """A 64-bit Roaring bitmap whose containers are all arrays, so each holds up to 4,096 rows."""
    keys = sorted({row >> 16 for row in rows})
    containers = [sorted(row & 0xFFFF for row in rows if row >> 16 == key) for key in keys]
    head = struct.pack("<II", ROARING_COOKIE, len(keys))
    head += b"".join(struct.pack("<HH", key, len(own) - 1) for key, own in zip(keys, containers, strict=True))
    offsets, bodies = b"", b""
    for own in containers:
        offsets += struct.pack("<I", len(head) + 4 * len(keys) + len(bodies))
        bodies += struct.pack(f"<{len(own)}H", *own)
    return struct.pack("<IQI", BITMAP_MAGIC, 1, 0) + head + offsets + bodies


def delete_rows(table, file, rows, inline=False):
    """Gives one of `live_files` a deletion vector with these rows, in the place of any that it has."""
    data = bitmap(rows)
    vector = {"storageType": "i", "pathOrInlineDv": z85(data), "sizeInBytes": len(data), "cardinality": len(rows)}
    if not inline:
        name = uuid.uuid4()
        stored = b"\x01" + struct.pack(">I", len(data)) + data + struct.pack(">I", zlib.crc32(data))
        Path(table, f"deletion_vector_{name}.bin").write_bytes(stored)
        vector |= {"storageType": "u", "pathOrInlineDv": z85(name.bytes), "offset": 1}
    removed = {"path": file["path"], "dataChange": True, "deletionVector": file.get("deletionVector")}
    commit(table, {"remove": removed}, {"add": {**file, "deletionVector": vector}})
