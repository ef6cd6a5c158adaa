"""Derives the ctypes bindings from the C declarations, so that each has one definition. The build runs it.

Usage: bindings.py MODULE.py CHECKS.c SOURCE...

It takes the headers' numeric constants, enums and structs, and every function marked INDEX_API. A struct that holds
a system type is left out. CHECKS.c has the compiler confirm each field's offset and size.
"""

import ctypes
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SCALARS = {name: f"c_{name}" for name in ("bool", "char", "int", "size_t")} | {"unsigned": "c_uint"}
SCALARS |= {f"{sign}int{bits}_t": f"c_{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
TUPLES = ("member", "task")  # Python handles these by the million, so they become named tuples
PRELUDE = '''"""Made by native/bindings.py from the C declarations. Do not edit."""
import ctypes, enum, struct
from typing import Any, NamedTuple
PATH_MAX = 4096
UINT32_MAX = 2**32 - 1'''


def class_name(tag: str) -> str:
    return tag.title().replace("_", "")


def ctype(base: str, is_pointer: bool) -> str:
    if is_pointer:
        return "ctypes.c_char_p" if base == "char" else "ctypes.c_void_p"
    kind, _, tag = base.partition(" ")
    if kind == "struct":
        return class_name(tag)
    return "None" if kind == "void" else f"ctypes.{SCALARS['int' if kind == 'enum' else base]}"


def declared(text: str) -> Iterator[tuple[str, bool, str, str | None]]:
    """For each name in `int *a, b[2]`: the base type, whether it is a pointer, the name, and an array's length."""
    text = re.sub(r"\b(_Atomic|const)\b|[()]", " ", text)
    for base, declarators in re.findall(r"(?s)((?:struct |enum )?\w+)(.*)", text):
        for declarator in declarators.split(","):
            name, bracket, length = declarator.replace("*", "").strip(" \n]").partition("[")
            yield base, "*" in declarator, name, length or "0" if bracket else None


def constants(headers: str) -> Iterator[str]:
    for name, value in re.findall(r"(?m)^#define (\w+) +(\d\w*|UINT32_MAX|\(\d+ << \d+\)) *$", headers):
        yield f"{name} = {value.rstrip('uL')}"
    for tag, body in re.findall(r"(?m)^enum (\w*) ?\{(.*?)\};", headers, re.DOTALL):
        values, value = {}, -1
        for name, given in re.findall(r"(\w+)(?: = (\w+))?", body):
            values[name] = value = int(given, 0) if given else value + 1
        yield from (f"{name} = {value}" for name, value in values.items())
        if tag:
            short = {name.removeprefix(f"{tag.partition('_')[0].upper()}_"): value for name, value in values.items()}
            members = "".join(f"\n    {name} = {value}" for name, value in short.items() if name != "COUNT")
            yield f"class {class_name(tag)}(enum.IntEnum):{members}"


def structure(tag: str, body: str, known: dict[str, Any], checks: list[str]) -> str:
    fields = "".join(
        f"({name!r}, {ctype(base, is_pointer)}{f' * ({length})' if length else ''}), "
        for base, is_pointer, name, length in (field for text in body.split(";") for field in declared(text))
    )
    code = f"class {class_name(tag)}(ctypes.Structure):\n    _fields_ = ({fields})"
    exec(code, known)
    made = known[class_name(tag)]
    checks.append(f"sizeof(struct {tag}) == {ctypes.sizeof(made)}")
    for name, kind in made._fields_:
        checks.append(f"offsetof(struct {tag}, {name}) == {getattr(made, name).offset}")
        if size := ctypes.sizeof(kind):
            checks.append(f"sizeof((struct {tag} *)0)->{name} == {size}")
    if tag not in TUPLES:
        return code
    layout = "".join(kind._type_ for _, kind in made._fields_).replace("l", "q").replace("L", "Q")
    fields = "".join(f"\n    {name}: int = 0" for name, _ in made._fields_)
    return f"class {class_name(tag)}(NamedTuple):{fields}\n{tag.upper()} = struct.Struct('<{layout}')"


def signatures(sources: str) -> Iterator[str]:
    for start, parameters in re.findall(r"(?m)^INDEX_API ([^(]+)\(([^)]*)\)", sources):
        ((base, is_pointer, name, _),) = declared(start)
        arguments = [each for text in parameters.split(",") if text != "void" for each in declared(text)]
        types = ", ".join(ctype(kind, pointer or bool(length)) for kind, pointer, _, length in arguments)
        yield f"    {name!r}: ({ctype(base, is_pointer)}, [{types}]),"


def main(module: str, checks_file: str, *paths: str) -> None:
    texts = {path: re.sub(r"(?s)/\*.*?\*/", "", Path(path).read_text()) for path in sorted(paths)}
    headers = {path: text for path, text in texts.items() if path.endswith(".h")}
    lines, checks = [PRELUDE, *constants("".join(headers.values()))], list[str]()
    known: dict[str, Any] = {}
    exec("\n".join(lines), known)
    waiting = dict(re.findall(r"(?ms)^struct (\w+) \{(.*?)^\};", "".join(headers.values())))
    for tag in list(waiting) * 3:  # a struct may hold one that a later header defines
        try:
            lines.append(structure(tag, waiting[tag], known, checks))
            del waiting[tag]
        except (KeyError, NameError):
            continue
    functions = dict.fromkeys(signatures("".join(texts.values())))
    lines += ["SIGNATURES: dict[str, tuple[Any, list[Any]]] = {", *functions, "}"]
    digest = zlib.crc32("\n".join(lines).encode())
    Path(module).write_text("\n".join([*lines, f"DIGEST = {digest}\n"]))
    Path(checks_file).write_text(
        "".join(f'#include "{path}"\n' for path in headers)
        + "".join(f'_Static_assert({check}, "bindings.py misread a struct");\n' for check in checks)
        + f"INDEX_API const uint32_t bindings_digest = {digest}u;\n"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
