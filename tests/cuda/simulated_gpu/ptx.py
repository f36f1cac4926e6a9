"""Reading a kernel's PTX: its parameters and statements, and which registers are live where."""

import re
from typing import NamedTuple

NO_RESULT = {"st", "red", "bra", "bar", "barrier", "ret", "label", "prefetch"}
MOVES = {"ld", "st", "mov", "selp", "atom", "red"}  # of any type, these need no float64 unit
_VECTOR = re.compile(r"\{\s*([-%\w]+(?:\s*,\s*[-%\w]+)+)\s*\}")
_NAME = re.compile(r"(?<![\w.$])[%A-Za-z_]\w*")


class Statement(NamedTuple):
    text: str
    guard: str | None  # a predicate, with "!" before it if negated
    words: list  # the opcode, split at its dots
    operands: list  # the parts of a vector are joined by "|"

    @property
    def name(self):
        return self.words[0]

    @property
    def is_float64(self):
        return "f64" in self.words and self.name not in MOVES


class Program(NamedTuple):
    name: str
    parameters: dict  # name: type
    most_threads: int
    registers: dict  # name: type
    statements: list


def parse(ptx):
    ptx = re.sub(r"//.*", "", ptx)
    name, listed, limits, body = re.search(
        r"\.entry (\w+)\((.*?)\)(.*?)\{(.*)\}", ptx, re.S
    ).groups()
    parameters = {p.split()[-1]: p.split()[1][1:] for p in listed.split(",") if p.strip()}
    body = _VECTOR.sub(lambda match: re.sub(r"\s*,\s*", "|", match[1]), body)
    body = re.sub(r"(\$\w+):", r"label \1;", re.sub(r"[{}]", "", body))
    declared, registers, statements = {}, {}, []

    def rename(match):
        """Inline PTX declares the same names again and again, so the type joins the name."""
        kind = declared.get(match[0]) or declared.get(match[0].rstrip("0123456789") + "<")
        if kind is None:
            return match[0]
        registers[register := f"%{kind}_{match[0].lstrip('%')}"] = kind
        return register

    for text in filter(None, (" ".join(part.split()) for part in body.split(";"))):
        if found := re.fullmatch(r"\.reg ?\.(\w+) (.*)", text):
            declared |= dict.fromkeys(re.findall(r"[%A-Za-z_]\w*<?", found[2]), found[1])
        elif not text.startswith("."):
            guard, opcode, rest = re.fullmatch(r"(?:@(\S+) )?([\w.:]+) ?(.*)", text).groups()
            operands = _NAME.sub(rename, rest).replace(" ", "").split(",") if rest else []
            guard = guard and _NAME.sub(rename, guard)
            statements.append(Statement(text, guard, opcode.split("."), operands))
    most_threads = int(re.search(r"maxntid (\d+)", limits)[1])
    return Program(name, parameters, most_threads, registers, statements)


def live_registers(program):
    """A function from a statement's number to the registers whose values matter before it."""
    names, statements = list(program.registers), program.statements
    bit = {name: 1 << number for number, name in enumerate(names)}
    labels = {s.operands[0]: number for number, s in enumerate(statements) if s.name == "label"}

    def among(operands):
        return sum({bit.get(name, 0) for name in _NAME.findall(" ".join(operands))})

    flow = []
    for number, s in enumerate(statements):
        results = int(s.name not in NO_RESULT)
        following = [labels[s.operands[0]]] if s.name == "bra" else []
        following += [number + 1] * bool(s.guard or s.name not in ("bra", "ret"))
        written = 0 if s.guard else among(s.operands[:results])
        flow.append((number, among([*s.operands[results:], s.guard or ""]), written, following))
    live, before = [0] * (len(statements) + 1), None
    while live != before:
        before = live.copy()
        for number, read, written, following in reversed(flow):
            for successor in following:
                read |= live[successor] & ~written
            live[number] = read
    return lambda number: [name for name in names if live[number] & bit[name]]
