"""What PTX's instructions on registers compute, as LLVM IR. The PTX ISA manual defines them.

Each function takes the `translate.Builder` and a statement, and returns the result and its PTX
type. An instruction or a modifier that is not here raises, so none is silently ignored.
"""

ROUNDINGS = {"rz": 0, "rp": 2, "rm": 3}  # as `llvm.set.rounding` numbers them
TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
UNSIGNED_TESTS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
FLOAT_MODIFIERS = {"rn", "ftz", "sat", "approx", "full", *ROUNDINGS}


def bits_of(kind):
    return 1 if kind == "pred" else int(kind[1:])


def llvm_type(kind):
    return {"f16": "half", "f32": "float", "f64": "double"}.get(kind) or f"i{bits_of(kind)}"


def compute(b, s):
    if s.name in ANY_TYPE:
        return ANY_TYPE[s.name](b, s)
    kind = s.words[-1]
    return _float(b, s, kind) if kind[0] == "f" else _integer(b, s, kind)


def _allow(s, modifiers, types=1):
    if not set(s.words[1:-types]) <= set(modifiers):
        raise NotImplementedError(f"the simulated GPU lacks `{s.text}`")


def _flushed(b, s, kind, x):
    if "ftz" not in s.words or kind != "f32":
        return x
    tiny = b.emit(f"fcmp olt float {b.call('fabs', 'float', x)}, 0x3810000000000000")
    return b.select(tiny, "float", b.call("copysign", "float", "0.0", x), x)


def _finished(b, s, kind, x):
    t = llvm_type(kind)
    if "sat" in s.words:
        x = b.call("minnum", t, b.call("maxnum", t, x, "0.0"), "1.0")
    return _flushed(b, s, kind, x), kind


def _rounded(b, s, source, target, operands, operation):
    """Volatile copies keep the operation between the two changes of the rounding mode."""
    mode = next((ROUNDINGS[word] for word in s.words if word in ROUNDINGS), None)
    if mode is None:
        return operation(*operands)
    b.set_rounding(mode)
    result = b.pinned(target, operation(*(b.pinned(source, x) for x in operands)))
    b.set_rounding(1)
    return result


def _float(b, s, kind):
    _allow(s, FLOAT_MODIFIERS)
    t, width = llvm_type(kind), f"i{bits_of(kind)}"
    intrinsics = {"fma": "fma", "mad": "fma", "min": "minnum", "max": "maxnum", "abs": "fabs"}
    intrinsics |= {"sqrt": "sqrt", "ex2": "exp2", "lg2": "log2"}
    operations = {
        **{n: lambda x, y: b.emit(f"f{s.name} {t} {x}, {y}") for n in ("add", "sub", "mul", "div")},
        **{n: lambda *xs: b.call(intrinsics[s.name], t, *xs) for n in intrinsics},
        "neg": lambda x: b.emit(f"fneg {t} {x}"),
        "rcp": lambda x: b.emit(f"fdiv {t} 1.0, {x}"),
        "rsqrt": lambda x: b.emit(f"fdiv {t} 1.0, {b.call('sqrt', t, x)}"),
        "copysign": lambda x, y: b.call("copysign", t, y, x),
    }
    if s.name not in operations:
        raise NotImplementedError(f"the simulated GPU lacks `{s.text}`")
    operands = [_flushed(b, s, kind, b.get(x, kind)) for x in s.operands[1:]]
    result = _rounded(b, s, t, t, operands, operations[s.name])
    if "approx" in s.words:  # a card's last bit is unsure; for float64, its whole lower word
        kept = b.emit(f"and {width} {b.fit(result, t, width)}, {-2 if kind == 'f32' else -(2**32)}")
        result = b.fit(kept, width, t)
    return _finished(b, s, kind, result)


def _integer(b, s, kind):
    _allow(s, {"lo", "hi", "wide", "cc"})
    t, bits, signed = llvm_type(kind), bits_of(kind), kind[0] == "s"
    sign, x = "us"[signed], b.get(s.operands[1], kind)
    if s.name in ("not", "neg"):
        return b.emit(f"xor {t} {x}, -1" if s.name == "not" else f"sub {t} 0, {x}"), kind
    if s.name in ("abs", "clz", "popc", "brev"):
        name = {"clz": "ctlz", "popc": "ctpop", "brev": "bitreverse"}.get(s.name, s.name)
        return b.call(name, t, x, flag=s.name in ("abs", "clz")), kind
    if s.name == "bfind":
        x = b.emit(f"xor {t} {x}, " + b.emit(f"ashr {t} {x}, {bits - 1}")) if signed else x
        return b.emit(f"sub {t} {bits - 1}, {b.call('ctlz', t, x, flag=True)}"), f"s{bits}"
    if s.name in ("shl", "shr"):
        return _shifted(b, s.name, kind, x, b.get(s.operands[2], "u32")), kind
    if s.name in ("bfe", "bfi"):
        return _bit_field(b, s, kind, x), kind
    y = b.get(s.operands[2], kind)
    if s.name in ("mul", "mad"):
        return _product(b, s, kind, x, y)
    if s.name in ("min", "max"):
        return b.call(sign + s.name, t, x, y), kind
    if s.name in ("div", "rem"):  # by zero, a card gives garbage and the host would trap
        y = b.select(b.emit(f"icmp eq {t} {y}, 0"), t, "12345", y)
        return b.emit(f"{sign}{s.name} {t} {x}, {y}"), kind
    if s.name in ("addc", "subc") or (s.name in ("add", "sub") and "cc" in s.words):
        return _with_carry(b, s, kind, x, y), kind
    if s.name in ("add", "sub", "and", "or", "xor"):
        return b.emit(f"{s.name} {t} {x}, {y}"), kind
    raise NotImplementedError(f"the simulated GPU lacks `{s.text}`")


def _shifted(b, name, kind, x, by):
    t, bits = llvm_type(kind), bits_of(kind)
    how = "shl" if name == "shl" else "ashr" if kind[0] == "s" else "lshr"
    result = b.emit(f"{how} {t} {x}, " + b.fit(b.call("umin", "i32", by, bits - 1), "i32", t))
    return result if how == "ashr" else b.select(b.emit(f"icmp ult i32 {by}, {bits}"), t, result, 0)


def _bit_field(b, s, kind, x):
    t, unsigned = llvm_type(kind), f"u{bits_of(kind)}"
    start, length = (b.emit(f"and i32 {b.get(o, 'u32')}, 255") for o in s.operands[-2:])
    mask = b.emit(f"xor {t} {_shifted(b, 'shl', unsigned, -1, length)}, -1")
    if s.name == "bfi":
        mask, x = (_shifted(b, "shl", unsigned, value, start) for value in (mask, x))
        base = b.get(s.operands[2], kind)
        changed = b.emit(f"and {t} {mask}, " + b.emit(f"xor {t} {x}, {base}"))
        return b.emit(f"xor {t} {base}, {changed}")
    field = b.emit(f"and {t} {mask}, {_shifted(b, 'shr', kind, x, start)}")
    if kind[0] != "s":
        return field
    top = b.emit(f"xor {t} {mask}, " + b.emit(f"lshr {t} {mask}, 1"))
    return b.emit(f"sub {t} {b.emit(f'xor {t} {field}, {top}')}, {top}")


def _product(b, s, kind, x, y):
    t, bits = llvm_type(kind), bits_of(kind)
    if s.words[1] == "lo":
        result = b.emit(f"mul {t} {x}, {y}")
    else:
        wide = f"i{2 * bits}"
        x, y = (b.fit(value, t, wide, kind[0] == "s") for value in (x, y))
        result = b.emit(f"mul {wide} {x}, {y}")
        if s.words[1] == "hi":
            result = b.fit(b.emit(f"lshr {wide} {result}, {bits}"), wide, t)
        else:
            kind = f"{kind[0]}{2 * bits}"
    if s.name == "mad":
        _allow(s, {"lo", "hi", "wide"})
        result = b.emit(f"add {llvm_type(kind)} {result}, {b.get(s.operands[3], kind)}")
    return result, kind


def _with_carry(b, s, kind, x, y):
    t, wide, how = llvm_type(kind), f"i{2 * bits_of(kind)}", s.name[:3]
    result = b.emit(f"{how} {wide} {b.fit(x, t, wide)}, {b.fit(y, t, wide)}")
    if s.name != how:
        result = b.emit(f"{how} {wide} {result}, {b.fit(b.get('%carry', 'pred'), 'i1', wide)}")
    if "cc" in s.words:
        b.put("%carry", "pred", b.fit(b.emit(f"lshr {wide} {result}, {bits_of(kind)}"), wide, "i1"))
    return b.fit(result, wide, t)


def _convert(b, s):
    _allow(s, {"rn", "ftz", "sat", *ROUNDINGS, *TO_WHOLE}, types=2)
    target, source = s.words[-2:]
    t, u, x = llvm_type(target), llvm_type(source), b.get(s.operands[1], source)
    if source[0] != "f" and target[0] != "f":
        _allow(s, (), types=2)
        return b.fit(x, u, t, source[0] == "s"), target
    if source[0] != "f":
        result = _rounded(b, s, u, t, [x], lambda x: b.emit(f"{source[0]}itofp {u} {x} to {t}"))
        return _finished(b, s, target, result)
    x = _flushed(b, s, source, x)
    x = b.call(TO_WHOLE[s.words[1]], u, x) if s.words[1] in TO_WHOLE else x
    if target[0] == "f":
        return _finished(b, s, target, _rounded(b, s, u, t, [x], lambda x: b.fit(x, u, t)))
    result = b.call(f"fpto{target[0]}i.sat.{t}", u, x, returns=t)
    if "64" in source + target:  # NaN gives the sign bit alone, where otherwise it gives 0
        result = b.select(b.emit(f"fcmp uno {u} {x}, {x}"), t, 1 << bits_of(target) - 1, result)
    return result, target


def _compare(b, s):
    _allow(s, {s.words[1], "ftz", "and", "or", "xor"})
    test, kind = s.words[1], s.words[-1]
    x, y = (_flushed(b, s, kind, b.get(operand, kind)) for operand in s.operands[1:3])
    if kind[0] == "f":
        how = "fcmp " + {"num": "ord", "nan": "uno"}.get(test, (test[2:] or "o") + test[:2])
    else:
        sign = "" if test in ("eq", "ne") else "us"[kind[0] == "s"]
        how = f"icmp {sign}{UNSIGNED_TESTS.get(test, test)}"
    result = b.emit(f"{how} {llvm_type(kind)} {x}, {y}")
    if s.operands[3:]:
        result = b.emit(f"{s.words[2]} i1 {result}, {b.get(s.operands[3], 'pred')}")
    return result, "pred"


def _select(b, s):
    kind, (_, x, y, condition) = s.words[-1], s.operands
    return b.select(b.get(condition, "pred"), llvm_type(kind), b.get(x, kind), b.get(y, kind)), kind


def _move(b, s):
    return b.get(s.operands[1], s.words[-1]), s.words[-1]


def _funnel_shift(b, s):
    pair, by = b.get("|".join(s.operands[1:3]), "b64"), b.get(s.operands[3], "u32")
    by = b.call("umin", "i32", by, 32) if s.words[2] == "clamp" else b.emit(f"and i32 {by}, 31")
    by = b.emit(f"sub i32 32, {by}") if s.words[1] == "l" else by
    return b.fit(_shifted(b, "shr", "u64", pair, by), "i64", "i32"), "b32"


def _permute(b, s):
    _allow(s, ())
    pair, choices, result = b.get("|".join(s.operands[1:3]), "b64"), b.get(s.operands[3], "b32"), 0
    for place in range(4):
        choice = b.emit(f"lshr i32 {choices}, {4 * place}")
        by = b.emit(f"shl i32 {b.emit(f'and i32 {choice}, 7')}, 3")
        byte = b.fit(_shifted(b, "shr", "u64", pair, by), "i64", "i8")
        sign_only = b.fit(b.emit(f"lshr i32 {choice}, 3"), "i32", "i1")
        byte = b.fit(b.select(sign_only, "i8", b.emit(f"ashr i8 {byte}, 7"), byte), "i8", "i32")
        result = b.emit(f"or i32 {result}, " + b.emit(f"shl i32 {byte}, {8 * place}"))
    return result, "b32"


def _three_way_logic(b, s):
    values, result = [b.get(operand, "b32") for operand in s.operands[1:4]], 0
    for row in (row for row in range(8) if int(s.operands[4], 0) >> row & 1):
        term = -1
        for place, value in enumerate(values):
            literal = value if row >> 2 - place & 1 else b.emit(f"xor i32 {value}, -1")
            term = b.emit(f"and i32 {term}, {literal}")
        result = b.emit(f"or i32 {result}, {term}")
    return result, "b32"


ANY_TYPE = {
    "cvt": _convert,
    "setp": _compare,
    "selp": _select,
    "mov": _move,
    "cvta": _move,  # addresses in shared memory are small, so generic ones need no window
    "shf": _funnel_shift,
    "prmt": _permute,
    "lop3": _three_way_logic,
}
