"""Translates PTX to C for simt.h, one statement for each instruction. An unknown instruction is an error."""

import re

SPECIAL = {"%tid.x": "tid", "%tid.y": "0", "%tid.z": "0", "%laneid": "LANE", "%ntid.x": "ntid", "global_smem": "0"}
SPECIAL |= {f"%{name}.{axis}": f"{name}[{i}]" for name in ("ctaid", "nctaid") for i, axis in enumerate("xyz")}
TYPE = re.compile(r"([bus](8|16|32|64)|b?f16(x2)?|f32(x2)?|pred)$")
TESTS = {
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "lo": "<",
    "ls": "<=",
    "hi": ">",
    "hs": ">=",
}
FLOAT = {
    "add": "{0}+{1}",
    "sub": "{0}-{1}",
    "mul": "{0}*{1}",
    "fma": "fmaf({0},{1},{2})",
    "div": "{0}/{1}",
    "neg": "-{0}",
    "max": "fmaxf({0},{1})",
    "min": "fminf({0},{1})",
    "abs": "fabsf({0})",
    "ex2": "exp2f({0})",
    "rcp": "1/{0}",
    "rsqrt": "1/sqrtf({0})",
    "sqrt": "sqrtf({0})",
}
WHOLE = {
    "add": "{0}+{1}",
    "sub": "{0}-{1}",
    "and": "{0}&{1}",
    "or": "{0}|{1}",
    "xor": "{0}^{1}",
    "not": "~{0}",
    "neg": "-{0}",
    "div": "{1}?{0}/{1}:0",
    "rem": "{1}?{0}%{1}:0",
    "min": "{0}<{1}?{0}:{1}",
    "max": "{0}>{1}?{0}:{1}",
    "abs": "{0}<0?-{0}:{0}",
    "prmt": "prmt({0},{1},{2})",
    "lop3": "lop3({0},{1},{2},{3})",
}


def value(text):
    """A register, label or constant."""
    text = text.strip()
    if text in SPECIAL:
        return SPECIAL[text]
    if re.fullmatch(r"0[fF][0-9A-Fa-f]{8}", text):
        return f"0x{text[2:]}ull"
    if re.fullmatch(r"-?(0[xX][0-9A-Fa-f]+|\d+)U?", text):
        return f"{int(text.rstrip('U'), 0) % 2**64}ull"
    return "!" + value(text[1:]) if text[0] == "!" else "v_" + re.sub(r"\W", "_", text)


def vector(text):
    return [value(each) for each in text.strip("{} \t").split(",")]


def address(text):
    return "+".join(value(each) for each in text.strip("[] \t").split("+"))


def bits(kind):
    return 1 if kind == "pred" else int(re.search(r"\d+", kind)[0]) * (2 if kind.endswith("x2") else 1)


def typed(kind, text):
    """The bits in `text` as a number of that PTX type."""
    if "f" in kind:
        return f"from_{kind}({text})"
    return (
        f"(({text})!=0)"
        if kind == "pred"
        else f"(({'s' if kind[0] == 's' else 'u'}64)({kind.replace('b', 'u')})({text}))"
    )


def statement(opcode, operands):
    """C for one instruction. Handles control flow, memory and warp-wide ones, and leaves the rest to `expression`."""
    name, *flags = opcode.replace("::cta", "").split(".")
    kinds = [flag for flag in flags if TYPE.match(flag)]
    kind = kinds[-1] if kinds else None
    if name == "ret":
        return "return;"
    if name == "bra":
        return f"goto {value(operands[0])};"
    if name in ("bar", "barrier"):
        return f"yield({'RUNNING' if 'warp' in flags else 'AT_BARRIER'});"
    if name == "cp":
        if "commit_group" in flags:
            return "fibres[tid].groups++;"
        if "wait_group" in flags:
            return f"cp_wait({operands[0]});"
        return f"cp_async({address(operands[0])},{address(operands[1])},{value(operands[2])},{value(operands[-1])});"
    if name == "ld" and "param" in flags:
        number = operands[1].strip("[] ").rpartition("_")[2]
        return f"{value(operands[0])}={typed(kind.replace('f', 'b'), f'params[{number}]')};"
    if name in ("ld", "st"):
        registers, place = operands[:2] if name == "ld" else operands[1::-1]
        registers, element = vector(registers), kind.replace("b", "u").replace("f", "u")
        space = next(flag for flag in flags if flag in ("global", "shared"))
        moves = (f"{r}=p[{i}];" if name == "ld" else f"p[{i}]={r};" for i, r in enumerate(registers))
        checked = f"{space}({address(place)},{len(registers) * bits(kind) // 8})"
        return f"{{{element}*p=({element}*){checked};{''.join(moves)}}}"
    if name in ("ldmatrix", "stmatrix"):
        assert "m8n8" in flags and kind == "b16", opcode
        registers, place = operands if name == "ldmatrix" else operands[::-1]
        registers = vector(registers)
        call = f"IN[0]={address(place)};move_matrices({len(registers)},{'trans' in flags:d},{name == 'stmatrix':d});"
        if name == "stmatrix":
            return "".join(f"IN[{i + 1}]={r};" for i, r in enumerate(registers)) + call
        return call + "".join(f"{r}=RESULT[{i}];" for i, r in enumerate(registers))
    if name == "mma":
        assert kinds[0] == "f32" and flags[2] in ("m16n8k16", "m16n8k8") and flags[3:5] == ["row", "col"], opcode
        given = "".join(f"IN[{i}]={r};" for i, r in enumerate(r for each in operands[1:] for r in vector(each)))
        taken = "".join(f"{r}=RESULT[{i}];" for i, r in enumerate(vector(operands[0])))
        return f"{given}mma({int(kinds[1] == 'bf16')},{flags[2][6:]});{taken}"
    if name == "shfl":
        assert flags[1] in ("bfly", "idx"), opcode
        given = "".join(f"IN[{i}]={value(r)};" for i, r in enumerate(operands[1:4]))
        return f"{given}shfl({int('bfly' in flags)});{value(operands[0])}=RESULT[0];"
    if name == "mov" and "{" in operands[0]:
        parts = vector(operands[0])
        size = bits(kind) // len(parts)
        moves = (f"{r}=(u{size})(x>>{i * size});" for i, r in enumerate(parts) if r != "v__")
        return f"{{u64 x={value(operands[1])};{''.join(moves)}}}"
    if name == "mov" and "{" in operands[1]:
        parts = vector(operands[1])
        size = bits(kind) // len(parts)
        return f"{value(operands[0])}={'|'.join(f'(u64)(u{size}){r}<<{i * size}' for i, r in enumerate(parts))};"
    return f"{value(operands[0])}={expression(name, flags, kinds, [value(each) for each in operands[1:]])};"


def expression(name, flags, kinds, sources):
    kind = kinds[-1]
    assert not {"sat", "rz", "rm", "rp", "relu", "cc"} & set(flags), flags
    if name in ("mov", "cvta"):
        return sources[0]
    if name == "selp":
        return f"{sources[2]}?{sources[0]}:{sources[1]}"
    if name == "cvt":
        to, given = kinds[0], [typed(kind, each) for each in sources]
        if to.endswith("x2"):
            return f"to_{to[:-2]}({given[0]})<<16|to_{to[:-2]}({given[1]})"
        assert "f" in to or "f" not in kind, flags
        return f"to_{to}({given[0]})" if "f" in to else typed(to, given[0])
    if name == "setp":
        assert len(sources) == 2
        a, b = (typed(kind, each) for each in sources)
        if flags[0] in ("nan", "num"):
            return f"{'!' * (flags[0] == 'num')}isunordered({a},{b})"
        return f"{a}{TESTS[flags[0][:2]]}{b}" + (f"||isunordered({a},{b})" if flags[0][2:] == "u" else "")
    if kind.endswith("x2"):
        half, size = kind[:-2], bits(kind) // 2
        halves = (FLOAT[name].format(*(typed(half, f"{each}>>{at}") for each in sources)) for at in (0, size))
        return "to_{0}({1})|to_{0}({2})<<{3}".format(half, *halves, size)
    if "f" in kind:  # with two types, the first applies to the last operand and the result
        given = [typed(kind, each) for each in sources[:-1]] + [typed(kinds[0], sources[-1])]
        if name in ("max", "min") and len(given) == 3:
            given = [FLOAT[name].format(*given[:2]), given[2]]
        return f"to_{kinds[0]}({FLOAT[name].format(*given)})"
    given, size = [typed(kind, each) for each in sources], bits(kind)
    if kind == "pred":
        return f"({WHOLE[name].format(*given)})&1"
    if name in ("mul", "mad"):
        product = f"(__int128){given[0]}*{given[1]}>>{size}" if "hi" in flags else f"{given[0]}*{given[1]}"
        return f"({product})" + (f"+{sources[2]}" if name == "mad" else "")
    if name == "shl":
        return f"(u32){sources[1]}>63?0:{given[0]}<<(u32){sources[1]}"
    if name == "shr":
        return f"{given[0]}>>((u32){sources[1]}>63?63:(u32){sources[1]})"
    if name == "shf":
        assert "wrap" in flags
        joined, by = f"({given[1]}<<32|{given[0]})", f"({given[2]}&31)"
        return f"{joined}<<{by}>>32" if "l" in flags else f"{joined}>>{by}"
    if name == "bfe":
        at_the_top = f"((u64){given[0]}<<(64-{given[1]}-{given[2]}))"
        return f"({'s' if kind[0] == 's' else 'u'}64){at_the_top}>>(64-{given[2]})"
    if name == "bfi":
        mask = f"(((1ull<<{given[3]})-1)<<{given[2]})"
        return f"({given[1]}&~{mask})|({given[0]}<<{given[2]}&{mask})"
    return WHOLE[name].format(*given)


def to_c(ptx):
    ptx = re.sub(r"//.*|^\s*\.(loc|pragma)\b.*", "", ptx, flags=re.M)
    body = ptx[ptx.index("{", ptx.index(".entry")) :]
    lines, depth, at = [], 0, 0
    token = re.compile(r"\s*(?:([{}])|([$\w]+):(?!:)|([^;]+);)")
    while depth or not lines:
        found = token.match(body, at)
        at, (brace, label, text) = found.end(), found.groups()
        if brace:
            depth += 1 if brace == "{" else -1
            lines.append(brace)
        elif label:
            lines.append(f"{value(label)}:;")
        elif text.startswith(".reg"):
            for each in text.split(None, 2)[2].split(","):
                many = re.fullmatch(r"\s*(\S+)<(\d+)>\s*", each)
                names = [f"{many[1]}{i}" for i in range(int(many[2]))] if many else [each]
                lines.append("u64 " + ",".join(f"{value(name)}=0" for name in names) + ";")
        else:
            guard, opcode, rest = re.fullmatch(r"(?:@(\S+)\s+)?([\w.:]+)\s*(.*)", text.strip(), re.S).groups()
            operands = [each.strip() for each in re.findall(r"\{[^}]*\}|\[[^\]]*\]|[^,\s][^,]*", rest)]
            try:
                code = statement(opcode, operands)
            except Exception as error:
                raise NotImplementedError(f"PTX: {text.strip()} ({error!r})") from None
            lines.append(f"if({value(guard)}){{{code}}}" if guard else code)
    return "static void kernel(void)" + "\n".join(lines)
