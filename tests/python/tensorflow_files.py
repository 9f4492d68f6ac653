"""Composes TensorFlow's files byte by byte, so that tests need no TensorFlow."""

import struct
from dataclasses import dataclass

import numpy as np

TYPES = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "str": 7,
    "int64": 9,
    "bool": 10,
    "bfloat16": 14,
    "float16": 19,
}
TABLE_MAGIC = 0xDB4775248B80FB57


def type_number(dtype):
    return TYPES["str" if np.dtype(dtype).kind == "U" else np.dtype(dtype).name]


def varint(number):
    number %= 1 << 64
    digits = bytearray()
    while number >= 0x80:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*digits, number])


def field(number, value):
    """A list repeats the field."""
    if isinstance(value, list):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


def entries(number, mapping):
    return field(number, [field(1, key) + field(2, value) for key, value in mapping.items()])


@dataclass
class Raw:
    """An attribute's value, already encoded."""

    content: bytes


def shape_bytes(sizes):
    return field(3, 1) if sizes is None else field(2, [field(1, size) for size in sizes])


def shape(sizes):
    return Raw(field(7, shape_bytes(sizes)))


def calling(name):
    return Raw(field(10, field(1, name)))


def tensor(dtype, sizes, elements):
    return Raw(field(8, field(1, TYPES[dtype]) + field(2, shape_bytes(sizes)) + elements))


def attribute(value):
    if isinstance(value, Raw):
        return value.content
    if isinstance(value, np.ndarray) and value.dtype.kind == "U":
        return tensor("str", value.shape, field(8, value.ravel().tolist())).content
    if isinstance(value, np.ndarray | np.generic):
        return tensor(value.dtype.name, value.shape, field(4, value.tobytes())).content
    if isinstance(value, type):
        return field(6, type_number(value))
    if isinstance(value, list):
        return field(1, field(3, value))
    return field({str: 2, int: 3, float: 4, bool: 5}[type(value)], value)


def node(name, op, *inputs, **attributes):
    encoded = {key: attribute(value) for key, value in attributes.items()}
    return field(1, name) + field(2, op) + field(3, list(inputs)) + entries(5, encoded)


def placeholder(name, sizes, dtype=np.float32):
    return node(name, "Placeholder", dtype=dtype, shape=shape(sizes))


def constant(name, value, *controls):
    return node(name, "Const", *controls, value=value, dtype=value.dtype.type)


def strings(name, *texts):
    return node(name, "Const", value=tensor("str", [len(texts)], field(8, list(texts))))


def variable(name, sizes, dtype=np.float32):
    return node(name, "VarHandleOp", dtype=dtype, shape=shape(sizes), shared_name=name)


def function(name, parameters, nodes, results, targets=()):
    names = [f"result{i}" for i in range(len(results))]
    prototype = field(1, name) + field(2, [field(1, p) for p in parameters.split()])
    prototype += field(3, [field(1, result) for result in names])
    returns = entries(4, dict(zip(names, results))) + entries(6, {t: t for t in targets})
    return field(1, prototype) + field(3, nodes) + returns


def graph(*nodes, library=()):
    return field(1, list(nodes)) + field(2, field(1, list(library)))


def checksum(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % (1 << 32))


def append_block(table, records):
    """Gives the block's handle."""
    block = b"".join(
        varint(0) + varint(len(key)) + varint(len(value)) + key.encode() + value
        for key, value in records
    )
    block += struct.pack("<II", 0, 1)
    handle = varint(len(table)) + varint(len(block))
    table += block + b"\0" + checksum(block + b"\0")
    return handle


def stored_form(array):
    """Gives the bytes of a checkpoint's tensor, and their checksum."""
    if array.dtype.kind != "U":
        return array.tobytes(), checksum(array.tobytes())
    texts = [text.encode() for text in array.ravel()]
    lengths = np.uint32([len(text) for text in texts]).tobytes()
    rest = checksum(lengths) + b"".join(texts)
    return b"".join(varint(len(text)) for text in texts) + rest, checksum(lengths + rest)


def write_checkpoint(folder, arrays):
    shard, records = b"", [("", field(1, 1))]
    for key, array in sorted(arrays.items()):
        content, check = stored_form(array)
        entry = field(1, type_number(array.dtype)) + field(2, shape_bytes(array.shape))
        entry += field(4, len(shard)) + field(5, len(content))
        records.append((key, entry + varint(6 << 3 | 5) + check))
        shard += content
    table = bytearray()
    handles = [(key, append_block(table, [(key, entry)])) for key, entry in records]
    footer = append_block(table, []) + append_block(table, handles)
    folder.mkdir()
    (folder / "variables.index").write_bytes(table + struct.pack("<40sQ", footer, TABLE_MAGIC))
    (folder / "variables.data-00000-of-00001").write_bytes(shard)


def signature(inputs, outputs, dtype=np.float32):
    """`inputs` maps the names of placeholders to sizes, and `outputs` keys to tensors."""
    feeds = {
        name: field(1, f"{name}:0") + field(2, type_number(dtype)) + field(3, shape_bytes(sizes))
        for name, sizes in inputs.items()
    }
    return entries(1, feeds) + entries(2, {key: field(1, name) for key, name in outputs.items()})


def write_saved_model(
    folder,
    nodes,
    signatures,
    variables,
    library=(),
    collections=None,
    tables=None,
    assets=None,
    lists_assets_in_collection=False,
):
    """Adds a node for each variable, and the nodes that restore them.

    `collections` maps names to lists of nodes, `tables` those of nodes to their saved keys and
    values, and `assets` those of nodes to the files that they are fed.
    """
    keys = {f"{name}/VALUE": value for name, value in variables.items()}
    for name, content in (tables or {}).items():
        keys |= {f"{name}-keys": content[0], f"{name}-values": content[1]}
    restoring = [strings("keys", *keys), node("saved", "RestoreV2", "keys", "keys")]
    for i, (name, value) in enumerate(variables.items()):
        restoring.append(variable(name, value.shape, value.dtype.type))
        restoring.append(node(f"restore/{name}", "AssignVariableOp", name, f"saved:{i}"))
    for i, name in enumerate(tables or {}):
        saved = (f"saved:{len(variables) + 2 * i + part}" for part in range(2))
        restoring.append(node(f"restore/{name}", "LookupTableImportV2", name, *saved))
    restored = [*variables, *(tables or {})]
    restoring.append(node("restore", "NoOp", *(f"^restore/{name}" for name in restored)))
    meta = field(2, graph(*nodes, *restoring, library=library)) + field(3, field(3, "restore"))
    for name, members in (collections or {}).items():
        meta += entries(4, {name: field(1, field(1, members))})
    files = [
        field(1, field(1, f"{fed}:0")) + field(2, file) for fed, file in (assets or {}).items()
    ]
    if lists_assets_in_collection:
        packed = field(1, [field(2, file) for file in files])
        meta += entries(4, {"saved_model_assets": field(5, packed)})
    else:
        meta += field(6, files)
    (folder / "saved_model.pb").write_bytes(field(1, 1) + field(2, meta + entries(5, signatures)))
    write_checkpoint(folder / "variables", keys)
    return folder
