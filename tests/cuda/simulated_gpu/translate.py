"""From PTX to a host function that runs one thread until it must wait for others.

There it saves its live registers in the thread's frame and returns the place, from which
`machine.py` resumes it later. Every access to memory asks `machine.py` first.
"""

import re
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

from . import machine
from .arithmetic import bits_of, compute, llvm_type
from .ptx import Program, live_registers, parse

SPECIAL = {
    "%tid.x": machine.THREAD,
    "%ntid.x": machine.THREADS,
    "%ctaid.x": machine.BLOCK,
    "%nctaid.x": machine.BLOCKS,
}
SUFFIXES = {"half": "f16", "float": "f32", "double": "f64"}
BARRIERS, EXCHANGES = ("bar", "barrier"), ("shfl", "vote", "match")


class Translated(NamedTuple):
    program: Program
    address: int
    frame_words: int
    unit_bits: dict  # per space: the log of its narrowest access, in bytes
    counters: np.ndarray  # per statement: the first of the unbranched run that it is in
    engine: object  # owns the code


class Builder:
    """Writes the IR. Every register is an integer variable, whatever its PTX type."""

    def __init__(self, program):
        self.program, self.lines, self.declared = program, [], set()
        self.registers = {name: f"i{bits_of(kind)}" for name, kind in program.registers.items()}
        self.registers["%carry"] = "i1"
        self.live, self.stops, self.frame_words = live_registers(program), [], 1
        self.unit_bits = {machine.GLOBAL: 3, machine.SHARED: 3}

    def do(self, *lines):
        self.lines += lines

    def emit(self, text):
        self.do(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def select(self, condition, t, x, y):
        return self.emit(f"select i1 {condition}, {t} {x}, {t} {y}")

    def call(self, name, t, *operands, returns=None, flag=False):
        name, returns = f"@llvm.{name}.{SUFFIXES.get(t, t)}", returns or t
        self.declared.add(
            f"declare {returns} {name}({', '.join([t] * len(operands) + ['i1'] * flag)})"
        )
        listed = ", ".join([f"{t} {x}" for x in operands] + ["i1 false"] * flag)
        return self.emit(f"call {returns} {name}({listed})")

    def fit(self, x, source, target, signed=False):
        """Another width within integers or within floats, or the same bits between them."""
        if source == target:
            return x
        if (source[0] == "i") != (target[0] == "i"):
            return self.emit(f"bitcast {source} {x} to {target}")
        narrower = bits_of(SUFFIXES.get(target, target)) < bits_of(SUFFIXES.get(source, source))
        how = ("zext", "sext")[signed] if source[0] == "i" else "fpext"
        how = ("trunc" if source[0] == "i" else "fptrunc") if narrower else how
        return self.emit(f"{how} {source} {x} to {target}")

    def set_rounding(self, mode):
        self.declared.add("declare void @llvm.set.rounding(i32)")
        self.do(f"call void @llvm.set.rounding(i32 {mode})")

    def pinned(self, t, x):
        place = self.word("%state", machine.SCRATCH)
        self.do(f"store volatile {t} {x}, ptr {place}")
        return self.emit(f"load volatile {t}, ptr {place}")

    def word(self, base, index, t="i64"):
        return self.emit(f"getelementptr {t}, ptr {base}, i32 {index}")

    def state(self, index):
        return self.emit(f"load i64, ptr {self.word('%state', index)}")

    def get(self, operand, kind):
        whole = f"i{bits_of(kind)}"
        if "|" in operand:
            parts, x = operand.split("|"), 0
            size = bits_of(kind) // len(parts)
            for place, part in enumerate(parts):
                part = self.fit(self.get(part, f"b{size}"), f"i{size}", whole)
                x = self.emit(
                    f"or {whole} {x}, " + self.emit(f"shl {whole} {part}, {size * place}")
                )
        elif operand[0] == "!":
            x = self.emit(f"xor i1 {self.get(operand[1:], kind)}, 1")
        elif operand in self.registers:
            t = self.registers[operand]
            x = self.fit(self.emit(f"load {t}, ptr {operand}"), t, whole)
        elif operand in SPECIAL:
            x = self.fit(self.state(SPECIAL[operand]), "i64", whole)
        elif operand == "%laneid":
            x = self.emit(f"and {whole} {self.get('%tid.x', kind)}, 31")
        elif operand == "block_memory":
            x = machine.SHARED_START
        elif operand[:2] in ("0f", "0d", "0F", "0D"):
            x = int(operand[2:], 16)
        elif kind[0] == "f":
            x = np.array(float(operand), f"f{bits_of(kind) // 8}").view(f"u{bits_of(kind) // 8}")
        else:
            x = int(operand.rstrip("U"), 0) % 2 ** bits_of(kind)
        return self.fit(x, whole, llvm_type(kind))

    def put(self, operand, kind, x):
        whole = f"i{bits_of(kind)}"
        x = self.fit(x, llvm_type(kind), whole)
        if "|" in operand:
            parts = operand.split("|")
            for place, part in enumerate(parts):
                shift = bits_of(kind) // len(parts) * place
                self.put(part, f"b{bits_of(kind)}", self.emit(f"lshr {whole} {x}, {shift}"))
        elif operand != "_":
            t = self.registers[operand]
            self.do(f"store {t} {self.fit(x, whole, t, kind[0] == 's')}, ptr {operand}")

    def address(self, number, s, operand, size, how):
        base, offset = re.fullmatch(r"\[([%\w]+)(?:\+(-?\d+))?\]", operand).groups("0")
        if "param" in s.words:
            index = 8 * list(self.program.parameters).index(base) + int(offset)
            return self.word("%arguments", index, "i8")
        space = machine.GLOBAL if "global" in s.words else machine.GENERIC
        space, t = (machine.SHARED, "i32") if "shared" in s.words else (space, "i64")
        for which in self.unit_bits if space == machine.GENERIC else [space]:
            self.unit_bits[which] = min(self.unit_bits[which], size.bit_length() - 1)
        place = self.fit(self.emit(f"add {t} {self.get(base, 'u' + t[1:])}, {offset}"), t, "i64")
        asked = f"ptr %state, i64 {place}, i64 {size}, i64 {how}, i64 {space}"
        found = self.emit(f"call ptr %access({asked})")
        refused = self.emit(f"icmp eq ptr {found}, null")
        self.do(f"br i1 {refused}, label %bad{number}, label %good{number}", f"bad{number}:")
        self.do(f"store i64 {number}, ptr {self.word('%state', machine.STATEMENT)}")
        self.do(f"ret i64 {machine.FAILED}", f"good{number}:")
        return found

    def memory(self, number, s):
        kind = s.words[-1]
        t, size = llvm_type(kind), bits_of(kind) // 8
        if s.name in ("ld", "st"):
            loads = s.name == "ld"
            values, where = s.operands[:2] if loads else s.operands[1::-1]
            values, how = values.split("|"), machine.READ if loads else machine.WRITE
            start = self.address(number, s, where, size * len(values), how)
            for k, operand in enumerate(values):
                if loads:
                    self.put(operand, kind, self.emit(f"load {t}, ptr {self.word(start, k, t)}"))
                else:
                    self.do(f"store {t} {self.get(operand, kind)}, ptr {self.word(start, k, t)}")
            return
        where, amount = s.operands[-2:]
        place, how = self.address(number, s, where, size, machine.ATOMIC), s.words[-2]
        old, amount = self.emit(f"load {t}, ptr {place}"), self.get(amount, kind)
        if how in ("min", "max"):
            new = self.call(kind[0] + how, t, old, amount)
        else:
            new = (
                amount
                if how == "exch"
                else self.emit(f"{'f' * (kind[0] == 'f')}{how} {t} {old}, {amount}")
            )
        self.do(f"store {t} {new}, ptr {place}")
        if s.name == "atom":
            self.put(s.operands[0], kind, old)

    def wait(self, number, in_warp):
        """Return to the scheduler, and carry on from here when it resumes the thread."""
        live, stop = self.live(number), 2 * (number + 1) + in_warp
        self.frame_words = max(self.frame_words, len(live))
        for k, name in enumerate(live):
            t = self.registers[name]
            self.do(f"store {t} {self.emit(f'load {t}, ptr {name}')}, ptr {self.word('%frame', k)}")
        self.do(f"ret i64 {stop}", f"resume{stop}:")
        self.stops.append(stop)
        for k, name in enumerate(live):
            t, saved = self.registers[name], self.word("%frame", k)
            self.do(f"store {t} {self.emit(f'load {t}, ptr {saved}')}, ptr {name}")

    def exchange(self, number, s):
        """Among all 32 lanes of a warp: the scheduler fails a warp whose lanes stop apart."""
        result, offer = s.operands[:2]
        if s.words[-1] == "b64" or "all" in s.words[1:2]:
            raise NotImplementedError(f"the simulated GPU lacks `{s.text}`")
        offer = (
            self.fit(self.get(offer, "pred"), "i1", "i32")
            if s.name == "vote"
            else self.get(offer, "b32")
        )
        offers = self.word("%state", machine.OFFERS)
        self.do(f"store i32 {offer}, ptr {self.word(offers, self.get('%laneid', 'u32'), 'i32')}")
        self.wait(number, machine.IN_WARP)
        posted, lane = self.word("%state", machine.POSTED), self.get("%laneid", "u32")
        if s.name == "shfl":
            source, valid = self.source_lane(s, lane)
            value = self.word(posted, self.select(valid, "i32", source, lane), "i32")
            found = [("b32", self.emit(f"load i32, ptr {value}")), ("pred", valid)]
            for operand, (kind, x) in zip(result.split("|"), found, strict=False):
                self.put(operand, kind, x)
            return
        wanted, mask = 1 if s.name == "vote" else self.get(s.operands[1], "b32"), 0
        for k in range(machine.WARP):
            same = self.emit(
                f"icmp eq i32 {wanted}, "
                + self.emit(f"load i32, ptr {self.word(posted, k, 'i32')}")
            )
            mask = self.emit(f"or i32 {mask}, {self.select(same, 'i32', 1 << k, 0)}")
        if s.words[-1] == "pred":
            test = {"any": "ne i32 0", "all": "eq i32 -1"}[s.words[-2]]
            mask = self.emit(f"icmp {test}, {mask}")
        self.put(result, s.words[-1], mask)

    def source_lane(self, s, lane):
        mode, (by, limits) = s.words[2], (self.get(x, "b32") for x in s.operands[2:4])
        by, clamp = self.emit(f"and i32 {by}, 31"), self.emit(f"and i32 {limits}, 31")
        fixed = self.emit(f"and i32 {self.emit(f'lshr i32 {limits}, 8')}, 31")
        free, first = self.emit(f"xor i32 {fixed}, 31"), self.emit(f"and i32 {lane}, {fixed}")
        limit = self.emit(f"or i32 {first}, " + self.emit(f"and i32 {clamp}, {free}"))
        if mode == "idx":
            source = self.emit(f"or i32 {first}, " + self.emit(f"and i32 {by}, {free}"))
        else:
            source = self.emit(
                f"{ {'up': 'sub', 'down': 'add', 'bfly': 'xor'}[mode] } i32 {lane}, {by}"
            )
        return source, self.emit(f"icmp {'sge' if mode == 'up' else 'sle'} i32 {source}, {limit}")

    def statement(self, number, s):
        if s.guard:
            guard = self.get(s.guard, "pred")
            self.do(f"br i1 {guard}, label %if{number}, label %next{number}", f"if{number}:")
        if s.name in ("bra", "ret"):
            jump = f"br label %{s.operands[0]}" if s.name == "bra" else f"ret i64 {machine.ENDED}"
            self.do(jump, f"beyond{number}:")
        elif s.name in BARRIERS and s.words[1] == "sync" and s.operands == ["0"]:
            self.wait(number, 0)
        elif s.name in EXCHANGES:
            self.exchange(number, s)
        elif s.name in ("ld", "st", "atom", "red") and "cas" not in s.words:
            self.memory(number, s)
        elif s.name in (*BARRIERS, "atom") or not re.fullmatch(r"pred|[bsuf]\d+", s.words[-1]):
            raise NotImplementedError(f"the simulated GPU lacks `{s.text}`")
        else:
            x, kind = compute(self, s)
            self.put(s.operands[0], kind, x)
        if s.guard:
            self.do(f"br label %next{number}", f"next{number}:")

    def function(self):
        """The IR, and each statement's counter."""
        counters, branched = [], True
        for number, s in enumerate(self.program.statements):
            if s.name == "label":
                self.do(f"br label %{s.operands[0]}", f"{s.operands[0]}:")
            if branched or s.name == "label":
                place = self.word("%hits", number)
                count = self.emit(f"add i64 1, {self.emit(f'load i64, ptr {place}')}")
                self.do(f"store i64 {count}, ptr {place}")
                counter = number
            counters.append(counter)
            branched = s.name in ("bra", "ret")
            if s.name != "label":
                self.statement(number, s)
        cases = " ".join(f"i64 {stop}, label %resume{stop}" for stop in self.stops)
        head = [
            *self.declared,
            "define i64 @thread(ptr noalias %state, ptr noalias %arguments, ptr noalias %frame,"
            " ptr noalias %hits, i64 %stop) {",
            *(f"{name} = alloca {t}" for name, t in self.registers.items()),
            f"%accessor = getelementptr i64, ptr %state, i32 {machine.ACCESS}",
            "%access = load ptr, ptr %accessor",
            f"switch i64 %stop, label %start [{cases}]",
            "start:",
        ]
        return "\n".join([*head, *self.lines, f"ret i64 {machine.ENDED} }}"]), np.array(counters)


def translate(ptx):
    builder = Builder(parse(ptx))
    text, counters = builder.function()
    module = llvm.parse_assembly(text, llvm.create_context())
    module.verify()
    target = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=1
    )
    # Only variables to registers: other passes could change what the PTX says, and are slow.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(1)))
    engine = llvm.create_mcjit_compiler(module, target)
    engine.finalize_object()
    sizes = builder.frame_words, builder.unit_bits
    return Translated(
        builder.program, engine.get_function_address("thread"), *sizes, counters, engine
    )
